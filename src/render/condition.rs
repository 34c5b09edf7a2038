//! The verdict as a condition of the Node.

use super::body;
use crate::base::redact::redact;
use crate::facts::cluster::Condition;
use crate::report::{Readiness, Report, Selection};

/// Without its dates.
pub fn condition(report: &Report) -> Condition {
    // A controller may lift a taint on this condition's word, so that taint must not keep it False.
    let verdict = Selection { exclude: vec!["node.taints".to_owned()], ..Selection::default() }.apply(report);
    let cause = verdict.obstacles().first().and_then(|entry| entry.reason.clone()).unwrap_or("NotReady".to_owned());
    let (status, reason, message) = match verdict.state {
        Readiness::Ready => {
            ("True", "ChecksPassed".to_owned(), "nodeready finds nothing that keeps pods from running".to_owned())
        }
        Readiness::CannotTell => ("Unknown", cause, body(&verdict)),
        Readiness::NotReady | Readiness::Inapplicable => ("False", cause, body(&verdict)),
    };
    let message = redact(&message.lines().collect::<Vec<_>>().join(" | "));
    Condition { status: status.to_owned(), reason, message, ..Condition::default() }
}
