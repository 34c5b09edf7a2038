//! Removes secrets on the way out. Facts hold text as it was, and every output is made of `Redacted`.

mod commands;
mod forms;
mod lines;
mod looks;
mod named;
mod names;
mod rules;
#[cfg(test)]
mod tests;
mod unescaped;
mod values;

use std::borrow::Borrow;
use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

pub use self::lines::blank_across_lines;
use self::unescaped::{Unescaped, percent};
pub use self::values::Values;
use super::plain::{LINE_LIMIT, ends, is_unsafe, without_escapes};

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
        Redacted::within(text.as_ref(), LINE_LIMIT)
    }

    /// Cut in the middle to `limit` characters. Secrets go first, since a cut could part one from its name.
    pub fn within(text: &str, limit: usize) -> Redacted {
        let start = Redacted::whole(text);
        let end = (text.len() > SCAN_LIMIT)
            .then(|| Redacted::whole(&text[text.ceil_char_boundary(text.len() - SCAN_LIMIT)..]));
        Redacted(match end {
            Some(end) => ends(start.trim_start(), end.trim_end(), limit),
            None if start.trim().chars().count() > limit => ends(start.trim_start(), start.trim_end(), limit),
            None => start.trim().to_owned(),
        })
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
    masked(text, secrets_in(text))
}

fn secrets_in(text: &str) -> Vec<Range<usize>> {
    let as_written = |text: &str| {
        let mut secrets = Vec::new();
        [forms::find, named::find, commands::find].iter().for_each(|find| find(text, &mut secrets));
        secrets.retain(|secret| !secret.is_empty());
        secrets
    };
    let mut secrets = as_written(text);
    if text.match_indices('%').any(|(at, _)| percent(&text[at..]).is_some()) {
        let plain = Unescaped::new(text, percent);
        secrets.extend(as_written(&plain.text).into_iter().map(|secret| plain.origin(secret)));
    }
    secrets
}

fn masked(text: &str, mut secrets: Vec<Range<usize>>) -> String {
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
    words.map(|word| (range_in(text, word).start, word))
}

/// The place of `part`, which is a slice of `text`.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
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
