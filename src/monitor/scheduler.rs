//! Runs one probe: when its period is over, its input changes, its system signals, or a caller demands it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::shared::{Freshness, FreshnessFn, Input, Shared, input_of, log_if_internal, panicked, until};
use crate::base::clock::Tick;
use crate::facts::{Facts, ProbeError};
use crate::probe::{Probe, RUN_LIMIT};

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
    tokio::spawn(Task { shared: shared.clone(), probe, last_run, last_full_read: Instant::now() }.repeat());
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
            let (began, start) = (Tick::now(), Instant::now());
            let mut files = self.shared.files_changed.subscribe();
            let schedule = input.as_ref().map_or(P::SCHEDULE, P::schedule);
            let (pause, period_when_ready) = match self.run(&input, trigger, began).await {
                None => (Duration::ZERO, None),
                Some(failures) => (schedule.pause(failures), schedule.period_when_ready.filter(|_| failures == 0)),
            };
            let has_moved = |facts: &Facts| input_of(P::input, facts).as_ref() != Some(&input);
            trigger = tokio::select! {
                trigger = rest(&self.shared, pause, period_when_ready) => trigger,
                () = self.probe.changed() => Trigger::Signal,
                _ = files.changed(), if schedule.follows_files => Trigger::Files,
                () = self.shared.demanded(began, start), if schedule.on_demand => Trigger::Demand,
                () = until(&mut facts, &has_moved) => Trigger::Input,
            };
            if start.elapsed() < CHANGE_SPACING {
                sleep_until(start + CHANGE_SPACING).await;
            }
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
        let outcome = match input {
            Ok(input) => run_guarded(&mut self.probe, input, full).await,
            Err(error) => Err(error.clone()),
        };
        let (probe, took, error) = (P::SLOT.label, start.elapsed(), outcome.as_ref().err().map(|error| &error.detail));
        tracing::debug!(probe, ?trigger, full, ?took, error, "ran");
        self.shared.time(probe, took);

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
async fn run_guarded<P: Probe>(probe: &mut P, input: &P::Input, full: bool) -> Result<P::Output, ProbeError> {
    match timeout(RUN_LIMIT, AssertUnwindSafe(probe.run(input, full)).catch_unwind()).await {
        Ok(outcome) => outcome.unwrap_or_else(|_| Err(panicked())),
        Err(_) => Err(ProbeError::internal(format!("nodeready's probe has not finished in {} s", RUN_LIMIT.as_secs()))),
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
