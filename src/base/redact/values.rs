//! Secrets that show by their value, since the program that printed them is known to have been given it.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::looks::is_random;
use super::unescaped::{Decoded, Unescaped, hex, percent};
use super::{MARK, Redacted, masked, secrets_in, words};
use crate::base::plain::without_escapes;

/// A shorter value is in any text, and is soon guessed.
const LEAST_BYTES: usize = 4;
/// A shorter value counts only as a whole word.
const WORD_BYTES: usize = 8;
/// So much of a value gives it away, if a program cuts it short or breaks it into lines.
const PART_BYTES: usize = 12;
/// Of text that also holds ordinary words, only so much in a row counts.
const TEXT_BYTES: usize = 64;
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "true", "false", "none", "null", "auto", "default", "enabled", "disabled", "debug", "info", "warn", "warning", "error",
    "http", "https",
];

/// It has neither `Debug` nor `Serialize`, so that no log or fact can hold it.
#[derive(Default)]
pub struct Values {
    /// Each text, with how many of its bytes in a row are a match.
    sought: BTreeSet<(String, usize)>,
}

impl Values {
    /// Whether the value is left, or goes by its form, so that nothing is lost by not knowing it.
    pub fn is_needless(value: &[u8]) -> bool {
        let text = String::from_utf8_lossy(value);
        is_harmless(text.trim()) || Redacted::whole(text.trim()).split(MARK).all(|rest| rest.trim().is_empty())
    }

    pub fn add(&mut self, value: &[u8]) {
        let text = without_escapes(&String::from_utf8_lossy(value));
        let text = text.trim();
        if is_harmless(text) {
            return;
        }
        self.seek_base64(value.trim_ascii());
        if !text.contains('\n') && !text.contains("://") && !text.starts_with(['{', '[', '<']) {
            return self.seek(text, PART_BYTES);
        }
        // A file or a URL also holds names and addresses, which errors must be able to tell.
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with("-----") && !is_harmless(line)) {
            self.seek(line, TEXT_BYTES);
            let known = secrets_in(line).into_iter().map(|secret| &line[secret]);
            let passwords = known.flat_map(|secret| [secret, secret.split_once(':').map_or("", |(_, last)| last)]);
            let words = words(line, |c| c.is_ascii_alphanumeric() || "+_".contains(c)).map(|(_, word)| word);
            let random = words.filter(|word| word.len() >= WORD_BYTES && is_random(word));
            for part in passwords.chain(random).filter(|part| !is_harmless(part)) {
                self.seek(part, PART_BYTES);
                self.seek_base64(part.as_bytes());
            }
        }
    }

    fn seek(&mut self, text: &str, run: usize) {
        self.sought.insert((text.to_owned(), run));
        self.sought.insert((Unescaped::new(text, bare).text, run));
    }

    /// Within a longer text it has three encodings, less the characters that it shares with its neighbours.
    fn seek_base64(&mut self, value: &[u8]) {
        for before in 0..3 {
            let encoded = STANDARD_NO_PAD.encode([&[0; 2][..before], value].concat());
            let own = encoded.get((before * 4).div_ceil(3)..(before + value.len()) * 4 / 3).unwrap_or_default();
            self.sought.insert((own.to_owned(), own.len().min(PART_BYTES)));
            self.sought.insert((own.replace('+', "-").replace('/', "_"), own.len().min(PART_BYTES)));
        }
    }

    /// Must come before lines are picked from a log, or cut.
    pub fn mask(&self, lines: &mut [String]) {
        if self.sought.is_empty() {
            return;
        }
        let text = lines.join("\n");
        let mut is_secret = vec![false; text.len()];
        for step in [|_: &str| None, bare] {
            self.find(&text, &Unescaped::new(&text, step), |found| is_secret[found].fill(true));
        }
        let mut rest = &is_secret[..];
        for line in lines {
            let (own, later) = rest.split_at(line.len());
            rest = later.get(1..).unwrap_or_default();
            let mut found: Vec<Range<usize>> = Vec::new();
            for at in (0..own.len()).filter(|at| own[*at]) {
                match found.last_mut() {
                    Some(last) if at < last.end => {}
                    _ => found.push(whole_words(line, at..at + own[at..].iter().take_while(|it| **it).count())),
                }
            }
            if !found.is_empty() {
                // A value may be part of the name by which another secret is known.
                *line = masked(line, [found, secrets_in(line)].concat());
            }
        }
    }

    /// The text is sorted once, since the values may be many times longer than it.
    fn find(&self, original: &str, view: &Unescaped, mut each: impl FnMut(Range<usize>)) {
        let text = view.text.as_bytes();
        let from = |at: u32, length: usize| &text[at as usize..text.len().min(at as usize + length)];
        let mut places: Vec<u32> = (0..text.len() as u32).collect();
        places.sort_unstable_by_key(|at| from(*at, TEXT_BYTES));
        let mut done = HashSet::new();
        for (sought, run) in self.sought.iter().filter(|(sought, _)| sought.len() >= LEAST_BYTES) {
            let needs_edges = sought.len() < WORD_BYTES.min(*run);
            for part in sought.as_bytes().windows(sought.len().min(*run)) {
                let first = places.partition_point(|at| from(*at, part.len()) < part);
                let mut matches = places[first..].iter().take_while(|at| from(**at, part.len()) == part).peekable();
                if matches.peek().is_some() && done.insert((first, part.len(), needs_edges)) {
                    let ranges = matches.map(|at| *at as usize..*at as usize + part.len());
                    let is_apart = |found: &Range<usize>| {
                        is_word(original, view.origin(found.clone())) || is_word(&view.text, found.clone())
                    };
                    ranges.filter(|found| !needs_edges || is_apart(found)).for_each(|found| each(view.origin(found)));
                }
            }
        }
    }
}

