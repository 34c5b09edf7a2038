//! Runs one probe: when its period is over, its input changes, its system signals, or a caller demands it.
//!
//! What is generic is compiled once for each probe, so the waiting and the guards take boxed futures.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::shared::{Freshness, FreshnessFn, Input, Shared, input_of, log_if_internal, panicked, until};
use crate::base::clock::Tick;
use crate::facts::{Facts, ProbeError};
use crate::probe::{Probe, RUN_LIMIT, Schedule};

const CHANGE_SPACING: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
enum Trigger {
    Input,
    Demand,
    Period,
    PeriodWhenReady,
    Signal,
    Files,
}

struct LastRun<I> {
    input: Input<I>,
    began: Tick,
    awaits_retry: bool,
}

struct Task<P: Probe> {
    shared: Arc<Shared>,
    probe: P,
    last_run: watch::Sender<Option<LastRun<P::Input>>>,
    last_full_read: Instant,
}

pub fn spawn<P: Probe>(shared: &Arc<Shared>, probe: P) -> FreshnessFn {
    let (last_run, last) = watch::channel(None);
    tokio::spawn(Task { shared: shared.clone(), probe, last_run, last_full_read: Instant::now() }.repeat().boxed());
    Box::new(move |facts| match (input_of(P::input, facts), &*last.borrow()) {
        (None, _) => Freshness::IDLE,
        (Some(_), None) if P::SCHEDULE.on_demand => Freshness::UNTRIED,
        (Some(_), None) => Freshness { settled: false, ..Freshness::IDLE },
        (Some(input), Some(run)) => Freshness {
            covers: match run.awaits_retry {
                _ if !P::SCHEDULE.on_demand => Freshness::IDLE.covers,
                // The value from before the timeout is still in force, and is not fresh.
                true => Freshness::UNTRIED.covers,
                false => run.began,
            },
            settled: input == run.input && !run.awaits_retry,
        },
    })
}

impl<P: Probe> Task<P> {
    async fn repeat(mut self) {
        let (mut facts, mut trigger) = (self.shared.facts.subscribe(), Trigger::Input);
        loop {
            let input = input_of(P::input, &facts.borrow_and_update());
            let Some(input) = input else {
                if self.last_run.send_replace(None).is_some() {
                    self.shared.clear(&P::SLOT);
                }
                let _ = facts.changed().await;
                continue;
            };
            let turn = Turn::begin(&self.shared, input.as_ref().map_or(P::SCHEDULE, P::schedule));
            let failures = self.run(&input, trigger, turn.began).await;
            let has_moved = |facts: &Facts| input_of(P::input, facts).as_ref() != Some(&input);
            let signal = self.probe.changed().boxed();
            trigger = turn.next_trigger(&self.shared, failures, signal, &mut facts, &has_moved).await;
        }
    }

    /// Returns the failures in a row, or `None` if a second try is due at once.
    async fn run(&mut self, input: &Input<P::Input>, trigger: Trigger, began: Tick) -> Option<u32> {
        let (start, demand) = (Instant::now(), *self.shared.demand.borrow());
        let is_called_for =
            self.last_run.borrow().as_ref().is_none_or(|last| last.began <= demand || last.input != *input);
        let is_routine = matches!(trigger, Trigger::PeriodWhenReady | Trigger::Signal) && !is_called_for;
        let full =
            !is_routine || P::SCHEDULE.full_read_every.is_none_or(|every| self.last_full_read.elapsed() >= every);
        if full {
            self.last_full_read = start;
        }
        let _routine_run = matches!(trigger, Trigger::PeriodWhenReady).then(|| self.shared.routine_runs.subscribe());
        let (probe, mut output) = (P::SLOT.label, None);
        let attempt = async {
            output = Some(self.probe.run(input.as_ref().map_err(Clone::clone)?, full).await?);
            Ok(())
        };
        let ended = run_guarded(attempt.boxed()).await;
        note_run(&self.shared, probe, trigger, full, start.elapsed(), ended.as_ref().err());
        let outcome = ended.and_then(|()| output.ok_or_else(panicked));

        let is_awaited = is_called_for || began <= *self.shared.demand.borrow();
        let mut failures = None;
        // Most runs find what the last one did, and need wake neither the checks nor the other probes.
        self.shared.facts.send_if_modified(|facts| {
            let fact = (P::SLOT.get_mut)(facts);
            log_if_internal(probe, fact.error.as_ref(), outcome.as_ref().err());
            let is_news = fact.record(began, outcome);
            let awaits_retry = fact.awaits_second_try();
            failures = (!awaits_retry).then_some(fact.failures);
            self.last_run.send_replace(Some(LastRun { input: input.clone(), began, awaits_retry }));
            is_news || is_awaited
        });
        failures
    }
}

