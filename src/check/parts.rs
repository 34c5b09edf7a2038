//! What a failure breaks, and what it suspects.

/// A set of things that a node needs. A failure explains another if it breaks a part that the other suspects.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parts(u32);

impl Parts {
    pub const NONE: Parts = Parts(0);
    pub const CGROUP_MOUNT: Parts = Parts(1);
    pub const CGROUP_ROOT: Parts = Parts(1 << 1);
    pub const CGROUP_TREE: Parts = Parts(1 << 2);
    pub const RUNTIME_UNIT: Parts = Parts(1 << 3);
    pub const CRI: Parts = Parts(1 << 4);
    /// The runtime answers, but the containers that it starts do not run.
    pub const SPAWNING: Parts = Parts(1 << 5);
    pub const KUBELET_UNIT: Parts = Parts(1 << 6);
    pub const KUBELET_HEALTH: Parts = Parts(1 << 7);
    pub const ETCD_UNIT: Parts = Parts(1 << 8);
    pub const ETCD_HEALTH: Parts = Parts(1 << 9);
    pub const APISERVER: Parts = Parts(1 << 10);
    pub const CONTROLLER_MANAGER: Parts = Parts(1 << 11);
    pub const SCHEDULER: Parts = Parts(1 << 12);
    /// The kubelet's way to the cluster.
    pub const API_ACCESS: Parts = Parts(1 << 13);
    pub const REGISTRATION: Parts = Parts(1 << 14);
    pub const SYSTEM_PODS: Parts = Parts(1 << 15);
    pub const NODE_READY: Parts = Parts(1 << 16);
    pub const SWAP: Parts = Parts(1 << 17);
    pub const DISK: Parts = Parts(1 << 18);
    pub const FILESYSTEM: Parts = Parts(1 << 19);
    pub const MEMORY: Parts = Parts(1 << 20);
    pub const PIDS: Parts = Parts(1 << 21);
    pub const INOTIFY: Parts = Parts(1 << 22);
    pub const CLOCK: Parts = Parts(1 << 23);
    pub const KUBELET_IDENTITY: Parts = Parts(1 << 24);
    pub const CONTROL_PLANE_CERTIFICATES: Parts = Parts(1 << 25);
    pub const STATIC_PODS: Parts = Parts(1 << 26);
    pub const POD_NETWORK: Parts = Parts(1 << 27);
    pub const NETWORK_AGENT: Parts = Parts(1 << 28);

    /// What any process needs to keep running.
    pub const RESOURCES: Parts = Parts::DISK.and(Parts::FILESYSTEM).and(Parts::MEMORY).and(Parts::PIDS);
    pub const HOST: Parts = Parts::RESOURCES.and(Parts::SWAP).and(Parts::INOTIFY);
    /// What a gate may hold a unit for, besides the runtime.
    pub const GATED: Parts =
        Parts::CGROUP_MOUNT.and(Parts::CGROUP_ROOT).and(Parts::FILESYSTEM).and(Parts::SWAP).and(Parts::INOTIFY);
    /// What the control plane's TLS rests on.
    pub const TRUST: Parts = Parts::CLOCK.and(Parts::CONTROL_PLANE_CERTIFICATES);

    pub const CGROUPS: Parts = Parts::CGROUP_MOUNT.and(Parts::CGROUP_ROOT).and(Parts::CGROUP_TREE);
    pub const RUNTIME: Parts = Parts::RUNTIME_UNIT.and(Parts::CRI);
    pub const KUBELET: Parts = Parts::KUBELET_UNIT.and(Parts::KUBELET_HEALTH);
    pub const ETCD: Parts = Parts::ETCD_UNIT.and(Parts::ETCD_HEALTH).and(Parts::TRUST);
    pub const API: Parts = Parts::ETCD.and(Parts::APISERVER).and(Parts::API_ACCESS);
    /// All that it takes to start a container and keep it running.
    pub const CONTAINERS: Parts =
        Parts::CGROUPS.and(Parts::RUNTIME).and(Parts::SPAWNING).and(Parts::KUBELET).and(Parts::RESOURCES);

    pub const fn and(self, other: Parts) -> Parts {
        Parts(self.0 | other.0)
    }

    pub fn without(self, other: Parts) -> Parts {
        Parts(self.0 & !other.0)
    }

    pub fn overlaps(self, other: Parts) -> bool {
        self.0 & other.0 != 0
    }
}
