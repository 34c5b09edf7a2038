//! The operator's own checks.

use crate::base::clock::{date, span};
use crate::base::text::shell_word;
use crate::check::{Finding, Reason, Status, Unknown, View, unit, unseen};
use crate::config::custom::{CustomCheck, CustomSubject, KERNEL_LOG, LogRule, without_query};
use crate::facts::ErrorKind;
use crate::facts::custom::{OUTPUT_LIMIT, Outcome};
use crate::facts::trust::Flaw;

/// Besides those of a unit.
pub const REASONS: &[Reason] =
    &[Reason::CheckFailed, Reason::LogMatched, Reason::CheckTimedOut, Reason::OutputTooLarge, Reason::Untrusted];

/// Those that one such check can give, besides those for `unknown`.
pub fn reasons_of(subject: &CustomSubject) -> Vec<Reason> {
    match subject {
        CustomSubject::Unit(_) => unit::REASONS.to_vec(),
        CustomSubject::Log(_) => vec![Reason::LogMatched],
        _ => REASONS.iter().copied().filter(|it| *it != Reason::LogMatched).collect(),
    }
}

pub fn judge(view: &View<'_>, check: &CustomCheck) -> Finding {
    let subject = match &check.subject {
        CustomSubject::Unit(name) => return with_fix(check, unit::judge(view, name)),
        CustomSubject::Log(rule) => return with_fix(check, of_log(view, &check.name, rule)),
        CustomSubject::Url { url, .. } => without_query(url),
        CustomSubject::File(path) => path,
        CustomSubject::Command(argv) => argv.first().map_or("", String::as_str),
    };
    let outcome = match view.outcome_of(&check.name, subject).map_err(Unknown::finding) {
        Ok(outcome) => outcome,
        // The operator has asked for this check, so it is never passed over.
        Err(refused) if refused.reason == Some(Reason::Untrusted) => {
            return Finding { status: Status::Fail, ..refused };
        }
        Err(finding) => return finding,
    };
    let usual_fix = match &check.subject {
        CustomSubject::Url { .. } => "Fix what should answer there".to_owned(),
        CustomSubject::File(path) => format!("Start or fix what should make {}", shell_word(path)),
        _ => format!("Run {} with its arguments, and fix what it reports", shell_word(subject)),
    };
    let fail = |reason, what: &str| with_fix(check, Finding::fail(reason, format!("{subject} {what}")).fix(&usual_fix));
    match outcome {
        Ok(Outcome::Exists) => Finding::pass(format!("{subject} exists")),
        Ok(Outcome::Answered { code: code @ 200..300 }) => Finding::pass(format!("{subject} answers {code}")),
        Ok(Outcome::Answered { code }) => fail(Reason::CheckFailed, &format!("answers {code}")),
        Ok(Outcome::Exited { code, message }) => {
            // These are the exit codes of node-problem-detector's plugins.
            let finding = match code {
                Some(0) => Finding::pass(format!("{subject} succeeds")),
                Some(1) => fail(Reason::CheckFailed, "reports a problem"),
                Some(code) => Finding::unknown(format!("{subject} cannot tell: it exits with {code}")).fix(&usual_fix),
                None => Finding::unknown(format!("{subject} cannot tell: a signal ends it")).fix(&usual_fix),
            };
            finding.quoting([message])
        }
        Ok(Outcome::Logged(_)) => Finding::unknown("the check has just changed"),
        Ok(Outcome::Flooded) => {
            fail(Reason::OutputTooLarge, &format!("is killed for printing over {} KiB", OUTPUT_LIMIT >> 10))
        }
        Ok(Outcome::Untrusted { path, flaw, cure }) => {
            // A recording cannot put its own command into a fix.
            let cure = [Flaw::Owner, Flaw::Writable].into_iter().filter_map(Flaw::cure).find(|known| known == cure);
            Finding::fail(Reason::Untrusted, format!("{subject} is not run, since {path} {flaw}"))
                .fix(unseen::cure(cure.map(|cure| format!("{cure} {}", shell_word(path)))))
        }
        Err(error) => match (error.kind, &check.subject) {
            (ErrorKind::Timeout, _) => fail(Reason::CheckTimedOut, "gives no answer in time").with_error(&error),
            (ErrorKind::Missing, CustomSubject::File(_)) => fail(Reason::CheckFailed, "does not exist"),
            (ErrorKind::Credentials, _) | (_, CustomSubject::File(_)) => Finding::unavailable(subject, &error),
            (_, CustomSubject::Url { .. }) => fail(Reason::CheckFailed, "does not answer").with_error(&error),
            _ => Finding::unknown(format!("{subject} cannot be run")).with_error(&error).fix(
                if error.kind == ErrorKind::Missing {
                    "Install it, or correct the check's command"
                } else {
                    "Fix the file that the check's command names"
                },
            ),
        },
    }
}

fn of_log(view: &View<'_>, name: &str, rule: &LogRule) -> Finding {
    let (log, read) = match rule.log.as_str() {
        KERNEL_LOG => ("the kernel's log".to_owned(), "journalctl -k -n 50 --no-pager".to_owned()),
        unit => (format!("the journal of {unit}"), crate::check::advice::read_journal(unit)),
    };
    let matches = match view.outcome_of(name, &log) {
        Ok(Ok(Outcome::Logged(matches))) => matches,
        Ok(Ok(_)) => return Finding::unknown("the check has just changed"),
        Ok(Err(error)) => return Finding::unavailable(&log, &error),
        Err(unknown) => return unknown.finding(),
    };
    let counting: Vec<_> =
        matches.times.iter().filter(|at| rule.until.is_none_or(|until| !view.clock.has_lasted(**at, until))).collect();
    let Some(last) = counting.last().filter(|_| counting.len() >= rule.count) else {
        return Finding::pass(format!("{log} has no match that counts"));
    };
    let end = match rule.until {
        Some(until) if rule.count == 1 => format!("after {} with no new match", span(until)),
        Some(until) => format!("when fewer than {} match in {}", rule.count, span(until)),
        None => "at the next reboot".to_owned(),
    };
    Finding::fail(Reason::LogMatched, format!("{log} has a line that matches {}", rule.pattern))
        .evidence(format!("it has matched {} times, last at {}", matches.total, date(view.clock.date_of(**last))))
        .evidence(format!(
            "this ends {end}{}",
            rule.end_pattern.as_ref().map(|it| format!(", or at a line that matches {it}")).unwrap_or_default()
        ))
        .quoting([&matches.line])
        .fix_with("Read the log", read)
}

/// The operator's own words take the place of ours.
fn with_fix(check: &CustomCheck, finding: Finding) -> Finding {
    match &check.fix {
        Some(fix) if !finding.fix.is_empty() => Finding { fix: Vec::new(), ..finding }.fix(fix),
        _ => finding,
    }
}
