//! Runs one probe again and again, and keeps its fact.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::timeout;

use super::scheduler::Scheduler;
use super::shared::{Freshness, FreshnessFn, Input, Shared, input_of, log_if_internal, panicked};
use crate::base::clock::Tick;
use crate::facts::{Facts, ProbeError};
use crate::probe::{Caller, Context, Probe, RUN_LIMIT};

struct LastRun<I> {
    input: Input<I>,
    began: Tick,
    awaits_retry: bool,
}

struct Task<P: Probe> {
    shared: Arc<Shared>,
    scheduler: Scheduler,
    probe: P,
    last_run: watch::Sender<Option<LastRun<P::Input>>>,
}

pub fn spawn<P: Probe>(shared: &Arc<Shared>, context: &Context) -> FreshnessFn {
    let ((last_run, last), scheduler) =
        (watch::channel(None), Scheduler::new(shared, &context.host, P::SLOT.set, P::READS));
    tokio::spawn(Task { shared: shared.clone(), scheduler, probe: P::new(context), last_run }.repeat().boxed());
    let is_awaited = P::SCHEDULE.fresh_for == Caller::Anyone;
    Box::new(move |facts| match (input_of(P::input, facts), &*last.borrow()) {
        (None, _) => Freshness::IDLE,
        (Some(_), None) if is_awaited => Freshness::UNTRIED,
        (Some(_), None) => Freshness { settled: false, ..Freshness::IDLE },
        (Some(input), Some(run)) => Freshness {
            covers: match run.awaits_retry {
                _ if !is_awaited => Freshness::IDLE.covers,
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
        loop {
            let input = input_of(P::input, &self.shared.facts.borrow());
            let has_new_input = |facts: &Facts| input_of(P::input, facts) != input;
            let Some(input) = &input else {
                if self.last_run.send_replace(None).is_some() {
                    self.shared.clear(&P::SLOT);
                }
                self.scheduler.until(&has_new_input).await;
                continue;
            };
            self.run(input).await;
            let schedule = input.as_ref().map_or(P::SCHEDULE, |input| self.probe.schedule(input));
            let pause = self.scheduler.pause(schedule, (P::SLOT.get)(&self.shared.facts.borrow()));
            self.scheduler.wait(schedule, pause, self.probe.changed().boxed(), &has_new_input).await;
        }
    }

    async fn run(&mut self, input: &Input<P::Input>) {
        let has_new_input = self.last_run.borrow().as_ref().is_none_or(|last| last.input != *input);
        let (probe, depth, mut output) = (P::SLOT.label, self.scheduler.begin(has_new_input), None);
        let _in_sweep = self.scheduler.join_sweep();
        let attempt = async {
            output = Some(self.probe.run(input.as_ref().map_err(Clone::clone)?, depth).await?);
            Ok(())
        };
        let outcome = guarded(attempt.boxed()).await.and_then(|()| output.ok_or_else(panicked));
        let (Scheduler { trigger, began, .. }, took) = (&self.scheduler, self.scheduler.start.elapsed());
        tracing::debug!(probe, ?trigger, ?depth, ?took, error = outcome.as_ref().err().map(|it| &it.detail), "ran");
        self.shared.time(probe, took);
        let is_awaited = outcome.is_ok() && self.shared.failing.borrow().awaits.overlaps(P::SLOT.set);
        let is_news = self.shared.update(P::SLOT.set, |facts| {
            let fact = (P::SLOT.get_mut)(facts);
            log_if_internal(probe, fact.error.as_ref(), outcome.as_ref().err());
            let is_news = fact.record(*began, outcome);
            let awaits_retry = fact.awaits_second_try();
            self.last_run.send_replace(Some(LastRun { input: input.clone(), began: *began, awaits_retry }));
            is_news || P::EACH_RUN_IS_NEWS
        });
        self.scheduler.end(is_news || is_awaited);
    }
}

/// A probe that panics or never returns costs only its own fact.
async fn guarded(run: BoxFuture<'_, Result<(), ProbeError>>) -> Result<(), ProbeError> {
    match timeout(RUN_LIMIT, AssertUnwindSafe(run).catch_unwind()).await {
        Ok(outcome) => outcome.unwrap_or_else(|_| Err(panicked())),
        Err(_) => Err(ProbeError::internal(format!("nodeready's probe has not finished in {} s", RUN_LIMIT.as_secs()))),
    }
}
