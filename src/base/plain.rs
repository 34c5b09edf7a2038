//! Foreign text with no control characters, and cut to a length. The rules for secrets rest on this.

use std::sync::LazyLock;

use regex_lite::Regex;

pub const LINE_LIMIT: usize = 600;

/// It could drive a terminal, begin a line, or reorder what follows.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One bounded line with no control characters, so that it cannot drive a terminal or forge a line.
pub fn one_line(text: &str) -> String {
    if text.len() <= LINE_LIMIT && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.trim_ascii().to_owned();
    }
    let mut chars = text.trim().chars().map(|c| if is_unsafe(c) { ' ' } else { c });
    let mut line: String = chars.by_ref().take(LINE_LIMIT).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}

/// The beginning of `start`, a mark and the end of `end`, in `limit` characters.
///
/// The end gets more of them, since a chain of errors ends in its cause.
pub fn ends(start: &str, end: &str, limit: usize) -> String {
    const CUT: &str = " ... ";
    let room = limit.saturating_sub(CUT.len());
    let start = start.char_indices().nth(room / 3).map_or(start, |(at, _)| &start[..at]);
    let end = &end[end.char_indices().rev().take(room - room / 3).last().map_or(end.len(), |(at, _)| at)..];
    // A word is whole or absent, unless it is very long.
    let start = start.rsplit_once(' ').filter(|(kept, part)| part.len() < kept.len()).map_or(start, |(kept, _)| kept);
    let end = end.split_once(' ').filter(|(part, kept)| part.len() < kept.len()).map_or(end, |(_, kept)| kept);
    [start, CUT, end].concat()
}

/// Without colours and other escape sequences, which would hide a word from a rule.
pub fn without_escapes(text: &str) -> String {
    // JSON and Go's `%q` spell the escape character out.
    static SPELLED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:u001[bB]|x1[bB]|033)\[[0-9;]*[mK]").expect("a constant pattern"));
    let plain = anstream::adapter::strip_str(text).to_string();
    if plain.contains('\\') { SPELLED.replace_all(&plain, "").into_owned() } else { plain }
}

pub fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}
