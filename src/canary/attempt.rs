//! One canary, from its start to its removal.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::chart_pod::ChartCanary;
use super::follow::{Ending, Followed};
use super::manifest::{self, Action, ChangeManifests, is_orphan};
use super::runtime::Runtime;
use super::static_pod::{self, IsVolumeEmpty};
use crate::base::clock::Tick;
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::layout::Layout;
use crate::facts::services::PodTraffic;
use crate::facts::starts::{Canary, CanaryOutcome, Kind, Step};
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::host::{Host, JobKind};
use crate::monitor::Monitor;
use crate::probe::kubelet::{ReadPodDirectories, ReadPodErrors};
use crate::probe::layout::Locate;
use crate::probe::services::from_pod;

pub const JOBS: &[JobKind] = &[
    JobKind::of::<Locate>(),
    JobKind::of::<ReadPodErrors>(),
    JobKind::of::<ReadPodDirectories>(),
    JobKind::of::<IsVolumeEmpty>(),
];
/// Each step has its own limit. This one bounds them all.
const LIMIT: Duration = Duration::from_secs(840);

pub enum NoResult {
    /// It cannot be run here, for this reason.
    Refused(String),
    Interrupted,
    OutOfTime,
}

impl From<ProbeError> for NoResult {
    fn from(error: ProbeError) -> NoResult {
        NoResult::Refused(error.to_string())
    }
}

/// Runs one, leaves nothing behind, and tells the monitor, whose facts must be fresh.
pub async fn run(
    monitor: &Monitor,
    interrupted: impl Future<Output = ()>,
    deadline: Option<Instant>,
    warn: fn(&str),
) -> Result<Canary, NoResult> {
    let facts = monitor.facts();
    let layout = facts
        .layout
        .known()
        .filter(|layout| layout.role.runs_pods())
        .ok_or(NoResult::Refused("this host runs no pods".to_owned()))?;
    let host = monitor.host.for_caller("canary", JOBS);
    let mut attempt = Attempt {
        runtime: Runtime::new(&host, &layout.runtime.socket),
        host,
        facts: &facts,
        layout,
        name: manifest::new_name(),
        began: Timestamp::now(),
        directory: None,
        traffic: None,
        warn,
    };
    // A kubelet kills any sandbox that it does not know.
    let has_kubelet = layout.kubelet.running.is_some() && layout.kubelet.joined
        || facts.healthz.error.is_none() && facts.healthz.last.is_some();
    let start = async { if has_kubelet { attempt.as_pod(monitor).await } else { attempt.as_sandbox().await } };
    let outcome = tokio::select! {
        outcome = start => outcome,
        () = interrupted => Err(NoResult::Interrupted),
        () = sleep(deadline.map_or(LIMIT, |deadline| deadline - Instant::now())) => Err(NoResult::OutOfTime),
    };
    let (began, ended) = (attempt.began, Tick::now());
    if let Err(error) = attempt.clean_up(has_kubelet).await {
        warn(&format!("cannot remove the canary {}, which the next one will: {error}", attempt.name));
    }
    let (step, outcome) = outcome?;
    let reached = if has_kubelet { step.kind(false) } else { Kind::HostNetworkSandbox };
    let canary = Canary { began, ended, reached, step: Some(step), outcome, traffic: attempt.traffic };
    monitor.note_canary(canary.clone());
    Ok(canary)
}

struct Attempt<'a> {
    host: Host,
    runtime: Runtime,
    facts: &'a Facts,
    layout: &'a Layout,
    name: String,
    began: Timestamp,
    /// Where it has put a manifest.
    directory: Option<&'a str>,
    traffic: Option<PodTraffic>,
    warn: fn(&str),
}

