//! Removes secrets on the way out. Facts hold text as it was, and every output is made of `Redacted`.

mod forms;
mod lines;
mod named;
mod rules;
#[cfg(test)]
mod tests;

use std::borrow::Borrow;
use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

pub use self::lines::blank_across_lines;
use super::text::{is_unsafe, one_line, without_escapes};

const MARK: &str = "[redacted]";
/// More than any output keeps of a line, so that a secret is never cut before it is recognised.
const SCAN_LIMIT: usize = 16384;

/// One line with no secret and no control character. Only the rules can make one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Redacted(String);

impl Redacted {
    /// Cut to the length of a line.
    pub fn line(text: impl AsRef<str>) -> Redacted {
        Redacted(one_line(&Redacted::whole(text)))
    }

    /// For what must not be cut, such as a command.
    pub fn whole(text: impl AsRef<str>) -> Redacted {
        let text = text.as_ref();
        let text = &text[..text.floor_char_boundary(SCAN_LIMIT)];
        if !text.contains(|c| c == '\\' || is_unsafe(c)) {
            return Redacted(without_secrets(text));
        }
        let mut lines: Vec<String> = without_escapes(text).lines().map(String::from).collect();
        blank_across_lines(&mut lines);
        Redacted(without_secrets(&lines.join(" ").replace(is_unsafe, " ")))
    }

    /// For a format that escapes control characters itself. Text with no secret stays as it is, since it may name a file.
    pub fn keeping_controls(text: &str) -> String {
        let clean = Redacted::whole(text).0;
        if clean.contains(MARK) || text.len() > SCAN_LIMIT { clean } else { text.to_owned() }
    }

    pub fn lines(text: &str) -> Vec<Redacted> {
        let mut lines: Vec<String> = text.lines().map(without_escapes).collect();
        blank_across_lines(&mut lines);
        lines.iter().map(Redacted::whole).collect()
    }
}

fn without_secrets(text: &str) -> String {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    forms::find(text, &mut secrets);
    named::find(text, &mut secrets);
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| secret.start);
    let (mut clean, mut done) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        if secret.start > done || clean.is_empty() {
            clean.extend([&text[done..secret.start], MARK]);
        }
        done = done.max(secret.end);
    }
    clean + &text[done..]
}

/// Each run of characters that `belongs` accepts, with where it begins.
fn words(text: &str, belongs: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(move |c| !belongs(c)).filter(|word| !word.is_empty());
    words.map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

impl From<String> for Redacted {
    fn from(text: String) -> Redacted {
        Redacted::whole(text)
    }
}

impl Deref for Redacted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Redacted {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Redacted {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for Redacted {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl std::fmt::Display for Redacted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(self)
    }
}
