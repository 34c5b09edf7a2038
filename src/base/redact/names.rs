//! Which names are those of a secret.

use super::rules::{HARMLESS_ENDINGS, Kind, LAST_WORDS, NAME_ENDINGS, OTHER_NAMES, QUALIFIERS, VARIABLE_WORDS};

const NAME_LIMIT: usize = 128;

pub fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

pub fn is_variable(name: &str) -> bool {
    name.contains('_') && !name.contains(char::is_lowercase)
}

pub fn kind_of(name: &str) -> Option<Kind> {
    if name.len() > NAME_LIMIT {
        return None;
    }
    let mut stem = name;
    loop {
        stem = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        if let Some(kind) = by_ending(stem) {
            return Some(kind);
        }
        match QUALIFIERS.iter().find_map(|word| before_last_word(stem, word)) {
            Some(rest) => stem = rest.trim_end_matches(['-', '.']),
            None => break,
        }
    }
    let is_harmless = || HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (is_variable(name) && name.split('_').any(|word| VARIABLE_WORDS.contains(&word)) && !is_harmless())
        .then_some(Kind::Token)
}

/// In the singular or the plural.
fn by_ending(name: &str) -> Option<Kind> {
    let of = |name: &str| {
        let letters = || name.bytes().rev().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
        let last = letters().next()?;
        let ends_in = |ending: &str| {
            ending.as_bytes().last() == Some(&last) && letters().take(ending.len()).eq(ending.bytes().rev())
        };
        let by_last_word = || LAST_WORDS.iter().find(|(word, _)| before_last_word(name, word).is_some());
        let (_, kind) = NAME_ENDINGS.iter().find(|(ending, _)| ends_in(ending)).or_else(by_last_word)?;
        Some(*kind).filter(|_| !OTHER_NAMES.iter().any(|other| ends_in(other)))
    };
    // Kubernetes' `secrets` are objects, and its `keys` those of labels.
    let is_list = |kind: &Kind| *kind != Kind::Key && before_last_word(name, "secrets").is_none();
    of(name).or_else(|| of(name.strip_suffix(['s', 'S'])?).filter(is_list))
}

/// What stands before `word`, if that is the last of the name's words.
fn before_last_word<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    let (rest, own) = name.split_at_checked(name.len().checked_sub(word.len())?)?;
    let is_word = || {
        !rest.ends_with(char::is_alphanumeric)
            || (own.starts_with(char::is_uppercase) && rest.ends_with(char::is_lowercase))
    };
    (own.eq_ignore_ascii_case(word) && is_word()).then_some(rest)
}
