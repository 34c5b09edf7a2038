//! What etcd and the API server say.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::devices::Count;
use super::pod_spec::secrets::SecretSources;
use super::runtime::{Run, RunState};
use super::starts::Request;
use super::{ProbeError, Reply};
use crate::base::clock::Tick;
use crate::config::Pattern;

pub const SYSTEM_NAMESPACE: &str = "kube-system";
/// The type of the Node's condition that nodeready publishes.
pub const CHECKS_CONDITION: &str = "NodeReadyChecks";
/// The annotation that has that condition's causes, warnings and silences as data.
pub const STATUS_ANNOTATION: &str = "nodeready/status";
/// An annotation's name is one of these and a request's id.
pub const REQUEST_PREFIX: &str = "request.nodeready/";
pub const ANSWER_PREFIX: &str = "answer.nodeready/";
pub const REQUEST_LIMIT: usize = 4096;
/// The controller keeps a taint and a label of this name on a broken node.
pub const OWN_TAINT: &str = "nodeready/not-ready";
/// A node registers with one, and the controller lifts it. The cluster autoscaler knows its own by their prefix.
const STARTUP_TAINTS: [&str; 2] = ["nodeready/startup", "startup-taint.cluster-autoscaler.kubernetes.io/nodeready"];
/// Begins the message of each further condition, by which one that is no longer configured is known as ours.
pub const OWN_MESSAGE: &str = "nodeready: ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EtcdMember {
    pub url: String,
    /// `/health`: alarms, the leader and a quorum read.
    pub health: Result<Reply, ProbeError>,
    /// When `/health` gave no answer: whether a read that needs no quorum did.
    #[serde(default)]
    pub answers_alone: bool,
    /// `/readyz`, which alone knows of learners. Older servers lack it.
    #[serde(default)]
    pub readyz: Option<Reply>,
}

