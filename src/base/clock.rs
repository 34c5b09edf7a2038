//! The two clocks. Ages use the one that cannot jump; the wall clock only dates things.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Microseconds on `CLOCK_MONOTONIC`, which is also the clock of systemd's timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tick(pub u64);

impl Tick {
    pub fn now() -> Tick {
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from);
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

/// Reads `30s`, `5m`, `1h30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Duration::from_secs(seconds.into()));
    }
    let parsed = text.parse::<SignedDuration>().ok();
    parsed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| duration.as_secs() <= u32::MAX.into())
        .ok_or_else(|| format!("{text:?} is not a duration such as 30s, 5m or 1h30m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, millis) in [("30s", 30_000), ("1m30s", 90_000), ("250ms", 250), ("7", 7_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "soon", "-5s", "9999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
