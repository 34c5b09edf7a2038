//! Stores what has to outlast a restart or a reboot, and removes the manifest of a canary whose process was killed.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::clock::Moment;
use crate::monitor::{Monitor, state_file};
use crate::probe::canary_manifest::{Change, ChangeManifests, JOBS};
use crate::probe::state::silences::{self, ChangeSilences, Places, StoreSilences};

const SWEEP_SPACING: Duration = Duration::from_secs(10);

pub async fn keep_house(monitor: Monitor) {
    let (mut snapshots, host) = (monitor.subscribe(), monitor.host.for_caller("housekeeping", JOBS));
    let key = |snapshot: &crate::monitor::Snapshot| {
        snapshot.starts.failure.as_ref().map(|it| (it.at, it.uid.clone(), it.seen.0 / 60_000_000))
    };
    let (mut stored, mut next_sweep) = (key(&monitor.latest()), Instant::now());
    while snapshots.changed().await.is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        if std::mem::replace(&mut stored, key(&snapshot)) != stored {
            state_file::save(&monitor.config(), &snapshot.starts);
        }
        let directory = monitor.with_facts(|facts| {
            facts.layout.known().filter(|it| !it.canaries.is_empty())?.kubelet.manifest_directory.clone()
        });
        if let Some(directory) = directory.filter(|_| Instant::now() >= next_sweep) {
            next_sweep = Instant::now() + SWEEP_SPACING;
            if let Err(error) = host.run(ChangeManifests { directory, change: Change::None }).await {
                tracing::debug!("cannot remove a canary's manifest: {error:?}");
            }
        }
    }
}

/// Removes the silences that are over, so that no clock brings them back, restores a damaged file, and stores what a
/// command could not.
pub async fn keep_silences(monitor: Monitor) {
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
            tokio::time::sleep(SWEEP_SPACING).await;
        }
    }
}
