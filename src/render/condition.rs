//! The verdict as a condition of the Node.

use super::{body, named};
use crate::base::Redacted;
use crate::check::{Scope, Status};
use crate::config::conditions::ConditionRule;
use crate::facts::cluster::{Condition, OWN_MESSAGE};
use crate::report::{Entry, Readiness, Report, Selection, Verdict};

const MAINTENANCE: &str = "Maintenance";
const ALL_WELL: &str = "nodeready finds nothing that keeps pods from running";

/// A controller may lift a taint on this condition's word, so that taint must not keep it False.
fn verdict(report: &Report) -> Verdict {
    Selection { exclude: vec!["node.taints".to_owned()], ..Selection::default() }.apply(report)
}

/// Events go to a namespace that ordinary users read, so they hold no fix.
pub fn event_message(report: &Report) -> Redacted {
    let causes: Vec<String> = verdict(report).obstacles().into_iter().map(named).collect();
    Redacted::line(if causes.is_empty() { ALL_WELL.to_owned() } else { causes.join(" | ") })
}

/// Without its dates.
pub fn condition(report: &Report) -> Condition {
    let verdict = verdict(report);
    let cause = verdict.obstacles().first().and_then(|entry| entry.reason.clone()).unwrap_or("NotReady".to_owned());
    let (status, reason, message) = match (verdict.state, &report.maintenance) {
        (Readiness::Ready, _) => ("True", "ChecksPassed".to_owned(), ALL_WELL.to_owned()),
        (_, Some(maintenance)) => {
            ("Unknown", MAINTENANCE.to_owned(), format!("{maintenance}\n{}", event_message(report)))
        }
        (Readiness::CannotTell, None) => ("Unknown", cause, body(&verdict)),
        (Readiness::NotReady | Readiness::Inapplicable, None) => ("False", cause, body(&verdict)),
    };
    let message = Redacted::line(message.lines().collect::<Vec<_>>().join(" | ")).to_string();
    Condition { status: status.to_owned(), reason, message, ..Condition::default() }
}

/// The first check that one of the operator's conditions is about, if there is one and the node is in no maintenance.
pub fn repair_cause<'a>(rule: &ConditionRule, report: &'a Report) -> Option<&'a Entry> {
    let is_covered = |entry: &&Entry| {
        let is_bad = match entry.status {
            Status::Fail => true,
            Status::Warn => rule.covers_warnings,
            Status::Unknown => rule.covers_unknown,
            // Its cause speaks for it.
            Status::Blocked | Status::Pass | Status::Skipped => false,
        };
        // A check that is lowered to a warning may not have been probed at all.
        let is_unprobed = crate::check::Reason::OF_UNKNOWN.iter().any(|it| entry.reason.as_deref() == Some(it.name()));
        let is_chosen = rule.checks.iter().any(|name| entry.is_called(name))
            || entry.remedy.is_some_and(|remedy| rule.remedies.iter().any(|name| name == remedy.name()));
        is_bad
            && is_chosen
            && entry.silenced.is_none()
            && (rule.covers_cluster || entry.scope == Scope::Host)
            && (rule.covers_unknown || !is_unprobed)
    };
    report.checks.iter().find(is_covered).filter(|_| report.maintenance.is_none())
}

/// Without its dates. `cause` is given once it has lasted.
pub fn repair_condition(rule: &ConditionRule, report: &Report, cause: Option<&Entry>) -> Condition {
    let (reason, words) = match (cause, &report.maintenance) {
        (Some(entry), _) => (entry.reason.as_deref().unwrap_or("NotReady"), named(entry)),
        (None, Some(_)) => (MAINTENANCE, "the node is in maintenance".to_owned()),
        (None, None) => ("ChecksPassed", "no fault that this covers has lasted".to_owned()),
    };
    Condition {
        status: if cause.is_none() == rule.is_true_when_healthy { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: Redacted::line(format!("{OWN_MESSAGE}{words}")).to_string(),
        ..Condition::default()
    }
}
