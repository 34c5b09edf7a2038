//! The verdict as a condition of the Node, and as an Event.

use super::{body, named, warnings};
use crate::base::Redacted;
use crate::check::Status;
use crate::facts::cluster::Condition;
use crate::report::{Entry, Readiness, Report, Selection, Verdict};

pub const MAINTENANCE: &str = "Maintenance";
pub const CHECKS_PASSED: &str = "ChecksPassed";
pub const DAEMON_STOPPED: &str = "DaemonStopped";
pub const DAEMON_QUIET: &str = "DaemonQuiet";
/// Of a condition with `passed`.
pub const NAMED_CHECKS_PASSED: &str = "NamedChecksPassed";
const SILENCED: &str = "Silenced";
const ALL_WELL: &str = "nodeready finds nothing that keeps pods from running";

pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: Redacted,
}

/// A controller may lift a taint on this condition's word, so that taint must not keep it False.
pub(super) fn verdict(report: &Report) -> Verdict {
    Selection { exclude: vec!["node.taints".to_owned()], ..Selection::default() }.apply(report)
}

fn listed(entries: &[&Entry]) -> String {
    entries.iter().map(|entry| named(entry)).collect::<Vec<_>>().join(" | ")
}

/// The reason and the message for a node that is ready.
fn when_ready(verdict: &Verdict) -> (&'static str, String) {
    let unsilenced = |entry: &Entry| {
        let mut entry = entry.clone();
        entry.silenced = None;
        entry
    };
    let would_count = |entry: &&Entry| {
        entry.silenced.is_some() && entry.blocked_by.is_none() && verdict.selection.counts(&unsilenced(entry))
    };
    let (failures, others): (Vec<&Entry>, Vec<&Entry>) = (verdict.report.checks.iter())
        .filter(|entry| entry.status > Status::Pass)
        .filter(would_count)
        .partition(|entry| entry.status == Status::Fail || verdict.selection.leaves_open(&unsilenced(entry)));
    let (reason, mut message) = match failures[..] {
        [] => (CHECKS_PASSED, ALL_WELL.to_owned()),
        _ => (SILENCED, format!("ready only because of a silence: {}", listed(&failures))),
    };
    let warned = [warnings(verdict), others].concat();
    if !warned.is_empty() {
        message += &format!(". Warnings: {}", listed(&warned));
    }
    (reason, message)
}

/// Without its dates.
pub fn condition(report: &Report) -> Condition {
    let verdict = verdict(report);
    let unsilenced = verdict.obstacles().into_iter().find(|entry| entry.silenced.is_none());
    let cause = unsilenced.and_then(|entry| entry.reason.as_deref()).unwrap_or("NotReady").to_owned();
    let (status, reason, message) = match (verdict.state, &report.maintenance) {
        (Readiness::Ready, _) => {
            let (reason, message) = when_ready(&verdict);
            ("True", reason.to_owned(), message)
        }
        (_, Some(maintenance)) => {
            ("Unknown", MAINTENANCE.to_owned(), format!("{maintenance}\n{}", listed(&verdict.obstacles())))
        }
        _ if verdict.selection.is_only_silenced(report) => ("False", SILENCED.to_owned(), body(&verdict)),
        (Readiness::CannotTell, None) => ("Unknown", cause, body(&verdict)),
        (Readiness::NotReady | Readiness::Inapplicable, None) => ("False", cause, body(&verdict)),
    };
    let message = Redacted::line(message.lines().collect::<Vec<_>>().join(" | ")).to_string();
    Condition { status: status.to_owned(), reason, message, ..Condition::default() }
}

/// Events go to a namespace that ordinary users read, so they hold no fix. A fault that somebody has announced gives none.
pub fn event(report: &Report) -> Option<Event> {
    let (verdict, Condition { reason, message, .. }) = (verdict(report), condition(report));
    if report.maintenance.is_some() || verdict.selection.is_only_silenced(report) {
        return None;
    }
    if verdict.state != Readiness::Ready {
        let obstacles = verdict.obstacles();
        let message = Redacted::line(if obstacles.is_empty() { message } else { listed(&obstacles) });
        return Some(Event { is_warning: true, reason, message });
    }
    // Each boot and rollout has warnings that end by themselves.
    let lasting =
        warnings(&verdict).into_iter().find(|entry| !entry.transient).and_then(|entry| entry.reason.as_deref());
    Some(Event {
        is_warning: lasting.is_some(),
        reason: lasting.map_or(reason, String::from),
        message: Redacted::line(message),
    })
}
