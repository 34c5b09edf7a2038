//! Runs each of the operator's checks on its own, so that a slow one holds up no other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep};

use super::shared::{Freshness, Shared, panicked, until};
use crate::base::clock::Tick;
use crate::config::custom::{CustomCheck, CustomSubject};
use crate::facts::Facts;
use crate::facts::custom::Outcome;
use crate::host::Host;
use crate::net::AbortOnDrop;
use crate::probe::Mode;
use crate::probe::custom::{self, JOBS, LABEL, PERIOD};
use crate::probe::log_watch::LogWatch;

/// Follows the config. A check that a reload leaves as it was goes on running.
pub async fn follow(shared: Arc<Shared>, host: Host, mode: Mode) {
    let (mut facts, host) = (shared.facts.subscribe(), host.for_caller(LABEL, JOBS));
    let mut running: Vec<(CustomCheck, AbortOnDrop)> = Vec::new();
    loop {
        let config = facts.borrow_and_update().config.clone();
        running.retain(|(check, _)| custom::checks(&config).any(|wanted| wanted == check));
        for check in custom::checks(&config) {
            if !running.iter().any(|(known, _)| known == check) {
                running.push((
                    check.clone(),
                    AbortOnDrop::spawn(repeat(shared.clone(), host.clone(), check.clone(), mode)),
                ));
            }
        }
        if running.is_empty() {
            shared.timings.send_modify(|timings| _ = timings.remove(LABEL));
        }
        until(&mut facts, &|facts| !Arc::ptr_eq(&facts.config, &config)).await;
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
    loop {
        let (began, start, root_asked) = (Tick::now(), Instant::now(), shared.facts.borrow().root_asked);
        let run = async {
            match &mut watch {
                Some(watch) => watch.read(&host.for_target(&check.name)).await.map(Outcome::Logged),
                None => custom::run(&host, &check).await,
            }
        };
        let outcome = AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|_| Err(panicked()));
        tracing::debug!(probe = LABEL, check = check.name, took = ?start.elapsed(), "ran");
        shared.time(LABEL, start.elapsed());
        let mut awaits_retry = false;
        shared.facts.send_if_modified(|facts| {
            // A reload may have given the name to another check meanwhile.
            if !facts.config.custom_checks().contains(&check) {
                return false;
            }
            let fact = facts.custom_checks.entry(check.name.clone()).or_default();
            let is_awaited = fact.tried <= *shared.demand.borrow();
            let is_news = fact.record(began, outcome);
            awaits_retry = fact.awaits_second_try();
            is_news || is_awaited
        });
        let demanded = async {
            if is_for_root {
                let _ = shared.facts.subscribe().wait_for(|facts| facts.root_asked > root_asked).await;
            }
            shared.demanded(began, start).await;
        };
        if !awaits_retry {
            tokio::select! {
                () = sleep(PERIOD) => {}
                Some(()) = OptionFuture::from(watch.as_ref().map(LogWatch::changed)) => {}
                () = demanded => {}
            }
        }
    }
}

pub fn freshness(facts: &Facts, check: &CustomCheck) -> Freshness {
    match facts.custom_checks.get(&check.name) {
        _ if !custom::checks(&facts.config).any(|probed| probed.name == check.name) => Freshness::IDLE,
        Some(fact) if !fact.awaits_second_try() => Freshness { covers: fact.tried, settled: true },
        _ => Freshness::UNTRIED,
    }
}
