//! The Events that are still to be posted, oldest first.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::writer::Writer;
use crate::base::clock::{Moment, Tick};
use crate::net::backoff::backoff;
use crate::probe::api::Target;
use crate::render::Event;

const QUEUE_LIMIT: usize = 8;
/// By default the server would have deleted it by then.
const MAX_AGE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Events {
    /// Each with the time of its change. That names the Event, so a second try makes no second one.
    unsent: VecDeque<(Event, Moment)>,
    failures: u32,
    retry_at: Option<Instant>,
}

impl Events {
    pub fn add(&mut self, event: Event, changed: Moment) {
        if self.unsent.len() == QUEUE_LIMIT {
            self.unsent.pop_front();
        }
        self.unsent.push_back((event, changed));
        self.retry_at = None;
    }

    /// Returns how soon to call it again.
    pub async fn post(&mut self, writer: &mut Writer, target: &Target) -> Duration {
        self.unsent.retain(|(_, changed)| Tick::now().since(changed.tick) < MAX_AGE);
        while let Some((event, changed)) = self.unsent.front() {
            if let Some(left) = self.retry_at.and_then(|due| due.checked_duration_since(Instant::now())) {
                return left;
            }
            if let Err(error) = writer.post_event(target, event, changed.wall).await {
                if self.failures == 0 {
                    tracing::warn!("cannot post an Event, and will try again: {error}");
                }
                self.failures = self.failures.saturating_add(1);
                self.retry_at = Some(Instant::now() + backoff(self.failures));
            } else {
                self.unsent.pop_front();
                self.failures = 0;
            }
        }
        Duration::MAX
    }
}