/// Secrets also hold settings, ports and certificates.
fn is_harmless(value: &str) -> bool {
    let is_certificate = value.starts_with("-----BEGIN CERTIFICATE")
        && value.ends_with("END CERTIFICATE-----")
        && !value.contains("PRIVATE KEY");
    value.len() < LEAST_BYTES
        || value.parse::<u16>().is_ok()
        || SETTINGS.iter().any(|setting| setting.eq_ignore_ascii_case(value))
        || is_certificate
}

/// Leaves what is the same however often a text was quoted, escaped or broken into lines.
fn bare(text: &str) -> Option<Decoded> {
    let is_layout = |c: &char| c.is_whitespace() || "\"'\\".contains(*c);
    let escaped = text.strip_prefix('\\').and_then(|rest| match rest.as_bytes().first()? {
        b'n' | b'r' | b't' => Some((None, 2)),
        b'u' => Some((Some(hex(&rest[1..], 4)?), 6)),
        b'x' => Some((Some(hex(&rest[1..], 2)?), 4)),
        _ => None,
    });
    let (c, length) = escaped.or_else(|| percent(text)).or(text.chars().next().map(|c| (Some(c), c.len_utf8())))?;
    Some((c.filter(|c| !is_layout(c)), length))
}

fn is_word(text: &str, range: Range<usize>) -> bool {
    let is_edge = |byte: Option<&u8>| !byte.is_some_and(u8::is_ascii_alphanumeric);
    let before = &text.as_bytes()[..range.start];
    (is_edge(before.last()) || matches!(before, [.., b'\\', b'n' | b'r' | b't']))
        && is_edge(text.as_bytes().get(range.end))
}

