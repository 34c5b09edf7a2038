//! When a probe runs, and how much it reads.

use std::time::Duration;

use crate::net::backoff::{backoff, jittered};

/// Each request of a probe has its own deadline. This one bounds a run that makes many.
pub const RUN_LIMIT: Duration = Duration::from_secs(15);
/// The period for what gives no notice of a change. Shorter ones divide it, so that the probes wake together.
pub const SWEEP: u64 = 24;
/// The same for what only some pods need, and what changes slowly or shows elsewhere first.
pub const SLOW_SWEEP: u64 = 3 * SWEEP;
/// The period for what gives notice, in case a notice is lost.
pub const BACKSTOP: u64 = 600;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub period: Duration,
    /// While a check that reads its fact fails, or the probe does. A probe that has one also runs for each new cause.
    pub period_when_failing: Option<Duration>,
    /// While its input stays the same, the period grows up to this.
    pub slowest: Duration,
    /// The most that is added to the period, so that a fleet that was started at once drifts apart.
    pub jitter: Duration,
    pub retry: Retry,
    pub fresh_for: Caller,
}

/// The pause after an error.
#[derive(Clone, Copy)]
pub enum Retry {
    AtPeriod,
    After(Duration),
    Backoff,
}

/// Whose wish for fresh facts brings a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Anyone,
    Root,
    /// For what only explains, or cannot change unless the input does.
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Depth {
    /// What would have given a notice may come from a cache.
    Cached,
    /// The input or a file has changed, a check fails, or a caller waits.
    Fresh,
    /// The first run, and one in each `BACKSTOP`. It also does what is too costly for every caller.
    Thorough,
}

impl Schedule {
    pub const fn every(seconds: u64) -> Schedule {
        Schedule {
            period: Duration::from_secs(seconds),
            period_when_failing: None,
            slowest: Duration::ZERO,
            jitter: Duration::ZERO,
            retry: Retry::AtPeriod,
            fresh_for: Caller::Anyone,
        }
    }

    pub const fn when_failing(self, seconds: u64) -> Schedule {
        Schedule { period_when_failing: Some(Duration::from_secs(seconds)), ..self }
    }

    pub const fn slowing_to(self, seconds: u64) -> Schedule {
        Schedule { slowest: Duration::from_secs(seconds), ..self }
    }

    pub const fn jitter(self, seconds: u64) -> Schedule {
        Schedule { jitter: Duration::from_secs(seconds), ..self }
    }

    pub const fn retry(self, retry: Retry) -> Schedule {
        Schedule { retry, ..self }
    }

    pub const fn fresh_for(self, fresh_for: Caller) -> Schedule {
        Schedule { fresh_for, ..self }
    }

    pub const fn not_on_demand(self) -> Schedule {
        self.fresh_for(Caller::Nobody)
    }

    /// The pause after this many runs in a row have failed.
    pub fn retry_pause(self, failures: u32) -> Duration {
        match self.retry {
            Retry::AtPeriod => self.period_when_failing.unwrap_or(self.period) + jittered(self.jitter),
            Retry::After(pause) => pause,
            Retry::Backoff => backoff(failures),
        }
    }
}
