//! Keeps one stream going. One that was accepted is opened again within seconds, and only a refusal backs off.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::scheduler::Scheduler;
use super::shared::{Freshness, FreshnessFn, Input, Shared, input_of, log_if_internal, panicked};
use crate::base::clock::Tick;
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::net::backoff::{backoff, jittered};
use crate::probe::{Context, Next, Schedule, Stream};

/// A proxy that ends each stream at once must not make us spin.
const OPEN_SPACING: Duration = Duration::from_secs(4);
/// When one of several servers stops, all its nodes lose their streams in the same moment.
const REOPEN_SPREAD: Duration = Duration::from_secs(3);
/// The events that were missed follow the reply at once, and nothing marks their end.
const CATCH_UP: Duration = Duration::from_millis(250);
/// To lose its place sooner than this after a whole read is a refusal in all but name.
const LASTING: Duration = Duration::from_secs(60);

struct Coverage<I> {
    input: Input<I>,
    /// As in `Freshness`.
    covers: Tick,
}

struct Task<S: Stream> {
    shared: Arc<Shared>,
    context: Context,
    coverage: watch::Sender<Option<Coverage<S::Input>>>,
}

/// What one opening of a stream leaves for the next.
struct Position {
    /// When the last whole read ended and how long it took, unless another is needed.
    read: Option<(Instant, Duration)>,
    refusals: u32,
}

pub fn spawn<S: Stream>(shared: &Arc<Shared>, context: Context) -> FreshnessFn {
    let (coverage, last) = watch::channel(None);
    tokio::spawn(Task::<S> { shared: shared.clone(), context, coverage }.repeat());
    Box::new(move |facts| match (input_of(S::input, facts), &*last.borrow()) {
        (None, _) => Freshness::IDLE,
        // While the peer is away, the probe that found that out speaks for it.
        (Some(input), Some(coverage)) if input == coverage.input && S::is_peer_away(facts) => Freshness::IDLE,
        (Some(input), Some(coverage)) if input == coverage.input => {
            Freshness { covers: coverage.covers, settled: true }
        }
        (Some(_), _) => Freshness::UNTRIED,
    })
}

impl<S: Stream> Task<S> {
    fn scheduler(&self) -> Scheduler {
        Scheduler::new(&self.shared, &self.context.host, S::SLOT.set, S::READS)
    }

    async fn repeat(self) {
        let mut scheduler = self.scheduler();
        loop {
            let input = input_of(S::input, &self.shared.facts.borrow());
            let has_moved = |facts: &Facts| input_of(S::input, facts) != input;
            let follow = async {
                match &input {
                    Some(whole @ Ok(input)) => self.keep_open(S::new(&self.context, input.clone()), whole).await,
                    Some(whole @ Err(error)) => self.publish(whole, Freshness::IDLE.covers, None, Some(error.clone())),
                    None if self.coverage.send_replace(None).is_some() => self.shared.clear(&S::SLOT),
                    None => {}
                }
                std::future::pending().await
            };
            tokio::select! {
                () = scheduler.until(&has_moved) => {}
                () = follow => {}
            }
        }
    }

    async fn keep_open(&self, mut stream: S, input: &Input<S::Input>) {
        let (mut position, mut scheduler) = (Position { read: None, refusals: 0 }, self.scheduler());
        loop {
            scheduler.begin(false);
            let (began, start, mut unpublished) = (scheduler.began, scheduler.start, None);
            let ending = AssertUnwindSafe(self.follow(&mut stream, input, &mut position, &mut unpublished));
            let ending = ending.catch_unwind().await.unwrap_or_else(|_| Err(panicked()));
            let was_refused = position.advance(&ending);
            let error = ending.err().unwrap_or_else(|| ProbeError::new(ErrorKind::Closed, "the stream has ended"));
            tracing::debug!(probe = S::SLOT.label, lasted = ?start.elapsed(), was_refused, error = error.detail, "closed");
            // Only a try that began after a caller asked is fresh for that caller.
            self.publish(input, began, unpublished, Some(error));

            let pause = if was_refused { backoff(position.refusals) } else { REOPEN_SPREAD.mul_f64(fastrand::f64()) };
            let pause = pause.max(jittered(OPEN_SPACING).saturating_sub(start.elapsed()));
            scheduler.wait(Schedule::every(0), pause, std::future::pending().boxed(), &|_| false).await;
            if !stream.retry_after().is_zero() {
                // Asking would only be refused, so no caller waits for it.
                self.cover(input, Freshness::IDLE.covers);
                sleep(stream.retry_after()).await;
            }
            if S::is_peer_away(&self.shared.facts.borrow()) {
                scheduler.until(&|facts| !S::is_peer_away(facts)).await;
                position.refusals = 0;
            }
        }
    }

