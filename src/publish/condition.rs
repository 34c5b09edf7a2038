//! Keeps the `NodeReadyChecks` condition on the Node, and posts an Event for each change of it.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::events::Events;
use super::writer::Writer;
use crate::base::clock::Moment;
use crate::config::keys;
use crate::facts::cluster::{CHECKS_CONDITION, Condition, Node};
use crate::facts::{Facts, ProbeError};
use crate::monitor::Monitor;
use crate::net::backoff::{backoff, jittered};
use crate::probe::Mode;
use crate::probe::api::Target;
use crate::render;
use crate::report::Report;

/// With its jitter, a heartbeat comes every five to ten minutes.
const HEARTBEAT: Duration = Duration::from_secs(600);
/// A verdict that is gone sooner, as while the watches catch up after an outage, is not worth a write.
const STEADY_FOR: Duration = Duration::from_secs(3);
/// Most of what cannot be told is told by a second run.
const UNKNOWN_FOR: Duration = Duration::from_secs(30);
/// Bounds the writes of a node that flaps.
pub(super) const WRITE_SPACING: Duration = Duration::from_secs(10);
/// The same where only the message is new.
const REWORDING_SPACING: Duration = Duration::from_secs(60);

struct Publisher {
    writer: Writer,
    /// The Node as our last write returned it, for as long as the watch has not caught up.
    written: Option<Node>,
    /// When the next heartbeat is due.
    heartbeat: Option<Instant>,
    failures: u32,
    events: Events,
}

pub async fn publish(monitor: Monitor, mode: Mode) {
    while AssertUnwindSafe(follow(&monitor, mode)).catch_unwind().await.is_err() {
        sleep(WRITE_SPACING).await;
    }
}

async fn follow(monitor: &Monitor, mode: Mode) {
    let writer = Writer::new(&monitor.host, &monitor.retry_after);
    let mut publisher = Publisher { writer, written: None, heartbeat: None, failures: 0, events: Events::default() };
    let (mut snapshots, mut steady) = (monitor.subscribe(), None::<(Option<String>, Instant)>);
    // A ready node's next snapshot may be far off.
    let patience = |steady: &Option<(Option<String>, Instant)>| match steady {
        Some((_, since)) if since.elapsed() < STEADY_FOR => STEADY_FOR.saturating_sub(since.elapsed()),
        _ => HEARTBEAT,
    };
    while timeout(patience(&steady), snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        if !monitor.config().is_on(&keys::PUBLISH_NODE_CONDITION) {
            steady = None;
            // A daemon that somebody runs by hand must not remove the service's condition.
            if let Some((target, node)) =
                monitor.with_facts(reachable_node).filter(|_| mode == Mode::Service || publisher.heartbeat.is_some())
            {
                sleep(publisher.withdraw(&target, node).await).await;
            }
            continue;
        }
        let Some((target, node)) =
            monitor.with_facts(reachable_node).filter(|_| snapshot.is_informed() || steady.is_some())
        else {
            steady = None;
            continue;
        };
        let wanted = render::condition(&snapshot.report);
        // False and Unknown share a timer, or a node that went back and forth between them would stay True.
        // A warning has to last too.
        let when_true = (wanted.status == "True").then(|| wanted.message.clone());
        let since = steady.filter(|(last, _)| *last == when_true).map_or_else(Instant::now, |(_, since)| since);
        steady = Some((when_true, since));
        if since.elapsed()
            >= if wanted.status == "Unknown" && snapshot.report.maintenance.is_none() {
                UNKNOWN_FOR
            } else {
                STEADY_FOR
            }
        {
            let now = monitor.with_facts(server_now);
            sleep(publisher.reconcile(&target, node, wanted, &snapshot.report, now).await).await;
        }
    }
}

