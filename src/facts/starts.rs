//! How far new pods have got, and what the kubelet says of those that fail.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::SYSTEM_NAMESPACE;
use crate::base::clock::Tick;

/// Begins the name of a canary's manifest, and of its pod.
pub const CANARY_PREFIX: &str = "nodeready-canary-";

pub fn is_canary(namespace: &str, name: &str) -> bool {
    namespace == SYSTEM_NAMESPACE && name.starts_with(CANARY_PREFIX)
}

/// How much a pod's spec could have to do with its getting no sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Demands {
    /// A plain pod: nothing.
    Plain,
    /// It has an annotation that some plugin may read, or its spec is not known.
    #[default]
    Unknown,
    /// A RuntimeClass, a sysctl, a host port, a local profile or the like.
    Special,
}

/// What the API server says of a pod that has yet to start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// When it was given to this node.
    pub bound: Tick,
    pub demands: Demands,
    /// For each volume, a path below the pod's directory that exists once it is set up. `None` if some volume has none.
    pub volume_marks: Option<Vec<String>>,
    pub containers: Vec<Unstarted>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unstarted {
    pub name: String,
    pub image: String,
    /// It asks for nothing but its image and its command.
    pub is_plain: bool,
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

/// A container that does not run, though the kubelet has asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Creation {
    pub name: String,
    pub asked: Timestamp,
    /// The call has not come back with a container that ran or failed.
    pub is_under_way: bool,
    /// A container of `kube-system` runs from the same image, so the image is sound.
    pub image_runs: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Before the runtime is asked: the pod's cgroup, its directories and their mounts.
    Setup,
    Sandbox,
    Container(String),
    Teardown,
}

/// The kubelet's newest error for one step of one pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodError {
    pub uid: String,
    /// As `namespace/name`, where the line tells it.
    pub pod: String,
    pub step: Step,
    pub text: String,
    /// The error of the try before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub began: Timestamp,
    pub ended: Tick,
    /// How far it got. One that passed with no kubelet is a `HostNetworkSandbox`.
    pub reached: Kind,
    pub outcome: CanaryOutcome,
    /// `None` for one that had no network of its own.
    pub traffic: Option<super::services::PodTraffic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CanaryOutcome {
    Started,
    Failed(String),
    TimedOut,
}

impl Canary {
    pub fn has_passed(&self) -> bool {
        self.outcome == CanaryOutcome::Started && self.traffic.iter().all(|it| it.failures().next().is_none())
    }
}
