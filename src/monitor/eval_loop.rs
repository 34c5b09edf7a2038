//! Turns each change of the facts into a new snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::failures::Failures;
use super::shared::{Freshness, FreshnessFn, Shared};
use super::{Snapshot, custom};
use crate::base::clock::{Moment, between};
use crate::check::{CHECKS, Check, Focus, Status};
use crate::config::Severity;
use crate::facts::{Facts, SlotSet, slots};
use crate::probe::Mode;
use crate::report::trace::Outcome;
use crate::report::{Evaluator, Recording, Report, Round, State, changes};
use crate::store;

/// Facts age and holds run out even when nothing changes.
const TICK: Duration = Duration::from_secs(1);
/// Just over the period of the facts that differ at each run, which bring a round anyway.
const TICK_WHEN_READY: Duration = Duration::from_secs(25);
/// The checks rest this many times as long as they took, so that a burst of changes costs few rounds.
const REST_FACTOR: u32 = 3;
const REST_LIMIT: Duration = Duration::from_millis(50);
/// A ready node's probes run together, so one round after the last of them serves all. One that hangs delays it this long.
const ROUTINE_LIMIT: Duration = Duration::from_millis(250);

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
    let starts =
        if mode >= Mode::Once { store::starts::load(&shared.facts.borrow().config) } else { Default::default() };
    let mut task = EvalLoop {
        shared: shared.clone(),
        probes,
        mode,
        focus,
        state: State::remembering(starts),
        failures: Failures::default(),
    };
    let (publisher, snapshots) = watch::channel(Arc::new(task.snapshot(&shared.facts.borrow(), None)));
    tokio::spawn(task.run(shared.facts.subscribe(), publisher));
    snapshots
}

impl EvalLoop {
    async fn run(mut self, mut facts: watch::Receiver<Facts>, publisher: watch::Sender<Arc<Snapshot>>) {
        let mut tick = TICK;
        loop {
            let _ = timeout(tick, facts.changed()).await;
            let _ = timeout(ROUTINE_LIMIT, self.shared.routine_runs.closed()).await;
            let (began, previous) = (Instant::now(), publisher.borrow().clone());
            let snapshot = self.snapshot(&facts.borrow_and_update(), Some(&previous));
            let is_ready = snapshot.report.ready && !snapshot.report.provisional;
            let silences = snapshot.report.silences.iter().chain(&snapshot.report.maintenance);
            let next_end = silences.filter_map(|it| between(snapshot.report.time, it.until)).min();
            publisher.send_replace(Arc::new(snapshot));
            self.shared.is_ready.send_if_modified(|was_ready| std::mem::replace(was_ready, is_ready) != is_ready);
            tick = if is_ready { next_end.unwrap_or(TICK_WHEN_READY).clamp(TICK, TICK_WHEN_READY) } else { TICK };
            sleep(REST_LIMIT.min(began.elapsed() * REST_FACTOR)).await;
        }
    }

    fn snapshot(&mut self, facts: &Facts, previous: Option<&Snapshot>) -> Snapshot {
        let now = Moment::now();
        let report = self.report(facts, now).or_else(|| previous.map(|it| it.report.doubted())).unwrap_or_default();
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
        Snapshot {
            report,
            made: now.tick,
            began,
            changes: recent,
            starts: self.state.starts().clone(),
            freshness,
            checks,
        }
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
            check.importance.can_hold() || unknown.is_some_and(|reason| check.importance.holds_stage(reason))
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
            let recording = Recording::of_round(
                &facts.config,
                self.state.clone(),
                Round { now, facts: facts.clone() },
                report.clone(),
            );
            self.shared.failure.send_replace(Some((cause, recording)));
        }
        Some(report)
    }
}
