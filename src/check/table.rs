//! Every check, most fundamental first.

use super::Reason::*;
use super::{
    Check, Parts, Reason, certificates, cgroup, control_plane, etcd, host, installation, kubelet, network, node, pods,
    runtime, sandbox_image, taints,
};
use crate::base::Stage;
use crate::facts::layout::{EtcdMode, Layout};

const UNIT_REASONS: &[Reason] =
    &[UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop, StartLimit, NotEnabled];
#[rustfmt::skip]
const COMPONENT_REASONS: &[Reason] = &[
    UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop, StartLimit, NotEnabled, ManifestMissing,
    ManifestInvalid, UnknownFlag, CrashLoop, CannotStart, NotRunning, NotListening, NotResponding, TlsFailed, Unhealthy,
];

fn always(_: &Layout) -> bool {
    true
}

fn runs_control_plane(layout: &Layout) -> bool {
    runs_apiserver(layout) || uses_etcd(layout)
}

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
        why: "The kubelet limits and measures pods through cgroups, and from 1.35 refuses v1 by default.",
        stage: Stage::Host, essential: true, applies: runs_pods, breaks: Parts::CGROUP_MOUNT,
        reasons: &[NotMounted, CgroupV1],
        judge: cgroup::version,
    },
    Check {
        id: "cgroup.controllers", title: "The kernel offers the controllers that pods need",
        why: "A container whose limits need an absent controller cannot be created.",
        stage: Stage::Host, essential: true, applies: runs_pods, breaks: Parts::CGROUP_ROOT,
        reasons: &[ControllerDisabled, ControllerMissing],
        judge: cgroup::controllers,
    },
    Check {
        id: "cgroup.writable", title: "Each cgroup above the pods can be written",
        why: "The runtime makes a cgroup for every container, and the Node stays Ready when it cannot.",
        stage: Stage::Host, essential: true, applies: runs_pods, breaks: Parts::CGROUP_ROOT,
        reasons: &[ReadOnly, WriteRefused, RehearsalFailed],
        judge: cgroup::writable,
    },
    Check {
        id: "host.clock", title: "The clock is not behind the certificates",
        why: "A clock in the past breaks TLS everywhere, and new certificates are the wrong cure.",
        stage: Stage::Host, essential: false, applies: always, breaks: Parts::CLOCK,
        reasons: &[ClockBehind],
        judge: certificates::clock,
    },
    Check {
        id: "host.filesystem", title: "The node's filesystems answer and take a write",
        why: "The kubelet does not report a filesystem that is read-only or hung.",
        stage: Stage::Host, essential: false, applies: always, breaks: Parts::FILESYSTEM,
        reasons: &[ReadOnly, FilesystemHung, IoError],
        judge: host::filesystem,
    },
    Check {
        id: "host.disk", title: "The node's filesystems have bytes and inodes to spare",
        why: "Under its thresholds the kubelet evicts pods and admits none. The logs', etcd's and /run's only warn until they are full.",
        stage: Stage::Host, essential: false, applies: always, breaks: Parts::DISK,
        reasons: &[DiskLow, InodesLow],
        judge: host::disk,
    },
    Check {
        id: "host.memory", title: "Available memory is above the eviction threshold",
        why: "Under it the kubelet evicts pods, and soon the kernel kills them.",
        stage: Stage::Host, essential: false, applies: always, breaks: Parts::MEMORY,
        reasons: &[MemoryLow, MemoryPressure],
        judge: host::memory,
    },
    Check {
        id: "host.pids", title: "New processes can start",
        why: "A limit of the kernel, the pods' cgroup or the runtime's unit stops every new container.",
        stage: Stage::Host, essential: false, applies: runs_pods, breaks: Parts::PIDS,
        reasons: &[PidsExhausted],
        judge: host::pids,
    },
    Check {
        id: "host.inotify", title: "Root has inotify instances and watches left",
        why: "Without them the kubelet cannot start, and says only that too many files are open.",
        stage: Stage::Host, essential: false, applies: runs_pods, breaks: Parts::INOTIFY,
        reasons: &[InotifyExhausted],
        judge: host::inotify,
    },
    Check {
        id: "host.swap", title: "Swap is off, or the kubelet accepts it",
        why: "Swap that returns at boot keeps the kubelet from starting.",
        stage: Stage::Host, essential: false, applies: runs_pods, breaks: Parts::SWAP,
        reasons: &[SwapOn],
        judge: host::swap,
    },
    Check {
        id: "host.layout", title: "The host has one installation, of a known distribution",
        why: "Only one is checked, and of an unknown one only what the kubelet's flags and the config show.",
        stage: Stage::Host, essential: false, applies: always, breaks: Parts::NONE,
        reasons: &[TwoInstallations, SettingsUnknown, UnknownDistribution],
        judge: installation::layout,
    },
    Check {
        id: "cgroup.kubepods", title: "Controllers and room reach every pod's cgroup",
        why: "The kubelet kills a pod whose cgroup lacks a controller, while the root looks perfect.",
        stage: Stage::Kubelet, essential: true, applies: runs_pods, breaks: Parts::CGROUP_TREE,
        reasons: &[TreeMissing, ControllerMissing, InvalidType, DescendantLimit, DepthLimit],
        judge: cgroup::kubepods,
    },
    Check {
        id: "runtime.unit", title: "The container runtime's unit runs",
        why: "Without the runtime no container starts, and the kubelet soon gives up.",
        stage: Stage::Runtime, essential: true, applies: runs_containers, breaks: Parts::RUNTIME_UNIT,
        reasons: &[NotInstalled, UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop, StartLimit,
                   NotEnabled],
        judge: runtime::unit,
    },
    Check {
        id: "runtime.cri", title: "The runtime answers over CRI and can start containers",
        why: "An active unit may hang, have CRI turned off, or lack runc.",
        stage: Stage::Runtime, essential: true, applies: runs_containers, breaks: Parts::CRI,
        reasons: &[NotListening, NotResponding, CriPluginDisabled, Unhealthy, OciRuntimeMissing],
        judge: runtime::cri,
    },
    Check {
        id: "runtime.cgroup-driver", title: "The runtime and the kubelet use one cgroup driver",
        why: "With two drivers, system pods restart every few minutes.",
        stage: Stage::Runtime, essential: false, applies: runs_pods, breaks: Parts::SPAWNING,
        reasons: &[DriverMismatch],
        judge: runtime::cgroup_driver,
    },
    Check {
        id: "kubelet.certificates", title: "The kubelet's certificates are in date and for this node",
        why: "With an expired one it blames a missing bootstrap file. The serving certificate that it makes for itself is left out.",
        stage: Stage::Kubelet, essential: false, applies: runs_pods, breaks: Parts::KUBELET_IDENTITY,
        reasons: &[Expired, ExpiresSoon, NeverIssued, IdentityMismatch],
        judge: certificates::kubelet,
    },
    Check {
        id: "kubelet.unit", title: "The kubelet is installed, joined and running",
        why: "The Node stays Ready for most of a minute after its kubelet has gone.",
        stage: Stage::Kubelet, essential: true, applies: runs_pods, breaks: Parts::KUBELET_UNIT,
        reasons: &[NotInstalled, NotJoined, UnitMissing, UnitInvalid, Masked, Stopped, Starting, Failed, RestartLoop,
                   StartLimit, UnknownFlag, StateFileInvalid, KernelSettings, PortInUse, ConfigInvalid, NotEnabled],
        judge: kubelet::unit,
    },
    Check {
        id: "kubelet.healthz", title: "The kubelet says that it is healthy",
        why: "A kubelet can hang while its unit stays active.",
        stage: Stage::Kubelet, essential: true, applies: runs_pods, breaks: Parts::KUBELET_HEALTH,
        reasons: &[NotListening, NotResponding, Unhealthy],
        judge: kubelet::healthz,
    },
    Check {
        id: "kubelet.config", title: "The kubelet runs with the configuration that is on disk",
        why: "An edit that was never loaded takes effect at some later restart. It is read from configz where allowed, and else from flags and files.",
        stage: Stage::Kubelet, essential: false, applies: runs_pods, breaks: Parts::NONE,
        reasons: &[ConfigUnreadable, ConfigDrift],
        judge: kubelet::config,
    },
    Check {
        id: "kubelet.resolv-conf", title: "The kubelet's resolvConf exists and is of use in a pod",
        why: "Without the file no sandbox starts, and with a loopback resolver the cluster's DNS asks itself.",
        stage: Stage::Kubelet, essential: false, applies: runs_pods, breaks: Parts::SPAWNING,
        reasons: &[ResolvConfMissing, LoopbackResolver],
        judge: network::resolv_conf,
    },
    Check {
        id: "runtime.sandbox-image", title: "The sandbox image is present, or no pod waits for it",
        why: "Once it is collected on a host that cannot pull it, no new pod starts.",
        stage: Stage::Kubelet, essential: false, applies: runs_pods, breaks: Parts::SPAWNING,
        reasons: &[SandboxImageMissing],
        judge: sandbox_image::sandbox_image,
    },
    Check {
        id: "kubelet.static-pods", title: "Each manifest defines one pod, and the kubelet has started it",
        why: "The kubelet loads every file in the folder, backups too, and skips a broken one with only a log line.",
        stage: Stage::Kubelet, essential: false, applies: runs_pods, breaks: Parts::STATIC_PODS,
        reasons: &[ManifestInvalid, ManifestDuplicated, NotRunning],
        judge: kubelet::static_pods,
    },
    Check {
        id: "control-plane.certificates", title: "The control plane's certificates are in date, on disk and as served",
        why: "They last a year under kubeadm, and a renewed file helps only once it is loaded.",
        stage: Stage::ControlPlane, essential: false, applies: runs_control_plane, breaks: Parts::CONTROL_PLANE_CERTIFICATES,
        reasons: &[Expired, ExpiresSoon],
        judge: certificates::control_plane,
    },
    Check {
        id: "etcd.unit", title: "etcd's unit runs, where this host uses one",
        why: "The API server stores everything in etcd. A unit that is installed but unused is no fault.",
        stage: Stage::ControlPlane, essential: true, applies: uses_etcd, breaks: Parts::ETCD_UNIT,
        reasons: UNIT_REASONS,
        judge: etcd::unit,
    },
    Check {
        id: "etcd.health", title: "etcd has a leader, a quorum and no alarm",
        why: "etcd can pass its own readiness probe while it refuses every write.",
        stage: Stage::ControlPlane, essential: true, applies: uses_etcd, breaks: Parts::ETCD_HEALTH,
        reasons: &[NoSpace, Corrupt, NoQuorum, Learner, MemberDown, ManifestMissing, ManifestInvalid, UnknownFlag,
                   CrashLoop, CannotStart, NotRunning, NotListening, NotResponding, TlsFailed, Unhealthy],
        judge: etcd::health,
    },
    Check {
        id: "etcd.redundancy", title: "An etcd cluster of three or more could lose another member",
        why: "`wait --strict etcd.redundancy` before each host makes a rolling upgrade safe.",
        stage: Stage::ControlPlane, essential: false, applies: uses_etcd, breaks: Parts::NONE,
        reasons: &[NoRedundancy],
        judge: etcd::redundancy,
    },
    Check {
        id: "control-plane.apiserver", title: "This host's API server is ready",
        why: "Behind a load balancer, a dead API server goes unnoticed until the next one stops.",
        stage: Stage::ControlPlane, essential: true, applies: runs_apiserver, breaks: Parts::APISERVER,
        reasons: COMPONENT_REASONS,
        judge: control_plane::apiserver,
    },
    Check {
        id: "control-plane.controller-manager", title: "This host's controller manager is healthy",
        why: "Without one, no pod is replaced and no Node's taint is lifted.",
        stage: Stage::ControlPlane, essential: true, applies: runs_apiserver, breaks: Parts::CONTROLLER_MANAGER,
        reasons: COMPONENT_REASONS,
        judge: control_plane::controller_manager,
    },
    Check {
        id: "control-plane.scheduler", title: "This host's scheduler is healthy",
        why: "Without one, every new pod stays Pending.",
        stage: Stage::ControlPlane, essential: true, applies: runs_apiserver, breaks: Parts::SCHEDULER,
        reasons: COMPONENT_REASONS,
        judge: control_plane::scheduler,
    },
    Check {
        id: "node.services", title: "The distribution's other services run, where this host uses them",
        why: "dqlite, an API proxy, flanneld or kube-proxy may be a unit. One that only joins and upgrades need warns.",
        stage: Stage::Node, essential: true, applies: always, breaks: Parts::NONE,
        reasons: UNIT_REASONS,
        judge: installation::services,
    },
    Check {
        id: "node.api", title: "The API server answers to the kubelet's credentials",
        why: "A kubelet that cannot reach the cluster is given no pods.",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::API_ACCESS,
        reasons: &[KubeconfigInvalid, CredentialsRejected, TlsFailed, ApiUnreachable],
        judge: node::api,
    },
    Check {
        id: "node.registered", title: "The cluster has a Node for this host",
        why: "Every service can run on a host that the cluster does not know.",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::REGISTRATION,
        reasons: &[NotRegistered, ProxyInTheWay],
        judge: node::registered,
    },
    Check {
        id: "network.cni", title: "A CNI config is in place, with its plugins",
        why: "The file that sorts first wins, and the Node stays Ready when a plugin that it names is missing.",
        stage: Stage::Node, essential: false, applies: runs_pods, breaks: Parts::POD_NETWORK,
        reasons: &[CniConfigMissing, CniConfigInvalid, CniPluginMissing],
        judge: network::cni,
    },
    Check {
        id: "network.addresses", title: "host-local has an address for a new pod",
        why: "Reservations leak when a node crashes, until no pod can start.",
        stage: Stage::Node, essential: false, applies: runs_pods, breaks: Parts::POD_NETWORK,
        reasons: &[AddressesExhausted],
        judge: network::addresses,
    },
    Check {
        id: "network.forwarding", title: "The kernel forwards the pods' traffic",
        why: "Pods start and reach nothing when a hardening profile turns it off. br_netfilter counts only for bridged plugins.",
        stage: Stage::Node, essential: false, applies: runs_pods, breaks: Parts::NONE,
        reasons: &[ForwardingOff, BridgeFilterOff],
        judge: network::forwarding,
    },
    Check {
        id: "network.conntrack", title: "The connection tracking table has room",
        why: "A full table drops new connections with only a kernel message.",
        stage: Stage::Node, essential: false, applies: runs_pods, breaks: Parts::NONE,
        reasons: &[ConntrackFull],
        judge: network::conntrack,
    },
    Check {
        id: "pods.system", title: "Static and node-critical pods run and are ready",
        why: "The Node stays Ready while its network agent crash-loops. Finished pods never count, and other kube-system pods only warn.",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::SYSTEM_PODS,
        reasons: &[UnknownFlag, CrashLoop, CannotStart, NotRunning, Starting, PodNotReady, PodMissing],
        judge: pods::system,
    },
    Check {
        id: "node.ready", title: "This run of the kubelet reports the Node Ready",
        why: "The Ready condition outlives the kubelet that wrote it.",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::NODE_READY,
        reasons: &[NodeNotReady, NotReported, ProxyInTheWay],
        judge: node::ready,
    },
    Check {
        id: "node.taints", title: "No start-up taint keeps pods off the Node",
        why: "A Ready Node with a start-up taint leaves every ordinary pod Pending. Role taints and the operator's own pass.",
        stage: Stage::Node, essential: true, applies: runs_pods, breaks: Parts::NONE,
        reasons: &[Tainted, Cordoned],
        judge: taints::taints,
    },
];
