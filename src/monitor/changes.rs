//! The recent changes of verdict, for the journal and `/v1/history`.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::Serialize;

use crate::check::Status;
use crate::report::{Entry, Report};

const LIMIT: usize = 256;

#[derive(Clone, Serialize)]
pub struct Change {
    pub time: Timestamp,
    pub check: String,
    pub from: Status,
    pub to: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    pub summary: String,
    /// Whether the node was ready after the change.
    pub ready: bool,
}

pub fn between(earlier: &Report, later: &Report) -> Vec<Change> {
    let change = |(old, new): (&Entry, &Entry)| Change {
        time: new.since,
        check: new.id.clone(),
        from: old.status,
        to: new.status,
        reason: new.reason.clone(),
        blocked_by: new.blocked_by.clone(),
        summary: new.summary.clone(),
        ready: later.ready,
    };
    let pairs = later.checks.iter().filter_map(|new| Some((earlier.entry(&new.id)?, new)));
    pairs.filter(|(old, new)| !new.has_verdict_of(old)).map(change).collect()
}

pub fn append(recent: &mut VecDeque<Change>, changes: Vec<Change>) {
    recent.extend(changes);
    recent.drain(..recent.len().saturating_sub(LIMIT));
}
