//! Stores what has to outlast a restart or a reboot. No verdict waits for that, and what a disk refuses is tried again.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use crate::base::clock::{Moment, between};
use crate::check::TunnelsPast;
use crate::facts::silence::Silence;
use crate::monitor::{Monitor, Snapshot};
use crate::store::history::{Happening, Writer};
use crate::store::silences::{self, ChangeSilences, Edit, Paths, StoreSilences};
use crate::store::{starts, tunnels};

const RETRY: Duration = Duration::from_secs(10);

pub async fn store_starts_and_tunnels(monitor: Monitor) {
    let key = |snapshot: &Snapshot| {
        let failure = snapshot.starts.failure.as_ref().map(|it| (it.at, it.uid.clone(), it.seen.0 / 60_000_000));
        (failure, snapshot.starts.canary)
    };
    let (mut snapshots, mut stored) = (monitor.subscribe(), key(&monitor.latest()));
    let mut stored_tunnels = TunnelsPast::default();
    while snapshots.changed().await.is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        if std::mem::replace(&mut stored, key(&snapshot)) != stored {
            starts::save(&monitor.config(), &snapshot.starts);
        }
        if snapshot.tunnels != stored_tunnels {
            stored_tunnels = snapshot.tunnels.clone();
            tunnels::save(&monitor.config(), &stored_tunnels);
        }
    }
}

fn known_silences(monitor: &Monitor) -> Option<Vec<Silence>> {
    monitor.with_facts(|facts| facts.silences.known().cloned())
}

fn next_end_in(silences: &[Silence], now: Moment) -> Duration {
    silences.iter().filter_map(|silence| between(now.wall, silence.end(now)?)).min().unwrap_or(Duration::MAX)
}

/// Removes the silences that are over, so that no clock brings them back, restores a damaged file, and stores what a
/// command could not.
pub async fn store_silences(monitor: Monitor) {
    let (mut snapshots, host) = (monitor.subscribe(), monitor.host.for_caller("silences-writer", silences::JOBS));
    let (mut stored, mut due_in) = (None, Duration::ZERO);
    while timeout(due_in, snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let (known, now) = (known_silences(&monitor), Moment::now());
        due_in = next_end_in(known.as_deref().unwrap_or_default(), now);
        let Some(known) = known else { continue };
        if known.iter().any(|silence| silence.end(now).is_none()) || stored.as_ref() != Some(&known) {
            let paths = Paths::of(&monitor.config());
            if let Ok(changed) = host.run(ChangeSilences(paths.clone(), Edit::Expire)).await {
                changed.warning.iter().for_each(|warning| tracing::warn!("{warning}"));
                if changed.left != known {
                    monitor.note_root();
                }
            }
            stored = host.run(StoreSilences(paths)).await.ok().map(|()| known);
            sleep(RETRY).await;
            due_in = Duration::ZERO;
        }
    }
}

/// Returns after a last write when the daemon stops.
pub async fn store_history(monitor: Monitor) {
    let (mut snapshots, mut stop, _recording) =
        (monitor.subscribe(), monitor.is_stopping.subscribe(), monitor.record_failures());
    let (mut writer, now) = (Writer::new(&monitor.host, monitor.run), Moment::now());
    writer.add(now.whole_second(), Happening::Started(now.tick.since(Default::default()).as_secs()));
    let (mut seq, mut has_been_ready, mut is_last) = (0, false, false);
    let (mut retry_at, mut next_end) = (None::<Instant>, Duration::ZERO);
    while !is_last {
        let due_in = retry_at.map_or(next_end, |due| next_end.min(due - Instant::now()));
        is_last = tokio::select! {
            () = stop.wait_for(|is_stopping| *is_stopping).map(drop) => true,
            changed = timeout(due_in, snapshots.changed()) => matches!(changed, Ok(Err(_))),
        };
        let (snapshot, silences) = (snapshots.borrow_and_update().clone(), known_silences(&monitor));
        let (report, seen) = (&snapshot.report, std::mem::replace(&mut seq, snapshot.seq()));
        next_end = next_end_in(silences.as_deref().unwrap_or_default(), Moment::now());
        silences.into_iter().for_each(|known| writer.add_silences(known));
        for change in snapshot.changes.iter().filter(|change| change.seq > seen) {
            writer.add(change.time, Happening::Change(change.clone()));
        }
        if report.ready && !std::mem::replace(&mut has_been_ready, true) {
            writer.add(report.time, Happening::Ready(true));
        }
        if let Some((causes, recording)) = monitor.take_failure() {
            writer.add_recording(report.time, causes, &recording);
        }
        if is_last || retry_at.is_none_or(|due| Instant::now() >= due) {
            let error = writer.flush(monitor.config().state_directory()).await.err();
            match &error {
                Some(error) if is_last => tracing::warn!("the end of the history is lost: {error}"),
                Some(error) if retry_at.is_none() => {
                    tracing::warn!("cannot write the history, and will go on trying: {error}")
                }
                _ => {}
            }
            retry_at = error.map(|_| Instant::now() + RETRY);
        }
    }
}
