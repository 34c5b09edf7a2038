//! Turns one round of facts into a report. It does no I/O.

mod baseline;
pub mod changes;
mod conditions;
mod confirm;
mod diff;
mod evaluate;
pub mod gate;
mod inventory;
mod link;
mod migrate;
mod pods;
mod profile;
mod recording;
mod select;
pub mod settings;
mod silences;
mod state;
mod symptoms;
mod system;
#[cfg(test)]
mod tests;
pub mod trace;
#[cfg(test)]
mod trace_tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::base::text::is_unsafe;
use crate::base::{Redacted, Remedy};
use crate::check::{CanaryNeed, Clock, Finding, Measurement, Reason, ReportedReason, Scope, ShownStep, Status};
use crate::facts::needs::Need;
use crate::facts::{ErrorKind, ProbeError, SlotSet};
pub use baseline::Baseline;
pub use conditions::{Problem, verify_conditions};
pub use diff::{Diff, Difference};
pub use evaluate::Evaluator;
pub use pods::{Known, Pods, WaitingPod};
pub use profile::Profile;
pub use recording::{Recording, Round};
pub use select::{Readiness, Selection, Target, Verdict, excludable, strict_named};
pub use silences::Silenced;
pub use state::State;
pub use system::System;

const CHECK_LIMIT: usize = 1000;
const ID_LIMIT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    /// When it was taken.
    pub time: Timestamp,
    pub node: Redacted,
    pub layout: Redacted,
    pub role: String,
    pub system: System,
    pub ready: bool,
    pub stages: BTreeMap<crate::base::Stage, bool>,
    pub causes: Vec<String>,
    /// What was ignored because it belongs to another release.
    pub notices: Vec<Redacted>,
    pub silences: Vec<Silenced>,
    pub maintenance: Option<Silenced>,
    pub checks: Vec<Entry>,
    #[serde(skip)]
    pub problems: Vec<Problem>,
    /// What some pods cannot have, each with the finding that says why.
    #[serde(skip)]
    pub lacks: Vec<(Need, Entry)>,
    /// What the checks have read that see a fault which does not count yet.
    #[serde(skip)]
    pub unconfirmed: SlotSet,
    /// The facts that each check has read, in the order of `checks`.
    #[serde(skip)]
    pub reads: Vec<SlotSet>,
    /// The facts whose next run matters even if it finds the same value.
    #[serde(skip)]
    pub awaits: SlotSet,
    /// The earliest time at which the same facts could give another report, apart from their growing stale.
    #[serde(skip)]
    pub recheck_at: Option<Tick>,
    #[serde(skip)]
    pub canary: Option<CanaryNeed>,
    /// The Node has a start-up taint that waits for a canary, and one has started.
    #[serde(skip)]
    pub has_first_canary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<ReportedReason>,
    pub scope: Scope,
    /// Where it has a reason, and no other check explains it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// Its own silence, or that of its cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silenced: Option<Silenced>,
    pub summary: Redacted,
    pub evidence: Vec<Redacted>,
    pub fix: Vec<Redacted>,
    /// The lines of `fix` that are commands.
    pub commands: Vec<Redacted>,
    /// The same fix, with what a program must know before it runs a command.
    pub steps: Vec<ShownStep>,
    pub measurements: Vec<Measurement>,
    pub quotes: Vec<Redacted>,
    /// When the status and reason became what they are.
    pub since: Timestamp,
    /// If not, `since` is only when it was first seen.
    pub since_known: bool,
    /// It is expected to end by itself.
    pub transient: bool,
    #[serde(skip)]
    is_being_fixed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    /// Only for one of the operator's own checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<crate::base::Stage>,
    /// The config makes it fail where it would warn, so being `unknown` keeps its stage not ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
}

