//! Keeps a fleet from overloading one API server: backoff with jitter, and the server's own Retry-After.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, StatusCode};
use tokio::time::Instant;

use crate::base::lock;
use crate::facts::{ErrorKind, ProbeError};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A wrong header must not blind us for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// Between half of `pause` and all of it, so that nodes that failed together do not return together.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub fn backoff(failures: u32) -> Duration {
    jittered(FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_PAUSE))
}

/// When the server wants to be asked again. All of a process's clients of the API server share one.
#[derive(Clone, Default)]
pub struct RetryAfter(Arc<Mutex<Option<Instant>>>);

impl RetryAfter {
    pub fn note(&self, code: StatusCode, headers: &HeaderMap) {
        let asked = headers.get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        let pause = match (code, asked) {
            (StatusCode::TOO_MANY_REQUESTS, _) => asked.unwrap_or(FIRST_PAUSE),
            (_, Some(asked)) if code.is_server_error() => asked,
            _ => return,
        };
        let until = Instant::now() + pause.min(LONGEST_RETRY_AFTER).mul_f64(1.0 + fastrand::f64() / 4.0);
        let mut known = lock(&self.0);
        *known = known.max(Some(until));
    }

    pub fn left(&self) -> Duration {
        let until = *lock(&self.0);
        until.map(|until| until.saturating_duration_since(Instant::now())).unwrap_or_default()
    }

    pub fn permit(&self, url: &str) -> Result<(), ProbeError> {
        if self.left().is_zero() {
            Ok(())
        } else {
            Err(ProbeError::new(ErrorKind::Throttled, format!("{url} has asked for a pause")))
        }
    }
}

/// The header is a number of seconds, or a date.
fn delay(text: &str) -> Option<Duration> {
    let until_date =
        || crate::base::clock::between(jiff::Timestamp::now(), jiff::fmt::rfc2822::parse(text).ok()?.timestamp());
    text.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_differ() {
        for (failures, longest) in [(1, 2), (3, 8), (6, 60), (u32::MAX, 60)] {
            let pauses: Vec<Duration> = (0..50).map(|_| backoff(failures)).collect();
            let longest = Duration::from_secs(longest);
            assert!(pauses.iter().all(|pause| (longest / 2..=longest).contains(pause)));
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }

    #[test]
    fn retry_after_is_obeyed_within_reason() {
        for (code, header, least, most) in [
            (429, "20", 19, 25),
            (503, "20", 19, 25),
            (429, "soon", 0, 2),
            (429, "Fri, 01 Jan 2100 00:00:00 GMT", 299, 375),
            (429, "18446744073709551615", 299, 375),
            (200, "20", 0, 0),
        ] {
            let retry_after = RetryAfter::default();
            retry_after.note(code.try_into().unwrap(), &HeaderMap::from_iter([(RETRY_AFTER, header.parse().unwrap())]));
            assert!((least..=most).contains(&retry_after.left().as_secs()), "{code} {header}");
            assert_eq!(retry_after.permit("u").is_ok(), code == 200);
        }
    }
}
