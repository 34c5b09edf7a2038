//! The whole report as text: causes first, then warnings, then every check.

use super::style::{self, BOLD, DIM};
use super::{headline, named, notable, onset, silences, state_words};
use crate::base::clock::date;
use crate::check::Status;
use crate::report::{Entry, Report, Verdict};

pub fn checklist(verdict: &Verdict) -> String {
    let (report, selection) = (&verdict.report, &verdict.selection);
    let (obstacles, colour) = (verdict.obstacles(), style::of_state(verdict.state));
    let mut out = match obstacles.first() {
        Some(first) => format!("{colour}{}{colour:#}: {}", state_words(verdict), details(report, first)),
        None => format!("{colour}{}{colour:#}\n", headline(verdict)),
    };
    for entry in notable(verdict).into_iter().skip(obstacles.len().min(1)) {
        let colour = style::of_status(entry.status);
        out += &format!("\n{colour}{}{colour:#}: {}", entry.status.name(), details(report, entry));
    }

    out.extend(silences(report).map(|line| format!("\n{line}\n")));
    out += &format!("\n{BOLD}{}{BOLD:#} (layout: {}, role: {})\n", report.node, report.layout, report.role);
    let listed = || report.checks.iter().filter(|entry| selection.asks_about(entry) || obstacles.contains(entry));
    let width = listed().map(|entry| entry.id.len()).max().unwrap_or_default();
    for entry in listed() {
        let colour = style::of_status(entry.status);
        let words = entry.blocked_by.as_ref().map_or_else(|| entry.summary.to_string(), |cause| format!("by {cause}"));
        let is_left_out = entry.status > Status::Warn && !selection.counts(entry) && !obstacles.contains(&entry);
        let note = match &entry.silenced {
            Some(_) => " (silenced)".to_owned(),
            None if is_left_out => " (not counted)".to_owned(),
            None => numbers(entry),
        };
        out += &format!("  {colour}{:7}{colour:#}  {:width$}  {words}{note}\n", entry.status.name(), entry.id);
    }
    out + &format!("\n{DIM}taken {}: {}{DIM:#}\n", date(report.time), report.system.phrases().join(", "))
}

fn numbers(entry: &Entry) -> String {
    let texts: Vec<&str> = entry.measurements.iter().map(|measurement| &*measurement.text).collect();
    if texts.is_empty() || entry.status != Status::Pass { String::new() } else { format!(" ({})", texts.join("; ")) }
}

fn details(report: &Report, entry: &Entry) -> String {
    let mut out = named(entry) + "\n";
    for (label, style, lines) in
        [("fix", BOLD, &entry.fix), ("log", DIM, &entry.quotes), ("seen", DIM, &entry.evidence)]
    {
        for line in lines {
            out += &format!("  {style}{:5}{style:#} {line}\n", format!("{label}:"));
        }
    }
    out + &format!("  {DIM}when:{DIM:#} {}\n", onset(report, entry))
}