impl Entry {
    /// Only that keeps it from counting. What a silenced fault breaks is still broken.
    pub fn has_own_silence(&self) -> bool {
        let is_own = |name: &str| silences::is_name_of(name, &self.id, self.reason.as_deref());
        self.silenced.as_ref().is_some_and(|it| self.blocked_by.is_none() || it.covers.as_deref().is_some_and(is_own))
    }

    pub fn known_reason(&self) -> Option<Reason> {
        match self.reason {
            Some(ReportedReason::Known(reason)) => Some(reason),
            _ => None,
        }
    }

    pub fn has_reason_among(&self, reasons: &[Reason]) -> bool {
        self.known_reason().is_some_and(|it| reasons.contains(&it))
    }

    pub fn has_verdict_of(&self, other: &Entry) -> bool {
        (self.status, &self.reason, &self.blocked_by) == (other.status, &other.reason, &other.blocked_by)
    }
}

impl Report {
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.checks.iter().find(|entry| entry.id == id)
    }

    /// What comes from a port or a Node may not drive a terminal. Reading `Redacted` sees to all but the names.
    pub fn is_safe_to_show(&self) -> bool {
        let is_name = |text: &str| text.len() <= ID_LIMIT && !text.contains(is_unsafe);
        let is_sound = |entry: &Entry| {
            [Some(&*entry.id), entry.reason.as_deref(), entry.blocked_by.as_deref()].into_iter().flatten().all(is_name)
        };
        self.checks.len() <= CHECK_LIMIT && self.checks.iter().all(is_sound) && is_name(&self.role)
    }

    /// Once each `since` is final.
    fn mark_transient(&mut self, clock: &Clock) {
        for entry in &mut self.checks {
            let patience = entry.known_reason().map(Reason::patience).unwrap_or_default();
            entry.transient = entry.is_being_fixed || (!patience.is_zero() && !clock.has_lasted(entry.since, patience));
        }
        for index in 0..self.checks.len() {
            if let Some(cause) = self.checks[index].blocked_by.as_ref().and_then(|id| self.entry(id)) {
                self.checks[index].transient = cause.transient;
            }
        }
    }

    pub fn without_quotes(mut self) -> Report {
        self.checks.iter_mut().for_each(|entry| entry.quotes.clear());
        self
    }

    /// Nothing in it counts as seen passing.
    pub fn stale(&self) -> Report {
        self.stale_where(|_| true)
    }

    /// For a caller who wanted it ready for longer than it has been.
    pub fn not_yet_stable(&self, selection: &Selection) -> Report {
        let summary = "it is ready, but has not stayed ready for as long as was asked";
        let finding = Finding::new(Status::Unknown, Some(Reason::NotProbedYet), summary);
        let mut report = self.clone();
        // The check that has passed for the shortest time stands for the rest.
        let passing = report
            .checks
            .iter_mut()
            .filter(|it| matches!(it.status, Status::Pass | Status::Warn) && selection.counts(it));
        if let Some(newest) = passing.max_by_key(|it| it.since) {
            *newest =
                Entry { stage: newest.stage, required: newest.required, ..link::entry(&newest.id, finding, self.time) };
        }
        report
    }

    /// For a caller who wanted newer facts than some checks have. `is_late` is given a check's place in the report.
    pub fn stale_where(&self, is_late: impl Fn(usize) -> bool) -> Report {
        let mut report = self.clone();
        let stale = Finding::unavailable("this", &ProbeError::new(ErrorKind::Stale, ""));
        for (index, entry) in report.checks.iter_mut().enumerate() {
            if matches!(entry.status, Status::Pass | Status::Warn) && is_late(index) {
                *entry = Entry {
                    stage: entry.stage,
                    required: entry.required,
                    silenced: Silenced::of(&self.silences, &entry.id, None).cloned(),
                    ..link::entry(&entry.id, stale.clone(), self.time)
                };
            }
        }
        Selection::default().answer(report).report
    }
}

/// Of a probe's last run.
#[derive(Clone, Copy)]
pub struct Timing {
    pub took: Duration,
    pub ended: Tick,
}
