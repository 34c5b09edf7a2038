//! Keeps the operator's further conditions on the Node, and removes those that are no longer configured.

mod memory;
#[cfg(test)]
mod tests;
mod tracker;

use tokio::time::{sleep, timeout};

use self::memory::Memory;
pub use self::tracker::DAEMON_STOPPED;
use self::tracker::{Round, Tracker};
use super::condition::{WRITE_SPACING, reachable_node, server_now};
use super::writer::Writer;
use crate::facts::cluster::{Condition, Node};
use crate::monitor::Monitor;
use crate::net::backoff::backoff;
use crate::probe::Mode;
use crate::store::boot_file::boot_id;

/// This much of a boot's random id tells it from the others.
const BOOT_ID_LENGTH: usize = 8;

pub async fn publish(monitor: Monitor, mode: Mode) {
    let (mut snapshots, mut writer) = (monitor.subscribe(), Writer::new(&monitor.host, &monitor.retry_after));
    let (mut tracker, mut written, mut failures, mut is_informed) = (Tracker::default(), None::<Node>, 0, false);
    let boot: String = boot_id().chars().take(BOOT_ID_LENGTH).collect();
    // A daemon that somebody runs by hand must not remove the service's conditions.
    let mut may_remove = mode == Mode::Service;
    while timeout(tracker.patience(), snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let (snapshot, config) = (snapshots.borrow_and_update().clone(), monitor.config());
        let rules = config.conditions();
        may_remove |= !rules.is_empty();
        is_informed |= snapshot.is_informed();
        let Some((target, seen)) = monitor.with_facts(reachable_node).filter(|_| may_remove && is_informed) else {
            tracker.stop_where_healthy(&rules, &snapshot.report);
            continue;
        };
        written.take_if(|written| written.version <= seen.version);
        let changes = tracker.changes(&Round {
            config: &config,
            report: &snapshot.report,
            on_node: &written.as_ref().unwrap_or(&seen).repair_conditions,
            boot: &boot,
            now: monitor.with_facts(server_now),
        });
        if changes.is_empty() {
            continue;
        }
        match writer.patch_conditions(&target, &changes).await {
            Ok(node) => (written, failures) = (Some(node), 0),
            Err(error) => {
                if failures == 0 {
                    tracing::warn!("cannot write the Node's conditions, and will go on trying: {error}");
                }
                failures += 1;
            }
        }
        writer.hang_up();
        sleep(if failures == 0 { WRITE_SPACING } else { backoff(failures).max(WRITE_SPACING) }).await;
    }
}

/// It keeps what the next daemon has to know.
pub fn message_when_stopped(present: Option<&Condition>) -> String {
    tracker::message("it is stopped on this node", present.and_then(|it| Memory::in_message(&it.message)))
}
