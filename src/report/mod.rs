//! Turns one round of facts into a report. It does no I/O.

pub mod gate;
mod link;
mod recording;
mod select;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use recording::{Recording, Round};
pub use select::{Readiness, Selection, Target, Verdict, check_named};

use crate::base::clock::{Moment, Tick};
use crate::check::{CHECKS, Check, Finding, History, Reason, Scope, Status, View, custom};
use crate::config::custom::CustomCheck;
use crate::config::{Config, Severity};
use crate::facts::{ErrorKind, Facts, ProbeError};

const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub node: String,
    pub layout: String,
    pub role: String,
    pub ready: bool,
    pub stages: BTreeMap<crate::base::Stage, bool>,
    pub causes: Vec<String>,
    pub checks: Vec<Entry>,
    /// A fault was seen once that counts only when seen twice.
    #[serde(skip)]
    pub provisional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub scope: Scope,
    pub summary: String,
    pub evidence: Vec<String>,
    pub fix: Vec<String>,
    pub quotes: Vec<String>,
    /// When the status and reason became what they are.
    pub since: Timestamp,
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

    /// For a caller who wanted newer facts than these: nothing in it may count as seen passing.
    pub fn doubted(&self) -> Report {
        let mut report = self.clone();
        let stale = Finding::unavailable("this", &ProbeError::new(ErrorKind::Stale, ""));
        for entry in report.checks.iter_mut().filter(|entry| matches!(entry.status, Status::Pass | Status::Warn)) {
            *entry = Entry { stage: entry.stage, ..link::entry(&entry.id, stale.clone(), entry.since) };
        }
        Selection::default().apply(&report).report
    }
}

/// Carries what one round leaves for the next.
#[derive(Default)]
pub struct Evaluator {
    history: History,
    previous: Vec<Entry>,
    unrecorded: Vec<&'static str>,
}

impl Evaluator {
    /// For a recording, which has no facts for checks that are newer than it.
    pub fn only(recorded: &[String]) -> Evaluator {
        let ids = CHECKS.iter().map(|check| check.id);
        Evaluator {
            unrecorded: ids.filter(|id| !recorded.iter().any(|known| known == id)).collect(),
            ..Evaluator::default()
        }
    }

    pub fn advance(&mut self, facts: &Facts, config: &Config, now: Moment) -> Report {
        self.history.observe(facts, now.tick);
        let view = View::new(facts, config, &self.history, now);
        let judge = |check: &Check| {
            if self.unrecorded.contains(&check.id) {
                Finding::skip("the recording is older than this check").into()
            } else {
                run(check, &view, config)
            }
        };
        let findings: Vec<Vec<Finding>> = CHECKS.iter().map(judge).collect();
        let provisional = findings.iter().flatten().any(|finding| finding.provisional);
        let mut checks = link::link(findings, now.whole_second());
        checks.extend(config.custom_checks().iter().map(|check| Entry {
            stage: Some(check.stage),
            ..link::entry(&check.id(), run_custom(check, &view), now.whole_second())
        }));
        for entry in &mut checks {
            let previous =
                self.previous.iter().find(|previous| previous.id == entry.id && entry.has_verdict_of(previous));
            entry.since = previous.map_or(entry.since, |previous| previous.since);
        }
        self.previous.clone_from(&checks);
        let layout = facts.layout.known();
        let report = Report {
            schema: SCHEMA,
            node: layout.map(|layout| crate::base::text::one_line(&layout.node)).unwrap_or_default(),
            layout: layout.map_or("unknown".to_owned(), |layout| crate::base::text::one_line(&layout.distribution)),
            role: layout.map_or("unknown", |layout| layout.role.name()).to_owned(),
            checks,
            provisional,
            ..Report::default()
        };
        Selection::default().apply(&report).report
    }
}

fn run(check: &Check, view: &Result<View<'_>, ProbeError>, config: &Config) -> Vec<Finding> {
    let severity = config.severity(check.id);
    let findings: Vec<Finding> = match view {
        _ if severity == Severity::Off => Finding::skip("turned off in nodeready's config").into(),
        Err(error) => return Finding::unavailable("this host's layout", error).into(),
        Ok(view) if !(check.applies)(view.layout) => {
            Finding::skip(format!("does not apply to this {} host", view.layout.role.name())).into()
        }
        Ok(view) => (check.judge)(view),
    };
    debug_assert!(
        findings
            .iter()
            .all(|it| it.reason.is_none_or(|reason| [check.reasons, Reason::OF_UNKNOWN].concat().contains(&reason))),
        "{} gives a reason that its row lacks: {findings:?}",
        check.id
    );
    findings.into_iter().map(|finding| if severity == Severity::Warn { finding.lowered() } else { finding }).collect()
}

fn run_custom(check: &CustomCheck, view: &Result<View<'_>, ProbeError>) -> Finding {
    let finding = match view {
        _ if check.severity == Severity::Off => Finding::skip("turned off in nodeready's config"),
        Ok(view) => custom::judge(view, check),
        Err(error) => Finding::unavailable("this host's layout", error),
    };
    if check.severity == Severity::Warn { finding.lowered() } else { finding }
}

/// Of a probe's last run.
#[derive(Clone, Copy)]
pub struct Timing {
    pub took: Duration,
    pub ended: Tick,
}
