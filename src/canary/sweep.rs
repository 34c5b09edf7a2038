//! Removes the manifest of a canary whose process was killed.

use std::time::Duration;

use super::manifest::{Action, ChangeManifests, JOBS};
use crate::facts::{Facts, ProbeError};
use crate::monitor::Monitor;

const SWEEP_SPACING: Duration = Duration::from_secs(10);

pub async fn sweep(monitor: Monitor) {
    let (mut snapshots, host) = (monitor.subscribe(), monitor.host.for_caller("canary-sweep", JOBS));
    let with_canaries =
        |facts: &Facts| facts.layout.known().filter(|it| !it.canaries.is_empty())?.kubelet.manifest_directory.clone();
    let mut logged = None;
    while snapshots.changed().await.is_ok() {
        while let Some(directory) = monitor.with_facts(with_canaries) {
            let error =
                host.run(ChangeManifests { directory, action: Action::Sweep }).await.err().map(ProbeError::from);
            if let Some(error) = error.as_ref().filter(|_| error != logged) {
                tracing::warn!("cannot remove a canary's manifest, and will go on trying: {error}");
            }
            logged = error;
            tokio::time::sleep(SWEEP_SPACING).await;
        }
    }
}
