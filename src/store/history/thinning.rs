//! Chooses the entries that stay when there is no room for all. What is frequent never pushes out what is rare.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// The newest lines of each kind, equally many, in `limit` bytes and in their order. Torn lines are left out.
pub fn thin<'a>(lines: impl DoubleEndedIterator<Item = &'a str>, limit: usize) -> Vec<&'a str> {
    let (mut counts, mut seen) = (HashMap::<String, usize>::new(), HashSet::new());
    let mut ranked = Vec::new();
    for (age, line) in lines.rev().filter(|line| seen.insert(*line)).enumerate() {
        if let Some(kind) = kind(line) {
            ranked.push((*counts.entry(kind).and_modify(|count| *count += 1).or_default(), age, line));
        }
    }
    ranked.sort_unstable();
    let mut room = limit;
    ranked.retain(|(.., line)| room.checked_sub(line.len() + 1).inspect(|left| room = *left).is_some());
    ranked.sort_unstable_by_key(|(_, age, _)| Reverse(*age));
    ranked.into_iter().map(|(.., line)| line).collect()
}

/// Its fields tell a start from a silence, also in a newer release's line. Each way that a check changes is a kind.
fn kind(line: &str) -> Option<String> {
    let entry: Value = serde_json::from_str(line).ok()?;
    let change = ["check", "from", "to", "reason"].map(|field| entry["change"][field].as_str().unwrap_or_default());
    Some(entry.as_object()?.keys().map(String::as_str).chain(change).collect::<Vec<_>>().join(" "))
}
