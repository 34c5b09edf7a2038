//! The entries of the history that is kept on disk, one to a line.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::report::Silenced;
use crate::report::changes::Change;

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    format: u32,
    /// The run of the daemon that wrote it, or 0 for a command.
    pub run: u32,
    pub time: Timestamp,
    #[serde(flatten)]
    pub happening: Happening,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Happening {
    /// With how many seconds the host had been up.
    Started(u64),
    /// For the first time in this run. Later times come with a change.
    Ready(bool),
    Change(Change),
    /// A silence or a maintenance began. Both the command and the daemon write it, since either may be alone.
    Silenced(Silenced),
    Unsilenced(Silenced),
    /// Either of those in words, as 0.2.0 wrote them.
    Note(crate::base::Redacted),
    /// By its name.
    Recording(String),
}

impl Line {
    pub fn new(run: u32, time: Timestamp, happening: Happening) -> Line {
        Line { format: FORMAT, run, time, happening }
    }

    pub fn stored(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }
}

/// The entries, and how many lines are torn or of another format. What was written twice counts once.
pub fn parse(text: &str) -> (Vec<Line>, usize) {
    let mut seen = HashSet::new();
    let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty() && seen.insert(*line)).collect();
    let mut entries: Vec<Line> = lines
        .iter()
        .filter_map(|line| serde_json::from_str(line).ok())
        .filter(|it: &Line| it.format == FORMAT)
        .collect();
    let lost = lines.len() - entries.len();
    let mut told = HashSet::new();
    entries.retain(|line| match &line.happening {
        Happening::Started(_) | Happening::Ready(_) | Happening::Change(_) | Happening::Note(_) => true,
        once => told.insert(serde_json::to_string(once).ok()),
    });
    (entries, lost)
}
