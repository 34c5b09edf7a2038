//! The verdict as a condition of the Node.

use super::{body, named};
use crate::base::Redacted;
use crate::facts::cluster::Condition;
use crate::report::{Readiness, Report, Selection, Verdict};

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
    let (status, reason, message) = match verdict.state {
        Readiness::Ready => ("True", "ChecksPassed".to_owned(), ALL_WELL.to_owned()),
        Readiness::CannotTell => ("Unknown", cause, body(&verdict)),
        Readiness::NotReady | Readiness::Inapplicable => ("False", cause, body(&verdict)),
    };
    let message = Redacted::line(message.lines().collect::<Vec<_>>().join(" | ")).to_string();
    Condition { status: status.to_owned(), reason, message, ..Condition::default() }
}
