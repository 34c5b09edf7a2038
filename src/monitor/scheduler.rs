//! Runs one probe: when its period is over, its input changes, its system signals, or a caller demands it.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::base::clock::Tick;
use crate::facts::{Fact, Facts, Gap, GapKind};
use crate::probe::Probe;
use crate::report::Timing;

/// Each request of a probe has its own deadline. This one bounds a look that makes many.
const LOOK_LIMIT: Duration = Duration::from_secs(15);
const CHANGE_SPACING: Duration = Duration::from_millis(100);
/// However many callers ask for fresh facts, a probe looks no more often than this for them.
const DEMAND_SPACING: Duration = Duration::from_secs(1);

/// What the probes share.
#[derive(Default)]
pub struct Board {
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

impl Board {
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
pub struct Standing {
    /// It holds for a caller who asked at this time or earlier.
    pub covers: Tick,
    /// No further look is due because of other facts or a first miss.
    pub settled: bool,
}

impl Standing {
    pub const IDLE: Standing = Standing { covers: Tick(u64::MAX), settled: true };
    pub const UNTRIED: Standing = Standing { covers: Tick(0), settled: false };

    pub fn and(self, other: Standing) -> Standing {
        Standing { covers: self.covers.min(other.covers), settled: self.settled && other.settled }
    }
}

pub type Gauge = Box<dyn Fn(&Facts) -> Standing + Send + Sync>;

struct Look<I> {
    input: I,
    began: Tick,
    first_miss: bool,
}

pub fn spawn<P: Probe>(board: &Arc<Board>, name: &'static str, probe: P) -> Gauge {
    let (done, last) = watch::channel(None::<Look<P::Input>>);
    tokio::spawn(run(board.clone(), name, probe, done));
    Box::new(move |facts| match (P::input(facts), &*last.borrow()) {
        (None, _) => Standing::IDLE,
        (Some(_), None) if P::REPEATS_ON_DEMAND => Standing::UNTRIED,
        (Some(_), None) => Standing { settled: false, ..Standing::IDLE },
        (Some(input), Some(look)) => Standing {
            covers: match look.first_miss {
                _ if !P::REPEATS_ON_DEMAND => Standing::IDLE.covers,
                // The value from before the miss is still in force, and is not fresh.
                true => Standing::UNTRIED.covers,
                false => look.began,
            },
            settled: input == look.input && !look.first_miss,
        },
    })
}

async fn run<P: Probe>(
    board: Arc<Board>,
    name: &'static str,
    mut probe: P,
    done: watch::Sender<Option<Look<P::Input>>>,
) {
    let (mut facts, mut is_routine, mut forgot) = (board.facts.subscribe(), false, Instant::now());
    loop {
        let input = P::input(&facts.borrow_and_update());
        let Some(input) = input else {
            if done.send_replace(None).is_some() {
                board.facts.send_modify(|facts| *P::fact(facts) = Fact::default());
                board.time(name, None);
            }
            let _ = facts.changed().await;
            continue;
        };
        let (began, start) = (Tick::now(), Instant::now());
        let (is_demanded, is_other_input) = match &*done.borrow() {
            Some(last) => (last.began <= *board.demand.borrow(), last.input != input),
            None => (true, true),
        };
        if !is_routine || is_demanded || is_other_input || forgot.elapsed() >= P::RECALL {
            probe.forget();
            forgot = start;
        }
        let outcome = look(&mut probe, &input).await;
        board.time(name, Some(start.elapsed()));
        let was_called_for = is_demanded || is_other_input;
        let (pause, calm_period) = match post::<P>(&board, &done, input.clone(), began, outcome, was_called_for) {
            None => (Duration::ZERO, None),
            Some(misses) => (probe.pause(misses), P::CALM_PERIOD.filter(|_| misses == 0)),
        };
        let has_moved = |facts: &Facts| P::input(facts).as_ref() != Some(&input);
        is_routine = tokio::select! {
            is_calm = rest(&board, pause, calm_period) => is_calm,
            () = probe.signalled() => true,
            () = demanded(&board, began, start), if P::REPEATS_ON_DEMAND => false,
            () = until(&mut facts, &has_moved) => false,
        };
        if start.elapsed() < CHANGE_SPACING {
            sleep_until(start + CHANGE_SPACING).await;
        }
    }
}

/// Puts a look's outcome on the board. Returns the misses in a row, or `None` if a second try is due at once.
fn post<P: Probe>(
    board: &Board,
    done: &watch::Sender<Option<Look<P::Input>>>,
    input: P::Input,
    began: Tick,
    outcome: Result<P::Output, Gap>,
    was_called_for: bool,
) -> Option<u32> {
    let is_awaited = was_called_for || began <= *board.demand.borrow();
    let mut misses = None;
    // Most looks find what the last one did, and need wake neither the checks nor the other probes.
    board.facts.send_if_modified(|facts| {
        let fact = P::fact(facts);
        let (had_missed, is_news) = (fact.misses > 0, fact.record(began, outcome));
        let first_miss = fact.awaits_second_try();
        misses = (!first_miss).then_some(fact.misses);
        done.send_replace(Some(Look { input, began, first_miss }));
        if P::IS_VOLATILE && is_news && !is_awaited && !had_missed && fact.misses == 0 {
            board.drift.notify_one();
            return false;
        }
        is_news || is_awaited
    });
    misses
}

/// Returns whether it was the rest of a calm node.
async fn rest(board: &Board, pause: Duration, calm_period: Option<Duration>) -> bool {
    let (due, mut is_calm) = (Instant::now() + pause, board.is_calm.subscribe());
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

async fn demanded(board: &Board, after: Tick, last_start: Instant) {
    let _ = board.demand.subscribe().wait_for(|asked| *asked > after).await;
    sleep_until(last_start + DEMAND_SPACING).await;
}

/// Only a change is looked at, and `facts` remembers the last that was.
async fn until(facts: &mut watch::Receiver<Facts>, holds: &(dyn Fn(&Facts) -> bool + Sync)) {
    while facts.changed().await.is_ok() && !holds(&facts.borrow_and_update()) {}
}

/// A probe that panics or never returns costs only its own fact.
async fn look<P: Probe>(probe: &mut P, input: &P::Input) -> Result<P::Output, Gap> {
    match timeout(LOOK_LIMIT, AssertUnwindSafe(probe.look(input)).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Gap::new(GapKind::Failed, "the probe panicked, which is a bug in nodeready")),
        Err(_) => Err(Gap::timeout("the probe", LOOK_LIMIT)),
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

        async fn look(&mut self, (): &()) -> Result<Reply, Gap> {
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

        async fn look(&mut self, (): &()) -> Result<bool, Gap> {
            Ok(true)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_that_panics_or_never_returns_costs_only_its_own_fact_and_is_tried_again() {
        for (broken, words) in [(Broken::Panics, "panicked"), (Broken::NeverReturns, "no answer in 15 s")] {
            let board = Arc::new(Board::default());
            let _gauges = [spawn(&board, "broken", broken), spawn(&board, "sound", Sound)];
            tokio::time::sleep(3 * LOOK_LIMIT).await;
            let facts = board.facts.borrow().clone();
            assert!(facts.healthz.current(Tick::now(), LOOK_LIMIT).unwrap_err().detail.contains(words));
            assert!(facts.healthz.misses >= 2);
            assert_eq!(facts.has_sandbox_image.current(Tick::now(), LOOK_LIMIT), Ok(&true));
        }
    }
}
