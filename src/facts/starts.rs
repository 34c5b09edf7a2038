//! How far new pods have got, and what the kubelet says of those that fail.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Facts;
use super::cluster::{Pod, SYSTEM_NAMESPACE};
use super::kubelet::MAX_PODS;
use super::needs::Uses;
use crate::base::clock::Tick;

const HANG_LIMIT: Duration = Duration::from_secs(80);
/// A host that is short of CPU takes minutes over a burst of pods, and is not broken.
const KUBELETS_TIMEOUT: Duration = Duration::from_secs(240);
const BURST: usize = 3;
/// The percentage of time in which some task waits for a CPU.
const STARVED: f32 = 60.0;
/// For the canary, and for a pod that the scheduler may be sending.
const FREE_SLOTS: u64 = 2;

/// Begins the name of a canary's manifest, and of its pod.
pub const CANARY_PREFIX: &str = "nodeready-canary-";

/// The time that its DaemonSet gets to replace the chart's canary.
pub const CANARY_POD_RETURNS: Duration = Duration::from_secs(45);
pub const NAME_LABEL: &str = "app.kubernetes.io/name";
/// That label's value on every canary.
pub const CANARY_NAME: &str = "nodeready-canary";
pub const CANARY_CONTAINER: &str = "canary";

pub fn is_canary(namespace: &str, name: &str) -> bool {
    namespace == SYSTEM_NAMESPACE && name.starts_with(CANARY_PREFIX)
}

/// The error of a canary that runs, and does not see its volume.
pub const EMPTY_VOLUME: &str = "the container does not see the volume that the kubelet has mounted for it";
/// How the error begins when a canary's container starts and then ends.
pub const PAUSE_EXITS: &str = "the pause program exits";

/// The steps of a pod's start, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// It accepts the pod, and makes its cgroup and directories.
    Kubelet,
    Volumes,
    Sandbox,
    Image,
    Container,
}

impl Step {
    /// The success that shows that this step works.
    pub fn kind(self, host_network: bool) -> Kind {
        match self {
            Step::Image | Step::Container => Kind::Container,
            _ if host_network => Kind::HostNetworkSandbox,
            _ => Kind::PodNetworkSandbox,
        }
    }
}

/// Whether a pod's spec could be why it gets no sandbox. It matters only where no canary can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxSpec {
    Plain,
    /// A RuntimeClass, a sysctl, a host port, an annotation that some plugin may read, or the like.
    #[default]
    #[serde(other)]
    Special,
}

/// What the API server says of a pod that has yet to start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// When it was given to this node.
    pub bound: Tick,
    #[serde(rename = "demands")]
    pub sandbox: SandboxSpec,
    /// For each volume that the kubelet makes by itself, a path below the pod's directory that exists once it has.
    pub volume_marks: Option<Vec<String>>,
    pub has_other_volumes: bool,
    /// The reason and message with which the kubelet has turned it away.
    pub refusal: Option<(String, String)>,
    pub containers: Vec<Unstarted>,
    #[serde(skip_serializing_if = "Uses::is_empty")]
    pub uses: Uses,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unstarted {
    pub name: String,
    pub image: String,
    /// Why the runtime did not create or start it, and when, if that is told.
    pub error: Option<(String, Option<Timestamp>)>,
    pub pull_error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Starts {
    pub pods: Vec<Progress>,
    pub successes: Successes,
    /// The id of the newest sandbox that is ready.
    pub newest_sandbox: Option<String>,
    pub ready_sandboxes: u64,
    /// The runtime handlers that they have asked for.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub handlers: BTreeSet<String>,
}

/// The kubelet makes a directory just before each call to the runtime, which dates that call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// As `namespace/name`.
    pub pod: String,
    pub uid: String,
    pub has_directory: bool,
    pub volumes_done: Option<Timestamp>,
    pub sandbox_asked: Option<Timestamp>,
    pub has_sandbox: bool,
    pub containers: Vec<Creation>,
}

impl Progress {
    /// It does not merely wait for an image or for its init containers.
    pub fn is_under_way(&self) -> bool {
        !self.has_sandbox || !self.containers.is_empty()
    }
}

/// A program that the kubelet or the runtime has started, and that has not ended in the usual time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub pid: i32,
    pub began: Tick,
    pub is_kubelets: bool,
}

/// A container that does not run, though the kubelet has asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Creation {
    pub name: String,
    pub asked: Timestamp,
    /// The call has not come back with a container that ran or failed.
    pub is_under_way: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    HostNetworkSandbox,
    PodNetworkSandbox,
    Container,
}

/// When the newest of each kind was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Successes {
    pub host_network: Option<Timestamp>,
    pub pod_network: Option<Timestamp>,
    pub container: Option<Timestamp>,
}

