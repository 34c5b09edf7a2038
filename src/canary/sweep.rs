//! Removes the manifest of a canary whose process was killed.

use std::time::Duration;

use tokio::time::Instant;

use super::manifest::{Change, ChangeManifests, JOBS};
use crate::monitor::Monitor;

const SWEEP_SPACING: Duration = Duration::from_secs(10);

pub async fn sweep(monitor: Monitor) {
    let (mut snapshots, host) = (monitor.subscribe(), monitor.host.for_caller("housekeeping", JOBS));
    let mut next_sweep = Instant::now();
    while snapshots.changed().await.is_ok() {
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
