//! Secrets that show by their name, in any quoting and spacing.

use std::ops::Range;

use super::forms::is_base64;
use super::rules::{HARMLESS_ENDINGS, Kind, LAST_WORDS, NAME_ENDINGS, PROSE, SCHEMES, VARIABLE_WORDS};
use super::{MARK, words};

const QUOTES: [char; 3] = ['"', '\'', '`'];
const NAME_LIMIT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Separator {
    /// `name=value`, `"name": value`, `--name value` or `<name>value`.
    Assignment,
    /// `name: value`, which is also how errors are chained.
    Colon,
    /// `password value`.
    Space,
}

struct Named<'a> {
    kind: Kind,
    before: &'a str,
    name: &'a str,
    /// The name stands in quotes, as in JSON.
    is_key: bool,
    separator: Separator,
}

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    let mut done = 0;
    for (start, name) in words(text, is_of_name) {
        let Some(kind) = kind_of(name).filter(|_| start >= done) else { continue };
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        let Some((separator, rest)) = separator(before, name, after) else { continue };
        if let Some(secret) =
            (Named { kind, before, name, is_key: after.starts_with(is_quoting), separator }).secret_in(rest)
        {
            let start = secret.as_ptr().addr() - text.as_ptr().addr();
            done = start + secret.len();
            secrets.push(start..done);
        }
    }
}

pub fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

fn is_variable(name: &str) -> bool {
    name.contains('_') && !name.contains(char::is_lowercase)
}

pub fn kind_of(name: &str) -> Option<Kind> {
    let name =
        Some(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')).filter(|it| it.len() <= NAME_LIMIT)?;
    let letters = || name.bytes().rev().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    let last = letters().next()?;
    let ends_in =
        |ending: &str| ending.as_bytes().last() == Some(&last) && letters().take(ending.len()).eq(ending.bytes().rev());
    let is_last_word = |word: &str| {
        let (rest, own) = name.split_at(name.len().saturating_sub(word.len()));
        let is_camel = own.starts_with(char::is_uppercase) && rest.ends_with(char::is_lowercase);
        own.eq_ignore_ascii_case(word) && (is_camel || !rest.ends_with(char::is_alphanumeric))
    };
    let by_ending = NAME_ENDINGS.iter().find(|(ending, _)| ends_in(ending));
    let known = by_ending.or_else(|| LAST_WORDS.iter().find(|(word, _)| is_last_word(word))).map(|(_, kind)| *kind);
    known.or_else(|| {
        let is_harmless = || HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending));
        (is_variable(name) && name.split('_').any(|word| VARIABLE_WORDS.contains(&word)) && !is_harmless())
            .then_some(Kind::Token)
    })
}

fn is_quoting(c: char) -> bool {
    c == '\\' || QUOTES.contains(&c)
}

/// What stands between a name and its value, and the text from that value on.
fn separator<'a>(before: &str, name: &str, after: &'a str) -> Option<(Separator, &'a str)> {
    let unquoted = after.trim_start_matches(|c| is_quoting(c) || c == ']');
    let is_quoted = unquoted.len() < after.len();
    let next = unquoted.trim_start();
    if let Some(rest) = ["=>", ":=", "=", "%3D", "%3d"].iter().find_map(|sign| next.strip_prefix(sign)) {
        // In `token= next=1` the value is empty.
        let is_empty =
            next.len() == unquoted.len() && rest.starts_with(' ') && rest.split_whitespace().next()?.contains('=');
        return (!is_empty).then_some((Separator::Assignment, rest.trim_start()));
    }
    if let Some(rest) = next.strip_prefix(':') {
        let is_key = is_quoted && before.ends_with(QUOTES) && !before.trim_end_matches(is_quoting).ends_with("volume ");
        let separator = if is_key || !rest.starts_with(' ') { Separator::Assignment } else { Separator::Colon };
        // A file, an image or a service account may be called `token` or `auth`.
        let is_path = before.ends_with('/') && !is_key;
        return (!is_path && is_key == is_quoted).then_some((separator, rest.trim_start()));
    }
    if before.ends_with('<') {
        return after.strip_prefix('>').map(|rest| (Separator::Assignment, rest));
    }
    // An entry of a pod's `env`, in JSON, in YAML or as Go prints it.
    let field = next.trim_start_matches(|c| is_quoting(c) || ", ".contains(c));
    if let Some(rest) = field.strip_prefix("value").or(field.strip_prefix("Value")) {
        return Some((
            Separator::Assignment,
            rest.trim_start_matches(is_quoting).trim_start().strip_prefix([':', '='])?.trim_start(),
        ));
    }
    let rest = if is_quoted { next.strip_prefix(',').unwrap_or(next).trim_start() } else { next };
    match () {
        () if rest.len() == unquoted.len() || rest.starts_with('-') => None,
        () if name.starts_with('-') && !before.ends_with(char::is_alphanumeric) => Some((Separator::Colon, rest)),
        () if is_quoted => None,
        () => Some((Separator::Space, rest.strip_prefix("is ").unwrap_or(rest))),
    }
}

