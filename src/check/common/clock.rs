//! The time, as a round may ask about it. Each question notes when its answer will change, so that no round is needed sooner.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;

use crate::base::clock::{Moment, Tick, between};

/// The monotonic clock begins at boot.
pub const BOOT: Tick = Tick(0);

pub struct Clock {
    now: Moment,
    recheck_at: Cell<Option<Tick>>,
}

/// A time on either clock.
pub trait Time: Copy {
    /// How long it is from `now` until `time` after this. Zero once that is reached, and `None` for never.
    fn left(self, time: Duration, now: Moment) -> Option<Duration>;
}

impl Time for Tick {
    fn left(self, time: Duration, now: Moment) -> Option<Duration> {
        Some(self.after(time).since(now.tick))
    }
}

impl Time for Timestamp {
    fn left(self, time: Duration, now: Moment) -> Option<Duration> {
        Some(between(now.wall, self.checked_add(time).ok()?).unwrap_or_default())
    }
}

impl Clock {
    pub fn at(now: Moment) -> Clock {
        Clock { now, recheck_at: Cell::default() }
    }

    pub fn has_lasted(&self, since: impl Time, time: Duration) -> bool {
        let left = since.left(time, self.now);
        left.filter(|left| !left.is_zero()).inspect(|left| self.recheck_in(*left));
        left == Some(Duration::ZERO)
    }

    pub fn has_reached(&self, time: impl Time) -> bool {
        self.has_lasted(time, Duration::ZERO)
    }

    /// Whether `date` lies in the last `time`. One in the future is from before the clock was set back.
    pub fn is_recent(&self, date: Timestamp, time: Duration) -> bool {
        self.has_reached(date) && !self.has_lasted(date, time)
    }

    /// It stays the same as time passes.
    pub fn date_of(&self, tick: Tick) -> Timestamp {
        self.now.wall_at(tick)
    }

    /// To be worded in evidence, or kept in the state. Never to be compared, since nothing would note when that changes.
    pub fn reading(&self) -> Moment {
        self.now
    }

    pub fn recheck_in(&self, time: Duration) {
        // A tick has no nanoseconds, and must not come too early.
        let due = self.now.tick.after(time.saturating_add(Duration::from_nanos(999)));
        self.recheck_at.set(Some(self.recheck_at.get().map_or(due, |known| known.min(due))));
    }

    /// When the first of the answers so far will change.
    pub fn recheck_at(&self) -> Option<Tick> {
        self.recheck_at.get()
    }
}

/// Rounds may be far apart, and what held at one has held until the next.
#[derive(Clone, Copy)]
pub struct Interval {
    pub previous_round: Tick,
    pub now: Tick,
}

impl Interval {
    /// Moves a "last seen" of the previous round to just before this one.
    pub fn extend(self, last_seen: &mut Tick) {
        if *last_seen == self.previous_round {
            *last_seen = Tick(self.now.0.saturating_sub(1)).max(*last_seen);
        }
    }
}
