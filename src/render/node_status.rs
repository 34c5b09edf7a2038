//! The Node's condition as data, in an annotation, so that one list of Nodes tells all about a fleet.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::condition::verdict;
use super::warnings;
use crate::base::Redacted;
use crate::base::clock::whole_second;
use crate::check::Scope;
use crate::report::{Entry, Report, Silenced};

const FORMAT: u32 = 1;
/// Of each list. Everybody who lists Nodes pays for it.
const COUNT_LIMIT: usize = 6;
const SUMMARY_LIMIT: usize = 240;
/// An end is worked out from two clocks in each round, and may move by a moment.
const SAME_END_SECONDS: i64 = 5;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    format: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Trouble>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Trouble>,
    /// The maintenance comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silences: Vec<Silenced>,
    /// Only while the Node has a start-up taint that waits for one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub canary_started: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Trouble {
    pub check: Redacted,
    pub reason: Redacted,
    pub scope: Scope,
    pub summary: Redacted,
    /// Only of a cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fix: Vec<Redacted>,
    /// Only of a cause that no silence covers. It is by the API server's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

impl NodeStatus {
    pub fn of(report: &Report, server_now: Timestamp) -> NodeStatus {
        let verdict = verdict(report);
        let warning = |entry: &Entry| Trouble {
            check: Redacted::line(&entry.id),
            reason: Redacted::line(entry.reason.as_deref().unwrap_or_default()),
            scope: entry.scope,
            summary: Redacted::within(&entry.summary, SUMMARY_LIMIT),
            fix: Vec::new(),
            since: None,
        };
        let since = |entry: &Entry| server_now.checked_sub(report.time.duration_since(entry.since)).ok();
        let cause = |entry: &Entry| Trouble {
            fix: entry.fix.iter().take(COUNT_LIMIT).cloned().collect(),
            since: since(entry).map(whole_second).filter(|_| entry.silenced.is_none()),
            ..warning(entry)
        };
        NodeStatus {
            format: FORMAT,
            causes: verdict.obstacles().into_iter().take(COUNT_LIMIT).map(cause).collect(),
            warnings: warnings(&verdict).into_iter().take(COUNT_LIMIT).map(warning).collect(),
            silences: report.maintenance.iter().chain(&report.silences).take(COUNT_LIMIT).cloned().collect(),
            canary_started: report.has_first_canary,
        }
    }

    /// Whether its causes are all that there are.
    pub fn has_every_cause(&self) -> bool {
        (1..COUNT_LIMIT).contains(&self.causes.len())
    }

    /// `None` for one that is damaged, or in another format.
    pub fn parse(text: &str) -> Option<NodeStatus> {
        serde_json::from_str(text).ok().filter(|status: &NodeStatus| status.format == FORMAT)
    }

    pub fn has_troubles_of(&self, other: &NodeStatus) -> bool {
        let names = |list: &[Trouble]| {
            list.iter()
                .map(|it| (it.check.clone(), it.reason.clone(), it.scope, it.since.is_some()))
                .collect::<Vec<_>>()
        };
        names(&self.causes) == names(&other.causes) && names(&self.warnings) == names(&other.warnings)
    }

    pub fn has_silences_of(&self, other: &NodeStatus) -> bool {
        let is_same = |(one, other): (&Silenced, &Silenced)| {
            (&one.covers, &one.by) == (&other.covers, &other.by)
                && (one.until.as_second() - other.until.as_second()).abs() <= SAME_END_SECONDS
        };
        self.silences.len() == other.silences.len() && self.silences.iter().zip(&other.silences).all(is_same)
    }
}