    /// Returns how the stream ended. A value that was read but never followed is left in `unpublished`.
    async fn follow(
        &self,
        stream: &mut S,
        input: &Input<S::Input>,
        position: &mut Position,
        unpublished: &mut Option<S::Output>,
    ) -> Result<Next, ProbeError> {
        let start = Instant::now();
        let catch_up = if position.read.is_some() { CATCH_UP } else { Duration::ZERO };
        let (_, took) = match position.read {
            Some(read) => read,
            None => {
                stream.read().await?;
                *unpublished = Some(stream.value());
                *position.read.insert((Instant::now(), start.elapsed()))
            }
        };
        self.shared.time(S::SLOT.label, took);
        if !self.context.mode.follows_changes() {
            self.publish(input, Freshness::IDLE.covers, unpublished.take(), None);
            return std::future::pending().await;
        }
        let mut next = stream.open().await?;
        let caught_up = Instant::now() + catch_up;
        let events = async {
            while matches!(next, Next::Event) {
                *unpublished = None;
                self.shared.time(S::SLOT.label, took);
                let covers = if Instant::now() >= caught_up { Freshness::IDLE.covers } else { self.covers() };
                self.publish(input, covers, Some(stream.value()), None);
                next = stream.next().await?;
            }
            Ok(next)
        };
        let catch_up = async {
            sleep_until(caught_up).await;
            self.cover(input, Freshness::IDLE.covers);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ending = events => ending,
            never = catch_up => never,
        }
    }

    /// A value with an error was read and could not be followed.
    fn publish(&self, input: &Input<S::Input>, covers: Tick, value: Option<S::Output>, error: Option<ProbeError>) {
        let is_news = self.shared.update(S::SLOT.set, |facts| {
            let fact = (S::SLOT.get_mut)(facts);
            log_if_internal(S::SLOT.label, fact.error.as_ref(), error.as_ref());
            match (value, error) {
                (Some(value), None) => fact.record(Tick::now(), Ok(value)),
                (value, error) => {
                    value.into_iter().for_each(|value| fact.remember(Tick::now(), value));
                    error.is_some_and(|error| fact.record(Tick::now(), Err(error)))
                }
            }
        });
        if is_news {
            self.shared.round.notify_one();
        }
        self.cover(input, covers);
    }

    fn covers(&self) -> Tick {
        self.coverage.borrow().as_ref().map_or(Freshness::UNTRIED.covers, |coverage| coverage.covers)
    }

    fn cover(&self, input: &Input<S::Input>, covers: Tick) {
        let earlier = self.coverage.send_replace(Some(Coverage { input: input.clone(), covers }));
        if earlier.is_none_or(|earlier| earlier.covers != covers || earlier.input != *input) {
            self.shared.round.notify_one();
        }
    }
}

impl Position {
    /// Returns whether the ending was a refusal.
    fn advance(&mut self, ending: &Result<Next, ProbeError>) -> bool {
        let has_lasted = self.read.is_some_and(|(ended, _)| ended.elapsed() >= LASTING);
        let (was_refused, keeps_place) = match ending {
            Ok(Next::Event | Next::Ended) => (false, true),
            Ok(Next::Expired) => (!has_lasted, false),
            // To go on from here costs the peer less than a whole read.
            Err(error) => (true, error.kind == ErrorKind::Throttled),
        };
        self.read = self.read.filter(|_| keeps_place);
        self.refusals = if was_refused { self.refusals.saturating_add(1) } else { 0 };
        was_refused
    }
}
