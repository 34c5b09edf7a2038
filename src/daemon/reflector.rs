//! Keeps one watch of the API server going: list, follow, and back off when it fails.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::runner::{Board, Gauge, Standing};
use crate::clock::Tick;
use crate::facts::{Fact, Facts, Gap};
use crate::probe::api::{Resource, Target, Watch};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub fn spawn<R: Resource>(board: &Arc<Board>, watch: Watch<R>) -> Gauge {
    let (tried, last) = watch::channel(None::<Target>);
    tokio::spawn(run(board.clone(), watch, tried));
    // An open watch is always up to date, and a broken one says so in its fact.
    Box::new(move |facts| match Target::of(facts) {
        Some(target) if last.borrow().as_ref() != Some(&target) => Standing::UNTRIED,
        _ => Standing::IDLE,
    })
}

async fn run<R: Resource>(board: Arc<Board>, mut watch: Watch<R>, tried: watch::Sender<Option<Target>>) {
    let mut facts = board.facts.subscribe();
    loop {
        let target = Target::of(&facts.borrow_and_update());
        let changed = facts.wait_for(|facts| Target::of(facts) != target).map(drop);
        let Some(target) = &target else {
            if tried.send_replace(None).is_some() {
                board.facts.send_modify(|facts| *R::fact(facts) = Fact::default());
            }
            changed.await;
            continue;
        };
        let publish = |outcome: Result<Vec<R::Item>, Gap>| {
            tried.send_replace(Some(target.clone()));
            board.facts.send_modify(|facts| R::fact(facts).record(Tick::now(), outcome));
        };
        tokio::select! {
            () = changed => {}
            () = reflect(&board, &mut watch, target, &publish) => {}
        }
    }
}

async fn reflect<R: Resource>(
    board: &Board,
    watch: &mut Watch<R>,
    target: &Target,
    publish: &impl Fn(Result<Vec<R::Item>, Gap>),
) {
    let mut pause = FIRST_PAUSE;
    loop {
        let began = Instant::now();
        if let Err(gap) = list_and_follow(watch, target, publish).await {
            publish(Err(gap));
        }
        pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
        // The jitter keeps a fleet from returning all at once.
        tokio::select! {
            () = sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)) => {}
            () = recovery(board.facts.subscribe()) => {}
        }
    }
}

/// Returns `Ok` when the server wants a new list.
async fn list_and_follow<R: Resource>(
    watch: &mut Watch<R>,
    target: &Target,
    publish: &impl Fn(Result<Vec<R::Item>, Gap>),
) -> Result<(), Gap> {
    watch.list(target).await?;
    publish(Ok(watch.items()));
    loop {
        let began = Instant::now();
        if !watch.follow(target, |watch| publish(Ok(watch.items()))).await? {
            return Ok(());
        }
        // A proxy that ends each watch at once must not make us spin.
        sleep_until(began + 5 * FIRST_PAUSE).await;
    }
}

/// Completes when direct requests to the API server, having failed, work again.
async fn recovery(mut facts: watch::Receiver<Facts>) {
    let _ = facts.wait_for(|facts| facts.api.gap.is_some()).await;
    let _ = facts.wait_for(|facts| facts.api.gap.is_none()).await;
}
