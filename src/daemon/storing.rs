//! Stores what has to outlast a restart or a reboot.

use std::time::Duration;

use crate::base::clock::Moment;
use crate::monitor::Monitor;
use crate::store::silences::{self, ChangeSilences, Places, StoreSilences};
use crate::store::starts;

const SPACING: Duration = Duration::from_secs(10);

pub async fn store_starts(monitor: Monitor) {
    let mut snapshots = monitor.subscribe();
    let key = |snapshot: &crate::monitor::Snapshot| {
        snapshot.starts.failure.as_ref().map(|it| (it.at, it.uid.clone(), it.seen.0 / 60_000_000))
    };
    let mut stored = key(&monitor.latest());
    while snapshots.changed().await.is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        if std::mem::replace(&mut stored, key(&snapshot)) != stored {
            starts::save(&monitor.config(), &snapshot.starts);
        }
    }
}

/// Removes the silences that are over, so that no clock brings them back, restores a damaged file, and stores what a
/// command could not.
pub async fn store_silences(monitor: Monitor) {
    let (mut snapshots, host, mut stored) =
        (monitor.subscribe(), monitor.host.for_caller("silences-writer", silences::JOBS), None);
    while snapshots.changed().await.is_ok() {
        let Some(known) = monitor.with_facts(|facts| facts.silences.known().cloned()) else { continue };
        if known.iter().any(|silence| silence.end(Moment::now()).is_none()) || stored.as_ref() != Some(&known) {
            let places = Places::of(&monitor.config());
            if let Ok(changed) = host.run(ChangeSilences(places.clone(), silences::Change::None)).await {
                changed.warning.iter().for_each(|warning| tracing::warn!("{warning}"));
                if changed.left != known {
                    monitor.note_root();
                }
            }
            stored = host.run(StoreSilences(places)).await.ok().map(|()| known);
            tokio::time::sleep(SPACING).await;
        }
    }
}
