//! What root has silenced, and the node's maintenance.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::clock::{Moment, Tick};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    /// `CHECK` or `CHECK/REASON`. `None` is the node's maintenance.
    pub covers: Option<String>,
    pub by: String,
    pub why: String,
    pub until: Timestamp,
    /// It is over when either clock says so, so that one that is set back cannot make it endless.
    pub ends: Tick,
}

impl Silence {
    /// `None` once it is over.
    pub fn end(&self, now: Moment) -> Option<Timestamp> {
        let by_tick = now.wall.checked_add(self.ends.since(now.tick)).unwrap_or(Timestamp::MAX);
        // The two differ a little from one reading to the next.
        let is_set_back = self.until.duration_since(by_tick).as_secs() > 2;
        (now.wall < self.until && now.tick < self.ends).then_some(if is_set_back { by_tick } else { self.until })
    }
}
