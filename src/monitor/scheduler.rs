//! Runs one probe: when its period is over, its input changes, its system signals, or a caller demands it.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::base::clock::Tick;
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};
use crate::probe::Probe;
use crate::report::Timing;

/// Each request of a probe has its own deadline. This one bounds a look that makes many.
const RUN_LIMIT: Duration = Duration::from_secs(15);
const CHANGE_SPACING: Duration = Duration::from_millis(100);
/// However many callers ask for fresh facts, a probe looks no more often than this for them.
const DEMAND_SPACING: Duration = Duration::from_secs(1);

/// What the probes share.
#[derive(Default)]
pub struct Shared {
    pub facts: watch::Sender<Facts>,
    /// When a caller last asked for fresh facts.
    pub demand: watch::Sender<Tick>,
    /// The node is ready, and nothing awaits a second sighting.
    pub is_calm: watch::Sender<bool>,
    /// A volatile fact has changed, which `facts` does not announce.
    pub drift: Notify,
    /// By the name of each probe that applies.
    pub timings: watch::Sender<BTreeMap<&'static str, Timing>>,
}

impl Shared {
    /// Notes that a probe has just reported, or with `None` that it no longer applies.
    pub fn time(&self, probe: &'static str, took: Option<Duration>) {
        self.timings.send_modify(|timings| match took {
            Some(took) => drop(timings.insert(probe, Timing { took, ended: Tick::now() })),
            None => drop(timings.remove(probe)),
        });
    }
}

/// How far a probe's fact is up to date.
#[derive(Clone, Copy, PartialEq)]
pub struct Freshness {
    /// It holds for a caller who asked at this time or earlier.
    pub covers: Tick,
    /// No further look is due because of other facts or a first miss.
    pub settled: bool,
}

impl Freshness {
    pub const IDLE: Freshness = Freshness { covers: Tick(u64::MAX), settled: true };
    pub const UNTRIED: Freshness = Freshness { covers: Tick(0), settled: false };

    pub fn and(self, other: Freshness) -> Freshness {
        Freshness { covers: self.covers.min(other.covers), settled: self.settled && other.settled }
    }
}

pub type FreshnessFn = Box<dyn Fn(&Facts) -> Freshness + Send + Sync>;

struct LastRun<I> {
    input: I,
    began: Tick,
    awaits_retry: bool,
}

pub fn spawn<P: Probe>(shared: &Arc<Shared>, name: &'static str, probe: P) -> FreshnessFn {
    let (done, last) = watch::channel(None::<LastRun<P::Input>>);
    tokio::spawn(run(shared.clone(), name, probe, done));
    Box::new(move |facts| match (P::input(facts), &*last.borrow()) {
        (None, _) => Freshness::IDLE,
        (Some(_), None) if P::REPEATS_ON_DEMAND => Freshness::UNTRIED,
        (Some(_), None) => Freshness { settled: false, ..Freshness::IDLE },
        (Some(input), Some(look)) => Freshness {
            covers: match look.awaits_retry {
                _ if !P::REPEATS_ON_DEMAND => Freshness::IDLE.covers,
                // The value from before the miss is still in force, and is not fresh.
                true => Freshness::UNTRIED.covers,
                false => look.began,
            },
            settled: input == look.input && !look.awaits_retry,
        },
    })
}

async fn run<P: Probe>(
    shared: Arc<Shared>,
    name: &'static str,
    mut probe: P,
    done: watch::Sender<Option<LastRun<P::Input>>>,
) {
    let (mut facts, mut is_routine, mut forgot) = (shared.facts.subscribe(), false, Instant::now());
    loop {
        let input = P::input(&facts.borrow_and_update());
        let Some(input) = input else {
            if done.send_replace(None).is_some() {
                shared.facts.send_modify(|facts| *P::fact(facts) = Fact::default());
                shared.time(name, None);
            }
            let _ = facts.changed().await;
            continue;
        };
        let (began, start) = (Tick::now(), Instant::now());
        let (is_demanded, is_other_input) = match &*done.borrow() {
            Some(last) => (last.began <= *shared.demand.borrow(), last.input != input),
            None => (true, true),
        };
        if !is_routine || is_demanded || is_other_input || forgot.elapsed() >= P::RECALL {
            probe.invalidate();
            forgot = start;
        }
        let outcome = look(&mut probe, &input).await;
        shared.time(name, Some(start.elapsed()));
        let was_called_for = is_demanded || is_other_input;
        let (pause, calm_period) = match post::<P>(&shared, &done, input.clone(), began, outcome, was_called_for) {
            None => (Duration::ZERO, None),
            Some(failures) => (probe.pause(failures), P::CALM_PERIOD.filter(|_| failures == 0)),
        };
        let has_moved = |facts: &Facts| P::input(facts).as_ref() != Some(&input);
        is_routine = tokio::select! {
            is_calm = rest(&shared, pause, calm_period) => is_calm,
            () = probe.signalled() => true,
            () = demanded(&shared, began, start), if P::REPEATS_ON_DEMAND => false,
            () = until(&mut facts, &has_moved) => false,
        };
        if start.elapsed() < CHANGE_SPACING {
            sleep_until(start + CHANGE_SPACING).await;
        }
    }
}

