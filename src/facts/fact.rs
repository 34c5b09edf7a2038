//! One observation: a value, or the reason why there is none.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ErrorKind, ProbeError};
use crate::base::clock::Tick;

/// No check tells any more failures in a row from this many.
pub const COUNTED_FAILURES: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub struct Fact<T> {
    /// The last value seen, which outlives an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Seen<T>>,
    #[serde(rename = "gap", default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ProbeError>,
    /// Runs in a row that ended in an error.
    #[serde(rename = "misses", default)]
    pub failures: u32,
    /// When the latest run began.
    #[serde(default)]
    pub tried: Tick,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen<T> {
    pub at: Tick,
    pub value: T,
}

impl<T> Default for Fact<T> {
    fn default() -> Self {
        Fact { last: None, error: None, failures: 0, tried: Tick::default() }
    }
}

impl<T> Fact<T> {
    pub(super) fn not_recorded() -> Fact<T> {
        Fact { error: Some(ProbeError::new(ErrorKind::NotRecorded, "")), ..Fact::default() }
    }

    pub(super) fn is_not_recorded(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind == ErrorKind::NotRecorded)
    }

    /// Returns whether this says more than that the last value or error still holds.
    pub fn record(&mut self, began: Tick, outcome: Result<T, ProbeError>) -> bool
    where
        T: PartialEq,
    {
        let is_news = match &outcome {
            Ok(value) => self.error.is_some() || self.known() != Some(value),
            Err(error) => self.error.as_ref() != Some(error) || self.failures < COUNTED_FAILURES,
        };
        self.tried = began;
        match outcome {
            Ok(value) => (self.last, self.error, self.failures) = (Some(Seen { at: began, value }), None, 0),
            Err(error) => (self.error, self.failures) = (Some(error), self.failures.saturating_add(1)),
        }
        is_news
    }

    /// The last value seen, however old.
    pub fn known(&self) -> Option<&T> {
        self.last.as_ref().map(|seen| &seen.value)
    }

    pub fn awaits_second_try(&self) -> bool {
        self.failures == 1 && self.error.as_ref().is_some_and(ProbeError::needs_repeating)
    }

    /// It has an error that counts.
    pub fn is_failing(&self) -> bool {
        self.error.is_some() && !self.awaits_second_try()
    }

    /// Keeps a value without ending a run of failures.
    pub fn remember(&mut self, at: Tick, value: T) {
        self.last = Some(Seen { at, value });
    }

    /// The value as it stands now. A first timeout leaves the previous value in force.
    pub fn current(&self, now: Tick, max_age: Duration) -> Result<&T, ProbeError> {
        let without = |kind, detail: &str| Err(ProbeError { kind, detail: detail.to_owned(), quote: None });
        if self.is_not_recorded() {
            return without(ErrorKind::NotRecorded, "");
        }
        if self.tried == Tick::default() {
            return without(ErrorKind::Pending, "not probed yet");
        }
        if now.since(self.tried) > max_age {
            return without(ErrorKind::Stale, "the last probe is too old to trust");
        }
        match (&self.error, &self.last) {
            (Some(error), _) if !self.awaits_second_try() => Err(error.clone()),
            (_, Some(seen)) if now.since(seen.at) <= max_age => Ok(&seen.value),
            _ => without(ErrorKind::Pending, "no answer yet; asking again"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFE: Duration = Duration::from_secs(30);

    fn after(outcomes: &[Result<u8, ErrorKind>], seconds: u64) -> Result<u8, ErrorKind> {
        let mut fact = Fact::default();
        for outcome in outcomes {
            fact.record(Tick(1), outcome.map_err(|kind| ProbeError::new(kind, "")));
        }
        fact.current(Tick(seconds * 1_000_000), LIFE).copied().map_err(|error| error.kind)
    }

    #[test]
    fn a_timeout_takes_a_second_failure_and_a_refusal_does_not() {
        use ErrorKind::*;
        assert_eq!(after(&[], 1), Err(Pending));
        assert_eq!(after(&[Ok(7), Err(Timeout)], 1), Ok(7));
        assert_eq!(after(&[Err(Timeout)], 1), Err(Pending));
        assert_eq!(after(&[Ok(7), Err(Timeout), Err(Timeout)], 1), Err(Timeout));
        assert_eq!(after(&[Ok(7), Err(Refused)], 1), Err(Refused));
        assert_eq!(after(&[Err(Refused), Ok(8)], 1), Ok(8));
        assert_eq!(after(&[Ok(7)], 31), Err(Stale));
    }
}
