//! One observation: a value, or the reason why there is none.

use std::io::ErrorKind;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::base::redact::redact;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapKind {
    /// Not looked at yet, or missed only once.
    Pending,
    Stale,
    Timeout,
    /// The peer hung up before it had answered.
    Closed,
    Refused,
    Missing,
    /// This process lacks the privilege to look.
    Denied,
    Tls,
    /// Our own credentials could not be loaded.
    Credentials,
    Unauthorized,
    Forbidden,
    /// The server sheds load, or has asked for a pause.
    Throttled,
    Unimplemented,
    Invalid,
    Failed,
}

/// Why a probe has no value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    pub detail: String,
}

impl Gap {
    pub fn new(kind: GapKind, detail: impl AsRef<str>) -> Gap {
        Gap { kind, detail: redact(detail.as_ref()) }
    }

    pub fn io(subject: &str, error: &std::io::Error) -> Gap {
        let kind = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => GapKind::Missing,
            ErrorKind::PermissionDenied => GapKind::Denied,
            ErrorKind::ConnectionRefused => GapKind::Refused,
            ErrorKind::TimedOut => GapKind::Timeout,
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof => GapKind::Closed,
            _ => GapKind::Failed,
        };
        Gap::new(kind, format!("{subject}: {error}"))
    }

    pub fn timeout(subject: &str, limit: Duration) -> Gap {
        Gap::new(GapKind::Timeout, format!("{subject}: no answer in {} s", limit.as_secs()))
    }

    /// A healthy peer causes these now and then, so one alone is no evidence.
    pub fn needs_repeating(&self) -> bool {
        matches!(self.kind, GapKind::Timeout | GapKind::Closed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub struct Fact<T> {
    /// The last value seen, which outlives a gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Seen<T>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
    /// Looks in a row that ended in a gap.
    #[serde(default)]
    pub misses: u32,
    /// When the latest look began.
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
        Fact { last: None, gap: None, misses: 0, tried: Tick::default() }
    }
}

impl<T> Fact<T> {
    /// Returns whether this says more than that the last value still holds.
    pub fn record(&mut self, began: Tick, outcome: Result<T, Gap>) -> bool
    where
        T: PartialEq,
    {
        let is_news = self.gap.is_some() || outcome.as_ref().map_or(true, |value| self.known() != Some(value));
        self.tried = began;
        match outcome {
            Ok(value) => (self.last, self.gap, self.misses) = (Some(Seen { at: began, value }), None, 0),
            Err(gap) => (self.gap, self.misses) = (Some(gap), self.misses.saturating_add(1)),
        }
        is_news
    }

    /// The last value seen, however old.
    pub fn known(&self) -> Option<&T> {
        self.last.as_ref().map(|seen| &seen.value)
    }

    pub fn awaits_second_try(&self) -> bool {
        self.misses == 1 && self.gap.as_ref().is_some_and(Gap::needs_repeating)
    }

    /// The value as it stands now. A first timeout leaves the previous value in force.
    pub fn current(&self, now: Tick, shelf_life: Duration) -> Result<&T, Gap> {
        let without = |kind, detail: &str| Err(Gap { kind, detail: detail.to_owned() });
        if self.tried == Tick::default() {
            return without(GapKind::Pending, "not looked at yet");
        }
        if now.since(self.tried) > shelf_life {
            return without(GapKind::Stale, "the last look is too old to trust");
        }
        match (&self.gap, &self.last) {
            (Some(gap), _) if !self.awaits_second_try() => Err(gap.clone()),
            (_, Some(seen)) if now.since(seen.at) <= shelf_life => Ok(&seen.value),
            _ => without(GapKind::Pending, "no answer yet; asking again"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFE: Duration = Duration::from_secs(30);

    fn after(outcomes: &[Result<u8, GapKind>], seconds: u64) -> Result<u8, GapKind> {
        let mut fact = Fact::default();
        for outcome in outcomes {
            fact.record(Tick(1), outcome.map_err(|kind| Gap::new(kind, "")));
        }
        fact.current(Tick(seconds * 1_000_000), LIFE).copied().map_err(|gap| gap.kind)
    }

    #[test]
    fn a_timeout_takes_a_second_miss_and_a_refusal_does_not() {
        use GapKind::*;
        assert_eq!(after(&[], 1), Err(Pending));
        assert_eq!(after(&[Ok(7), Err(Timeout)], 1), Ok(7));
        assert_eq!(after(&[Err(Timeout)], 1), Err(Pending));
        assert_eq!(after(&[Ok(7), Err(Timeout), Err(Timeout)], 1), Err(Timeout));
        assert_eq!(after(&[Ok(7), Err(Refused)], 1), Err(Refused));
        assert_eq!(after(&[Err(Refused), Ok(8)], 1), Ok(8));
        assert_eq!(after(&[Ok(7)], 31), Err(Stale));
    }
}
