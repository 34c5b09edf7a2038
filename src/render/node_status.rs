//! The Node's condition as data, in an annotation, so that one list of Nodes tells all about a fleet.

use serde::{Deserialize, Serialize};

use super::condition::verdict;
use super::warnings;
use crate::base::Redacted;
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
}

impl NodeStatus {
    pub fn of(report: &Report) -> NodeStatus {
        let verdict = verdict(report);
        let warning = |entry: &Entry| Trouble {
            check: Redacted::line(&entry.id),
            reason: Redacted::line(entry.reason.as_deref().unwrap_or_default()),
            scope: entry.scope,
            summary: Redacted::within(&entry.summary, SUMMARY_LIMIT),
            fix: Vec::new(),
        };
        let cause =
            |entry: &Entry| Trouble { fix: entry.fix.iter().take(COUNT_LIMIT).cloned().collect(), ..warning(entry) };
        NodeStatus {
            format: FORMAT,
            causes: verdict.obstacles().into_iter().take(COUNT_LIMIT).map(cause).collect(),
            warnings: warnings(&verdict).into_iter().take(COUNT_LIMIT).map(warning).collect(),
            silences: report.maintenance.iter().chain(&report.silences).take(COUNT_LIMIT).cloned().collect(),
        }
    }

    /// `None` for one that is damaged, or in another format.
    pub fn parse(text: &str) -> Option<NodeStatus> {
        serde_json::from_str(text).ok().filter(|status: &NodeStatus| status.format == FORMAT)
    }

    pub fn has_troubles_of(&self, other: &NodeStatus) -> bool {
        let names = |list: &[Trouble]| {
            list.iter().map(|it| (it.check.clone(), it.reason.clone(), it.scope)).collect::<Vec<_>>()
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
