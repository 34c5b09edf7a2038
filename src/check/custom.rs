//! The operator's own checks.

use super::{Finding, Reason, View, unit};
use crate::base::text::shell_word;
use crate::config::custom::{CustomCheck, CustomSubject, without_query};
use crate::facts::ErrorKind;
use crate::facts::custom::{OUTPUT_LIMIT, Outcome};

/// Besides those of a unit.
pub const REASONS: &[Reason] = &[Reason::CheckFailed, Reason::CheckTimedOut, Reason::OutputTooLarge, Reason::Untrusted];

pub fn judge(view: &View<'_>, check: &CustomCheck) -> Finding {
    let subject = match &check.subject {
        CustomSubject::Unit(name) => return with_fix(check, unit::judge(view, name)),
        CustomSubject::Url { url, .. } => without_query(url),
        CustomSubject::File(path) => path,
        CustomSubject::Command(argv) => argv.first().map_or("", String::as_str),
    };
    let outcome = view.outcome_of(&check.name, subject).map(|outcome| outcome.cloned());
    let usual_fix = match &check.subject {
        CustomSubject::Url { .. } => "Fix what should answer there".to_owned(),
        CustomSubject::File(path) => format!("Start or fix what should make {}", shell_word(path)),
        _ => format!("Run {} with its arguments, and fix what it reports", shell_word(subject)),
    };
    let fail = |reason, what: &str| with_fix(check, Finding::fail(reason, format!("{subject} {what}")).fix(&usual_fix));
    match outcome {
        Err(unknown) => unknown.finding(),
        Ok(Ok(Outcome::Exists)) => Finding::pass(format!("{subject} exists")),
        Ok(Ok(Outcome::Answered { code: code @ 200..300 })) => Finding::pass(format!("{subject} answers {code}")),
        Ok(Ok(Outcome::Answered { code })) => fail(Reason::CheckFailed, &format!("answers {code}")),
        Ok(Ok(Outcome::Exited { code, message })) => {
            // These are the exit codes of node-problem-detector's plugins.
            let finding = match code {
                Some(0) => Finding::pass(format!("{subject} succeeds")),
                Some(1) => fail(Reason::CheckFailed, "reports a problem"),
                Some(code) => Finding::unknown(format!("{subject} cannot tell: it exits with {code}")).fix(&usual_fix),
                None => Finding::unknown(format!("{subject} cannot tell: a signal ends it")).fix(&usual_fix),
            };
            finding.quoting([message])
        }
        Ok(Ok(Outcome::Flooded)) => {
            fail(Reason::OutputTooLarge, &format!("is killed for printing over {} KiB", OUTPUT_LIMIT >> 10))
        }
        Ok(Ok(Outcome::Untrusted { path, flaw, cure })) => {
            let cure = if cure.starts_with("chown") { "chown root" } else { "chmod go-w" };
            Finding::fail(Reason::Untrusted, format!("{subject} is not run, since {path} {flaw}"))
                .fix_with("Make sure that nobody has changed it, and then run", format!("{cure} {}", shell_word(&path)))
        }
        Ok(Err(error)) => match (error.kind, &check.subject) {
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

/// The operator's own words take the place of ours.
fn with_fix(check: &CustomCheck, finding: Finding) -> Finding {
    match &check.fix {
        Some(fix) if !finding.fix.is_empty() => Finding { fix: Vec::new(), ..finding }.fix(fix),
        _ => finding,
    }
}
