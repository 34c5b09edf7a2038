//! Makes other programs' words safe to show, and small helpers for wording.

use super::Redacted;
pub use super::plain::{is_unsafe, mentions, one_line, without_escapes};

/// As long as a path can be.
const FACT_LIMIT: usize = 4096;
/// Longer than any name of ours. Comparing costs the product of two lengths.
const NAME_LIMIT: usize = 100;
/// Matching recurses at each star.
const PATTERN_LIMIT: usize = 4096;

/// Another program's words, as a fact keeps them.
pub fn bounded(text: &str) -> String {
    let plain = without_escapes(text);
    if plain.trim().len() > FACT_LIMIT {
        Redacted::within(&plain, FACT_LIMIT).to_string()
    } else {
        plain.trim().to_owned()
    }
}

/// A word that a shell reads as it stands. One that begins with a dash is quoted, by which `Step` tells it from a flag.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@,+".contains(c);
    if !word.is_empty() && !word.starts_with('-') && word.chars().all(plain) {
        return word.to_owned();
    }
    // A word that was merely cleaned would name another file: `a.yaml` for the stray copy `a.yaml\r`.
    let quote = |c: char| match c {
        '\'' => r"'\''".to_owned(),
        c if is_unsafe(c) => {
            format!("'$'{}''", c.to_string().bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
        }
        c => c.to_string(),
    };
    format!("'{}'", word.chars().map(quote).collect::<String>())
}

/// `a`, `a and b`, `a, b and c`.
pub fn list<S: AsRef<str>>(items: &[S]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        None => String::new(),
        Some((last, [])) => (*last).to_owned(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

pub fn nearest<'a>(wrong: &str, right: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = &wrong[..wrong.floor_char_boundary(NAME_LIMIT)];
    right.into_iter().min_by_key(|candidate| strsim::osa_distance(wrong, candidate))
}

/// Whether `name` could be the id of a check of another release, and is no typo of one of `ids`.
pub fn is_foreign_id(name: &str, ids: &[&str]) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let has_form =
        name.len() <= NAME_LIMIT && name.split_once('.').is_some_and(|(group, rest)| is_word(group) && is_word(rest));
    has_form && ids.iter().all(|id| strsim::osa_distance(name, id) > 2)
}

/// Whether `name` fits a pattern in which `*` stands for any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    pattern.len() <= PATTERN_LIMIT && glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name))
}

/// The line, counted from 1, that holds the byte at `offset`.
/// Linux's words for it, on any system.
pub fn errno_text(errno: syscalls::Errno) -> String {
    errno
        .name_and_description()
        .map_or_else(|| format!("error {}", errno.into_raw()), |(name, words)| format!("{name}: {words}"))
}

/// For a part of a file's name.
pub fn safe_name(name: &str) -> String {
    name.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || "-.@".contains(c) { c } else { '_' }).collect()
}

pub fn line_number(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) | None => "/",
        Some((parent, _)) => parent,
    }
}

/// `path` itself if it is absolute, or else `path` under `base`.
pub fn join(base: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", base.trim_end_matches('/')) }
}

/// As `list`, for a fix.
pub fn quoted_list<S: AsRef<str>>(items: &[S]) -> String {
    list(&items.iter().map(|item| shell_word(item.as_ref())).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::plain::LINE_LIMIT;

    #[test]
    fn foreign_text_stays_one_plain_line() {
        assert_eq!(one_line("a\x1b[31m\r\nb\u{202e}c\n"), "a [31m  b c");
        assert_eq!(one_line(&"é".repeat(700)).chars().count(), LINE_LIMIT + 3);
    }

    #[test]
    fn a_long_chain_of_errors_keeps_its_cause_and_shows_the_cut() {
        for links in [40, 400, 4000] {
            let chain = format!("cannot pull: {}tls: unknown authority", "échec of a step: ".repeat(links));
            for line in [Redacted::line(&chain), Redacted::line(bounded(&chain))] {
                assert!(line.starts_with("cannot pull: ") && line.ends_with("tls: unknown authority"), "{line}");
                assert!(line.matches(" ... ").count() == 1 && line.chars().count() <= LINE_LIMIT, "{line}");
            }
        }
    }

    #[test]
    fn no_cut_parts_a_secret_from_its_name() {
        for after in (380..410).chain(2710..2740) {
            let text = format!("{} password: Sunshine ({})", "a ".repeat(3000), "b ".repeat(after / 2));
            assert!(!Redacted::line(bounded(&text)).contains("shine") && !bounded(&text).contains("shine"));
        }
    }

    #[test]
    fn a_shell_reads_back_the_same_word() {
        for word in
            ["plain-1.service", "two words", "$(false)", "it's", "", "a.yaml ", "a.yaml\r", "\x1b[2Jb\n\u{202e}"]
        {
            let line = one_line(&format!("printf %s {}", shell_word(word)));
            let printed = std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stdout;
            assert_eq!(printed, word.as_bytes(), "{line}");
        }
        assert_eq!(shell_word("$(reboot)"), "'$(reboot)'");
    }
}
