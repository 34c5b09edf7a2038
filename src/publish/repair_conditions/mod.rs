//! Keeps the operator's further conditions on the Node, and removes those that are no longer configured.

mod memory;
#[cfg(test)]
mod tests;
mod tracker;

use std::time::Duration;

use tokio::time::timeout;

use self::memory::Memory;
use self::tracker::{Round, Tracker};
use super::writer::{Writer, reachable_node, server_now};
use crate::facts::cluster::Condition;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::store::boot_id;

/// This much of a boot's random id tells it from the others.
const BOOT_ID_LENGTH: usize = 8;

pub async fn publish(monitor: Monitor, mode: Mode) {
    let (mut snapshots, mut writer) = (monitor.subscribe(), Writer::new(&monitor));
    let (mut tracker, mut is_informed, mut due_in) = (Tracker::default(), false, Duration::ZERO);
    let boot: String = boot_id().chars().take(BOOT_ID_LENGTH).collect();
    // A daemon that somebody runs by hand must not remove the service's conditions.
    let mut may_remove = mode.is_installed();
    while timeout(due_in, snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let (snapshot, config) = (snapshots.borrow_and_update().clone(), monitor.config());
        let rules = config.conditions();
        may_remove |= !rules.is_empty();
        is_informed |= snapshot.is_informed();
        let Some((target, seen)) = monitor.with_facts(reachable_node).filter(|_| may_remove && is_informed) else {
            tracker.stop_where_healthy(&rules, &snapshot.report);
            due_in = Duration::MAX;
            continue;
        };
        let (report, on_node, now) =
            (&snapshot.report, &writer.newest(seen).repair_conditions, monitor.with_facts(server_now));
        let round = Round { config: &config, report, on_node, boot: &boot, now, due_in: Duration::MAX.into() };
        let changes = tracker.changes(&round);
        due_in = if changes.is_empty() { round.due_in.into_inner() } else { Duration::ZERO };
        if !changes.is_empty() {
            let outcome = writer.patch_conditions(&target, &changes).await;
            writer.rest_after(outcome).await;
        }
    }
}

/// It keeps what the next daemon has to know.
pub fn message_when_stopped(present: Option<&Condition>) -> String {
    tracker::message("it is stopped on this node", present.and_then(|it| Memory::in_message(&it.message)))
}
