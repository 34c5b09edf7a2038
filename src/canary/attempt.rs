//! One canary, from its start to its removal.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::manifest::{self, Action, ChangeManifests, is_orphan};
use super::runtime::{self, Runtime};
use crate::base::clock::Tick;
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::kubelet::MAX_PODS;
use crate::facts::layout::Layout;
use crate::facts::services::PodTraffic;
use crate::facts::starts::{Canary, CanaryOutcome, Kind, Step};
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::host::Host;
use crate::monitor::Monitor;
use crate::probe::kubelet::ReadPodErrors;
use crate::probe::services::from_pod;

/// As long as `pods.start` gives a pod that logs no error, and the kubelet's period for reading its directory.
const LIMIT: Duration = Duration::from_secs(80);
const POLL_SPACING: Duration = Duration::from_millis(250);
const LOG_SPACING: Duration = Duration::from_secs(3);
/// For the canary, and for a pod that the scheduler may be sending.
const FREE_SLOTS: u64 = 2;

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
    let host = monitor.host.for_caller("canary", runtime::JOBS);
    let mut attempt = Attempt {
        runtime: Runtime::new(&host, &layout.runtime.socket),
        host,
        facts: &facts,
        layout,
        name: manifest::new_name(),
        began: Timestamp::now(),
        traffic: None,
        warn,
    };
    // A kubelet kills any sandbox that it does not know.
    let has_kubelet = layout.kubelet.running.is_some() && layout.kubelet.joined
        || facts.healthz.error.is_none() && facts.healthz.last.is_some();
    let directory = has_kubelet.then(|| attempt.directory_with_room()).transpose()?;
    let start = async {
        match &directory {
            Some(directory) => attempt.as_static_pod(directory).await,
            None => attempt.as_sandbox().await,
        }
    };
    let outcome = tokio::select! {
        outcome = start => outcome,
        () = interrupted => Err(NoResult::Interrupted),
        () = sleep(deadline.map_or(2 * LIMIT, |deadline| deadline - Instant::now())) => Err(NoResult::OutOfTime),
    };
    let (began, ended) = (attempt.began, Tick::now());
    if let Err(error) = attempt.clean_up(directory).await {
        warn(&format!("cannot remove the canary {}, which the next one will: {error}", attempt.name));
    }
    let (reached, outcome) = outcome?;
    let canary = Canary { began, ended, reached, outcome, traffic: attempt.traffic };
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
    traffic: Option<PodTraffic>,
    warn: fn(&str),
}

impl Attempt<'_> {
    /// The kubelet makes room for a static pod by evicting another.
    fn directory_with_room(&self) -> Result<String, NoResult> {
        let (kubelet, refuse) = (&self.layout.kubelet, |why: &str| NoResult::Refused(why.to_owned()));
        let directory = kubelet
            .manifest_directory
            .clone()
            .ok_or_else(|| refuse("the kubelet has no manifest directory; set its staticPodPath"))?;
        let starts = self
            .facts
            .starts
            .known()
            .filter(|_| self.facts.starts.error.is_none())
            .ok_or_else(|| refuse("the runtime does not list its pods"))?;
        let waiting = self
            .facts
            .pods
            .known()
            .into_iter()
            .flatten()
            .filter(|pod| pod.stop_by.is_some() || (pod.request.is_some() && !pod.is_over()));
        let unstarted =
            waiting.filter(|pod| !starts.pods.iter().any(|it| it.uid == pod.uid && it.has_sandbox)).count() as u64;
        let limit = self
            .facts
            .node()
            .and_then(|node| node.pod_limit)
            .unwrap_or(u64::MAX)
            .min(kubelet.settings().number(&MAX_PODS));
        if starts.ready_sandboxes + unstarted + FREE_SLOTS > limit {
            return Err(refuse(&format!(
                "the node is at or near its limit of {limit} pods, so the kubelet could evict one for it"
            )));
        }
        Ok(directory)
    }

    async fn change(&self, directory: &str, action: Action) -> Result<(), ProbeError> {
        let host = self.host.for_caller("manifest", manifest::JOBS);
        Ok(host.run(ChangeManifests { directory: directory.to_owned(), action }).await?)
    }

    async fn as_static_pod(&mut self, directory: &str) -> Result<(Kind, CanaryOutcome), NoResult> {
        let image = match self.facts.sandbox_image() {
            Some(image) => image.to_owned(),
            None => self
                .runtime
                .pause_image()
                .await?
                .ok_or(NoResult::Refused("the runtime has no pause image to run".to_owned()))?,
        };
        self.change(directory, Action::Add { name: self.name.clone(), image }).await?;
        let pod = format!("{}-{}", self.name, self.layout.node);
        let mut read_log = ReadPodErrors::new(&self.layout.kubelet, [format!("{SYSTEM_NAMESPACE}/{pod}")].into());
        read_log.since = self.began;
        let (start, mut next_read, mut lacks) = (Instant::now(), Instant::now() + LOG_SPACING, Kind::PodNetworkSandbox);
        while start.elapsed() < LIMIT {
            sleep(POLL_SPACING).await;
            match self.runtime.container_of(&pod).await {
                Ok(Ok(container)) => {
                    self.traffic = self.try_traffic(container).await;
                    return Ok((Kind::Container, CanaryOutcome::Started));
                }
                Ok(Err(kind)) => lacks = kind,
                // The time limit speaks for a runtime that stays silent.
                Err(_) => {}
            }
            if Instant::now() >= next_read {
                if let Some(error) = self.host.run(read_log.clone()).await.ok().and_then(|mut errors| errors.pop()) {
                    let kind = if matches!(error.step, Step::Container(_)) {
                        Kind::Container
                    } else {
                        Kind::PodNetworkSandbox
                    };
                    return Ok((kind, CanaryOutcome::Failed(error.text)));
                }
                next_read = Instant::now() + LOG_SPACING;
            }
        }
        Ok((lacks, CanaryOutcome::TimedOut))
    }

    async fn try_traffic(&mut self, container: String) -> Option<PodTraffic> {
        if !self.facts.pods_have_proxy() {
            return Some(PodTraffic::default());
        }
        let outcome =
            async { from_pod::try_services(&self.host, self.facts, self.runtime.pid_of(container).await?).await };
        outcome.await.inspect_err(|error| (self.warn)(&format!("the canary tried no Service: {error}"))).ok()
    }

    async fn as_sandbox(&mut self) -> Result<(Kind, CanaryOutcome), NoResult> {
        let driver = self.facts.runtime.known().and_then(|runtime| runtime.driver);
        let outcome = match self.runtime.run_sandbox(&self.name, driver, LIMIT).await {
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
        Ok((Kind::HostNetworkSandbox, outcome))
    }

    async fn clean_up(&mut self, directory: Option<String>) -> Result<(), ProbeError> {
        match directory {
            Some(directory) => self.change(&directory, Action::Remove { name: self.name.clone() }).await,
            None => self.runtime.remove_sandboxes(|name| name == self.name || is_orphan(name)).await,
        }
    }
}
