//! The two clocks. Ages use the one that cannot jump; the wall clock only dates things.

mod parse;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::parse::{parse_duration, parse_duration_with_unit, parse_past_time};

/// Microseconds on `CLOCK_MONOTONIC`, which is also the clock of systemd's timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tick(pub u64);

impl Tick {
    pub fn now() -> Tick {
        #[cfg(target_os = "linux")]
        let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC).map(Duration::from);
        // Only the kubectl plugin runs there, and it compares no tick with a host's.
        #[cfg(not(target_os = "linux"))]
        let now = std::time::UNIX_EPOCH.elapsed();
        Tick(u64::try_from(now.unwrap_or_default().as_micros()).unwrap_or(u64::MAX))
    }

    pub fn after(self, time: Duration) -> Tick {
        Tick(self.0.saturating_add(u64::try_from(time.as_micros()).unwrap_or(u64::MAX)))
    }

    pub fn since(self, earlier: Tick) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub tick: Tick,
    pub wall: Timestamp,
}

impl Moment {
    pub fn now() -> Moment {
        Moment { tick: Tick::now(), wall: Timestamp::now() }
    }

    /// What the wall clock, as it is set now, would have shown at `tick`.
    pub fn wall_at(self, tick: Tick) -> Timestamp {
        self.wall.checked_sub(self.tick.since(tick)).unwrap_or(Timestamp::MIN)
    }

    pub fn whole_second(self) -> Timestamp {
        whole_second(self.wall)
    }
}

pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// The time between two dates, or `None` if the clock was set back in between.
pub fn between(earlier: Timestamp, later: Timestamp) -> Option<Duration> {
    Duration::try_from(later.duration_since(earlier)).ok()
}

/// In its largest fitting unit: `45 s`, `12 min`, `5 hours`, `212 days`.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} hours", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// In UTC, as the logs of Kubernetes have it, so that a ticket reads the same everywhere.
pub fn date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
