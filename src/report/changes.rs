//! The recent changes of verdict, for the journal and `/v1/history`.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Readiness, Report, Selection};
use crate::base::Redacted;
use crate::check::{Reason, ReportedReason, Scope, Status};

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
    pub reason: Option<ReportedReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    /// A silence keeps it from counting. When one begins or ends, `from` and `to` may be the same.
    #[serde(default)]
    pub silenced: bool,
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
            entry.silenced.take_if(|_| !self.silenced);
        }
        selection.state(&report) != Readiness::Ready
    }
}

/// Whenever `ready` differs between the two, there is a change that says so.
pub fn between(earlier: &Report, later: &Report) -> Vec<Change> {
    let change = |from: Status, new: &Entry| Change {
        seq: 0,
        scope: new.scope,
        time: later.time,
        check: new.id.clone(),
        from,
        to: new.status,
        reason: new.reason.clone(),
        blocked_by: new.blocked_by.clone(),
        silenced: new.silenced.is_some(),
        summary: new.summary.clone(),
        ready: later.ready,
    };
    let is_unprobed = |entry: &Entry| entry.known_reason() == Some(Reason::NotProbedYet);
    let (mut news, mut routine) = (Vec::new(), None);
    for (index, new) in later.checks.iter().enumerate() {
        // Only a reload moves a check.
        let old = earlier.checks.get(index).filter(|old| old.id == new.id).or_else(|| earlier.entry(&new.id));
        let is_same = |old: &Entry| {
            new.has_verdict_of(old) && (new.status <= Status::Pass || new.silenced.is_some() == old.silenced.is_some())
        };
        if old.is_some_and(is_same) {
            continue;
        }
        let change = change(old.map_or(Status::Skipped, |old| old.status), new);
        // Neither a check that a reload has added, nor a first probe that finds nothing wrong, is news by itself.
        if old.map_or(is_unprobed(new) || new.status <= Status::Pass, |old| {
            is_unprobed(old) && new.status <= Status::Pass
        }) {
            routine = routine.filter(|_| change.to == Status::Skipped).or(Some(change));
        } else {
            news.push(change);
        }
    }
    let removed = earlier.checks.iter().filter(|old| old.status > Status::Pass && later.entry(&old.id).is_none());
    news.extend(removed.map(|old| Change {
        to: Status::Skipped,
        reason: None,
        blocked_by: None,
        silenced: false,
        summary: Redacted::line("it is no longer in the config"),
        ..change(old.status, old)
    }));
    if news.is_empty() && earlier.ready != later.ready {
        news.extend(routine);
    }
    news
}

pub fn append(recent: &mut VecDeque<Change>, changes: Vec<Change>) {
    let next = recent.back().map_or(1, |last| last.seq + 1);
    recent.extend(changes.into_iter().zip(next..).map(|(change, seq)| Change { seq, ..change }));
    recent.drain(..recent.len().saturating_sub(LIMIT));
}