impl Attempt<'_> {
    async fn change(&self, directory: &str, action: Action) -> Result<(), ProbeError> {
        let host = self.host.for_caller("manifest", manifest::JOBS);
        Ok(host.run(ChangeManifests { directory: directory.to_owned(), action }).await?)
    }

    /// The chart's pod meets all that a workload does. Where it proves nothing, a static pod may.
    async fn as_pod(&mut self, monitor: &Monitor) -> Result<(Step, CanaryOutcome), NoResult> {
        let mut room = self.facts.room_for_canary();
        if let Some(old) = self.facts.canary_pod() {
            let (host, runtime, layout, warn) = (&self.host, &mut self.runtime, self.layout, self.warn);
            match (ChartCanary { monitor, host, runtime, layout, warn }).replace(old).await {
                Ok((step, outcome, traffic)) => {
                    self.traffic = traffic;
                    return Ok((step, outcome));
                }
                Err(NoResult::Refused(why)) if room.is_ok() => warn(&format!("trying a static pod, since {why}")),
                Err(NoResult::Refused(why)) => room = Err(why),
                Err(other) => return Err(other),
            }
        }
        let directory = room.map_err(NoResult::Refused)?;
        self.directory = Some(directory);
        self.as_static_pod(monitor, directory).await
    }

    async fn as_static_pod(&mut self, monitor: &Monitor, directory: &str) -> Result<(Step, CanaryOutcome), NoResult> {
        let image = match self.facts.sandbox_image() {
            Some(image) => image.to_owned(),
            None => self
                .runtime
                .pause_image()
                .await?
                .ok_or(NoResult::Refused("the runtime has no pause image to run".to_owned()))?,
        };
        let uid = format!("{:032x}", fastrand::u128(..));
        self.change(directory, Action::Add { name: self.name.clone(), uid: uid.clone(), image }).await?;
        let pod = Followed {
            monitor,
            host: &self.host,
            runtime: &mut self.runtime,
            layout: self.layout,
            namespace: SYSTEM_NAMESPACE,
            name: &format!("{}-{}", self.name, self.layout.node),
            uid: &uid,
            volume_marks: static_pod::volume_marks(),
            pulls: false,
        };
        match static_pod::follow(pod, self.began).await? {
            Ending::Stopped(step, outcome) => Ok((step, outcome)),
            Ending::Runs(running) => {
                self.traffic = self.try_traffic(running.pid).await;
                Ok((Step::Container, CanaryOutcome::Started))
            }
        }
    }

    async fn try_traffic(&self, pid: Option<u32>) -> Option<PodTraffic> {
        let outcome = match pid {
            _ if !self.facts.pods_have_proxy() => Ok(PodTraffic::default()),
            Some(pid) => from_pod::try_services(&self.host, self.facts, pid).await,
            None => Err(ProbeError::new(ErrorKind::Unimplemented, "the runtime does not tell its container's process")),
        };
        outcome.inspect_err(|error| (self.warn)(&format!("the canary tried no Service: {error}"))).ok()
    }

    async fn as_sandbox(&mut self) -> Result<(Step, CanaryOutcome), NoResult> {
        let driver = self.facts.runtime.known().and_then(|runtime| runtime.driver);
        let mut outcome = self.runtime.run_sandbox(&self.name, driver, self.facts.hang_limit()).await;
        // One failed try is no fault.
        if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Failed) {
            self.runtime.remove_sandboxes(|name| name == self.name).await?;
            outcome = self.runtime.run_sandbox(&self.name, driver, self.facts.hang_limit()).await;
        }
        let outcome = match outcome {
            Ok(()) => {
                (self.warn)(
                    "no kubelet runs, so the canary was a sandbox on the host's network. It tested the pause image, the snapshotter, the shim and runc. It did not test the kubelet or the pod network",
                );
                CanaryOutcome::Started
            }
            Err(error) if error.kind == ErrorKind::Timeout => CanaryOutcome::TimedOut,
            Err(ProbeError { quote: Some(words), .. }) => CanaryOutcome::Failed(words),
            Err(error) => return Err(error.into()),
        };
        Ok((Step::Sandbox, outcome))
    }

    async fn clean_up(&mut self, has_kubelet: bool) -> Result<(), ProbeError> {
        match self.directory {
            Some(directory) => self.change(directory, Action::Remove { name: self.name.clone() }).await,
            None if has_kubelet => Ok(()),
            None => self.runtime.remove_sandboxes(|name| name == self.name || is_orphan(name)).await,
        }
    }
}
