//! Runs each of the operator's checks on its own, so that a slow one holds up no other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use super::scheduler::Scheduler;
use super::shared::{Freshness, Shared, panicked};
use crate::config::custom::{CustomCheck, CustomSubject};
use crate::facts::custom::Outcome;
use crate::facts::{Facts, SlotSet};
use crate::host::Host;
use crate::net::AbortOnDrop;
use crate::probe::custom::{self, JOBS, LABEL};
use crate::probe::log_watch::LogWatch;
use crate::probe::{Caller, Mode, Schedule};

/// Follows the config. A check that a reload leaves as it was goes on running.
pub async fn follow(shared: Arc<Shared>, host: Host, mode: Mode) {
    let (mut reloads, host) = (shared.subscribe(SlotSet::NONE), host.for_caller(LABEL, JOBS));
    let mut running: Vec<(CustomCheck, AbortOnDrop)> = Vec::new();
    loop {
        let config = shared.facts.borrow().config.clone();
        running.retain(|(check, _)| custom::checks(&config).any(|wanted| wanted == check));
        for check in custom::checks(&config) {
            if !running.iter().any(|(known, _)| known == check) {
                let task = repeat(shared.clone(), host.clone(), check.clone(), mode);
                running.push((check.clone(), AbortOnDrop::spawn(task)));
            }
        }
        if running.is_empty() {
            shared.timings.send_modify(|timings| _ = timings.remove(LABEL));
        }
        let _ = reloads.changed().await;
    }
}

async fn repeat(shared: Arc<Shared>, host: Host, check: CustomCheck, mode: Mode) {
    let mut watch = match &check.subject {
        CustomSubject::Log(rule) => {
            Some(LogWatch::new(&shared.facts.borrow().config, &check.name, rule, mode.follows_changes()))
        }
        _ => None,
    };
    // Any local user can ask a daemon for fresh facts, and must not make it start programs.
    let is_for_root = mode >= Mode::Command && custom::starts_program(&check);
    let usual = if is_for_root { Caller::Root } else { Caller::Anyone };
    let schedule = Schedule { period: check.interval, ..Schedule::every(1) };
    let schedule = schedule.fresh_for(if check.is_slow() { Caller::Nobody } else { usual });
    let mut scheduler = Scheduler::new(&shared, &host, SlotSet::NONE, SlotSet::NONE);
    loop {
        scheduler.begin(false);
        let (start, mut pause) = (scheduler.start, schedule.period);
        let run = async {
            match &mut watch {
                Some(watch) => watch.read(&host.for_target(&check.name)).await.map(Outcome::Logged),
                None => custom::run(&host, &check).await,
            }
        };
        let outcome = AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|_| Err(panicked()));
        tracing::debug!(probe = LABEL, check = check.name, took = ?start.elapsed(), "ran");
        shared.time(LABEL, start.elapsed());
        let is_news = shared.update(SlotSet::NONE, |facts| {
            // A reload may have given the name to another check meanwhile.
            if !facts.config.custom_checks().contains(&check) {
                return false;
            }
            let fact = facts.custom_checks.entry(check.name.clone()).or_default();
            let is_news = fact.record(scheduler.began, outcome);
            pause =
                if check.is_slow() && fact.error.is_none() { check.interval } else { scheduler.pause(schedule, fact) };
            is_news
        });
        scheduler.end(is_news);
        let logged = async {
            match &watch {
                Some(watch) => watch.changed().await,
                None => std::future::pending().await,
            }
        };
        scheduler.wait(schedule, pause, logged.boxed(), &|_| false).await;
    }
}

pub fn freshness(facts: &Facts, check: &CustomCheck) -> Freshness {
    match facts.custom_checks.get(&check.name) {
        _ if !custom::checks(&facts.config).any(|probed| probed.name == check.name) => Freshness::IDLE,
        Some(fact) if !fact.awaits_second_try() && check.is_slow() => Freshness::IDLE,
        Some(fact) if !fact.awaits_second_try() => Freshness { covers: fact.tried, settled: true },
        _ => Freshness::UNTRIED,
    }
}
