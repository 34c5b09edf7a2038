//! Secrets that show by their name, in any quoting and spacing.

use std::ops::Range;

use super::looks::{is_base64, is_mixed, is_random, is_ticket};
use super::names::{is_of_name, is_variable, kind_of};
use super::rules::{FAILURE_WORDS, PROSE, QUERY_NAMES, SCHEMES, Secrecy};
use super::{MARK, range_in, words};
use crate::base::plain::mentions;

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// How far a sentence is followed, in bytes before a name and in words after it.
const CLAUSE_BYTES: usize = 80;
const CLAUSE_WORDS: usize = 6;
const NAME_REACH: usize = 64;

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
    kind: Secrecy,
    before: &'a str,
    name: &'a str,
    /// The name stands in quotes, as in JSON.
    is_key: bool,
    separator: Separator,
}

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    let mut done = 0;
    for (start, name) in words(text, is_of_name) {
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        // A secret's end is a guess, and may have taken in the name of the next.
        let Some(kind) = kind_at(before, name).filter(|_| start + NAME_REACH >= done) else { continue };
        let next_to_it = separator(before, name, after).and_then(|(separator, rest)| {
            Named { kind, before, name, is_key: after.starts_with(is_quoting), separator }.secret_in(rest)
        });
        if let Some(secret) = next_to_it.or_else(|| later_in_sentence(kind, after)) {
            done = done.max(range_in(text, secret).end);
            secrets.push(range_in(text, secret));
        }
    }
}

/// A name may also be one by its place, or be two words, as `API key` is.
fn kind_at(before: &str, name: &str) -> Option<Secrecy> {
    if before.ends_with(['?', '&']) && QUERY_NAMES.contains(&name) {
        return Some(Secrecy::Query);
    }
    let kind = kind_of(name)?;
    let previous =
        before.strip_suffix(' ').filter(|_| kind == Secrecy::Key).and_then(|it| it.rsplit(|c| !is_of_name(c)).next());
    previous.and_then(|previous| kind_of(&format!("{previous}{name}"))).or(Some(kind))
}

