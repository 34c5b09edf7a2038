//! Turns one round of facts into a report. It does no I/O.

mod diff;
mod evaluate;
pub mod gate;
mod link;
mod measures;
mod migrate;
mod recording;
mod select;
mod settings;
mod state;
mod system;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::Redacted;
use crate::base::clock::Tick;
use crate::check::{Finding, Measurement, Scope, Status};
use crate::facts::{ErrorKind, ProbeError, SlotSet};
pub use diff::{Diff, Difference};
pub use evaluate::Evaluator;
pub use recording::{Recording, Round};
pub use select::{Readiness, Selection, Target, Verdict, check_named};
pub use state::State;
pub use system::System;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    /// When it was taken.
    #[serde(default)]
    pub time: Timestamp,
    pub node: Redacted,
    pub layout: Redacted,
    pub role: String,
    #[serde(default)]
    pub system: System,
    pub ready: bool,
    pub stages: BTreeMap<crate::base::Stage, bool>,
    pub causes: Vec<String>,
    pub checks: Vec<Entry>,
    /// A fault was seen once that counts only when seen twice.
    #[serde(skip)]
    pub provisional: bool,
    /// The facts that each built-in check has read, in the table's order.
    #[serde(skip)]
    pub reads: Vec<SlotSet>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub scope: Scope,
    pub summary: Redacted,
    pub evidence: Vec<Redacted>,
    pub fix: Vec<Redacted>,
    /// The lines of `fix` that are commands.
    #[serde(default)]
    pub commands: Vec<Redacted>,
    #[serde(default)]
    pub measurements: Vec<Measurement>,
    pub quotes: Vec<Redacted>,
    /// When the status and reason became what they are.
    pub since: Timestamp,
    /// If not, `since` is only when it was first seen.
    #[serde(default)]
    pub since_known: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    /// Only for one of the operator's own checks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<crate::base::Stage>,
}

impl Entry {
    pub fn has_verdict_of(&self, other: &Entry) -> bool {
        (self.status, &self.reason, &self.blocked_by) == (other.status, &other.reason, &other.blocked_by)
    }
}

impl Report {
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.checks.iter().find(|entry| entry.id == id)
    }

    pub fn without_quotes(mut self) -> Report {
        self.checks.iter_mut().for_each(|entry| entry.quotes.clear());
        self
    }

    /// Nothing in it counts as seen passing.
    pub fn doubted(&self) -> Report {
        self.doubted_where(|_| true)
    }

    /// For a caller who wanted newer facts than some checks have. `is_late` is given a check's place in the report.
    pub fn doubted_where(&self, is_late: impl Fn(usize) -> bool) -> Report {
        let mut report = self.clone();
        let stale = Finding::unavailable("this", &ProbeError::new(ErrorKind::Stale, ""));
        for (index, entry) in report.checks.iter_mut().enumerate() {
            if matches!(entry.status, Status::Pass | Status::Warn) && is_late(index) {
                *entry = Entry { stage: entry.stage, ..link::entry(&entry.id, stale.clone(), self.time) };
            }
        }
        Selection::default().apply(&report).report
    }
}

/// Of a probe's last run.
#[derive(Clone, Copy)]
pub struct Timing {
    pub took: Duration,
    pub ended: Tick,
}
