//! Stores what has to outlast a restart, and removes the manifest of a canary whose process was killed.

use std::time::Duration;

use tokio::time::Instant;

use crate::monitor::{Monitor, state_file};
use crate::probe::canary_manifest::{Change, ChangeManifests, JOBS};

const SWEEP_SPACING: Duration = Duration::from_secs(10);

pub async fn keep_house(monitor: Monitor) {
    let (mut snapshots, host) = (monitor.subscribe(), monitor.host.for_caller("housekeeping", JOBS));
    let key = |snapshot: &crate::monitor::Snapshot| {
        snapshot.starts.failure.as_ref().map(|it| (it.at, it.uid.clone(), it.seen.0 / 60_000_000))
    };
    let (mut stored, mut next_sweep) = (key(&monitor.latest()), Instant::now());
    while snapshots.changed().await.is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        if std::mem::replace(&mut stored, key(&snapshot)) != stored
            && let Err(error) = state_file::save(&monitor.config(), &snapshot.starts)
        {
            tracing::debug!("cannot store the state: {error}");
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
