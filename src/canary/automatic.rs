//! The daemon's own canaries, which it starts when a report asks for one.

use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::time::timeout;

use super::backoff::Backoff;
use super::manifest::is_under_way;
use super::{NoResult, run};
use crate::base::clock::Tick;
use crate::check::CanaryNeed;
use crate::facts::starts::{Canary, CanaryOutcome, Kind};
use crate::monitor::Monitor;

/// Returns when the daemon stops, once its canary has been removed.
pub async fn start_when_needed(monitor: Monitor) {
    let (mut snapshots, mut stop, mut backoff) =
        (monitor.subscribe(), monitor.is_stopping.subscribe(), Backoff::default());
    while !*stop.borrow() {
        let (need, now) = (snapshots.borrow_and_update().report.canary.clone(), Tick::now());
        // Root may have started one by hand.
        let has_other = monitor.with_facts(|facts| {
            facts.layout.known().is_some_and(|it| it.canaries.iter().any(|file| is_under_way(file)))
        });
        let due = need.filter(|_| !has_other).map(|need| (backoff.due(&need, now).since(now), need));
        let stopped = stop.wait_for(|is_stopping| *is_stopping).map(drop);
        match due {
            Some((Duration::ZERO, need)) => {
                start(&monitor, &need, stopped).await;
                backoff.note(need, now, Tick::now());
            }
            due => tokio::select! {
                changed = timeout(due.map_or(Duration::MAX, |(left, _)| left), snapshots.changed()) => {
                    if matches!(changed, Ok(Err(_))) {
                        return;
                    }
                }
                () = stopped => {}
            },
        }
    }
}

async fn start(monitor: &Monitor, need: &CanaryNeed, stopped: impl Future<Output = ()>) {
    let began = Timestamp::now();
    let why = if *need == CanaryNeed::Again { "the last one has failed" } else { "no known cause explains a symptom" };
    tracing::info!("starting a canary, since {why}");
    match run(monitor, stopped, None, |words| tracing::warn!("{words}")).await {
        Ok(Canary { outcome: CanaryOutcome::Started, .. }) => tracing::info!("the canary has started"),
        Ok(_) => tracing::info!("the canary has not started"),
        Err(NoResult::Refused(why)) => {
            tracing::warn!("no canary could be made, since {why}");
            let (outcome, reached) = (CanaryOutcome::NotMade(why), Kind::PodNetworkSandbox);
            monitor.note_canary(Canary { began, ended: Tick::now(), reached, step: None, outcome, traffic: None });
        }
        Err(NoResult::Interrupted | NoResult::OutOfTime) => {}
    }
}