/// `None` too until it is known whether the node is in maintenance.
pub(super) fn reachable_node(facts: &Facts) -> Option<(Target, Node)> {
    Target::of(facts)
        .zip(facts.node().cloned())
        .filter(|_| facts.api.error.is_none() && facts.silences.tried != Default::default())
}

/// Controllers compare a condition's dates with their own clock, and the host's may be far off.
pub(super) fn server_now(facts: &Facts) -> Moment {
    let (now, seen) = (Moment::now(), facts.api.known().and_then(|node| node.as_ref()?.server_clock));
    let wall = seen.and_then(|seen| seen.wall.checked_add(now.tick.since(seen.tick)).ok());
    Moment { wall: wall.unwrap_or(now.wall), ..now }
}

impl Publisher {
    /// Returns how long to leave the server alone.
    async fn withdraw(&mut self, target: &Target, seen: Node) -> Duration {
        self.written.take_if(|written| written.version <= seen.version);
        if self.written.as_ref().unwrap_or(&seen).checks.is_none() {
            return Duration::ZERO;
        }
        let outcome = self
            .writer
            .patch_conditions(target, &[(CHECKS_CONDITION.to_owned(), None)])
            .await
            .map(|node| self.written = Some(node));
        self.pause_after(outcome)
    }

    fn pause_after(&mut self, outcome: Result<(), ProbeError>) -> Duration {
        self.writer.hang_up();
        let Err(error) = outcome else {
            self.failures = 0;
            return WRITE_SPACING;
        };
        if self.failures == 0 {
            tracing::warn!("cannot write the Node's condition, and will go on trying: {error}");
        }
        self.failures = self.failures.saturating_add(1);
        backoff(self.failures).max(WRITE_SPACING)
    }

    /// Returns how long to leave the server alone.
    async fn reconcile(
        &mut self,
        target: &Target,
        seen: Node,
        wanted: Condition,
        report: &Report,
        now: Moment,
    ) -> Duration {
        self.written.take_if(|written| written.version <= seen.version);
        let present = self.written.as_ref().unwrap_or(&seen).checks.clone();

        let wording = (&wanted.status, &wanted.reason, &wanted.message);
        let is_change = present.as_ref().is_none_or(|it| (&it.status, &it.reason, &it.message) != wording);
        // After a restart the last daemon's heartbeat still counts, so that upgrading a fleet writes nothing.
        let age = present.as_ref().and_then(|present| present.heartbeat);
        let age = age.map_or(HEARTBEAT, |heartbeat| now.wall.duration_since(heartbeat).unsigned_abs());
        let due = *self.heartbeat.get_or_insert_with(|| Instant::now() + jittered(HEARTBEAT).saturating_sub(age));
        let is_rewording =
            present.as_ref().is_some_and(|it| (&it.status, &it.reason) == (&wanted.status, &wanted.reason));
        if (!is_change || (is_rewording && age < REWORDING_SPACING)) && Instant::now() < due {
            self.events.post(&mut self.writer, target).await;
            self.writer.hang_up();
            return Duration::ZERO;
        }
        let since = present.filter(|present| present.status == wanted.status).and_then(|present| present.since);
        let dated =
            Condition { heartbeat: Some(now.whole_second()), since: since.or(Some(now.whole_second())), ..wanted };
        let event = is_change.then(|| render::event(report)).flatten().map(|event| (event, now));
        let outcome = self.write(target, &dated, event).await;
        self.pause_after(outcome)
    }

    async fn write(
        &mut self,
        target: &Target,
        condition: &Condition,
        event: Option<(render::Event, Moment)>,
    ) -> Result<(), ProbeError> {
        self.written = Some(
            self.writer.patch_conditions(target, &[(CHECKS_CONDITION.to_owned(), Some(condition.clone()))]).await?,
        );
        self.heartbeat = Some(Instant::now() + jittered(HEARTBEAT));
        if let Some((event, now)) = event {
            self.events.add(event, now);
        }
        self.events.post(&mut self.writer, target).await;
        Ok(())
    }
}