/// The inside of a quoted value. Its quotes may be escaped, once for each text that it has been put in.
fn quoted(text: &str) -> Option<&str> {
    let escapes = text.len() - text.trim_start_matches('\\').len();
    let quote = text[escapes..].chars().next().filter(|c| QUOTES.contains(c))?;
    let inside = &text[escapes + 1..];
    let backslashes = |at: usize| at - inside[..at].trim_end_matches('\\').len();
    let closing = inside.match_indices(quote).find(|(at, _)| backslashes(*at) % (2 * escapes + 2) == escapes);
    Some(closing.map_or(inside, |(at, _)| &inside[..at - escapes]))
}

fn is_prose(word: &str) -> bool {
    let word = word.trim_end_matches([':', ',', '.', ';', ')']);
    word.is_empty() || PROSE.iter().any(|prose| prose.eq_ignore_ascii_case(word))
}

impl Named<'_> {
    fn secret_in<'t>(&self, rest: &'t str) -> Option<&'t str> {
        if rest.starts_with(MARK) {
            return None;
        }
        let rest = rest.strip_prefix("[]string{").or(rest.strip_prefix('[')).unwrap_or(rest);
        let (value, is_quoted) = quoted(rest).map_or_else(|| (self.bare(rest), false), |inside| (inside, true));
        if self.kind == Kind::Header && self.separator != Separator::Space {
            let value = if is_quoted { value } else { rest.split(|c| is_quoting(c) || c == ']').next()? };
            let (first, after) = value.split_once(' ').unwrap_or((value, ""));
            let has_scheme = SCHEMES.iter().any(|scheme| scheme.eq_ignore_ascii_case(first));
            let secret = if has_scheme { after.split(' ').next()? } else { value };
            return Some(secret).filter(|secret| {
                !is_prose(first)
                    && (has_scheme || !self.is_sentence(first, &value[first.len()..]))
                    && !secret.starts_with(&MARK[..MARK.len() - 1])
            });
        }
        let after = if is_quoted { "" } else { &rest[value.len()..] };
        if value.starts_with(MARK) || is_prose(value) || self.is_harmless(value, is_quoted, after) {
            return None;
        }
        // A passphrase goes on, up to whatever comes next.
        let is_phrase =
            self.kind == Kind::Password && self.separator == Separator::Colon && !self.name.starts_with('-');
        let more =
            after.split_inclusive(' ').take_while(|word| !word.contains(|c| is_quoting(c) || ":=([".contains(c)));
        Some(if is_phrase && !is_quoted {
            rest[..value.len() + more.map(str::len).sum::<usize>()].trim_end()
        } else {
            value
        })
    }

    fn bare<'t>(&self, rest: &'t str) -> &'t str {
        let ends = match self.before.chars().next_back() {
            Some('?' | '&') => "&\"'\\",
            Some('<') => "<",
            _ if self.is_key && !rest.starts_with(char::is_alphabetic) => ",}]\"",
            _ => "\"",
        };
        let value = rest.split(|c: char| ends.contains(c) || (c.is_whitespace() && ends != "<")).next().unwrap_or(rest);
        // These close a text that the value was put in.
        value.trim_end_matches(['\\', '\''])
    }

    /// As in `failed to get token: network is down`.
    fn is_sentence(&self, value: &str, after: &str) -> bool {
        self.separator == Separator::Colon
            && self.name.bytes().all(|byte| byte.is_ascii_alphabetic())
            && self.before.strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_alphabetic))
            && value.trim_end_matches(':').bytes().all(|byte| byte.is_ascii_lowercase())
            && after.starts_with(' ')
    }

    fn is_harmless(&self, value: &str, is_quoted: bool, after: &str) -> bool {
        let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
        let is_status = self.separator == Separator::Colon && value.len() == 3 && matches!(value.parse(), Ok(100..600));
        let is_path = (value.starts_with('/') || value.starts_with("./")) && !is_base64(value);
        // `namespace/name`, or a key of etcd's or of a label.
        let is_object = value.contains('/') && !value.contains(char::is_uppercase);
        match self.kind {
            Kind::Password if self.separator == Separator::Space => {
                self.before.ends_with('/') || self.name.len() < 6 || is_path || !(is_quoted || is_mixed)
            }
            _ if self.separator == Separator::Space => true,
            Kind::Password => is_status && !after.is_empty(),
            Kind::Key if !is_variable(self.name) => {
                let is_id = value.len() == 64 || value.starts_with("sha256:") || value.contains(['-', '.']);
                value.len() < 16 || !is_mixed || is_path || is_object || (is_id && !value.contains(char::is_uppercase))
            }
            _ => {
                is_status
                    || is_path
                    || self.is_sentence(value, after)
                    || (is_object && self.name == "secret")
                    || value.starts_with('{')
            }
        }
    }
}