impl Successes {
    pub fn of(self, kind: Kind) -> Option<Timestamp> {
        match kind {
            // A sandbox on the pod network needs all that one on the host's does.
            Kind::HostNetworkSandbox => self.host_network.max(self.pod_network),
            Kind::PodNetworkSandbox => self.pod_network,
            Kind::Container => self.container,
        }
    }

    /// The newer of each kind. A date after `now` is from before the clock was set back.
    pub fn and(self, other: Successes, now: Timestamp) -> Successes {
        let newer = |one: Option<Timestamp>, other: Option<Timestamp>| {
            one.into_iter().chain(other).filter(|at| *at <= now).max()
        };
        Successes {
            host_network: newer(self.host_network, other.host_network),
            pod_network: newer(self.pod_network, other.pod_network),
            container: newer(self.container, other.container),
        }
    }
}

/// What the kubelet's log says has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// The pod's cgroup or directories.
    Setup,
    Volume,
    /// The mount for a volume of the kubelet's own making.
    Tmpfs,
    Sandbox,
    Image,
    /// The image may not be used without a pull.
    PullPolicy,
    Container(String),
    Teardown,
}

/// The kubelet's newest error for one action on one pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodError {
    pub uid: String,
    /// As `namespace/name`, where the line tells it.
    pub pod: String,
    #[serde(rename = "step")]
    pub action: Action,
    pub text: String,
    /// These differ from the second try on.
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub began: Timestamp,
    pub ended: Tick,
    /// How far it got. One that passed with no kubelet is a `HostNetworkSandbox`.
    pub reached: Kind,
    /// The step at which it stopped.
    #[serde(default)]
    pub step: Option<Step>,
    pub outcome: CanaryOutcome,
    /// `None` for one that had no network of its own.
    pub traffic: Option<super::services::PodTraffic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CanaryOutcome {
    Started,
    /// Twice at one step, with the last error.
    Failed(String),
    TimedOut,
    /// For this reason. It proves nothing.
    NotMade(String),
}

impl Facts {
    /// How long one step may take with no error.
    pub fn hang_limit(&self) -> Duration {
        let is_starved = self.resources.known().and_then(|it| it.cpu_stalled).is_some_and(|share| share >= STARVED);
        let is_burst =
            self.starts.known().is_some_and(|it| it.pods.iter().filter(|it| it.is_under_way()).count() >= BURST);
        if is_starved && is_burst { KUBELETS_TIMEOUT } else { HANG_LIMIT }
    }

    /// Whoever may make pods there could make a privileged one, so no tenant can.
    pub fn chart_namespace(&self) -> Option<&str> {
        self.pods.known()?.iter().find(|pod| pod.is_own_daemon()).map(|pod| pod.namespace.as_str())
    }

    /// The chart's canary on this node, also while it is being replaced.
    pub fn canary_pod(&self) -> Option<&Pod> {
        let canaries = self.pods.known()?.iter().filter(|pod| pod.canary_revision().is_some() && !pod.has_finished());
        let is_administrators = |pod: &&Pod| {
            pod.name.starts_with(CANARY_PREFIX)
                && (pod.namespace == SYSTEM_NAMESPACE || Some(&*pod.namespace) == self.chart_namespace())
        };
        canaries.filter(is_administrators).max_by_key(|pod| pod.created)
    }

    /// The directory for a canary's manifest, or why none may be put there.
    pub fn room_for_canary(&self) -> Result<&str, String> {
        let kubelet = &self.layout.known().ok_or("this host's layout is not known")?.kubelet;
        let directory = kubelet
            .manifest_directory
            .as_ref()
            .ok_or("the kubelet has no manifest directory; set its staticPodPath")?;
        let starts =
            self.starts.known().filter(|_| !self.starts.is_failing()).ok_or("the runtime does not list its pods")?;
        let started: HashSet<&String> = starts.pods.iter().filter(|it| it.has_sandbox).map(|it| &it.uid).collect();
        let pods = self.pods.known().into_iter().flatten().filter(|pod| !started.contains(&pod.uid));
        let others =
            pods.filter(|pod| pod.stop_by.is_some() || (pod.request.is_some() && !pod.is_over())).count() as u64;
        let limit =
            self.node().and_then(|node| node.pod_limit).unwrap_or(u64::MAX).min(kubelet.settings().number(&MAX_PODS));
        if starts.ready_sandboxes.saturating_add(others + FREE_SLOTS) > limit {
            return Err(format!(
                "the node is at or near its limit of {limit} pods, so the kubelet could evict one for it"
            ));
        }
        Ok(directory)
    }
}
