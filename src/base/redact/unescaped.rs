//! Text with its escapes undone, which remembers where each byte came from.

use std::ops::Range;

#[derive(Default)]
pub struct Unescaped {
    pub text: String,
    /// For each byte of `text`, the place of its character in the original.
    origins: Vec<Range<u32>>,
}

/// A character or none, and how many bytes stood for it.
pub type Decoded = (Option<char>, usize);

impl Unescaped {
    /// `step` is shown the text from each character on, and gives `None` for one that stands for itself.
    pub fn new(original: &str, step: fn(&str) -> Option<Decoded>) -> Unescaped {
        let (mut plain, mut at) = (Unescaped::default(), 0);
        while let Some(first) = original.get(at..).and_then(|rest| rest.chars().next()) {
            let (c, length) = step(&original[at..]).unwrap_or((Some(first), first.len_utf8()));
            plain.text.extend(c);
            plain.origins.resize(plain.text.len(), at as u32..(at + length) as u32);
            at += length;
        }
        plain
    }

    /// `range` must not be empty.
    pub fn origin(&self, range: Range<usize>) -> Range<usize> {
        self.origins[range.start].start as usize..self.origins[range.end - 1].end as usize
    }
}

pub fn hex(text: &str, digits: usize) -> Option<char> {
    let digits = text.get(..digits).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    char::from_u32(u32::from_str_radix(digits, 16).ok()?)
}

pub fn percent(text: &str) -> Option<Decoded> {
    Some((Some(hex(text.strip_prefix('%')?, 2).filter(char::is_ascii)?), 3))
}
