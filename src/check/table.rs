//! Every check, most fundamental first.

use super::Reason::*;
use super::{Check, Parts, Reason, Stage, cgroup, control_plane, etcd, kubelet, node, pods, runtime, taints};
use crate::layout::{EtcdMode, Layout};

const COMPONENT_REASONS: &[Reason] = &[
    ManifestMissing,
    ManifestInvalid,
    UnknownFlag,
    CrashLoop,
    CannotStart,
    NotRunning,
    NotListening,
    NotResponding,
    TlsFailed,
    Unhealthy,
];

fn runs_pods(layout: &Layout) -> bool {
    layout.role.runs_pods()
}

fn runs_containers(layout: &Layout) -> bool {
    layout.role.runs_pods() || layout.etcd.mode == EtcdMode::StaticPod
}

fn runs_apiserver(layout: &Layout) -> bool {
    layout.role.runs_apiserver()
}

fn uses_etcd(layout: &Layout) -> bool {
    layout.etcd.mode != EtcdMode::None
}

#[rustfmt::skip]
pub const CHECKS: &[Check] = &[
    Check {
        id: "cgroup.version", title: "The kubelet accepts this host's cgroup version",
        stage: Stage::Host, essential: true, applies: runs_pods, breaks: Parts::CGROUP_MOUNT,
        reasons: &[NotMounted, CgroupV1],
        judge: cgroup::version,
    },
    Check {
        id: "cgroup.controllers", title: "The kernel offers the controllers that pods need",
        stage: Stage::Host, essential: true, applies: runs_pods, breaks: Parts::CGROUP_ROOT,
        reasons: &[ControllerDisabled, ControllerMissing],
        judge: cgroup::controllers,
    },
    Check {
        id: "cgroup.writable", title: "Each cgroup above the pods can be written",
        stage: Stage::Host, essential: true, applies: runs_pods, breaks: Parts::CGROUP_ROOT,
        reasons: &[ReadOnly, WriteRefused, RehearsalFailed],
        judge: cgroup::writable,
    },
    Check {
        id: "cgroup.kubepods", title: "Controllers and room reach every pod's cgroup",
        stage: Stage::Kubelet, essential: true, applies: runs_pods, breaks: Parts::CGROUP_TREE,
        reasons: &[TreeMissing, ControllerMissing, InvalidType, DescendantLimit, DepthLimit],
        judge: cgroup::kubepods,
    },
    Check {
        id: "runtime.unit", title: "The container runtime's unit runs",
        stage: Stage::Runtime, essential: true, applies: runs_containers, breaks: Parts::RUNTIME_UNIT,
        reasons: &[NotInstalled, UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop, StartLimit,
                   NotEnabled],
        judge: runtime::unit,
    },
    Check {
        id: "runtime.cri", title: "The runtime answers over CRI and can start containers",
        stage: Stage::Runtime, essential: true, applies: runs_containers, breaks: Parts::CRI,
        reasons: &[NotListening, NotResponding, CriPluginDisabled, Unhealthy, OciRuntimeMissing],
        judge: runtime::cri,
    },
    Check {
        id: "runtime.cgroup-driver", title: "The runtime and the kubelet use one cgroup driver",
        stage: Stage::Runtime, essential: false, applies: runs_pods, breaks: Parts::SPAWNING,
        reasons: &[DriverMismatch],
        judge: runtime::cgroup_driver,
    },
    Check {
        id: "kubelet.unit", title: "The kubelet is installed, joined and running",
        stage: Stage::Kubelet, essential: true, applies: runs_pods, breaks: Parts::KUBELET_UNIT,
        reasons: &[NotInstalled, NotJoined, UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop,
                   StartLimit, UnknownFlag, NotEnabled],
        judge: kubelet::unit,
    },
    Check {
        id: "kubelet.healthz", title: "The kubelet says that it is healthy",
        stage: Stage::Kubelet, essential: true, applies: runs_pods, breaks: Parts::KUBELET_HEALTH,
        reasons: &[NotListening, NotResponding, Unhealthy],
        judge: kubelet::healthz,
    },
    Check {
        id: "kubelet.config", title: "The kubelet runs with the configuration that is on disk",
        stage: Stage::Kubelet, essential: false, applies: runs_pods, breaks: Parts::NONE,
        reasons: &[ConfigUnreadable, ConfigDrift],
        judge: kubelet::config,
    },
    Check {
        id: "etcd.unit", title: "etcd's unit runs, where this host uses one",
        stage: Stage::ControlPlane, essential: true, applies: uses_etcd, breaks: Parts::ETCD_UNIT,
        reasons: &[UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop, StartLimit, NotEnabled],
        judge: etcd::unit,
    },
    Check {
        id: "etcd.health", title: "etcd has a leader, a quorum and no alarm",
        stage: Stage::ControlPlane, essential: true, applies: uses_etcd, breaks: Parts::ETCD_HEALTH,
        reasons: &[NoSpace, Corrupt, NoQuorum, Learner, MemberDown, ManifestMissing, ManifestInvalid, UnknownFlag,
                   CrashLoop, CannotStart, NotRunning, NotListening, NotResponding, TlsFailed, Unhealthy],
        judge: etcd::health,
    },
    Check {
        id: "control-plane.apiserver", title: "This host's API server is ready",
        stage: Stage::ControlPlane, essential: true, applies: runs_apiserver, breaks: Parts::APISERVER,
        reasons: COMPONENT_REASONS,
        judge: control_plane::apiserver,
    },
    Check {
        id: "control-plane.controller-manager", title: "This host's controller manager is healthy",
        stage: Stage::ControlPlane, essential: true, applies: runs_apiserver, breaks: Parts::CONTROLLER_MANAGER,
        reasons: COMPONENT_REASONS,
        judge: control_plane::controller_manager,
    },
    Check {
        id: "control-plane.scheduler", title: "This host's scheduler is healthy",
        stage: Stage::ControlPlane, essential: true, applies: runs_apiserver, breaks: Parts::SCHEDULER,
        reasons: COMPONENT_REASONS,
        judge: control_plane::scheduler,
    },
    Check {
        id: "node.api", title: "The API server answers to the kubelet's credentials",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::API_ACCESS,
        reasons: &[KubeconfigInvalid, CredentialsRejected, TlsFailed, ApiUnreachable],
        judge: node::api,
    },
    Check {
        id: "node.registered", title: "The cluster has a Node for this host",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::REGISTRATION,
        reasons: &[NotRegistered],
        judge: node::registered,
    },
    Check {
        id: "pods.system", title: "Static and node-critical pods run and are ready",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::SYSTEM_PODS,
        reasons: &[UnknownFlag, CrashLoop, CannotStart, NotRunning, PodNotReady, PodMissing],
        judge: pods::system,
    },
    Check {
        id: "node.ready", title: "This run of the kubelet reports the Node Ready",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::NODE_READY,
        reasons: &[NodeNotReady, NotReported],
        judge: node::ready,
    },
    Check {
        id: "node.taints", title: "No start-up taint keeps pods off the Node",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::NONE,
        reasons: &[Tainted, Cordoned],
        judge: taints::taints,
    },
];
