//! Holds an answer for `wait`, `fresh` and `stable-for`.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::query::Query;
use crate::base::clock::{Moment, Tick};
use crate::check::{Scope, Status};
use crate::monitor::{Monitor, Snapshot};
use crate::report::{Readiness, Selection, Verdict};

/// The probes run no more often than this anyway.
const FRESH_SPACING: Duration = Duration::from_secs(1);
/// As for the command, since a caller may wait for days.
const HURRY_LIMIT: Duration = Duration::from_secs(300);

pub async fn verdict(monitor: &Monitor, query: &Query) -> Verdict {
    let (began, selection) = (Instant::now(), &query.selection);
    let (deadline, fresh_limit) = (began + query.wait, query.fresh_limit.unwrap_or(Duration::MAX));
    let (mut snapshots, mut stable, mut asked) = (monitor.subscribe(), Stable::default(), None);
    let mut refreshed = began;
    if query.fresh {
        asked = Some(monitor.refresh_for(selection, fresh_limit).await);
    }
    // Hundreds may be waiting, so none of them copies a report until it has its answer.
    let (snapshot, is_met) = loop {
        let snapshot = snapshots.borrow_and_update().clone();
        let is_fresh = asked.is_none_or(|asked| snapshot.is_fresh_for(selection, asked));
        let is_ready = snapshot.is_current() && selection.state(&snapshot.report) == Readiness::Ready;
        let stable_at = stable.since(&snapshot, selection, is_ready).map(|since| since + query.stable_for);
        let is_met = is_fresh && stable_at.is_some_and(|at| at <= Instant::now());
        if is_met || Instant::now() >= deadline {
            break (snapshot, is_met);
        }

        // A whole fleet may be waiting for one API server, which must not be asked each second by all of them.
        let hurries = query.fresh && began.elapsed() < HURRY_LIMIT && !has_cluster_cause(&snapshot, selection);
        let next_refresh = hurries.then_some(refreshed + FRESH_SPACING);
        let wake =
            stable_at.filter(|at| *at > Instant::now()).into_iter().chain(next_refresh).fold(deadline, Instant::min);
        if matches!(timeout_at(wake, snapshots.changed()).await, Ok(Err(_))) {
            break (snapshot, false);
        }
        if next_refresh.is_some_and(|due| due <= Instant::now()) {
            refreshed = Instant::now();
            // A run that the deadline cuts short must not turn the last answer into `unknown`.
            asked = timeout_at(deadline, monitor.refresh_for(selection, fresh_limit)).await.ok().or(asked);
        }
    };
    let mut verdict = answer(&snapshot, selection, asked, is_met);
    // The report holds until the next round, and readers take the age of a fault from this.
    verdict.report.time = Moment::now().whole_second();
    verdict
}

fn answer(snapshot: &Snapshot, selection: &Selection, asked: Option<Tick>, is_met: bool) -> Verdict {
    let verdict = match asked {
        Some(asked) => selection.apply(&snapshot.report_since(asked, selection)),
        None => selection.apply(&snapshot.report),
    };
    if !snapshot.is_current() {
        selection.apply(&snapshot.report.stale())
    } else if verdict.report.ready && !is_met {
        selection.apply(&snapshot.report.not_yet_stable(selection))
    } else {
        verdict
    }
}

fn has_cluster_cause(snapshot: &Snapshot, selection: &Selection) -> bool {
    snapshot
        .report
        .checks
        .iter()
        .any(|it| it.status > Status::Warn && it.scope == Scope::Cluster && selection.counts(it))
}

#[derive(Default)]
struct Stable {
    since: Option<Instant>,
    /// The last change that was seen.
    seq: u64,
}

impl Stable {
    /// A fault can come and go between two snapshots that a caller sees, and then shows only among the changes.
    fn since(&mut self, snapshot: &Snapshot, selection: &Selection, is_ready: bool) -> Option<Instant> {
        let seen = std::mem::replace(&mut self.seq, snapshot.seq());
        let has_broken = || {
            snapshot
                .changes
                .iter()
                .rev()
                .take_while(|it| it.seq > seen)
                .any(|it| it.breaks(&snapshot.report, selection))
        };
        self.since = is_ready.then(|| self.since.filter(|_| !has_broken()).unwrap_or_else(Instant::now));
        self.since
    }
}
