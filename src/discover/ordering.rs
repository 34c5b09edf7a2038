//! The order of units as their files give it, for where systemd does not run.

use std::collections::BTreeSet;

use super::distribution::UNIT_DIRECTORIES;
use crate::base::text::file_name;
use crate::host::HostFs;

/// Whether one of `others` is ordered after `unit`, however indirectly.
pub fn precedes(fs: &HostFs, unit: &str, others: &[String]) -> bool {
    let (pairs, mut reached) = (pairs(fs), BTreeSet::from([unit]));
    while let Some((_, later)) =
        pairs.iter().find(|(earlier, later)| reached.contains(earlier.as_str()) && !reached.contains(later.as_str()))
    {
        reached.insert(later);
    }
    others.iter().any(|other| reached.contains(other.as_str()))
}

/// Each is an earlier unit and a later one.
fn pairs(fs: &HostFs) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for path in UNIT_DIRECTORIES.iter().flat_map(|directory| fs.list(directory).unwrap_or_default()) {
        let (unit, files) = match file_name(&path).strip_suffix(".d") {
            Some(unit) => (unit, fs.list(&path).unwrap_or_default()),
            None => (file_name(&path), vec![path.clone()]),
        };
        let text =
            files.iter().filter_map(|file| fs.text(file).ok()).collect::<Vec<_>>().join("\n").replace("\\\n", " ");
        for (key, names) in text.lines().filter_map(|line| line.split_once('=')) {
            let names = names.split_whitespace().map(String::from);
            match key.trim() {
                "Before" => pairs.extend(names.map(|later| (unit.to_owned(), later))),
                "After" => pairs.extend(names.map(|earlier| (earlier, unit.to_owned()))),
                _ => {}
            }
        }
    }
    pairs
}
