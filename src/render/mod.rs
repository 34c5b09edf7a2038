//! The wording of a verdict. A fault reads the same in every output.

mod answer;
mod brief;
mod checklist;
pub mod comparison;
mod condition;
mod document;
mod explain;
pub mod metrics;
mod node_status;
mod pods;
mod style;
mod summary;

pub use answer::{Answer, ErrorCode, catalogue, error};
pub use brief::brief;
use checklist::checklist;
pub use condition::*;
pub use document::Document;
pub use explain::{explain, manual};
pub use node_status::{NodeStatus, Trouble};
pub use pods::whose_fault;
use summary::summary;

use crate::base::clock::{between, date, span};
use crate::check::{Reason, Status};
use crate::report::{Entry, Readiness, Report, Target, Verdict};

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

fn state_words(verdict: &Verdict) -> String {
    let words = match verdict.state {
        Readiness::Ready => "ready",
        Readiness::NotReady | Readiness::Inapplicable => "not ready",
        Readiness::CannotTell => "cannot tell",
    };
    match &verdict.selection.target {
        target if *target == Target::default() => words.to_owned(),
        target => format!("{}: {words}", target.name()),
    }
}

fn inapplicable(verdict: &Verdict) -> String {
    format!("nothing in {} applies to this host", verdict.selection.target.name())
}

fn named(entry: &Entry) -> String {
    let note = if entry.silenced.is_some() && entry.status > Status::Pass { " (silenced)" } else { "" };
    if entry.summary.is_empty() {
        format!("{}{note}", entry.id)
    } else {
        format!("{}: {}{note}", entry.id, entry.summary)
    }
}

/// On one line, where a command follows the sentence that introduces it.
pub fn with_fix(entry: &Entry) -> String {
    let mut line = named(entry);
    for (index, step) in entry.fix.iter().enumerate() {
        line += if index == 0 {
            ". Fix: "
        } else if line.ends_with(':') {
            " "
        } else {
            "; "
        };
        line += step;
    }
    line
}

/// One line: the state and its first cause.
pub fn headline(verdict: &Verdict) -> String {
    let state = state_words(verdict);
    match verdict.obstacles()[..] {
        _ if verdict.state == Readiness::Inapplicable => format!("{state}: {}", inapplicable(verdict)),
        [] => state,
        [only] => format!("{state}: {}", named(only)),
        [first, ref rest @ ..] => format!("{state}: {} (and {} more)", named(first), rest.len()),
    }
}

fn warnings(verdict: &Verdict) -> Vec<&Entry> {
    verdict
        .report
        .checks
        .iter()
        .filter(|entry| entry.status == Status::Warn && verdict.selection.counts(entry))
        .collect()
}

/// The obstacles, and then what warns or is unknown.
fn notable(verdict: &Verdict) -> Vec<&Entry> {
    let mut entries = verdict.obstacles();
    let others = verdict.report.checks.iter().filter(|entry| {
        matches!(entry.status, Status::Warn | Status::Unknown)
            && verdict.selection.counts(entry)
            && !entries.contains(entry)
    });
    entries.extend(others.collect::<Vec<_>>());
    // Without root, or just after a start, many checks have the same to say.
    for reason in [Reason::PermissionDenied, Reason::NotProbedYet] {
        let mut has_said_so = false;
        entries.retain(|entry| entry.known_reason() != Some(reason) || !std::mem::replace(&mut has_said_so, true));
    }
    entries
}

/// A line for the maintenance, and for each silence.
fn silences(report: &Report) -> impl Iterator<Item = String> {
    report.maintenance.iter().chain(&report.silences).map(ToString::to_string)
}

fn onset(report: &Report, entry: &Entry) -> String {
    match between(entry.since, report.time).filter(|age| entry.since_known || !age.is_zero()) {
        Some(age) if entry.since_known => format!("since {} (for {})", date(entry.since), span(age)),
        Some(_) => format!("start unknown, first seen {}", date(entry.since)),
        None => "start unknown".to_owned(),
    }
}

/// The body of `/ready`.
pub fn body(verdict: &Verdict) -> String {
    match verdict.state {
        Readiness::Ready => "ok".to_owned(),
        Readiness::Inapplicable => inapplicable(verdict) + "\n",
        _ => verdict.obstacles().into_iter().map(|entry| with_fix(entry) + "\n").collect(),
    }
}

/// The body of `/ready?verbose`, in the manner of kube-apiserver's.
pub fn verbose_body(verdict: &Verdict) -> String {
    let selection = &verdict.selection;
    let line = |entry: &Entry| {
        let (id, summary) = (&entry.id, if entry.summary.is_empty() { "reason withheld" } else { &entry.summary });
        match (entry.status, &entry.blocked_by) {
            (Status::Pass, _) => format!("[+]{id} ok\n"),
            (status, _) if entry.silenced.is_some() && !selection.counts(entry) => {
                format!("[+]{id} silenced: {}\n", status.name())
            }
            _ if !selection.counts(entry) => format!("[+]{id} excluded: ok\n"),
            (Status::Fail, _) => format!("[-]{id} failed: {summary}\n"),
            (_, Some(cause)) => format!("[-]{id} failed: blocked by {cause}\n"),
            (status, _) => {
                format!("[{}]{id} {}: {summary}\n", if selection.leaves_open(entry) { '-' } else { '+' }, status.name())
            }
        }
    };
    let lines: String = verdict.report.checks.iter().filter(|entry| selection.asks_about(entry)).map(line).collect();
    match verdict.state {
        Readiness::Ready => format!("{lines}readyz check passed\n"),
        _ => format!("{}{lines}readyz check failed\n", body(verdict)),
    }
}
