//! Keeps one watch of the API server going: list, follow, and back off when it fails.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::scheduler::{Freshness, FreshnessFn, Shared};
use crate::base::clock::Tick;
use crate::config::keys;
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};
use crate::net::backoff::backoff;
use crate::probe::api::{Resource, Target, Watch};

/// A watch that has lasted this long was sound, and its end is no sign of trouble.
const SOUND_AFTER: Duration = Duration::from_secs(60);
/// A proxy that ends each watch at once must not make us spin.
const WATCH_SPACING: Duration = Duration::from_secs(5);

pub fn spawn<R: Resource>(shared: &Arc<Shared>, watch: Watch<R>) -> FreshnessFn {
    let (tried, last) = watch::channel(None::<Target>);
    tokio::spawn(run(shared.clone(), watch, tried));
    // An open watch is always up to date, and a broken one says so in its fact.
    Box::new(move |facts| match Target::of(facts) {
        Some(target) if last.borrow().as_ref() != Some(&target) => Freshness::UNTRIED,
        _ => Freshness::IDLE,
    })
}

async fn run<R: Resource>(shared: Arc<Shared>, mut watch: Watch<R>, tried: watch::Sender<Option<Target>>) {
    let mut facts = shared.facts.subscribe();
    loop {
        let target = Target::of(&facts.borrow_and_update());
        watch.config = facts.borrow().config.clone();
        let required = watch.config.list(&keys::PODS_REQUIRE).to_vec();
        let changed = facts
            .wait_for(|facts| Target::of(facts) != target || facts.config.list(&keys::PODS_REQUIRE) != required)
            .map(drop);
        let Some(target) = &target else {
            if tried.send_replace(None).is_some() {
                shared.facts.send_modify(|facts| *R::fact(facts) = Fact::default());
                shared.time(R::NAME, None);
            }
            changed.await;
            continue;
        };
        let publish = |outcome: Result<Vec<R::Item>, ProbeError>| {
            let is_first = tried.send_replace(Some(target.clone())).as_ref() != Some(target);
            shared.facts.send_if_modified(|facts| R::fact(facts).record(Tick::now(), outcome) || is_first);
        };
        tokio::select! {
            () = changed => {}
            () = reflect(&shared, &mut watch, target, &publish) => {}
        }
    }
}

async fn reflect<R: Resource>(
    shared: &Shared,
    watch: &mut Watch<R>,
    target: &Target,
    publish: &impl Fn(Result<Vec<R::Item>, ProbeError>),
) {
    let mut failures = 0_u32;
    loop {
        let began = Instant::now();
        if let Err(error) = list_and_follow(shared, watch, target, publish).await {
            publish(Err(error));
        }
        failures = if began.elapsed() > SOUND_AFTER { 1 } else { failures.saturating_add(1) };
        sleep(backoff(failures).max(watch.retry_after.left())).await;
        // Through an outage the request for the Node is the only one, and its backoff spreads the fleet's return.
        let is_away = |facts: &Facts| facts.api.error.as_ref().is_some_and(|error| error.kind != ErrorKind::Throttled);
        let mut facts = shared.facts.subscribe();
        if is_away(&facts.borrow()) {
            let _ = facts.wait_for(|facts| !is_away(facts)).await;
            failures = 0;
        }
    }
}

/// Returns `Ok` when the server wants a new list.
async fn list_and_follow<R: Resource>(
    shared: &Shared,
    watch: &mut Watch<R>,
    target: &Target,
    publish: &impl Fn(Result<Vec<R::Item>, ProbeError>),
) -> Result<(), ProbeError> {
    let began = Instant::now();
    watch.list(target).await?;
    let took = began.elapsed();
    let report = |watch: &Watch<R>| {
        shared.time(R::NAME, Some(took));
        publish(Ok(watch.items()));
    };
    report(watch);
    if !watch.follows {
        return std::future::pending().await;
    }
    let mut short_watches = 0_u32;
    loop {
        sleep(watch.retry_after.left()).await;
        let began = Instant::now();
        match watch.follow(target, report).await {
            Ok(false) => return Ok(()),
            // The watch can go on from where it is, which costs the server less than a list.
            Ok(true) | Err(ProbeError { kind: ErrorKind::Throttled, .. }) => {}
            Err(error) => return Err(error),
        }
        short_watches = if began.elapsed() > SOUND_AFTER { 0 } else { short_watches.saturating_add(1) };
        sleep_until(began + WATCH_SPACING.max(backoff(short_watches))).await;
    }
}
