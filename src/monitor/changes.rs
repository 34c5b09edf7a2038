//! The recent changes of verdict, for the journal and `/v1/history`.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::Redacted;
use crate::check::{Reason, Scope, Status};
use crate::report::{Entry, Readiness, Report, Selection};

const LIMIT: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    /// Counts from 1 in each run of the daemon.
    pub seq: u64,
    pub time: Timestamp,
    pub check: String,
    pub from: Status,
    pub to: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    pub scope: Scope,
    pub summary: Redacted,
    /// Whether the node was ready after the change.
    pub ready: bool,
}

impl Change {
    /// Whether this change alone would have made the answer no, in a report that says yes.
    pub fn breaks(&self, report: &Report, selection: &Selection) -> bool {
        let mut report = report.clone();
        for entry in report.checks.iter_mut().filter(|entry| entry.id == self.check) {
            (entry.status, entry.reason, entry.scope) = (self.to, self.reason.clone(), self.scope);
        }
        selection.state(&report) != Readiness::Ready
    }
}

pub fn between(earlier: &Report, later: &Report) -> Vec<Change> {
    let change = |(old, new): (&Entry, &Entry)| Change {
        seq: 0,
        scope: new.scope,
        time: later.time,
        check: new.id.clone(),
        from: old.status,
        to: new.status,
        reason: new.reason.clone(),
        blocked_by: new.blocked_by.clone(),
        summary: new.summary.clone(),
        ready: later.ready,
    };
    let pairs = later.checks.iter().filter_map(|new| Some((earlier.entry(&new.id)?, new)));
    // A first probe that finds nothing wrong is no news.
    let is_first_answer = |old: &Entry, new: &Entry| {
        old.reason.as_deref() == Some(Reason::NotProbedYet.name()) && new.status <= Status::Pass
    };
    pairs.filter(|(old, new)| !new.has_verdict_of(old) && !is_first_answer(old, new)).map(change).collect()
}

pub fn append(recent: &mut VecDeque<Change>, changes: Vec<Change>) {
    let next = recent.back().map_or(1, |last| last.seq + 1);
    recent.extend(changes.into_iter().zip(next..).map(|(change, seq)| Change { seq, ..change }));
    recent.drain(..recent.len().saturating_sub(LIMIT));
}
