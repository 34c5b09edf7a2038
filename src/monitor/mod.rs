//! Starts every probe, and turns each change of the facts into a new snapshot.

mod custom;
mod eval_loop;
mod failures;
mod probe;
mod scheduler;
mod shared;
mod snapshot;
mod stream;
#[cfg(test)]
mod tests;
mod tracer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use self::shared::{FreshnessFn, Shared};
pub use self::snapshot::Snapshot;
use crate::base::clock::{Moment, Tick};
use crate::check::Focus;
use crate::config::custom::CustomCheck;
use crate::config::{Config, keys};
use crate::facts::starts::Canary;
use crate::facts::{Facts, Slot, SlotSet};
use crate::host::{Host, JobKind};
use crate::net::backoff::RetryAfter;
use crate::probe::all::{self, Visitor};
use crate::probe::{Context, Mode, Probe, Stream};
use crate::report::{Known, Pods, Recording, Selection, Timing};

/// The longest wait for fresh facts: a run in progress, and then a new one.
pub const FRESH_LIMIT: Duration = Duration::from_secs(25);

#[derive(Clone)]
pub struct Monitor {
    pub host: Host,
    pub retry_after: RetryAfter,
    /// False while the config on disk is refused.
    pub config_is_current: watch::Sender<bool>,
    /// True once the daemon has been told to stop.
    pub is_stopping: watch::Sender<bool>,
    /// Tells this run of the daemon from others, since each numbers its changes from 1.
    pub run: u32,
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
        let context = Context {
            host: host.clone(),
            retry_after: retry_after.clone(),
            root_asked: shared.root_asked.subscribe(),
            mode,
            focus,
        };
        let mut starter = Starter { shared: &shared, context, started: Vec::new() };
        all::visit(&mut starter);
        if mode >= Mode::Once {
            tokio::spawn(custom::follow(shared.clone(), host.clone(), mode));
        }
        let snapshots = eval_loop::spawn(&shared, starter.started, mode, focus);
        Ok(Monitor::of(shared, snapshots, host, retry_after))
    }

    #[cfg(test)]
    pub fn without_probes(config: &Config) -> Monitor {
        let shared = Arc::new(Shared::default());
        shared.facts.send_modify(|facts| facts.config = Arc::new(config.clone()));
        let snapshots = eval_loop::spawn(&shared, Vec::new(), Mode::Command, Focus::ALL);
        Monitor::of(shared, snapshots, Host::without_helper(), RetryAfter::default())
    }

    fn of(
        shared: Arc<Shared>,
        snapshots: watch::Receiver<Arc<Snapshot>>,
        host: Host,
        retry_after: RetryAfter,
    ) -> Monitor {
        Monitor {
            host,
            retry_after,
            config_is_current: watch::Sender::new(true),
            is_stopping: watch::Sender::new(false),
            run: fastrand::u32(..),
            shared,
            snapshots,
        }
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

    /// The error says why nodeready cannot tell.
    pub fn pods(&self, only: Option<&str>) -> Result<Pods, String> {
        let (snapshot, now) = (self.latest(), Moment::now());
        self.with_facts(|facts| {
            Pods::of(
                Known { facts, config: &facts.config, starts: &snapshot.starts, report: &snapshot.report, now },
                only,
            )
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.shared.facts.borrow().config.clone()
    }

    pub fn timings(&self) -> BTreeMap<&'static str, Timing> {
        self.shared.timings.borrow().clone()
    }

    /// The facts and the history stay, so that a reload by itself changes no verdict.
    pub fn reconfigure(&self, config: Config) {
        self.shared.replace(SlotSet::CONFIG, |facts| {
            let (old, new) = (facts.config.custom_checks(), config.custom_checks());
            let subject = |checks: &[CustomCheck], name: &str| {
                checks.iter().find(|it| it.name == name).map(|it| it.subject.clone())
            };
            facts.custom_checks.retain(|name, _| subject(old, name) == subject(new, name));
            facts.config = Arc::new(config);
        });
    }

    /// While this is kept, each new cause is recorded for `take_failure`.
    pub fn record_failures(&self) -> impl Sized + use<> {
        self.shared.failure.subscribe()
    }

    pub fn take_failure(&self) -> Option<(String, Recording)> {
        self.shared.failure.send_replace(None)
    }

    /// Appends each round from now on to that file.
    pub fn trace(&self, file: &Path) -> std::io::Result<()> {
        let tracer = tracer::Tracer::appending_to(file)?;
        self.shared.tracer.get_or_init(|| tracer);
        Ok(())
    }

    pub fn note_canary(&self, canary: Canary) {
        self.shared.replace(SlotSet::CONFIG, |facts| facts.canary = Some(canary));
    }

    /// Says that somebody starts a canary when one is needed, so no other pod has to stand in.
    pub fn note_root_daemon(&self) {
        self.shared.replace(SlotSet::NONE, |facts| facts.has_root_daemon = true);
    }

    /// Has the host's programs run and the silences read again, which only root may ask for.
    pub fn note_root(&self) {
        self.shared.root_asked.send_replace(Tick::now());
    }

    pub fn evaluate_again(&self) {
        self.shared.round.notify_one();
    }

    /// Waits until every probe has run again, and then up to `patience` for the runs that those lead to.
    pub async fn refresh(&self, patience: Duration) {
        let slowest = self.config().custom_checks().iter().filter(|it| it.is_slow()).map(|it| it.timeout).max();
        self.run_again(None, FRESH_LIMIT + 2 * slowest.unwrap_or_default(), patience).await;
    }

    /// The same for the probes that count for a question, for `limit` at most. Returns when it began, for `report_since`.
    pub async fn refresh_for(&self, selection: &Selection, limit: Duration) -> Tick {
        const PATIENCE: Duration = Duration::from_secs(5);
        self.run_again(Some(selection), limit.min(FRESH_LIMIT), PATIENCE).await
    }

    /// Callers share the runs.
    async fn run_again(&self, question: Option<&Selection>, limit: Duration, patience: Duration) -> Tick {
        let (mut asked, deadline) = (Tick::default(), Instant::now() + limit);
        // Callers are on another thread. Both sides read the clock under the lock, so a run that begins later knows of this wish.
        self.shared.demand.send_modify(|latest| {
            asked = Tick::now();
            *latest = asked;
        });
        let mut snapshots = self.subscribe();
        let covers =
            |snapshot: &Snapshot| snapshot.made >= asked && snapshot.holds_for(question, |it| it.covers >= asked);
        let _ = timeout_at(deadline, snapshots.wait_for(|snapshot| covers(snapshot)).map(drop)).await;
        let settled =
            snapshots.wait_for(|snapshot| covers(snapshot) && snapshot.holds_for(question, |it| it.settled)).map(drop);
        let _ = timeout_at(deadline.min(Instant::now() + patience), settled).await;
        asked
    }
}

/// Starts each probe that the mode runs.
struct Starter<'a> {
    shared: &'a Arc<Shared>,
    context: Context,
    started: Vec<(SlotSet, FreshnessFn)>,
}

impl Starter<'_> {
    fn context<T>(&self, slot: &Slot<T>, jobs: &'static [JobKind]) -> Context {
        // A gate must not take the last inotify instance from its unit.
        let watcher = if self.context.mode >= Mode::Command { slot.set } else { SlotSet::NONE };
        Context { host: self.context.host.for_caller(slot.label, jobs).watching_for(watcher), ..self.context.clone() }
    }
}

impl Visitor for Starter<'_> {
    fn probe<P: Probe>(&mut self, least: Mode) {
        if self.context.mode >= least {
            self.started.push((P::SLOT.set, probe::spawn::<P>(self.shared, &self.context(&P::SLOT, P::JOBS))));
        }
    }

    fn stream<S: Stream>(&mut self, least: Mode) {
        if self.context.mode >= least {
            self.started.push((S::SLOT.set, stream::spawn::<S>(self.shared, self.context(&S::SLOT, S::JOBS))));
        }
    }
}
