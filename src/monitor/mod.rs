//! Starts every probe, and turns each change of the facts into a new snapshot.

pub mod changes;
mod eval_loop;
mod scheduler;
mod shared;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use self::changes::Change;
use self::shared::{Freshness, FreshnessFn, Shared};
use crate::base::clock::Tick;
use crate::check::Focus;
use crate::config::custom::CustomCheck;
use crate::config::{Config, keys};
use crate::facts::Facts;
use crate::host::{Host, JobKind};
use crate::net::backoff::RetryAfter;
use crate::probe::all::{self, Visitor};
use crate::probe::{Context, Mode, Probe, Stream};
use crate::report::{Report, Timing};

/// The longest wait for fresh facts: a run in progress, and then a new one.
const FRESH_LIMIT: Duration = Duration::from_secs(25);

pub struct Snapshot {
    pub report: Report,
    pub made: Tick,
    pub changes: Arc<VecDeque<Change>>,
    freshness: Freshness,
}

impl Snapshot {
    /// Every probe has had its first run.
    pub fn is_informed(&self) -> bool {
        self.freshness.covers != Freshness::UNTRIED.covers
    }
}

#[derive(Clone)]
pub struct Monitor {
    pub host: Host,
    pub retry_after: RetryAfter,
    /// False while the config on disk is refused.
    pub config_is_current: watch::Sender<bool>,
    shared: Arc<Shared>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
}

impl Monitor {
    pub fn start(config: &Config, mode: Mode) -> Result<Monitor, String> {
        Monitor::start_focused(config, mode, Focus::ALL)
    }

    /// Probes no directory outside `focus`.
    pub fn start_focused(config: &Config, mode: Mode, focus: Focus) -> Result<Monitor, String> {
        let host = Host::start(config.text(&keys::HOST_ROOT))
            .map_err(|error| format!("cannot start the helper process: {error}"))?;
        let shared = Arc::new(Shared::default());
        shared.facts.send_modify(|facts| facts.config = Arc::new(config.clone()));
        let retry_after = RetryAfter::default();
        let context = Context { host: host.clone(), retry_after: retry_after.clone(), mode, focus };
        let mut starter = Starter { shared: &shared, context, started: Vec::new() };
        all::visit(&mut starter);
        let snapshots = eval_loop::spawn(&shared, starter.started, mode, focus);
        Ok(Monitor { host, retry_after, config_is_current: watch::Sender::new(true), shared, snapshots })
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.clone()
    }

    pub fn facts(&self) -> Facts {
        self.shared.facts.borrow().clone()
    }

    pub fn with_facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        read(&self.shared.facts.borrow())
    }

    pub fn timings(&self) -> BTreeMap<&'static str, Timing> {
        self.shared.timings.borrow().clone()
    }

    /// The facts and the history stay, so that a reload by itself changes no verdict.
    pub fn reconfigure(&self, config: Config) {
        self.shared.facts.send_modify(|facts| {
            let (old, new) = (facts.config.custom_checks(), config.custom_checks());
            let subject = |checks: &[CustomCheck], name: &str| {
                checks.iter().find(|it| it.name == name).map(|it| it.subject.clone())
            };
            if let Some(seen) = &mut facts.custom.last {
                seen.value.retain(|name, _| subject(old, name) == subject(new, name));
            }
            facts.config = Arc::new(config);
        });
    }

    pub fn evaluate_again(&self) {
        self.shared.evaluate_again();
    }

    /// Waits until every probe has run again, and then up to `patience` for the runs that those lead to.
    /// Callers share the runs. Returns whether all of them came in time.
    pub async fn refresh(&self, patience: Duration) -> bool {
        let (asked, deadline) = (Tick::now(), Instant::now() + FRESH_LIMIT);
        self.shared.demand.send_replace(asked);
        let mut snapshots = self.subscribe();
        let covers = |snapshot: &Snapshot| snapshot.made >= asked && snapshot.freshness.covers >= asked;
        let covered = matches!(
            timeout_at(deadline, snapshots.wait_for(|snapshot| covers(snapshot)).map(|found| found.is_ok())).await,
            Ok(true)
        );

        let settled = snapshots.wait_for(|snapshot| covers(snapshot) && snapshot.freshness.settled).map(drop);
        let _ = timeout_at(deadline.min(Instant::now() + patience), settled).await;
        covered
    }

    pub async fn refresh_for_caller(&self) -> bool {
        const PATIENCE: Duration = Duration::from_secs(5);
        self.refresh(PATIENCE).await
    }

    /// A report from facts gathered after this call. If they do not come in time, one in which nothing passes.
    pub async fn fresh_report(&self) -> Result<Report, Report> {
        if self.refresh_for_caller().await {
            Ok(self.latest().report.clone())
        } else {
            Err(self.latest().report.doubted())
        }
    }
}

/// Starts each probe that the mode runs.
struct Starter<'a> {
    shared: &'a Arc<Shared>,
    context: Context,
    started: Vec<FreshnessFn>,
}

impl Starter<'_> {
    fn context(&self, label: &str, jobs: &'static [JobKind]) -> Context {
        Context { host: self.context.host.for_caller(label, jobs), ..self.context.clone() }
    }
}

impl Visitor for Starter<'_> {
    fn probe<P: Probe>(&mut self, least: Mode) {
        if self.context.mode >= least {
            self.started.push(scheduler::spawn(self.shared, P::new(&self.context(P::SLOT.label, P::JOBS))));
        }
    }

    fn stream<S: Stream>(&mut self, least: Mode) {
        if self.context.mode >= least {
            self.started.push(stream::spawn::<S>(self.shared, self.context(S::SLOT.label, S::JOBS)));
        }
    }
}