/// A probe that panics or never returns costs only its own fact.
async fn run_guarded(run: BoxFuture<'_, Result<(), ProbeError>>) -> Result<(), ProbeError> {
    match timeout(RUN_LIMIT, AssertUnwindSafe(run).catch_unwind()).await {
        Ok(outcome) => outcome.unwrap_or_else(|_| Err(panicked())),
        Err(_) => Err(ProbeError::internal(format!("nodeready's probe has not finished in {} s", RUN_LIMIT.as_secs()))),
    }
}

fn note_run(
    shared: &Shared,
    probe: &'static str,
    trigger: Trigger,
    full: bool,
    took: Duration,
    error: Option<&ProbeError>,
) {
    tracing::debug!(probe, ?trigger, full, ?took, error = error.map(|error| &error.detail), "ran");
    shared.time(probe, took);
}

/// A run, and the wait for the next.
struct Turn {
    schedule: Schedule,
    began: Tick,
    start: Instant,
    files: watch::Receiver<()>,
}

impl Turn {
    fn begin(shared: &Shared, schedule: Schedule) -> Turn {
        Turn { schedule, began: Tick::now(), start: Instant::now(), files: shared.files_changed.subscribe() }
    }

    async fn next_trigger(
        self,
        shared: &Shared,
        failures: Option<u32>,
        signal: BoxFuture<'_, ()>,
        facts: &mut watch::Receiver<Facts>,
        has_moved: &(dyn Fn(&Facts) -> bool + Sync),
    ) -> Trigger {
        let Turn { schedule, began, start, mut files } = self;
        let (pause, period_when_ready) = match failures {
            None => (Duration::ZERO, None),
            Some(failures) => (schedule.pause(failures), schedule.period_when_ready.filter(|_| failures == 0)),
        };
        let trigger = tokio::select! {
            trigger = rest(shared, pause, period_when_ready) => trigger,
            () = signal => Trigger::Signal,
            _ = files.changed(), if schedule.follows_files => Trigger::Files,
            () = shared.demanded(began, start), if schedule.on_demand => Trigger::Demand,
            () = until(facts, has_moved) => Trigger::Input,
        };
        if start.elapsed() < CHANGE_SPACING {
            sleep_until(start + CHANGE_SPACING).await;
        }
        trigger
    }
}

async fn rest(shared: &Shared, pause: Duration, period_when_ready: Option<Duration>) -> Trigger {
    let (due, mut is_ready) = (Instant::now() + pause, shared.is_ready.subscribe());
    if let Some(period) = period_when_ready.filter(|_| *is_ready.borrow()) {
        let micros = u64::try_from(period.as_micros()).unwrap_or(u64::MAX);
        let until_next_beat = Duration::from_micros(micros - Tick::now().0 % micros);
        if timeout(until_next_beat, is_ready.wait_for(|is_ready| !is_ready).map(drop)).await.is_err() {
            return Trigger::PeriodWhenReady;
        }
    }
    sleep_until(due).await;
    Trigger::Period
}
