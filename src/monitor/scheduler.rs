//! Decides when anything runs again: a probe, one of the operator's checks, or a stream that has ended.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::shared::{Failing, Shared};
use crate::base::clock::Tick;
use crate::facts::{Fact, Facts, SlotSet};
use crate::host::Host;
use crate::net::backoff::jittered;
use crate::probe::{BACKSTOP, Caller, Depth, Schedule};

const CHANGE_SPACING: Duration = Duration::from_millis(100);
/// However many callers ask for fresh facts, nothing runs more often than this for them, or for a file that keeps changing.
const DEMAND_SPACING: Duration = Duration::from_secs(1);
/// The same for a node whose causes keep changing.
const CAUSE_SPACING: Duration = Duration::from_secs(5);
/// A period that grows is this part of the time since the input changed.
const QUIET_PART: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Input,
    Demand,
    /// A check that reads its fact fails, or the causes have changed.
    Failing,
    Period,
    Signal,
    Files,
}

pub struct Scheduler {
    shared: Arc<Shared>,
    host: Host,
    slot: SlotSet,
    /// Tells of each change to the facts that the input is made of.
    inputs: watch::Receiver<()>,
    pub trigger: Trigger,
    pub began: Tick,
    pub start: Instant,
    input_changed: Instant,
    thorough: Option<Instant>,
    /// A caller or a check waits for the present run, whatever it finds.
    is_awaited: bool,
}

impl Scheduler {
    pub fn new(shared: &Arc<Shared>, host: &Host, slot: SlotSet, reads: SlotSet) -> Scheduler {
        let (now, inputs) = (Instant::now(), shared.subscribe(reads));
        Scheduler {
            shared: shared.clone(),
            host: host.clone(),
            slot,
            inputs,
            trigger: Trigger::Input,
            began: Tick::default(),
            start: now,
            input_changed: now,
            thorough: None,
            is_awaited: false,
        }
    }

    pub fn begin(&mut self, has_new_input: bool) -> Depth {
        let asked = self.shared.demand.borrow();
        self.is_awaited = has_new_input || *asked >= self.began || self.trigger == Trigger::Failing;
        (self.began, self.start) = (Tick::now(), Instant::now());
        drop(asked);
        let has_news = self.host.take_file_change() || self.is_awaited;
        if has_new_input {
            self.input_changed = self.start;
        }
        if self.thorough.is_none_or(|at| at.elapsed() + DEMAND_SPACING >= Duration::from_secs(BACKSTOP)) {
            self.thorough = Some(self.start);
            Depth::Thorough
        } else if has_news {
            Depth::Fresh
        } else {
            Depth::Cached
        }
    }

    fn is_in_sweep(&self) -> bool {
        matches!(self.trigger, Trigger::Period | Trigger::Failing)
    }

    /// While this is kept, the round for the other runs of its sweep waits.
    pub fn join_sweep(&self) -> Option<watch::Receiver<()>> {
        self.is_in_sweep().then(|| self.shared.sweep.subscribe())
    }

    /// Has the checks run. Most runs find what the last one did, and nobody waits for them.
    pub fn end(&self, is_news: bool) {
        if is_news || self.is_awaited {
            if self.is_in_sweep() { &self.shared.round_after_sweep } else { &self.shared.round }.notify_one();
        }
    }

    /// Completes at the first change of its facts after which `holds` is true.
    pub async fn until(&mut self, holds: &(dyn Fn(&Facts) -> bool + Sync)) {
        while self.inputs.changed().await.is_ok() && !holds(&self.shared.facts.borrow()) {}
    }

    /// Completes when the next run is due: after `pause` at the latest. It has no generics, so that it is compiled once.
    pub async fn wait(
        &mut self,
        schedule: Schedule,
        pause: Duration,
        signal: BoxFuture<'_, ()>,
        has_new_input: &(dyn Fn(&Facts) -> bool + Sync),
    ) {
        let (shared, host, began, now) = (self.shared.clone(), self.host.clone(), self.began, Instant::now());
        let (slot, start, failing) = (self.slot, self.start, shared.failing.subscribe());
        let asked = if schedule.fresh_for == Caller::Root { &shared.root_asked } else { &shared.demand };
        let demanded = async { _ = asked.subscribe().wait_for(|asked| *asked > began).await };
        let spaced = async |event: BoxFuture<'_, ()>| {
            event.await;
            sleep_until(start + DEMAND_SPACING).await;
        };
        let sooner = |failing: &Failing| {
            let period = schedule.period_when_failing?;
            let for_cause = (failing.changed > began).then_some(start + CAUSE_SPACING);
            for_cause.or(failing.slots.overlaps(slot).then_some(now + period))
        };
        self.trigger = tokio::select! {
            trigger = sleep_unless_sooner(now + pause, failing, &sooner) => trigger,
            () = signal => Trigger::Signal,
            () = spaced(Box::pin(host.files_changed())) => Trigger::Files,
            () = spaced(Box::pin(demanded)), if schedule.fresh_for != Caller::Nobody => Trigger::Demand,
            () = self.until(has_new_input) => Trigger::Input,
        };
        if start.elapsed() < CHANGE_SPACING {
            sleep_until(start + CHANGE_SPACING).await;
        }
    }

    /// What the schedule asks for after a run that has left the fact so.
    pub fn pause<T>(&self, schedule: Schedule, fact: &Fact<T>) -> Duration {
        let period = schedule.period.max((self.input_changed.elapsed() / QUIET_PART).min(schedule.slowest));
        match fact.failures {
            _ if fact.awaits_second_try() => Duration::ZERO,
            failures @ 1.. => schedule.retry_pause(failures),
            _ if !schedule.jitter.is_zero() || period < schedule.slowest => period + jittered(schedule.jitter),
            // Waking up costs more than most runs, so each waits for a multiple of its period.
            _ => period - Duration::from_micros(Tick::now().0 % u64::try_from(period.as_micros()).unwrap_or(u64::MAX)),
        }
    }
}

async fn sleep_unless_sooner(
    due: Instant,
    mut failing: watch::Receiver<Failing>,
    sooner: &(dyn Fn(&Failing) -> Option<Instant> + Sync),
) -> Trigger {
    loop {
        let sooner = sooner(&failing.borrow_and_update()).filter(|at| *at < due);
        let (at, trigger) = sooner.map_or((due, Trigger::Period), |at| (at, Trigger::Failing));
        tokio::select! {
            () = sleep_until(at) => return trigger,
            _ = failing.changed() => {}
        }
    }
}
