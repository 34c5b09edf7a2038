//! What the tasks of all probes share.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::tracer::Tracer;
use crate::base::clock::Tick;
use crate::facts::{ErrorKind, Fact, Facts, ProbeError, Slot};
use crate::report::{Recording, Timing};

/// However many callers ask for fresh facts, a probe runs no more often than this for them.
const DEMAND_SPACING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Shared {
    pub facts: watch::Sender<Facts>,
    /// When a caller last asked for fresh facts.
    pub demand: watch::Sender<Tick>,
    /// The node is ready, and nothing awaits a second sighting.
    pub is_ready: watch::Sender<bool>,
    /// Each periodic run on a ready node holds a receiver.
    pub routine_runs: watch::Sender<()>,
    pub files_changed: watch::Sender<()>,
    /// By the label of each probe that applies.
    pub timings: watch::Sender<BTreeMap<&'static str, Timing>>,
    /// The newest cause and its recording, until whoever listens takes them.
    pub failure: watch::Sender<Option<(String, Recording)>>,
    pub tracer: OnceLock<Tracer>,
}

impl Shared {
    /// Notes that a probe has just reported.
    pub fn time(&self, label: &'static str, took: Duration) {
        self.timings.send_modify(|timings| _ = timings.insert(label, Timing { took, ended: Tick::now() }));
    }

    /// For a probe that no longer applies.
    pub fn clear<T>(&self, slot: &Slot<T>) {
        self.facts.send_modify(|facts| *(slot.get_mut)(facts) = Fact::default());
        self.timings.send_modify(|timings| _ = timings.remove(slot.label));
    }

    pub fn evaluate_again(&self) {
        self.facts.send_modify(|_| {});
    }

    /// Completes once a caller has wanted facts newer than `after`.
    pub async fn demanded(&self, after: Tick, last_start: Instant) {
        let _ = self.demand.subscribe().wait_for(|asked| *asked > after).await;
        sleep_until(last_start + DEMAND_SPACING).await;
    }
}

/// How far a probe's fact is up to date.
#[derive(Clone, Copy, PartialEq)]
pub struct Freshness {
    /// It holds for a caller who asked at this time or earlier.
    pub covers: Tick,
    /// No further run is due because of other facts or a first timeout.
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

/// A probe's input, or the error of a panic in working it out.
pub type Input<I> = Result<I, ProbeError>;

pub fn input_of<I>(input: fn(&Facts) -> Option<I>, facts: &Facts) -> Option<Input<I>> {
    catch_unwind(AssertUnwindSafe(|| input(facts))).map_err(|_| panicked()).transpose()
}

pub fn panicked() -> ProbeError {
    ProbeError::internal("the probe panicked, which is a bug in nodeready")
}

/// Completes at the first change after which `holds` is true. `facts` remembers the last change that it has shown.
pub async fn until(facts: &mut watch::Receiver<Facts>, holds: &(dyn Fn(&Facts) -> bool + Sync)) {
    while facts.changed().await.is_ok() && !holds(&facts.borrow_and_update()) {}
}

/// Our own errors are logged once in a row. The checks tell of all others.
pub fn log_if_internal(label: &str, earlier: Option<&ProbeError>, error: Option<&ProbeError>) {
    if let Some(error) = error.filter(|error| error.kind == ErrorKind::Internal && earlier != Some(*error)) {
        tracing::warn!("the {label} probe failed: {}", error.detail);
    }
}
