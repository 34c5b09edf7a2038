//! When a probe runs.

use std::time::Duration;

use crate::net::backoff::{backoff, jittered};

/// Each request of a probe has its own deadline. This one bounds a run that makes many.
pub const RUN_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Schedule {
    pub period: Duration,
    /// A multiple of 3 s, so that the probes of a ready node wake together.
    pub period_when_ready: Option<Duration>,
    /// The most that is added to the period, so that a fleet that was started at once drifts apart.
    pub jitter: Duration,
    /// For a probe with a cache: how long that may serve on a ready node.
    pub full_read_every: Option<Duration>,
    pub retry: Retry,
    /// False for what only explains, or cannot change unless the input does.
    pub on_demand: bool,
    /// It runs when a file of the CNI, the runtime or the kubelet changes.
    pub follows_files: bool,
}

/// The pause after an error.
#[derive(Clone, Copy)]
pub enum Retry {
    AtPeriod,
    After(Duration),
    Backoff,
}

impl Schedule {
    pub const fn every(seconds: u64) -> Schedule {
        Schedule {
            period: Duration::from_secs(seconds),
            period_when_ready: None,
            jitter: Duration::ZERO,
            full_read_every: None,
            retry: Retry::AtPeriod,
            on_demand: true,
            follows_files: false,
        }
    }

    pub const fn when_ready(self, seconds: u64) -> Schedule {
        Schedule { period_when_ready: Some(Duration::from_secs(seconds)), ..self }
    }

    pub const fn jitter(self, seconds: u64) -> Schedule {
        Schedule { jitter: Duration::from_secs(seconds), ..self }
    }

    pub const fn full_read_every(self, seconds: u64) -> Schedule {
        Schedule { full_read_every: Some(Duration::from_secs(seconds)), ..self }
    }

    pub const fn retry(self, retry: Retry) -> Schedule {
        Schedule { retry, ..self }
    }

    pub const fn on_file_change(self) -> Schedule {
        Schedule { follows_files: true, ..self }
    }

    pub const fn not_on_demand(self) -> Schedule {
        Schedule { on_demand: false, ..self }
    }

    /// The pause after a run, when this many in a row have failed.
    pub fn pause(self, failures: u32) -> Duration {
        match (failures, self.retry) {
            (0, _) | (_, Retry::AtPeriod) => self.period + jittered(self.jitter),
            (_, Retry::After(pause)) => pause,
            (_, Retry::Backoff) => backoff(failures),
        }
    }
}
