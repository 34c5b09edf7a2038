//! The operator's own checks.

use super::{Finding, Reason, Unknown, View, unit};
use crate::base::text::shell_word;
use crate::config::custom::{CustomCheck, CustomSubject, without_query};
use crate::facts::custom::{OUTPUT_LIMIT, Outcome};
use crate::facts::{ErrorKind, ProbeError, slots};

/// Besides those of a unit.
pub const REASONS: &[Reason] = &[Reason::CheckFailed, Reason::CheckTimedOut, Reason::OutputTooLarge, Reason::Untrusted];

pub fn judge(view: &View<'_>, check: &CustomCheck) -> Finding {
    let subject = match &check.subject {
        CustomSubject::Unit(name) => return with_fix(check, unit::judge(view, name)),
        CustomSubject::Url { url, .. } => without_query(url),
        CustomSubject::File(path) => path,
        CustomSubject::Command(argv) => argv.first().map_or("", String::as_str),
    };
    let not_yet = ProbeError::new(ErrorKind::Pending, "");
    let outcome = view
        .value(&slots::CUSTOM, subject)
        .and_then(|all| Unknown::if_ours(subject, all.get(&check.name).cloned().unwrap_or(Err(not_yet))));
    let usual_fix = match &check.subject {
        CustomSubject::Url { .. } => "Fix what should answer there".to_owned(),
        CustomSubject::File(path) => format!("Start or fix what should make {path}"),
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
            finding.evidence_from(Some(message).filter(|message| !message.is_empty()))
        }
        Ok(Ok(Outcome::Flooded)) => {
            fail(Reason::OutputTooLarge, &format!("is killed for printing over {} KiB", OUTPUT_LIMIT >> 10))
        }
        Ok(Ok(Outcome::Untrusted { path, flaw, cure })) => {
            Finding::fail(Reason::Untrusted, format!("{subject} is not run, since {path} {flaw}"))
                .fix(format!("Make sure that nobody has changed it, then: {cure} {}", shell_word(&path)))
        }
        Ok(Err(error)) => match (error.kind, &check.subject) {
            (ErrorKind::Timeout, _) => fail(Reason::CheckTimedOut, "gives no answer in time").evidence(&error.detail),
            (ErrorKind::Missing, CustomSubject::File(_)) => fail(Reason::CheckFailed, "does not exist"),
            (ErrorKind::Credentials, _) | (_, CustomSubject::File(_)) => Finding::unavailable(subject, &error),
            (_, CustomSubject::Url { .. }) => fail(Reason::CheckFailed, "does not answer").evidence(&error.detail),
            _ => Finding::unknown(format!("{subject} cannot be run"))
                .evidence(&error.detail)
                .fix("Install it, or correct the check's command"),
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
