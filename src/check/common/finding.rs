//! What a check concludes, and how that conclusion may hang on another's.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::{Redacted, Remedy};
use crate::check::measurement::Nearness;
use crate::check::redact::redacted;
use crate::check::{FixStep, Measurement, Parts, Reason};
use crate::facts::needs::Need;
use crate::facts::{ErrorKind, ProbeError};

const QUOTE_LIMIT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Skipped,
    Pass,
    Warn,
    Unknown,
    Blocked,
    Fail,
}

impl Status {
    pub fn name(self) -> &'static str {
        crate::base::name_of(self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Host,
    /// The fault may be on another machine.
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub status: Status,
    pub reason: Option<Reason>,
    pub scope: Scope,
    /// This and `fix` hold no time, counter or container id, since callers copy them into Node conditions.
    pub summary: Redacted,
    pub evidence: Vec<Redacted>,
    pub fix: Vec<FixStep>,
    pub measurements: Vec<Measurement>,
    pub onset: Option<Timestamp>,
    /// What other programs wrote, which only root may see.
    pub quotes: Vec<Redacted>,
    pub breaks: Option<Parts>,
    pub suspects: Parts,
    pub confirm: Confirm,
    /// In place of its reason's.
    pub own_remedy: Option<Remedy>,
    /// What some pods cannot have because of it.
    pub lack: Option<Need>,
}

/// When a finding counts. `report/confirm.rs` applies it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirm {
    AtOnce,
    /// It warns until it has lasted that long, and then fails.
    For(Duration),
    /// A rollout or a restart shows it too, so it is not even a warning until it has lasted that long.
    After(Duration),
    /// A quantity is only just clear of its threshold. This goes on failing for a while if it has failed.
    AfterFailure,
    /// The same for the level at which it warns. This goes on warning if the check has not passed since.
    AfterWarning,
    /// A symptom, which a working node can show too. It starts a canary, and fails only as the cause of that one's failure.
    ByCanary,
}

impl Confirm {
    /// For what comes and goes: two more runs of most probes.
    pub const LASTING: Confirm = Confirm::For(Duration::from_secs(10));
}

impl Finding {
    pub fn new(status: Status, reason: Option<Reason>, summary: impl AsRef<str>) -> Finding {
        Finding {
            status,
            reason,
            scope: Scope::Host,
            summary: redacted(summary),
            evidence: Vec::new(),
            fix: Vec::new(),
            measurements: Vec::new(),
            onset: None,
            quotes: Vec::new(),
            breaks: None,
            suspects: Parts::NONE,
            confirm: Confirm::AtOnce,
            own_remedy: None,
            lack: None,
        }
    }

    pub fn remedy(&self) -> Option<Remedy> {
        self.reason.map(|reason| reason.remedy_or(self.own_remedy))
    }

    pub fn pass(summary: impl AsRef<str>) -> Finding {
        Finding::new(Status::Pass, None, summary)
    }

    pub fn skip(summary: impl AsRef<str>) -> Finding {
        Finding::new(Status::Skipped, None, summary)
    }

    pub fn warn(reason: Reason, summary: impl AsRef<str>) -> Finding {
        Finding::new(Status::Warn, Some(reason), summary)
    }

    pub fn fail(reason: Reason, summary: impl AsRef<str>) -> Finding {
        Finding::new(Status::Fail, Some(reason), summary)
    }

    pub fn unknown(summary: impl AsRef<str>) -> Finding {
        Finding::new(Status::Unknown, Some(Reason::CannotProbe), summary)
    }

    /// For what is absent or unsupported, which is no lost evidence.
    pub fn nothing_to_probe(summary: impl AsRef<str>) -> Finding {
        Finding::new(Status::Unknown, Some(Reason::NothingToProbe), summary)
    }

    /// For a `subject` that a probe could not read.
    pub fn unavailable(subject: &str, error: &ProbeError) -> Finding {
        let unknown = |reason, summary: String| Finding::new(Status::Unknown, Some(reason), summary);
        match error.kind {
            ErrorKind::NotRecorded => Finding::skip("the recording is older than this check"),
            ErrorKind::Pending => unknown(Reason::NotProbedYet, format!("still probing {subject}")),
            ErrorKind::Stale => unknown(Reason::Stale, format!("the last probe of {subject} is too old to trust")),
            ErrorKind::Internal => unknown(Reason::CannotProbe, format!("nodeready could not probe {subject}"))
                .with_error(error)
                .fix("The node itself may be healthy. If this lasts, read nodeready's own log, and restart nodeready"),
            ErrorKind::Unimplemented => {
                Finding::nothing_to_probe(format!("could not probe {subject}")).with_error(error)
            }
            ErrorKind::Denied => unknown(Reason::PermissionDenied, format!("not allowed to probe {subject}"))
                .with_error(error)
                .fix("Run nodeready as root"),
            ErrorKind::Untrusted => unknown(
                Reason::Untrusted,
                format!("did not probe {subject}, since another user could have changed what that takes"),
            )
            .with_error(error)
            .fix("Make it root's alone. The check host.layout says how"),
            _ => unknown(Reason::CannotProbe, format!("could not probe {subject}")).with_error(error),
        }
    }

