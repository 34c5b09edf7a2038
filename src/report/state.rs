//! What one round leaves for the next. Losing it costs memory of the past, and never an answer.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Entry;
use super::confirm::Trends;
use crate::base::Redacted;
use crate::base::clock::Moment;
use crate::check::{CHECKS, History, Interval, Reason, ReportedReason, StartsPast, Status, TunnelsPast};

const LEAST_STEP: std::time::Duration = std::time::Duration::from_secs(2);
const LOST: [Reason; 2] = [Reason::CannotProbe, Reason::Stale];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub(super) history: History,
    #[serde(rename = "measures")]
    pub(super) trends: Trends,
    pub(super) verdicts: Verdicts,
    last_round: Option<Moment>,
}

/// By check id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Verdicts(BTreeMap<String, LastVerdict>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LastVerdict {
    status: Status,
    reason: Option<ReportedReason>,
    blocked_by: Option<String>,
    since: Timestamp,
    #[serde(default)]
    since_known: bool,
    /// It was blocked, and could not be probed either.
    #[serde(default)]
    is_unprobed: bool,
    /// The summary of its last failure, until it is seen not to fail.
    #[serde(default)]
    failure: Option<Redacted>,
    /// Since when its probe has given no answer.
    #[serde(default)]
    lost_since: Option<Timestamp>,
}

#[derive(PartialEq)]
pub(super) struct Feedback {
    pub troubled: Vec<&'static str>,
    failed_pod: Option<String>,
}

impl State {
    pub fn remembering(starts: StartsPast, tunnels: TunnelsPast) -> State {
        let mut state = State::default();
        (state.history.starts, state.history.tunnels) = (starts, tunnels);
        state
    }

    pub fn starts(&self) -> &StartsPast {
        &self.history.starts
    }

    pub fn tunnels(&self) -> &TunnelsPast {
        &self.history.tunnels
    }

    pub fn is_empty(&self) -> bool {
        *self == State::default()
    }

    /// What the checks themselves take from the verdicts of the round before.
    pub(super) fn feedback(&self) -> Feedback {
        let is_troubled =
            |id: &&str| self.verdicts.0.get(*id).is_some_and(|past| matches!(past.status, Status::Warn | Status::Fail));
        Feedback {
            troubled: CHECKS.iter().map(|check| check.id).filter(is_troubled).collect(),
            failed_pod: self.history.starts.failure.as_ref().and_then(|it| it.uid.clone()),
        }
    }

    pub(super) fn move_to(&mut self, now: Moment) {
        let Some(last) = self.last_round.replace(now) else { return };
        let interval = Interval { previous_round: last.tick, now: now.tick };
        self.history.extend(interval);
        self.trends.extend(interval);
        // Its dates move with a clock that was set, as many are at boot, so that no fault seems older or newer than it is.
        let step = SignedDuration::from_secs(now.wall_at(last.tick).duration_since(last.wall).as_secs());
        if step.unsigned_abs() < LEAST_STEP {
            return;
        }
        for date in
            self.verdicts.0.values_mut().flat_map(|past| [Some(&mut past.since), past.lost_since.as_mut()]).flatten()
        {
            *date = date.checked_add(step).unwrap_or(*date);
        }
    }
}

impl Verdicts {
    /// Adds to each entry what only earlier rounds can tell, and keeps it for the next.
    pub(super) fn carry_over(&mut self, entries: &mut [Entry]) {
        let earlier = std::mem::take(&mut self.0);
        for entry in entries {
            let past = earlier.get(&entry.id);
            let is_same = |past: &LastVerdict| {
                (past.status, &past.reason, &past.blocked_by) == (entry.status, &entry.reason, &entry.blocked_by)
            };
            match past.map(|past| (past, is_same(past))) {
                Some((past, true)) if past.since_known || !entry.since_known => {
                    (entry.since, entry.since_known) = (past.since, past.since_known);
                }
                // What follows a time in which nothing could be seen may be older than that time.
                Some((past, false)) => entry.since_known |= past.status != Status::Unknown && !past.is_unprobed,
                _ => {}
            }
            let Entry { status, since, .. } = *entry;
            let is_lost = status == Status::Unknown && entry.has_reason_among(&LOST);
            let lost_since = is_lost.then(|| past.and_then(|past| past.lost_since).unwrap_or(since));
            let failure = match status {
                Status::Fail => Some(entry.summary.clone()),
                Status::Unknown | Status::Blocked => past.and_then(|past| past.failure.clone()),
                Status::Skipped | Status::Pass | Status::Warn => None,
            };
            if let Some(lost_since) = lost_since.filter(|_| past.is_some()) {
                entry.evidence.push(Redacted::line(format!("it could not be probed since {lost_since}")));
                entry
                    .evidence
                    .extend(failure.iter().map(|summary| Redacted::line(format!("before that it failed: {summary}"))));
            }
            let present = LastVerdict {
                status,
                reason: entry.reason.clone(),
                blocked_by: entry.blocked_by.clone(),
                since,
                since_known: entry.since_known,
                is_unprobed: status == Status::Blocked && entry.has_reason_among(Reason::OF_UNKNOWN),
                failure,
                lost_since,
            };
            self.0.insert(entry.id.clone(), present);
        }
    }
}
