//! Turns each change of the facts into a new snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::failures::Failures;
use super::shared::{Failing, Freshness, FreshnessFn, Shared};
use super::{Snapshot, custom};
use crate::base::clock::{Moment, Tick};
use crate::check::{CHECKS, Check, Focus, Status};
use crate::config::Severity;
use crate::facts::{Facts, SlotSet, slots};
use crate::probe::{Mode, SWEEP};
use crate::report::trace::Outcome;
use crate::report::{Evaluator, Recording, Report, Round, State, changes};
use crate::store;

/// Facts age and the wall clock may jump with no notice. A gauge that has moved brings a round sooner on any real host.
const LONGEST_SLEEP: Duration = Duration::from_secs(SWEEP + 1);
/// The checks rest this many times as long as they took, so that a burst of changes costs few rounds.
const REST_FACTOR: u32 = 3;
const REST_LIMIT: Duration = Duration::from_millis(50);
/// The probes of a sweep run together, so one round after the last of them serves all. One that hangs delays it this long.
const SWEEP_LIMIT: Duration = Duration::from_millis(250);

/// Every check rests on these.
const ALWAYS_READ: SlotSet = slots::KNOWN_UNITS.set.and(slots::SYSTEMD.set).and(slots::LAYOUT.set);

struct EvalLoop {
    shared: Arc<Shared>,
    probes: Vec<(SlotSet, FreshnessFn)>,
    mode: Mode,
    focus: Focus,
    state: State,
    failures: Failures,
}

pub fn spawn(
    shared: &Arc<Shared>,
    probes: Vec<(SlotSet, FreshnessFn)>,
    mode: Mode,
    focus: Focus,
) -> watch::Receiver<Arc<Snapshot>> {
    let config = shared.facts.borrow().config.clone();
    let remembered = || State::remembering(store::starts::load(&config), store::tunnels::load(&config));
    let mut task = EvalLoop {
        shared: shared.clone(),
        probes,
        mode,
        focus,
        state: if mode >= Mode::Once { remembered() } else { State::default() },
        failures: Failures::default(),
    };
    let (publisher, snapshots) = watch::channel(Arc::new(task.snapshot(&shared.facts.borrow(), None)));
    tokio::spawn(task.run(publisher));
    snapshots
}

impl EvalLoop {
    async fn run(mut self, publisher: watch::Sender<Arc<Snapshot>>) {
        let shared = self.shared.clone();
        loop {
            let previous = publisher.borrow().clone();
            let recheck =
                previous.report.recheck_at.map_or(LONGEST_SLEEP, |at| at.since(Tick::now()).min(LONGEST_SLEEP));
            let sweep = async {
                shared.round_after_sweep.notified().await;
                timeout(SWEEP_LIMIT, shared.sweep.closed()).await
            };
            tokio::select! {
                () = shared.round.notified() => {}
                _ = sweep => {}
                () = sleep(recheck) => {}
            }
            // This round serves every wish so far.
            let _ = [&shared.round, &shared.round_after_sweep].map(|wish| wish.notified().now_or_never());
            let (began, snapshot) = (Instant::now(), self.snapshot(&shared.facts.borrow(), Some(&previous)));
            shared.failing.send_if_modified(|known| {
                let failing = failing(&previous.report, &snapshot, known.changed);
                std::mem::replace(known, failing) != *known
            });
            publisher.send_replace(Arc::new(snapshot));
            sleep(REST_LIMIT.min(began.elapsed() * REST_FACTOR)).await;
        }
    }

    fn snapshot(&mut self, facts: &Facts, previous: Option<&Snapshot>) -> Snapshot {
        let now = Moment::now();
        let report = self.report(facts, now).or_else(|| previous.map(|it| it.report.stale())).unwrap_or_default();
        let mut recent = previous.map(|previous| previous.changes.clone()).unwrap_or_default();
        let new = previous.map(|previous| changes::between(&previous.report, &report)).unwrap_or_default();
        if !new.is_empty() {
            changes::append(Arc::make_mut(&mut recent), new);
        }
        // It matters only until the last caller who wanted fresh facts has them.
        let asked = *self.shared.demand.borrow();
        let is_served = |it: &&Snapshot| {
            it.freshness.settled
                && it.freshness.covers > asked
                && it.made > asked
                && it.checks.len() == report.checks.len()
        };
        let (freshness, checks) = previous
            .filter(is_served)
            .map_or_else(|| self.freshness(facts, &report), |served| (served.freshness, served.checks.clone()));
        let began = previous.map_or(now.wall, |previous| previous.began);
        let (starts, tunnels) = (self.state.starts().clone(), self.state.tunnels().clone());
        Snapshot { report, made: now.tick, began, changes: recent, starts, tunnels, freshness, checks }
    }

