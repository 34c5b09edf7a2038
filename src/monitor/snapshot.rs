//! One round's report, and how fresh the facts of each of its checks are.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::shared::Freshness;
use crate::base::clock::Tick;
use crate::check::{StartsPast, TunnelsPast};
use crate::report::changes::Change;
use crate::report::{Entry, Report, Selection};

/// One is made at least every 25 s. One this old means that the daemon has stopped judging.
const LIFE: Duration = Duration::from_secs(35);

pub struct Snapshot {
    pub report: Report,
    pub made: Tick,
    /// When this run of the daemon began. Earlier changes are not among `changes`.
    pub began: Timestamp,
    pub changes: Arc<VecDeque<Change>>,
    pub starts: StartsPast,
    pub tunnels: TunnelsPast,
    /// Of every probe together.
    pub(super) freshness: Freshness,
    /// For each check of the report, and whether it can decide a question that does not name it.
    pub(super) checks: Vec<(Freshness, bool)>,
}

impl Snapshot {
    pub fn is_current(&self) -> bool {
        Tick::now().since(self.made) < LIFE
    }

    /// The number of the newest change, or 0.
    pub fn seq(&self) -> u64 {
        self.changes.back().map_or(0, |change| change.seq)
    }

    /// Every probe that can decide the verdict has had its first run.
    pub fn is_informed(&self) -> bool {
        self.holds_for(Some(&Selection::default()), |it| it.covers != Freshness::UNTRIED.covers)
    }

    /// A question waits only for the probes that count for it. `None` is for all of them.
    pub(super) fn holds_for(&self, question: Option<&Selection>, holds: impl Fn(Freshness) -> bool) -> bool {
        let Some(selection) = question.filter(|_| !self.checks.is_empty()) else { return holds(self.freshness) };
        let mut checks = self.report.checks.iter().zip(&self.checks);
        checks.all(|(entry, &(freshness, decides))| holds(freshness) || !counts(selection, entry, decides))
    }

    pub fn is_fresh_for(&self, selection: &Selection, asked: Tick) -> bool {
        self.made >= asked && self.holds_for(Some(selection), |it| it.covers >= asked)
    }

    /// The report for a caller who wanted facts from `asked` on. No check that counts passes on older ones.
    pub fn report_since(&self, asked: Tick, selection: &Selection) -> Report {
        self.report.stale_where(|index| match (self.checks.get(index), self.report.checks.get(index)) {
            (Some((freshness, decides)), Some(entry)) => {
                (self.made < asked || freshness.covers < asked) && counts(selection, entry, *decides)
            }
            _ => true,
        })
    }
}

fn counts(selection: &Selection, entry: &Entry, decides: bool) -> bool {
    selection.is_named(entry) || (decides && selection.counts(entry))
}
