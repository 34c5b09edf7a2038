//! The report for a person: causes first, then warnings, then every check.
//!
//! It always carries colour codes. The output stream strips them where they are not wanted.

use anstyle::{AnsiColor, Style};

use super::{headline, named, state_words};
use crate::check::{Reason, Status};
use crate::report::{Entry, Readiness, Verdict};

const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();

fn style(status: Status) -> Style {
    match status {
        Status::Pass => AnsiColor::Green.on_default(),
        Status::Warn => AnsiColor::Yellow.on_default(),
        Status::Unknown => AnsiColor::Magenta.on_default(),
        Status::Fail => AnsiColor::Red.on_default().bold(),
        Status::Blocked | Status::Skipped => DIM,
    }
}

pub fn checklist(verdict: &Verdict) -> String {
    let (report, selection) = (&verdict.report, &verdict.selection);
    let obstacles = verdict.obstacles();
    let colour = style(match verdict.state {
        Readiness::Ready => Status::Pass,
        Readiness::CannotTell => Status::Unknown,
        Readiness::NotReady | Readiness::Inapplicable => Status::Fail,
    });
    let mut out = match obstacles.first() {
        Some(first) => format!("{colour}{}{colour:#}: {}", state_words(verdict), details(first)),
        None => format!("{colour}{}{colour:#}\n", headline(verdict)),
    };
    let is_notable = |entry: &&Entry| {
        matches!(entry.status, Status::Warn | Status::Unknown) && selection.counts(entry) && !obstacles.contains(entry)
    };
    // Without root many checks have the same to say, and the list below names them all.
    let is_denied = |entry: &Entry| entry.reason.as_deref() == Some(Reason::PermissionDenied.name());
    let mut has_said_so = obstacles.first().is_some_and(|first| is_denied(first));
    for entry in obstacles.iter().copied().skip(1).chain(report.checks.iter().filter(is_notable)) {
        if is_denied(entry) && std::mem::replace(&mut has_said_so, true) {
            continue;
        }
        let colour = style(entry.status);
        out += &format!("\n{colour}{}{colour:#}: {}", entry.status.name(), details(entry));
    }

    out += &format!("\n{BOLD}{}{BOLD:#} (layout: {}, role: {})\n", report.node, report.layout, report.role);
    let listed = || report.checks.iter().filter(|entry| selection.asks_about(entry) || obstacles.contains(entry));
    let width = listed().map(|entry| entry.id.len()).max().unwrap_or_default();
    for entry in listed() {
        let colour = style(entry.status);
        let words = entry.blocked_by.as_ref().map_or_else(|| entry.summary.to_string(), |cause| format!("by {cause}"));
        let is_left_out = entry.status > Status::Warn && !selection.counts(entry) && !obstacles.contains(&entry);
        let note = if is_left_out { " (not counted)" } else { "" };
        out += &format!("  {colour}{:7}{colour:#}  {:width$}  {words}{note}\n", entry.status.name(), entry.id);
    }
    out
}

fn details(entry: &Entry) -> String {
    let mut out = named(entry) + "\n";
    for (label, style, lines) in
        [("fix", BOLD, &entry.fix), ("log", DIM, &entry.quotes), ("seen", DIM, &entry.evidence)]
    {
        for line in lines {
            out += &format!("  {style}{:5}{style:#} {line}\n", format!("{label}:"));
        }
    }
    out
}