    fn freshness(&self, facts: &Facts, report: &Report) -> (Freshness, Vec<(Freshness, bool)>) {
        let probes: Vec<(SlotSet, Freshness)> = self.probes.iter().map(|(slot, probe)| (*slot, probe(facts))).collect();
        let of = |reads: SlotSet| {
            let read = probes.iter().filter(|(slot, _)| slot.overlaps(reads.and(ALWAYS_READ)));
            read.fold(Freshness::IDLE, |all, (_, freshness)| all.and(*freshness))
        };
        let own = facts.config.custom_checks().iter().filter(|_| self.mode >= Mode::Once);
        let own: Vec<(Freshness, bool)> = own
            .map(|check| (custom::freshness(facts, check).and(of(SlotSet::NONE)), check.severity == Severity::On))
            .collect();
        let all =
            probes.iter().map(|(_, it)| *it).chain(own.iter().map(|(it, _)| *it)).fold(Freshness::IDLE, Freshness::and);
        let decides = |check: &Check| {
            let unknown =
                report.entry(check.id).filter(|it| it.status == Status::Unknown).and_then(|it| it.reason.as_deref());
            check.importance.can_hold()
                || check.is_required(&facts.config)
                || unknown.is_some_and(|reason| check.importance.holds_stage(reason))
        };
        let built_in = report.reads.iter().zip(CHECKS).map(|(reads, check)| (of(*reads), decides(check)));
        (all, built_in.chain(own).take(report.checks.len()).collect())
    }

    /// `None` after a panic outside the checks, which costs this round and the state.
    fn report(&mut self, facts: &Facts, now: Moment) -> Option<Report> {
        // The caller judges the facts itself.
        if self.mode == Mode::Once {
            return Some(Report::default());
        }
        let (evaluator, state) =
            (Evaluator { focus: self.focus, ..Evaluator::new(&facts.config) }, std::mem::take(&mut self.state));
        let (state, report) = catch_unwind(AssertUnwindSafe(|| evaluator.advance(state, facts, now))).ok()?;
        self.state = state;
        if let Some(tracer) = self.shared.tracer.get() {
            tracer.note(Round { now, facts: facts.clone() }, Outcome::of(&report), self.state.clone());
        }
        // One that has not been taken yet is the likelier root cause, so the next waits for its turn.
        if self.shared.failure.receiver_count() > 0
            && self.shared.failure.borrow().is_none()
            && let Some(cause) = self.failures.new_in(&report, now.tick)
        {
            let round = Round { now, facts: facts.clone() };
            let recording = Recording::of_round(&facts.config, self.state.clone(), round, report.clone());
            self.shared.failure.send_replace(Some((cause, recording)));
        }
        Some(report)
    }
}

/// A blocked check waits for its cause to end, and that brings a run of every probe.
fn failing(previous: &Report, Snapshot { report, made, .. }: &Snapshot, changed: Tick) -> Failing {
    fn causes(report: &Report) -> impl Iterator<Item = &str> {
        report.checks.iter().filter(|entry| entry.status == Status::Fail).map(|entry| entry.id.as_str())
    }
    if report.ready {
        return Failing { slots: report.unconfirmed, awaits: report.awaits, changed };
    }
    let holding =
        report.checks.iter().zip(&report.reads).filter(|(it, _)| matches!(it.status, Status::Fail | Status::Unknown));
    Failing {
        slots: holding.fold(ALWAYS_READ.and(report.unconfirmed), |all, (_, reads)| all.and(*reads)),
        awaits: report.awaits,
        changed: if causes(previous).eq(causes(report)) { changed } else { *made },
    }
}
