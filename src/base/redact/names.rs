//! Which names are those of a secret.

use super::rules::{HARMLESS_ENDINGS, LAST_WORDS, NAME_ENDINGS, OTHER_NAMES, QUALIFIERS, Secrecy, VARIABLE_WORDS};

const NAME_LIMIT: usize = 128;

pub fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

pub fn is_variable(name: &str) -> bool {
    name.contains('_') && !name.contains(char::is_lowercase)
}

pub fn kind_of(name: &str) -> Option<Secrecy> {
    if name.len() > NAME_LIMIT {
        return None;
    }
    let mut stem = name;
    loop {
        stem = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        if let Some(kind) = by_ending(stem) {
            return Some(kind);
        }
        let (rest, last) = split_last_word(stem);
        if rest.is_empty() || !QUALIFIERS.iter().any(|word| word.eq_ignore_ascii_case(last)) {
            break;
        }
        stem = rest.trim_end_matches(['-', '.']);
    }
    let is_harmless = || HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (is_variable(name) && name.split('_').any(|word| VARIABLE_WORDS.contains(&word)) && !is_harmless())
        .then_some(Secrecy::Token)
}

/// In the singular or the plural. Every word of every line comes here.
fn by_ending(name: &str) -> Option<Secrecy> {
    let (mut buffer, mut length) = ([0; NAME_LIMIT], 0);
    for byte in name.bytes().filter(u8::is_ascii_alphanumeric) {
        (buffer[length], length) = (byte.to_ascii_lowercase(), length + 1);
    }
    let (is_plural, (_, last)) =
        (buffer[..length].ends_with(b"s") && !buffer[..length].ends_with(b"ss"), split_last_word(name));
    let letters = &buffer[..length - usize::from(is_plural)];
    let ends_in = |ending: &str| ending.as_bytes().last() == letters.last() && letters.ends_with(ending.as_bytes());
    let by_last_word = || LAST_WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(last));
    let (ending, kind) = NAME_ENDINGS.iter().find(|(ending, _)| ends_in(ending)).or_else(by_last_word)?;
    // Kubernetes' `secrets` are objects.
    let is_other = (is_plural && *ending == "secret") || OTHER_NAMES.iter().any(|other| ends_in(other));
    (!is_other).then_some(*kind)
}

/// A word begins after punctuation, or with a capital after a small letter.
fn split_last_word(name: &str) -> (&str, &str) {
    let is_edge = |pair: &[u8]| {
        !pair[0].is_ascii_alphanumeric() || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let start = name.as_bytes().windows(2).rposition(is_edge).map_or(0, |at| at + 1);
    name.split_at_checked(start).unwrap_or(("", name))
}
