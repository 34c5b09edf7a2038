//! The wording of a verdict. A fault reads the same in every output.

mod checklist;
mod condition;
mod document;
mod explain;
pub mod metrics;

use checklist::checklist;
pub use condition::{condition, event_message};
pub use document::Document;
pub use explain::{explain, manual};

use crate::check::Status;
use crate::report::{Entry, Readiness, Target, Verdict};

const BRIEF_LIMIT: usize = 80;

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
    if entry.summary.is_empty() { entry.id.clone() } else { format!("{}: {}", entry.id, entry.summary) }
}

pub fn with_fix(entry: &Entry) -> String {
    if entry.fix.is_empty() { named(entry) } else { format!("{}. Fix: {}", named(entry), entry.fix.join("; ")) }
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

pub fn brief(verdict: &Verdict) -> String {
    let line = headline(verdict);
    if line.len() <= BRIEF_LIMIT {
        return line + "\n";
    }
    format!("{}...\n", &line[..line.floor_char_boundary(BRIEF_LIMIT - 3)])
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
