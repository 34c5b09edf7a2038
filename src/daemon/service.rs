//! `nodeready serve`: the listeners, and what the journal and systemd are told.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::logging::{NonBlockingWriter, start_logging};
use super::supervisor::Supervisor;
use super::{chart, requests, storing};
use crate::base::clock::Tick;
use crate::check::Status;
use crate::config::Config;
use crate::host::hardening;
use crate::host::pod::Chart;
use crate::monitor::{Monitor, Snapshot};
use crate::net::AbortOnDrop;
use crate::probe::Mode;
use crate::report::{Entry, Report, Selection, changes};
use crate::{canary, publish, render};

/// For those who wait to be told that the daemon stops.
const LAST_ANSWERS: Duration = Duration::from_millis(200);
/// A hung disk holds up a stop for no longer.
const LAST_WRITE: Duration = Duration::from_secs(2);
const WATCHDOG_SPACING: Duration = Duration::from_secs(10);

/// `config_file` is the one that was named, for the commands that requests ask for.
pub async fn serve(
    load: impl Fn() -> Result<Config, String> + Send + Sync + 'static,
    config_file: Option<PathBuf>,
    trace: Option<&Path>,
) -> Result<(), String> {
    let config = &load()?;
    start_logging()?;
    let listen_for = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
    let (mut terminate, mut interrupt) = (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
    let hangups = listen_for(SignalKind::hangup())?;
    let mut stopped = std::pin::pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });

    let chart = Chart::of_this_pod();
    let mode = match chart {
        Some(_) => Mode::Pod,
        None if std::env::var_os("NOTIFY_SOCKET").is_some() => Mode::Service,
        None => Mode::Command,
    };
    if mode == Mode::Pod {
        tokio::select! {
            () = chart::until_no_service() => {}
            () = &mut stopped => return Ok(()),
        }
    }
    if mode.is_installed() {
        hardening::secure();
    }
    let (systemd, monitor) = (NonBlockingWriter::to_systemd()?, Monitor::start(config, mode)?);
    if nix::unistd::geteuid().is_root() {
        monitor.note_root_daemon();
    }
    if let Some(file) = trace {
        monitor.trace(file).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    }
    let mut supervisor = Supervisor::start(&monitor, mode, Arc::new(load)).await?;
    let (publishing, note) =
        (AbortOnDrop::spawn(publish::condition::publish(monitor.clone(), mode)), supervisor.note.subscribe());
    let repairing = AbortOnDrop::spawn(publish::repair_conditions::publish(monitor.clone(), mode));
    tokio::spawn(canary::sweep(monitor.clone()));
    let canaries = tokio::spawn(canary::start_when_needed(monitor.clone()));
    let storing = [
        AbortOnDrop::spawn(storing::store_starts_and_tunnels(monitor.clone())),
        AbortOnDrop::spawn(storing::store_silences(monitor.clone())),
    ];
    let answering =
        mode.is_installed().then(|| AbortOnDrop::spawn(requests::answer_requests(monitor.clone(), config_file)));
    let history = tokio::spawn(storing::store_history(monitor.clone()));
    // This says that the daemon answers. The node's verdict goes in the status line.
    systemd.notify(NotifyState::Ready);
    let makes_way = tokio::select! {
        () = announce(&monitor, &systemd, &note) => return Err("the checks have stopped, which is a bug in nodeready".to_owned()),
        () = supervisor.run(hangups) => false,
        () = stopped => false,
        () = chart::until_service_runs(), if mode == Mode::Pod => true,
    };
    monitor.is_stopping.send_replace(true);
    drop((publishing, repairing, answering));
    let last_write = tokio::time::timeout(LAST_WRITE, futures_util::future::join(history, canaries));
    let leave = async {
        match &chart {
            _ if makes_way => {}
            Some(chart) => {
                drop(storing);
                chart::leave(&monitor, chart).await;
            }
            None => publish::mark_stopped(&monitor, mode).await,
        }
    };
    let _ = tokio::join!(leave, last_write, tokio::time::sleep(LAST_ANSWERS));
    Ok(())
}

/// The watchdog is fed only by new snapshots, so systemd restarts a daemon that has stopped judging.
async fn announce(monitor: &Monitor, systemd: &NonBlockingWriter, note: &watch::Receiver<String>) {
    let mut snapshots = monitor.subscribe();
    let mut noted = String::new();
    let (mut logged, mut status, mut fed) = (None::<Arc<Snapshot>>, String::new(), Tick::default());
    while snapshots.changed().await.is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        if snapshot.made.since(fed) >= WATCHDOG_SPACING {
            fed = snapshot.made;
            systemd.notify(NotifyState::Watchdog);
        }
        let note = note.borrow().clone();
        // Numbers move in each round, and are in no line of ours.
        let is_alike = |(old, new): (&Entry, &Entry)| {
            old.has_verdict_of(new) && (&old.summary, &old.silenced) == (&new.summary, &new.silenced)
        };
        let is_same = |old: &Report, new: &Report| {
            (old.checks.len(), &old.maintenance) == (new.checks.len(), &new.maintenance)
                && old.checks.iter().zip(&new.checks).all(is_alike)
        };
        let is_news = logged
            .as_ref()
            .map_or(snapshot.is_informed(), |it| !is_same(&it.report, &snapshot.report) || note != noted);
        if !is_news {
            continue;
        }
        let news = logged.as_ref().map(|logged| changes::between(&logged.report, &snapshot.report)).unwrap_or_default();
        for change in news.iter().filter(|change| change.to != Status::Blocked) {
            tracing::info!("{}: {}: {}", change.check, change.to.name(), change.summary);
        }
        let headline = render::headline(&Selection::default().apply(&snapshot.report)) + &note;
        noted = note;
        if headline != status {
            if snapshot.report.ready {
                tracing::info!("{headline}")
            } else {
                tracing::warn!("{headline}")
            }
            systemd.notify(NotifyState::Status(&headline));
            status = headline;
        }
        logged = Some(snapshot);
    }
}