/// As in `the password for user admin is VALUE`, or `token of node 1: VALUE`.
fn later_in_sentence(kind: Secrecy, after: &str) -> Option<&str> {
    let mut words = after.strip_prefix(' ').filter(|_| kind != Secrecy::Header)?.split(' ').take(CLAUSE_WORDS + 1);
    let link =
        words.find(|word| ["is", "was", "to", "=", "->"].contains(word) || word.ends_with([':', ',', '.', ';']))?;
    let word = words.next().filter(|_| !link.ends_with([',', '.', ';']))?;
    let inside = quoted(&after[range_in(after, word).start..]);
    let value = inside.unwrap_or(word.trim_end_matches([',', '.', ';', ')', '"', '\\']));
    // The names of objects, hosts and files.
    let is_name =
        value.contains(['/', ':', '=']) || (value.contains(['-', '.']) && !value.contains(char::is_uppercase));
    let is_secret = match kind {
        Secrecy::Password => (is_mixed(value) || value.parse::<u64>().is_ok()) && !is_ticket(value) && value.len() >= 6,
        Secrecy::Key => is_random(value) && value.len() >= 16 && value.contains(char::is_uppercase),
        _ => is_random(value),
    };
    (is_secret && !is_name).then_some(value)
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
    if let Some(rest) = ["-v ", "--value ", "--value="].iter().find_map(|flag| next.strip_prefix(flag)) {
        return Some((Separator::Assignment, rest)).filter(|_| !name.starts_with('-'));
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
pub fn quoted(text: &str) -> Option<&str> {
    let escapes = text.len() - text.trim_start_matches('\\').len();
    let quote = text[escapes..].chars().next().filter(|c| QUOTES.contains(c))?;
    let inside = &text[escapes + 1..];
    let backslashes = |at: usize| at - inside[..at].trim_end_matches('\\').len();
    let closing = inside.match_indices(quote).find(|(at, _)| backslashes(*at) % (2 * escapes + 2) == escapes);
    Some(closing.map_or(inside, |(at, _)| &inside[..at - escapes]))
}

/// From the first to the last of a list's items, if it has several in quotes.
fn quoted_items(list: &str) -> Option<&str> {
    let (first, mut last) = (quoted(list)?, None);
    let next_after = |item: &str| {
        let rest = list[range_in(list, item).end..].trim_start_matches(is_quoting);
        quoted(rest.strip_prefix(',')?.trim_start())
    };
    while let Some(item) = next_after(last.unwrap_or(first)) {
        last = Some(item);
    }
    Some(&list[range_in(list, first).start..range_in(list, last?).end])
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
        let list = rest.strip_prefix("[]string{").or(rest.strip_prefix('['));
        if let Some(all) = list.filter(|_| self.kind != Secrecy::Header).and_then(quoted_items) {
            return Some(all);
        }
        let rest = list.unwrap_or(rest);
        let (value, is_quoted) = quoted(rest).map_or_else(|| (self.bare(rest), false), |inside| (inside, true));
        if self.kind == Secrecy::Header && self.separator != Separator::Space {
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
        let goes_on = !is_quoted && self.is_sentence(value, after);
        if value.starts_with(MARK) || is_prose(value) || goes_on || self.is_harmless(value, is_quoted, after) {
            return None;
        }
        // A passphrase goes on, up to whatever comes next.
        let is_phrase =
            self.kind == Secrecy::Password && self.separator == Separator::Colon && !self.name.starts_with('-');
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

    /// Whether the colon is a sentence's, as in `failed to get token: network is down`, and `value` its next word.
    fn is_sentence(&self, value: &str, after: &str) -> bool {
        let is_noun = self.name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let lead =
            self.before.strip_suffix(' ').filter(|lead| lead.ends_with(|c: char| c.is_alphanumeric() || c == ']'));
        let Some(lead) = lead.filter(|_| is_noun && self.separator == Separator::Colon) else { return false };
        let clause = lead[lead.ceil_char_boundary(lead.len().saturating_sub(CLAUSE_BYTES))..]
            .rsplit([':', ';', ','])
            .next()
            .unwrap_or(lead);
        let word = value.trim_end_matches([':', ',', '.', ';', ')']);
        if is_random(word) || [" with", " using"].iter().any(|word| lead.ends_with(word)) {
            return false;
        }
        let is_plain = !is_mixed(word) && (word.len() < 6 || word.contains(char::is_alphabetic));
        let has_more = after
            .strip_prefix(' ')
            .is_some_and(|more| more.starts_with(|c: char| c.is_alphanumeric() || "/\"\\".contains(c)));
        // A sentence has a subject, where a log's line has only a prefix.
        let is_prose = lead.ends_with(char::is_alphabetic) && is_plain && (has_more || self.name == "pass");
        is_prose
            || is_ticket(word)
            || (value.ends_with(':') && has_more)
            || (is_plain && mentions(clause, FAILURE_WORDS))
    }

    fn is_harmless(&self, value: &str, is_quoted: bool, after: &str) -> bool {
        let is_mixed = is_mixed(value);
        let is_status = self.separator == Separator::Colon && value.len() == 3 && matches!(value.parse(), Ok(100..600));
        let is_path = (value.starts_with('/') || value.starts_with("./")) && !is_base64(value);
        // `namespace/name`, or a key of etcd's or of a label.
        let is_object = value.contains('/') && !value.contains(char::is_uppercase);
        match self.kind {
            Secrecy::Password if self.separator == Separator::Space => {
                self.before.ends_with('/') || self.name.len() < 6 || is_path || !(is_quoted || is_mixed)
            }
            Secrecy::Token if self.separator == Separator::Space => {
                value.len() < 12
                    || !is_random(value)
                    || value.contains(['/', '='])
                    || !value.contains(char::is_uppercase)
            }
            _ if self.separator == Separator::Space => true,
            Secrecy::Query => !is_mixed || is_object || value.len() < 6,
            // Tests and filesystem checks count passes.
            Secrecy::Password if self.name == "pass" && value.len() < 4 => true,
            Secrecy::Password => is_status && !after.is_empty(),
            Secrecy::Key if !is_variable(self.name) => {
                let is_id = value.len() == 64 || value.starts_with("sha256:") || value.contains(['-', '.']);
                (value.len() < 16 && !(self.name.starts_with('-') && is_random(value)))
                    || !is_mixed
                    || is_path
                    || is_object
                    || (is_id && !value.contains(char::is_uppercase))
            }
            _ => is_status || is_path || (is_object && self.name == "secret") || value.starts_with('{'),
        }
    }
}
