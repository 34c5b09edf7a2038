//! What one round leaves for the next. Losing it costs memory of the past, and never an answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::check::{History, Status};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub(super) history: History,
    /// By check id.
    verdicts: BTreeMap<String, Past>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Past {
    status: Status,
    reason: Option<String>,
    blocked_by: Option<String>,
    since: Timestamp,
}

impl State {
    pub fn is_empty(&self) -> bool {
        *self == State::default()
    }

    /// Adds to each entry what only earlier rounds can tell, and keeps it for the next.
    pub(super) fn carry_over(&mut self, entries: &mut [Entry]) {
        let earlier = std::mem::take(&mut self.verdicts);
        for entry in entries {
            let past = earlier.get(&entry.id);
            if let Some(past) = past
                && (past.status, &past.reason, &past.blocked_by) == (entry.status, &entry.reason, &entry.blocked_by)
            {
                entry.since = past.since;
            }
            let Entry { status, since, .. } = *entry;
            let present = Past { status, reason: entry.reason.clone(), blocked_by: entry.blocked_by.clone(), since };
            self.verdicts.insert(entry.id.clone(), present);
        }
    }
}
