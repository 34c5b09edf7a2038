//! The verdict in one short line.

use super::{headline, named, warnings};
use crate::base::text::file_name;
use crate::report::{Entry, Readiness, Verdict};

const LIMIT: usize = 80;
const GAP: &str = "...";

pub fn brief(verdict: &Verdict) -> String {
    let (state, mut line) = (super::state_words(verdict), headline(verdict));
    let mut shown = verdict.obstacles().first().copied();
    if let (Readiness::Ready, [first, rest @ ..]) = (verdict.state, &warnings(verdict)[..]) {
        let count = if rest.is_empty() { "a warning".to_owned() } else { format!("{} warnings", rest.len() + 1) };
        (line, shown) = (format!("{state} with {count}: {}", named(first)), Some(*first));
    }
    let parts = shown.and_then(|entry| {
        line.split_once(&*entry.summary).filter(|_| !entry.summary.is_empty()).map(|parts| (parts, entry))
    });
    if let Some(((before, after), entry)) = parts {
        line = format!("{before}{}{after}", shortened(entry, LIMIT.saturating_sub(before.len() + after.len())));
    }
    if line.len() > LIMIT {
        line = format!("{}{GAP}", &line[..line.floor_char_boundary(LIMIT - GAP.len())]);
    }
    line + "\n"
}

/// A flag, path, pod, address or setting. It is what the reader searches for.
fn is_name(word: &str) -> bool {
    let is_camel_case = word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase);
    let has_number = word.len() > 2 && word.contains(char::is_numeric);
    (is_camel_case || has_number || word.contains(['/', '.', '_', '-'])) && !word.ends_with("'s") && word != "read-only"
}

/// The reason stands for the sentence, and the names in it follow. With no name, the sentence's end does.
fn shortened(entry: &Entry, room: usize) -> String {
    let (summary, reason) = (&*entry.summary, entry.reason.as_deref().unwrap_or_default());
    if summary.len() <= room {
        return summary.to_owned();
    }
    let room = room.saturating_sub(reason.len() + 2);
    let words = summary.split(' ').map(|word| word.trim_matches([',', ';', ':', '(', ')']));
    let mut names: Vec<&str> = words.filter(|word| is_name(word)).collect();
    names.sort_by_key(|name| !name.starts_with("--"));
    // The check's id tells the unit.
    let (count, is_unit) = (names.len(), |name: &str| name.ends_with(".service"));
    names.retain(|name| count == 1 || !is_unit(name) || entry.id == "node.services");
    let (mut kept, has_room) = (String::new(), names.len() == 1 || names.join(", ").len() <= room);
    for name in names {
        // A file's own name says more than its directory.
        let name = if has_room || !name.starts_with('/') { name } else { file_name(name) };
        let name = if kept.is_empty() { ending(name, room, '/') } else { format!(", {name}") };
        if kept.len() + name.len() <= room {
            kept += &name;
        }
    }
    format!("{reason}: {}", if kept.is_empty() { ending(summary, room, ' ') } else { kept })
}

/// As much of the end of `text` as fits, from a `separator` on if one is in it.
fn ending(text: &str, room: usize, separator: char) -> String {
    if text.len() <= room {
        return text.to_owned();
    }
    let end = &text[text.ceil_char_boundary(text.len() - room.saturating_sub(GAP.len()))..];
    format!("{GAP}{}", &end[end.find(separator).unwrap_or_default()..])
}