/// Puts a look's outcome on the board. Returns the misses in a row, or `None` if a second try is due at once.
fn post<P: Probe>(
    shared: &Shared,
    done: &watch::Sender<Option<LastRun<P::Input>>>,
    input: P::Input,
    began: Tick,
    outcome: Result<P::Output, ProbeError>,
    was_called_for: bool,
) -> Option<u32> {
    let is_awaited = was_called_for || began <= *shared.demand.borrow();
    let mut failures = None;
    // Most looks find what the last one did, and need wake neither the checks nor the other probes.
    shared.facts.send_if_modified(|facts| {
        let fact = P::fact(facts);
        let (had_failed, is_news) = (fact.failures > 0, fact.record(began, outcome));
        let awaits_retry = fact.awaits_second_try();
        failures = (!awaits_retry).then_some(fact.failures);
        done.send_replace(Some(LastRun { input, began, awaits_retry }));
        if P::IS_VOLATILE && is_news && !is_awaited && !had_failed && fact.failures == 0 {
            shared.drift.notify_one();
            return false;
        }
        is_news || is_awaited
    });
    failures
}

/// Returns whether it was the rest of a calm node.
async fn rest(shared: &Shared, pause: Duration, calm_period: Option<Duration>) -> bool {
    let (due, mut is_calm) = (Instant::now() + pause, shared.is_calm.subscribe());
    if let Some(period) = calm_period.filter(|_| *is_calm.borrow()) {
        let micros = u64::try_from(period.as_micros()).unwrap_or(u64::MAX);
        let until_next_beat = Duration::from_micros(micros - Tick::now().0 % micros);
        if timeout(until_next_beat, is_calm.wait_for(|is_calm| !is_calm).map(drop)).await.is_err() {
            return true;
        }
    }
    sleep_until(due).await;
    false
}

async fn demanded(shared: &Shared, after: Tick, last_start: Instant) {
    let _ = shared.demand.subscribe().wait_for(|asked| *asked > after).await;
    sleep_until(last_start + DEMAND_SPACING).await;
}

/// Only a change is looked at, and `facts` remembers the last that was.
async fn until(facts: &mut watch::Receiver<Facts>, holds: &(dyn Fn(&Facts) -> bool + Sync)) {
    while facts.changed().await.is_ok() && !holds(&facts.borrow_and_update()) {}
}

/// A probe that panics or never returns costs only its own fact.
async fn look<P: Probe>(probe: &mut P, input: &P::Input) -> Result<P::Output, ProbeError> {
    match timeout(RUN_LIMIT, AssertUnwindSafe(probe.look(input)).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(ProbeError::new(ErrorKind::Failed, "the probe panicked, which is a bug in nodeready")),
        Err(_) => Err(ProbeError::timeout("the probe", RUN_LIMIT)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::Reply;

    enum Broken {
        Panics,
        NeverReturns,
    }

    struct Sound;

    impl Probe for Broken {
        type Input = ();
        type Output = Reply;
        const PERIOD: Duration = Duration::from_secs(1);

        fn input(_: &Facts) -> Option<()> {
            Some(())
        }

        fn fact(facts: &mut Facts) -> &mut Fact<Reply> {
            &mut facts.healthz
        }

        async fn look(&mut self, (): &()) -> Result<Reply, ProbeError> {
            match self {
                Broken::Panics => panic!("on purpose"),
                Broken::NeverReturns => std::future::pending().await,
            }
        }
    }

    impl Probe for Sound {
        type Input = ();
        type Output = bool;
        const PERIOD: Duration = Duration::from_secs(1);

        fn input(_: &Facts) -> Option<()> {
            Some(())
        }

        fn fact(facts: &mut Facts) -> &mut Fact<bool> {
            &mut facts.has_sandbox_image
        }

        async fn look(&mut self, (): &()) -> Result<bool, ProbeError> {
            Ok(true)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_that_panics_or_never_returns_costs_only_its_own_fact_and_is_tried_again() {
        for (broken, words) in [(Broken::Panics, "panicked"), (Broken::NeverReturns, "no answer in 15 s")] {
            let shared = Arc::new(Shared::default());
            let _gauges = [spawn(&shared, "broken", broken), spawn(&shared, "sound", Sound)];
            tokio::time::sleep(3 * RUN_LIMIT).await;
            let facts = shared.facts.borrow().clone();
            assert!(facts.healthz.current(Tick::now(), RUN_LIMIT).unwrap_err().detail.contains(words));
            assert!(facts.healthz.failures >= 2);
            assert_eq!(facts.has_sandbox_image.current(Tick::now(), RUN_LIMIT), Ok(&true));
        }
    }
}