    pub fn evidence(mut self, line: impl AsRef<str>) -> Finding {
        self.evidence.push(redacted(line));
        self
    }

    pub fn evidence_from<S: AsRef<str>>(self, lines: impl IntoIterator<Item = S>) -> Finding {
        lines.into_iter().fold(self, Finding::evidence)
    }

    pub fn fix(mut self, step: impl Into<FixStep>) -> Finding {
        self.fix.push(step.into());
        self
    }

    pub fn run(self, command: impl Into<String>) -> Finding {
        self.fix(FixStep::run(command))
    }

    /// A sentence, and the command that it introduces.
    pub fn fix_with(self, text: impl AsRef<str>, command: impl Into<String>) -> Finding {
        self.fix(FixStep::with(text, command))
    }

    /// For an onset that the facts show.
    pub fn since(self, onset: impl Into<Option<Timestamp>>) -> Finding {
        Finding { onset: onset.into(), ..self }
    }

    pub fn measuring(mut self, measurements: impl IntoIterator<Item = Measurement>) -> Finding {
        self.measurements.extend(measurements);
        self
    }

    /// For the warning that comes before a quantity fails.
    pub fn near(self, nearness: Nearness) -> Finding {
        self.confirm(if nearness == Nearness::Clearing { Confirm::AfterWarning } else { Confirm::AtOnce })
    }

    pub fn quoting<S: AsRef<str>>(mut self, lines: impl IntoIterator<Item = S>) -> Finding {
        self.quotes.extend(lines.into_iter().take(QUOTE_LIMIT).map(redacted).filter(|line| !line.is_empty()));
        self
    }

    pub fn with_error(self, error: &ProbeError) -> Finding {
        self.evidence(&error.detail).quoting(&error.quote)
    }

    /// For the failure of a quantity that goes up and down. `is_past` is false while it is only within the margin.
    pub fn measured(self, is_past: bool) -> Finding {
        self.confirm(if is_past { Confirm::LASTING } else { Confirm::AfterFailure })
    }

    pub fn confirm(self, confirm: Confirm) -> Finding {
        Finding { confirm, ..self }
    }

    pub fn symptom_if(self, applies: bool) -> Finding {
        if applies { self.confirm(Confirm::ByCanary) } else { self }
    }

    pub fn breaks(self, parts: Parts) -> Finding {
        Finding { breaks: Some(parts), ..self }
    }

    pub fn suspects(self, parts: Parts) -> Finding {
        Finding { suspects: self.suspects.and(parts), ..self }
    }

    pub fn suspects_if(self, applies: bool, parts: Parts) -> Finding {
        if applies { self.suspects(parts) } else { self }
    }

    pub fn in_cluster(self) -> Finding {
        Finding { scope: Scope::Cluster, ..self }
    }

    pub fn lacking(self, need: Need) -> Finding {
        Finding { lack: Some(need), ..self }
    }

    /// The same finding, with a failure in place of a warning.
    pub fn raised(self) -> Finding {
        let confirm = if self.confirm == Confirm::ByCanary { Confirm::AtOnce } else { self.confirm };
        Finding { status: if self.status == Status::Warn { Status::Fail } else { self.status }, confirm, ..self }
    }

    /// The same finding, as a warning at worst.
    pub fn lowered(self) -> Finding {
        Finding { status: self.status.min(Status::Warn), ..self }
    }
}

/// What a check returns.
pub type Findings = Result<Vec<Finding>, Unknown>;

impl From<Finding> for Findings {
    fn from(finding: Finding) -> Findings {
        Ok(vec![finding])
    }
}

/// Ends a check that lacks a fact.
#[derive(Debug)]
pub struct Unknown(Box<Finding>);

impl From<Finding> for Unknown {
    fn from(finding: Finding) -> Unknown {
        Unknown(Box::new(finding))
    }
}

impl Unknown {
    pub fn new(subject: &str, error: &ProbeError) -> Unknown {
        Unknown(Box::new(Finding::unavailable(subject, error)))
    }

    pub fn because(summary: &str) -> Unknown {
        Unknown(Box::new(Finding::unknown(summary)))
    }

    /// Keeps our own errors from a check that would blame the peer for them.
    pub fn if_ours<T>(subject: &str, outcome: Result<T, ProbeError>) -> Result<Result<T, ProbeError>, Unknown> {
        match outcome {
            Err(error) if error.kind.is_ours() => Err(Unknown::new(subject, &error)),
            outcome => Ok(outcome),
        }
    }

    pub fn suspects(self, parts: Parts) -> Unknown {
        Unknown(Box::new(self.0.suspects(parts)))
    }

    pub fn in_cluster(self) -> Unknown {
        Unknown(Box::new(self.0.in_cluster()))
    }

    pub fn finding(self) -> Finding {
        *self.0
    }
}
