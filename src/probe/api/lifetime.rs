//! How long a watch is asked to last. A load balancer may cut a quiet one before the server's first bookmark.
//!
//! Each cut costs a TLS handshake, and with no bookmark the watch's version expires. A watch that ends a little
//! sooner by itself gets its bookmark, and leaves its connection for the next.

use std::time::Duration;

use tokio::time::Instant;

/// The server sends a bookmark about once a minute, so a longer silence is no idle limit's doing.
const IDLE_LIMITS: std::ops::Range<Duration> = Duration::from_secs(7)..Duration::from_secs(65);
const TOLERANCE: Duration = Duration::from_secs(2);
/// The limit may be raised, and two restarts of a server may look like one.
const REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Lifetime {
    /// The silence before the last cut.
    last_cut: Option<Duration>,
    /// With when it was learnt.
    short: Option<(Duration, Instant)>,
}

impl Lifetime {
    pub fn short(&self) -> Option<Duration> {
        self.short.filter(|(_, learnt)| learnt.elapsed() < REMEMBERED).map(|(lifetime, _)| lifetime)
    }

    pub fn next(&self) -> Duration {
        self.short().unwrap_or_else(|| Duration::from_secs(fastrand::u64(1800..3600)))
    }

    /// For a watch that has ended before its time.
    pub fn note_cut(&mut self, silence: Duration) {
        let earlier = self.last_cut.replace(silence).filter(|earlier| earlier.abs_diff(silence) <= TOLERANCE);
        if let Some(limit) = earlier.map(|earlier| earlier.min(silence)).filter(|limit| IDLE_LIMITS.contains(limit)) {
            self.short = Some((Duration::from_secs((limit - TOLERANCE).as_secs()), Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(silences: &[f64]) -> Lifetime {
        let mut lifetime = Lifetime::default();
        silences.iter().for_each(|seconds| lifetime.note_cut(Duration::from_secs_f64(*seconds)));
        lifetime
    }

    #[tokio::test(start_paused = true)]
    async fn only_two_like_cuts_in_a_row_shorten_it_and_only_for_a_time() {
        for silences in [&[20.0][..], &[20.0, 35.0], &[20.0, 3.0, 20.0], &[0.1, 0.1], &[90.0, 90.0]] {
            assert!(after(silences).next().as_secs() >= 1800, "{silences:?}");
        }
        let lifetime = after(&[5.0, 20.3, 19.9]);
        assert_eq!(lifetime.next().as_secs(), 17);
        tokio::time::advance(REMEMBERED).await;
        assert!(lifetime.next().as_secs() >= 1800);
    }
}
