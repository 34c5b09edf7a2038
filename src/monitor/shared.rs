//! What the tasks of all probes share.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::tracer::Tracer;
use crate::base::clock::Tick;
use crate::facts::{ErrorKind, Fact, Facts, ProbeError, Slot, SlotSet};
use crate::report::{Recording, Timing};

#[derive(Default)]
pub struct Shared {
    pub facts: watch::Sender<Facts>,
    /// Each with the slots of whose changes it is told.
    readers: Mutex<Vec<(SlotSet, watch::Sender<()>)>>,
    /// When a caller last asked for fresh facts.
    pub demand: watch::Sender<Tick>,
    /// When root last did, for which the host's programs are run again.
    pub root_asked: watch::Sender<Tick>,
    pub failing: watch::Sender<Failing>,
    /// Each run whose period was over holds a receiver.
    pub sweep: watch::Sender<()>,
    pub round: Notify,
    pub round_after_sweep: Notify,
    /// By the label of each probe that applies.
    pub timings: watch::Sender<BTreeMap<&'static str, Timing>>,
    /// The newest cause and its recording, until whoever listens takes them.
    pub failure: watch::Sender<Option<(String, Recording)>>,
    pub tracer: OnceLock<Tracer>,
}

#[derive(Default, PartialEq)]
pub struct Failing {
    /// What the checks read that keep the node from being ready, or that await a second sighting.
    pub slots: SlotSet,
    /// Where a check waits for the next value, though it be the same.
    pub awaits: SlotSet,
    /// When the causes last changed.
    pub changed: Tick,
}

impl Shared {
    /// It is told of a new config too.
    pub fn subscribe(&self, reads: SlotSet) -> watch::Receiver<()> {
        let ((sender, receiver), mut readers) =
            (watch::channel(()), self.readers.lock().unwrap_or_else(PoisonError::into_inner));
        readers.retain(|(_, reader)| !reader.is_closed());
        readers.push((reads.and(SlotSet::CONFIG), sender));
        receiver
    }

    /// `change` returns whether it has news, which wakes those who read that slot.
    pub fn update(&self, slot: SlotSet, change: impl FnOnce(&mut Facts) -> bool) -> bool {
        let is_news = self.facts.send_if_modified(change);
        let readers = self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        readers
            .iter()
            .filter(|(reads, _)| is_news && reads.overlaps(slot))
            .for_each(|(_, reader)| reader.send_replace(()));
        is_news
    }

    /// The same for what is always news, and has the checks run.
    pub fn replace(&self, slot: SlotSet, change: impl FnOnce(&mut Facts)) {
        self.update(slot, |facts| {
            change(facts);
            true
        });
        self.round.notify_one();
    }

    /// Notes that a probe has just reported.
    pub fn time(&self, label: &'static str, took: Duration) {
        self.timings.send_modify(|timings| _ = timings.insert(label, Timing { took, ended: Tick::now() }));
    }

    /// For a probe that no longer applies.
    pub fn clear<T>(&self, slot: &Slot<T>) {
        self.replace(slot.set, |facts| *(slot.get_mut)(facts) = Fact::default());
        self.timings.send_modify(|timings| _ = timings.remove(slot.label));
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

/// Our own errors are logged once in a row. The checks tell of all others.
pub fn log_if_internal(label: &str, earlier: Option<&ProbeError>, error: Option<&ProbeError>) {
    if let Some(error) = error.filter(|error| error.kind == ErrorKind::Internal && earlier != Some(*error)) {
        tracing::warn!("the {label} probe failed: {}", error.detail);
    }
}
