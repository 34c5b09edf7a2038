//! Makes other programs' words safe to show, and small helpers for wording.

const LINE_LIMIT: usize = 600;

/// One bounded line with no control characters, so that it cannot drive a terminal or forge a line.
pub fn one_line(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut chars = text.trim().chars().map(|c| if c.is_control() || reorders(c) { ' ' } else { c });
    let mut line: String = chars.by_ref().take(LINE_LIMIT).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}

/// A word that a shell reads as it stands.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@,+".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", one_line(word).replace('\'', r"'\''"))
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
    right.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(wrong, candidate))
}

/// Whether `name` fits a pattern in which `*` stands for any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name))
}

pub fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_stays_one_plain_line() {
        assert_eq!(one_line("a\x1b[31m\r\nb\u{202e}c\n"), "a [31m  b c");
        assert_eq!(one_line(&"é".repeat(700)).chars().count(), LINE_LIMIT + 3);
    }

    #[test]
    fn a_shell_reads_back_the_same_word() {
        for word in ["plain-1.service", "two words", "$(reboot)", "it's", ""] {
            assert_eq!(shlex::split(&shell_word(word)), Some(vec![word.to_owned()]));
        }
        assert_eq!(shell_word("$(reboot)"), "'$(reboot)'");
    }
}