/// With the letters and the padding beside it, which in base64 hold some of its bits.
fn whole_words(line: &str, range: Range<usize>) -> Range<usize> {
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    let start = line[..line.floor_char_boundary(range.start)].trim_end_matches(is_letter).len();
    let after = line[line.ceil_char_boundary(range.end)..].trim_start_matches(is_letter);
    let unpadded = Some(after.trim_start_matches('=')).filter(|rest| !rest.starts_with(is_letter));
    start..line.len() - unpadded.unwrap_or(after).len()
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};

    use super::*;

    fn masking(value: &str, text: &str) -> String {
        let (mut values, mut lines) = (Values::default(), text.lines().map(String::from).collect::<Vec<_>>());
        values.add(value.as_bytes());
        values.mask(&mut lines);
        lines.join("\n")
    }

    #[test]
    fn a_value_goes_however_it_is_written() {
        for value in ["plum", "plum tree", "a \"plum\" & <pie>\\né/?", "~~~???>>>plum", "plum\npudding", "p%41$'!"] {
            let json = serde_json::to_string(value).unwrap();
            let as_go = json.replace('&', "\\u0026").replace('é', "\\u00e9").replace('/', "\\/");
            let twice = serde_json::to_string(&json).unwrap();
            for written in [value, &json, &as_go, &twice, &STANDARD.encode(value), &URL_SAFE.encode(value)] {
                let clean = masking(&format!("{value}\n"), &format!("got {written} at last"));
                let rest = clean.replace(MARK, "").replace(['"', '\\', '\n'], "");
                assert_eq!(rest, "got  at last", "{written}: {clean}");
            }
        }
        assert_eq!(masking("plum&pie/1", "GET /?q=plum%26pie%2F1 failed"), "GET /?q=[redacted] failed");
    }

    #[test]
    fn base64_goes_at_any_alignment_and_across_lines() {
        for user in ["", "a", "ab", "abc"] {
            for after in ["", "\n", "xy"] {
                let encoded = STANDARD.encode(format!("{user}:plumtree{after}"));
                assert_eq!(masking("plumtree", &format!("sent {encoded}.")), "sent [redacted].", "{encoded}");
            }
        }
        let value = "plum".repeat(15);
        let encoded = STANDARD.encode(&value);
        assert_eq!(masking(&value, &format!("{}\n{}", &encoded[..76], &encoded[76..])), "[redacted]\n[redacted]");
    }

    #[test]
    fn a_value_goes_if_either_end_is_cut_off() {
        let value = "plum-pudding-with-cream";
        assert_eq!(
            masking(value, "ing-with-cream is bad\ngot plum-pudding-wi..."),
            "[redacted] is bad\ngot [redacted]..."
        );
    }

    #[test]
    fn a_file_loses_its_lines_and_its_secrets_but_not_its_names() {
        let file = "server: https://db.example:5432\npassword: plumtree\nnonce: k3x9q2w7z\n";
        let log = "t1 password: plumtree\nt2 plumtree or k3x9q2w7z is refused by https://db.example:5432";
        assert_eq!(
            masking(file, log),
            "t1 [redacted]\nt2 [redacted] or [redacted] is refused by https://db.example:5432"
        );
        assert_eq!(
            masking("postgres://app:plum@db:5432/a", "plum is refused by db:5432"),
            "[redacted] is refused by db:5432"
        );
    }

    #[test]
    fn harmless_values_and_parts_of_words_stay() {
        let line = "true: plumbing on port 5432 is down, a -----BEGIN CERTIFICATE----- is missing";
        for value in
            ["", "a", "true\n", "5432", "plum", "-----BEGIN CERTIFICATE-----\ndown\n-----END CERTIFICATE-----\n"]
        {
            assert_eq!(masking(value, line), line);
        }
    }

    #[test]
    fn a_value_that_is_a_name_hides_no_other_secret() {
        assert_eq!(masking("password", "password: hunter2"), "[redacted]: [redacted]");
    }

    #[test]
    fn a_long_value_in_a_log_that_repeats_it_takes_no_square_of_time() {
        assert_eq!(masking(&"a".repeat(100_000), &"a".repeat(100_000)), MARK);
    }
}
