//! Starts every probe, and turns each change of the facts into a new snapshot.

pub mod changes;
mod scheduler;
mod stream;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::changes::Change;
use self::scheduler::{Freshness, FreshnessFn, Shared};
use crate::base::clock::{Moment, Tick};
use crate::config::custom::CustomCheck;
use crate::config::{Config, keys};
use crate::facts::Facts;
use crate::host::Host;
use crate::net::backoff::RetryAfter;
use crate::probe::control_plane::{Apiserver, ComponentProbe, ControllerManager, Scheduler};
use crate::probe::{
    api, certificates, cgroup, cri, custom, etcd, etcd_peers, kubelet, layout, network, resources, storage, systemd,
};
use crate::report::{Evaluator, Report, State, Timing};

/// Facts age and holds run out even when nothing changes.
const TICK: Duration = Duration::from_secs(1);
/// Just over the period of the volatile facts, which bring a round anyway.
const CALM_TICK: Duration = Duration::from_secs(25);
/// Volatile facts come together, and are judged together.
const DRIFT_DELAY: Duration = Duration::from_millis(200);
/// The checks rest this many times as long as they took, so that a burst of changes costs few rounds.
const REST_FACTOR: u32 = 3;
const REST_LIMIT: Duration = Duration::from_millis(50);
/// The longest wait for fresh facts: a look in progress, and then a new one.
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

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The main process of a unit, which may use that unit's cgroup.
    Service,
    Command,
    /// Gathers facts for a caller who judges them and exits. It follows no changes, and its own reports are empty.
    Once,
    /// Looks only at the host and the runtime, since it runs at each start of a gated unit.
    Gate,
    /// Only works out the layout.
    Detect,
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
        let host = Host::start(config.text(&keys::HOST_ROOT))
            .map_err(|error| format!("cannot start the helper process: {error}"))?;
        let shared = Arc::new(Shared::default());
        shared.facts.send_modify(|facts| facts.config = Arc::new(config.clone()));
        let retry_after = RetryAfter::default();
        let gauges = start_probes(&shared, &host, &retry_after, mode);
        let mut judge = EvalLoop { shared: shared.clone(), state: (mode != Mode::Once).then(State::default), gauges };
        let (publisher, snapshots) = watch::channel(Arc::new(judge.snapshot(&shared.facts.borrow(), None)));
        tokio::spawn(judge.run(shared.facts.subscribe(), publisher));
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
        self.shared.drift.notify_one();
    }

    /// Waits until every probe has run again, and then up to `patience` for the looks that those lead to.
    /// Callers share the looks. Returns whether all of them came in time.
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

fn start_probes(shared: &Arc<Shared>, host: &Host, retry_after: &RetryAfter, mode: Mode) -> Vec<FreshnessFn> {
    let follows = !matches!(mode, Mode::Once | Mode::Detect);
    let mut gauges = vec![
        scheduler::spawn(shared, "unit-files", layout::UnitsProbe(host.clone())),
        scheduler::spawn(shared, "systemd", systemd::SystemdProbe::new(host.clone(), mode == Mode::Service, follows)),
        scheduler::spawn(shared, "layout", layout::LayoutProbe::new(host.clone())),
    ];
    if mode == Mode::Detect {
        return gauges;
    }
    gauges.extend([
        scheduler::spawn(shared, "cgroups", cgroup::CgroupProbe::new(host)),
        scheduler::spawn(shared, "resources", resources::ResourceProbe(host.clone())),
        scheduler::spawn(shared, "storage", storage::StorageProbe::new(host)),
        scheduler::spawn(shared, "runtime", cri::RuntimeProbe::new(host)),
    ]);
    if mode == Mode::Gate {
        return gauges;
    }
    gauges.extend([
        scheduler::spawn(shared, "journal", systemd::JournalProbe::new(host)),
        scheduler::spawn(shared, "healthz", kubelet::HealthzProbe::new(host)),
        scheduler::spawn(shared, "configz", kubelet::ConfigzProbe::new(host)),
        scheduler::spawn(shared, "sandboxes", cri::SandboxProbe::new(host)),
        scheduler::spawn(shared, "etcd", etcd::EtcdProbe::new(host)),
        scheduler::spawn(shared, "apiserver", ComponentProbe::<Apiserver>::new(host)),
        scheduler::spawn(shared, "controller-manager", ComponentProbe::<ControllerManager>::new(host)),
        scheduler::spawn(shared, "scheduler", ComponentProbe::<Scheduler>::new(host)),
        scheduler::spawn(shared, "node", api::ApiProbe::new(host, retry_after)),
        scheduler::spawn(shared, "network", network::NetworkProbe(host.clone())),
        scheduler::spawn(shared, "certificates", certificates::StoredProbe::new(host)),
        scheduler::spawn(shared, "served-certificates", certificates::ServedProbe),
        scheduler::spawn(shared, "etcd-members", etcd_peers::PeersProbe::new(host)),
        scheduler::spawn(shared, "sandbox-image", cri::SandboxImageProbe::new(host)),
        scheduler::spawn(shared, "custom", custom::CustomProbe::new(host)),
        stream::spawn(shared, api::Watch::<api::Pods>::new(host, retry_after, follows)),
    ]);
    // Otherwise the request for the Node tells all that this would.
    if follows {
        gauges.push(stream::spawn(shared, api::Watch::<api::Nodes>::new(host, retry_after, follows)));
    }
    gauges
}

struct EvalLoop {
    shared: Arc<Shared>,
    state: Option<State>,
    gauges: Vec<FreshnessFn>,
}

impl EvalLoop {
    async fn run(mut self, mut facts: watch::Receiver<Facts>, publisher: watch::Sender<Arc<Snapshot>>) {
        let mut tick = TICK;
        loop {
            tokio::select! {
                _ = timeout(tick, facts.changed()) => {}
                () = self.shared.drift.notified().then(|()| sleep(DRIFT_DELAY)) => {}
            }
            let (began, previous) = (Instant::now(), publisher.borrow().clone());
            let snapshot = self.snapshot(&facts.borrow_and_update(), Some(&previous));
            let is_calm = snapshot.report.ready && !snapshot.report.provisional;
            publisher.send_replace(Arc::new(snapshot));
            self.shared.is_calm.send_if_modified(|was_calm| std::mem::replace(was_calm, is_calm) != is_calm);
            tick = if is_calm { CALM_TICK } else { TICK };
            sleep(REST_LIMIT.min(began.elapsed() * REST_FACTOR)).await;
        }
    }

    fn snapshot(&mut self, facts: &Facts, previous: Option<&Snapshot>) -> Snapshot {
        let now = Moment::now();
        let report = self.state.take().map(|state| Evaluator::new(&facts.config).advance(state, facts, now));
        let (state, report) = report.unzip();
        self.state = state;
        let report = report.unwrap_or_default();
        let mut recent = previous.map(|previous| previous.changes.clone()).unwrap_or_default();
        let new = previous.map(|previous| changes::between(&previous.report, &report)).unwrap_or_default();
        if !new.is_empty() {
            changes::append(Arc::make_mut(&mut recent), new);
        }
        // It matters only until the last caller who wanted fresh facts has them.
        let asked = *self.shared.demand.borrow();
        let is_served = |it: &&Snapshot| it.freshness.settled && it.freshness.covers > asked && it.made > asked;
        let freshness = match previous.filter(is_served) {
            Some(served) => served.freshness,
            None => self.gauges.iter().fold(Freshness::IDLE, |all, gauge| all.and(gauge(facts))),
        };
        Snapshot { report, made: now.tick, changes: recent, freshness }
    }
}
