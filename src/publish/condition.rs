//! Keeps the `NodeReadyChecks` condition on the Node, and posts an Event for each change of it.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::events::Events;
use super::writer::{WRITE_SPACING, Writer, reachable_node, server_now};
use crate::config::keys;
use crate::facts::cluster::{CHECKS_CONDITION, Condition, Node};
use crate::monitor::{Monitor, Snapshot};
use crate::net::backoff::jittered;
use crate::probe::Mode;
use crate::probe::api::Target;
use crate::render::{self, NodeStatus};
use crate::report::Report;

/// With its jitter, a heartbeat comes every five to ten minutes.
const HEARTBEAT: Duration = Duration::from_secs(600);
/// A verdict that is gone sooner, as while the watches catch up after an outage, is not worth a write.
const STEADY_FOR: Duration = Duration::from_secs(3);
/// Most of what cannot be told is told by a second run.
const UNKNOWN_FOR: Duration = Duration::from_secs(30);
/// Bounds the writes where only the message is new.
const REWORDING_SPACING: Duration = Duration::from_secs(60);

struct Publisher<'a> {
    monitor: &'a Monitor,
    mode: Mode,
    writer: Writer,
    /// The message if the status is True, and since when that has been so.
    steady: Option<(Option<String>, Instant)>,
    /// When the next heartbeat is due.
    heartbeat: Option<Instant>,
    events: Events,
}

pub async fn publish(monitor: Monitor, mode: Mode) {
    while AssertUnwindSafe(follow(&monitor, mode)).catch_unwind().await.is_err() {
        sleep(WRITE_SPACING).await;
    }
}

async fn follow(monitor: &Monitor, mode: Mode) {
    let (writer, events) = (Writer::new(monitor), Events::default());
    let mut publisher = Publisher { monitor, mode, writer, steady: None, heartbeat: None, events };
    let (mut snapshots, mut due_in) = (monitor.subscribe(), Duration::ZERO);
    while timeout(due_in, snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        due_in = publisher.update(&snapshot).await.unwrap_or(Duration::MAX);
    }
}

impl Publisher<'_> {
    /// Returns how soon there is more to do, if no snapshot comes.
    async fn update(&mut self, snapshot: &Snapshot) -> Option<Duration> {
        let (steady, (target, seen)) = (self.steady.take(), self.monitor.with_facts(reachable_node)?);
        let node = self.writer.newest(seen);
        if !self.monitor.config().is_on(&keys::PUBLISH_NODE_CONDITION) {
            // A daemon that somebody runs by hand must not remove the service's condition.
            node.checks.filter(|_| self.mode.is_installed() || self.heartbeat.is_some())?;
            let outcome = self.writer.patch_conditions(&target, &[(CHECKS_CONDITION.to_owned(), None)]).await;
            self.writer.rest_after(outcome).await;
            return Some(Duration::ZERO);
        }
        if steady.is_none() && !snapshot.is_informed() {
            return None;
        }
        let (report, wanted) = (&snapshot.report, render::condition(&snapshot.report));
        // False and Unknown share a timer, or a node that went back and forth between them would stay True.
        // A warning has to last too.
        let when_true = (wanted.status == "True").then(|| wanted.message.clone());
        let since = steady.filter(|(last, _)| *last == when_true).map_or_else(Instant::now, |(_, since)| since);
        self.steady = Some((when_true, since));
        let hold = if wanted.status == "Unknown" && report.maintenance.is_none() { UNKNOWN_FOR } else { STEADY_FOR };
        Some(match hold.checked_sub(since.elapsed()) {
            Some(left) => left,
            None => self.reconcile(&target, node, wanted, report).await,
        })
    }

    async fn reconcile(
        &mut self,
        target: &Target,
        Node { checks: present, annotations, .. }: Node,
        wanted: Condition,
        report: &Report,
    ) -> Duration {
        let now = self.monitor.with_facts(server_now);
        // After a restart the last daemon's heartbeat still counts, so that upgrading a fleet writes nothing.
        let age = present.as_ref().and_then(|present| present.heartbeat);
        let age = age.map_or(HEARTBEAT, |heartbeat| now.wall.duration_since(heartbeat).unsigned_abs());
        let heartbeat = *self.heartbeat.get_or_insert_with(|| Instant::now() + jittered(HEARTBEAT).saturating_sub(age));
        let present = present.filter(|present| present.status == wanted.status);
        let change_in = match present.as_ref().filter(|present| present.reason == wanted.reason) {
            Some(present) if present.message == wanted.message => None,
            Some(_) => Some(REWORDING_SPACING.saturating_sub(age)),
            None => Some(Duration::ZERO),
        };
        // One that an admission rule removes must not be written again and again.
        let (status, shown) =
            (NodeStatus::of(report, now.wall), annotations.status.as_deref().and_then(NodeStatus::parse));
        let is_awaited = |shown: &NodeStatus| status.canary_started && !shown.canary_started;
        let annotate_in = shown.and_then(|shown| match shown.has_silences_of(&status) && !is_awaited(&shown) {
            true => (!shown.has_troubles_of(&status)).then(|| REWORDING_SPACING.saturating_sub(age)),
            false => Some(Duration::ZERO),
        });
        let due_in = change_in.into_iter().chain(annotate_in).fold(heartbeat - Instant::now(), Duration::min);
        if !due_in.is_zero() {
            let retry_in = self.events.post(&mut self.writer, target).await;
            self.writer.hang_up();
            return due_in.min(retry_in);
        }
        let today = Some(now.whole_second());
        let dated = Condition { heartbeat: today, since: present.and_then(|it| it.since).or(today), ..wanted };
        let outcome = self.writer.patch_verdict(target, dated, &status).await;
        if outcome.is_ok() {
            self.heartbeat = Some(Instant::now() + jittered(HEARTBEAT));
            if let Some(event) = change_in.and_then(|_| render::event(report)) {
                self.events.add(event, now);
            }
            self.events.post(&mut self.writer, target).await;
        }
        self.writer.rest_after(outcome).await;
        Duration::ZERO
    }
}
