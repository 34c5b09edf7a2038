//! The report for a terminal: what is wrong and its fix, on one screen.

use anstyle::Style;
use textwrap::{Options, WordSeparator, WordSplitter};

use super::style::{self, BOLD, DIM};
use super::{headline, named, notable, onset, silences, state_words};
use crate::base::clock::date;
use crate::base::plain::ends;
use crate::check::Status;
use crate::report::{Entry, Report, Verdict};

const COLUMNS: usize = 80;
/// A screen of 24, less the prompt.
const ROWS: usize = 23;
const INDENT: &str = "        ";
/// Fewer characters of a line say nothing.
const LEAST_SHOWN: usize = 40;

pub fn summary(verdict: &Verdict) -> String {
    let (report, obstacles, colour) = (&verdict.report, verdict.obstacles(), style::of_state(verdict.state));
    let notable = notable(verdict);
    let mut blocks: Vec<Block<'_>> = Vec::new();
    for (index, entry) in notable.iter().enumerate() {
        let is_obstacle = obstacles.contains(entry);
        let (word, colour) = match index {
            0 if is_obstacle => (state_words(verdict), colour),
            _ => (entry.status.name().to_owned(), style::of_status(entry.status)),
        };
        // Beside a cause, a warning's fix would push the cause off the screen.
        blocks.push(Block::new(
            report,
            entry,
            &format!("{colour}{word}{colour:#}"),
            is_obstacle || obstacles.is_empty(),
        ));
    }

    let mut lines =
        if obstacles.is_empty() { vec![format!("{colour}{}{colour:#}", headline(verdict))] } else { Vec::new() };
    let silenced = report
        .checks
        .iter()
        .filter(|entry| entry.silenced.is_some() && entry.status > Status::Pass && !notable.contains(entry))
        .filter(|entry| entry.blocked_by.is_none());
    let notes = silenced.map(|entry| format!("{}: {}", entry.status.name(), named(entry))).chain(silences(report));
    let mut footer: Vec<String> = notes.flat_map(|note| wrapped(&note, "", "  ")).collect();
    footer.extend([format!("{DIM}{}{DIM:#}", context(report)), format!("{DIM}{}{DIM:#}", counts(verdict))]);
    let needed: usize = blocks.iter().map(|block| rows(&block.head) + rows(&block.fix) + 1).sum();
    let detailed = blocks.iter().filter(|block| !block.fix.is_empty() || block.entry.is_some()).count().max(1);
    // With several, it is longer than a screen anyway.
    let room =
        (ROWS.saturating_sub(needed + lines.len() + footer.len()) / detailed).max(if detailed > 1 { 4 } else { 0 });
    for block in blocks {
        lines.extend(block.head);
        lines.extend(block.entry.into_iter().flat_map(|entry| evidence(entry, room)));
        lines.extend(block.fix);
        lines.push(String::new());
    }
    lines.into_iter().chain(footer).map(|line| line + "\n").collect()
}

/// One check.
struct Block<'a> {
    head: Vec<String>,
    fix: Vec<String>,
    /// Where its evidence is to be shown.
    entry: Option<&'a Entry>,
}

impl<'a> Block<'a> {
    fn new(report: &Report, entry: &'a Entry, word: &str, in_full: bool) -> Block<'a> {
        let mut head = wrapped(&format!("{word}: {}", named(entry)), "", "  ");
        if !in_full {
            return Block { head, fix: Vec::new(), entry: None };
        }
        let reason = entry.reason.as_deref().map(|reason| format!("{reason}, ")).unwrap_or_default();
        let outlook = if entry.transient && entry.status != Status::Warn { "; it may end by itself" } else { "" };
        head.extend(labelled("why:", DIM, &format!("{reason}{}{outlook}", onset(report, entry))));
        let mut fix = Vec::new();
        for line in &entry.fix {
            match (entry.commands.contains(line), fix.is_empty()) {
                (false, true) => fix.extend(labelled("fix:", BOLD, line)),
                (false, false) => fix.extend(wrapped(line, INDENT, INDENT)),
                // A command is never broken, and has nothing beside it, so that its line can be pasted.
                (true, is_first) => {
                    fix.extend(is_first.then(|| labelled("fix:", BOLD, "Run:")).into_iter().flatten());
                    fix.push(format!("{INDENT}  {BOLD}{line}{BOLD:#}"));
                }
            }
        }
        Block { head, fix, entry: Some(entry) }
    }
}

/// As much as fits in `room` rows. The last lines of a log come first, since they hold the error.
fn evidence(entry: &Entry, mut room: usize) -> Vec<String> {
    let mut take = |label: &str, line: &str| {
        let shorter = (LEAST_SHOWN..line.chars().count()).rev().step_by(8).map(|limit| ends(line, line, limit));
        let mut forms = [line.to_owned()].into_iter().chain(shorter).map(|text| labelled(label, DIM, &text));
        let lines = forms.find(|lines| rows(lines) <= room).unwrap_or_default();
        room -= rows(&lines);
        lines
    };
    let mut logs: Vec<Vec<String>> = entry.quotes.iter().rev().take(3).map(|line| take("log:", line)).collect();
    logs.reverse();
    logs.into_iter().chain(entry.evidence.iter().take(3).map(|line| take("seen:", line))).flatten().collect()
}

fn labelled(label: &str, style: Style, text: &str) -> Vec<String> {
    wrapped(text, &format!("  {style}{label:5}{style:#} "), INDENT)
}

/// A path or a flag stays whole, so that it can be copied.
fn wrapped(text: &str, first: &str, later: &str) -> Vec<String> {
    let options = Options::new(COLUMNS).initial_indent(first).subsequent_indent(later).break_words(false);
    let options = options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

/// The terminal breaks a line that is too long.
fn rows(lines: &[String]) -> usize {
    lines.iter().map(|line| textwrap::core::display_width(line).div_ceil(COLUMNS).max(1)).sum()
}

/// The node, the time, and as many versions as fit.
fn context(report: &Report) -> String {
    let mut line = [&*report.node, &date(report.time)].join(", ").trim_start_matches(", ").to_owned();
    for phrase in report.system.phrases() {
        if line.len() + phrase.len() + 2 > COLUMNS {
            break;
        }
        line = format!("{line}, {phrase}");
    }
    line
}

fn counts(verdict: &Verdict) -> String {
    let words = [
        (Status::Fail, "failed"),
        (Status::Blocked, "blocked"),
        (Status::Unknown, "unknown"),
        (Status::Warn, "warned"),
        (Status::Pass, "passed"),
        (Status::Skipped, "skipped"),
    ];
    let asked = || verdict.report.checks.iter().filter(|entry| verdict.selection.asks_about(entry));
    let counted =
        words.into_iter().map(|(status, word)| (asked().filter(|entry| entry.status == status).count(), word));
    let line = counted
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{count} {word}"))
        .collect::<Vec<_>>()
        .join(", ");
    format!("checks: {line} (all: -o text)")
}