/// Of one member. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EtcdStatus {
    pub version: String,
    pub size: u64,
    pub size_in_use: u64,
    /// etcd tells it from 3.6 on.
    pub quota: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Voter {
    pub name: String,
    /// It is the member that we asked, or has a live link to it.
    pub in_touch: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub version: u64,
    pub kubelet_version: String,
    pub cordoned: bool,
    pub ready: Option<Condition>,
    /// Our own condition.
    pub checks: Option<Condition>,
    /// Our further conditions, by type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub repair_conditions: BTreeMap<String, Condition>,
    pub taints: Vec<Taint>,
    pub pod_subnets: Vec<String>,
    pub pod_limit: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Count>,
    /// Those that the kubelet has registered.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub csi_drivers: BTreeSet<String>,
    /// Its InternalIPs.
    pub addresses: Option<Vec<std::net::IpAddr>>,
    /// A cloud provider has given it those, which need not be the host's own.
    pub has_provider: bool,
    /// The date of the reply to a direct request, and when that came.
    pub server_clock: Option<crate::base::clock::Moment>,
    /// No check needs them.
    #[serde(skip)]
    pub annotations: OwnAnnotations,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnAnnotations {
    pub status: Option<String>,
    /// By id. One that is past the limit is `None`.
    pub requests: BTreeMap<String, Option<String>>,
    /// Their ids.
    pub answers: BTreeSet<String>,
}

/// An id also names a file.
pub fn is_request_id(id: &str) -> bool {
    id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub status: String,
    pub reason: String,
    pub message: String,
    pub heartbeat: Option<Timestamp>,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
    /// The controller writes others' taints back as they were.
    #[serde(rename = "timeAdded", skip_serializing_if = "Option::is_none")]
    pub time_added: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    /// For the mirror of a static pod: the uid by which the runtime knows it.
    pub mirror_of: Option<String>,
    pub node_critical: bool,
    pub daemon_set: Option<String>,
    pub phase: String,
    pub ready: bool,
    pub host_network: bool,
    /// It mounts a CNI directory of the host, as a network plugin's agent does.
    pub mounts_cni: bool,
    /// It asks the name servers of the kubelet's `resolvConf` from its own network.
    pub uses_host_resolver: bool,
    /// Since when it has had no sandbox.
    pub awaits_sandbox: Option<Timestamp>,
    pub containers: Vec<Container>,
    /// Those of its images.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub registries: BTreeSet<String>,
    /// While it has no sandbox, or a container that has not started.
    pub request: Option<Request>,
    /// When its grace period ends, while the kubelet has yet to finish its deletion.
    pub stop_by: Option<Tick>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of_chart: Option<ChartPod>,
    /// Only probes need it.
    #[serde(skip)]
    pub secret_sources: SecretSources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChartPod {
    /// It shares the host's pids, so only an administrator can have made it.
    Daemon,
    /// Anybody can make such a pod, so only `Facts::canary_pod` counts. `revision` is that of its DaemonSet's template.
    Canary { revision: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    /// It is meant to end: an init container, or one in a pod that is not always restarted.
    pub finishes: bool,
    /// The reason and message of a container that waits.
    pub waiting: Option<(String, String)>,
    /// The last two runs, oldest first.
    pub runs: Vec<Run>,
}

impl Pod {
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn is_own_daemon(&self) -> bool {
        self.of_chart == Some(ChartPod::Daemon)
    }

    pub fn canary_revision(&self) -> Option<&String> {
        if let Some(ChartPod::Canary { revision }) = &self.of_chart { Some(revision) } else { None }
    }

    pub fn has_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_over(&self) -> bool {
        self.deleting || self.has_finished()
    }

    /// The DaemonSet of which the node needs this pod, as `namespace/name`.
    ///
    /// Any user can give a pod a priority class or an owner, but only a privileged one a host path or `kube-system`.
    pub fn required_daemon_set(&self) -> Option<String> {
        let is_required = self.mounts_cni || (self.node_critical && self.namespace == SYSTEM_NAMESPACE);
        self.daemon_set
            .as_ref()
            .filter(|_| is_required && !self.is_own_daemon())
            .map(|name| format!("{}/{name}", self.namespace))
    }

    pub fn is_network_agent(&self) -> bool {
        self.mounts_cni && self.daemon_set.is_some()
    }

    /// Of any of its containers.
    pub fn last_start(&self) -> Option<Timestamp> {
        self.containers.iter().filter_map(|it| it.runs.last()?.started).max()
    }

    /// Only an administrator can have made it.
    pub fn is_of_system(&self) -> bool {
        self.namespace == SYSTEM_NAMESPACE || self.required_daemon_set().is_some() || self.is_own_daemon()
    }

    /// Whether the node depends on this pod, if it is not a static one. `patterns` are those of `pods.require`.
    pub fn is_required(&self, patterns: &[Pattern]) -> bool {
        self.required_daemon_set().is_some() || self.is_chosen(patterns)
    }

    /// Of those, only the network plugin's, the Service proxy's and the operator's choice decide readiness.
    pub fn decides(&self, patterns: &[Pattern]) -> bool {
        let serves_network = self.mounts_cni || is_service_proxy(&self.namespace, &self.name);
        (serves_network && self.required_daemon_set().is_some()) || self.is_chosen(patterns)
    }

    fn is_chosen(&self, patterns: &[Pattern]) -> bool {
        self.of_chart.is_none() && patterns.iter().any(|pattern| pattern.matches(&self.full_name()))
    }

    /// One of its init containers runs, or has failed.
    pub fn is_initialising(&self) -> bool {
        let is_done = |run: &Run| run.state == RunState::Exited && run.exit_code == 0;
        self.containers.iter().any(|it| it.finishes && it.runs.last().is_some_and(|run| !is_done(run)))
    }
}

pub fn is_service_proxy(namespace: &str, name: &str) -> bool {
    namespace == SYSTEM_NAMESPACE && name.starts_with("kube-proxy")
}

/// Such a name is safe in a URL's path and on a command line.
pub fn is_object_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}

/// Reads `NAMESPACE/NAME` as a user types it. A name alone is in the namespace `default`, as for kubectl.
pub fn pod_named(typed: &str) -> Result<String, String> {
    let (namespace, name) = typed.split_once('/').unwrap_or(("default", typed));
    if is_object_name(namespace) && is_object_name(name) {
        Ok(format!("{namespace}/{name}"))
    } else {
        Err("give the pod as NAMESPACE/NAME, in small letters, digits, dots and dashes".to_owned())
    }
}

impl Taint {
    pub fn awaits_first_pass(&self) -> bool {
        STARTUP_TAINTS.contains(&self.key.as_str())
    }
}

impl std::fmt::Display for Taint {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}={}:{}", self.key, self.value, self.effect)
    }
}

impl Node {
    pub fn kubelet_minor(&self) -> Option<u32> {
        self.kubelet_version.strip_prefix("v1.")?.split('.').next()?.parse().ok()
    }
}
