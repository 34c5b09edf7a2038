//! What a failure breaks, and what it suspects.

/// A set of things that a node needs. A failure explains another if it breaks a part that the other suspects.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parts(u64);

macro_rules! parts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "each only numbers the constant of its name")]
        enum Part { $($name),* }

        impl Parts {
            $($(#[$doc])* pub const $name: Parts = Parts(1 << Part::$name as u32);)*
        }
    };
}

parts! {
    CGROUP_MOUNT,
    CGROUP_ROOT,
    CGROUP_TREE,
    RUNTIME_UNIT,
    CRI,
    /// The runtime answers, but the containers that it starts do not run.
    SPAWNING,
    KUBELET_UNIT,
    KUBELET_HEALTH,
    ETCD_UNIT,
    ETCD_HEALTH,
    APISERVER,
    CONTROLLER_MANAGER,
    SCHEDULER,
    /// The kubelet's way to the cluster.
    API_ACCESS,
    REGISTRATION,
    SYSTEM_PODS,
    NODE_READY,
    SWAP,
    DISK,
    FILESYSTEM,
    /// A disk, or the filesystem on it, that the kernel has reported.
    DEVICE,
    MEMORY,
    PIDS,
    INOTIFY,
    CLOCK,
    KUBELET_IDENTITY,
    CONTROL_PLANE_CERTIFICATES,
    STATIC_PODS,
    POD_NETWORK,
    NETWORK_AGENT,
    /// The link that has the node's address.
    UPLINK,
    /// Pods run, and their packets do not arrive.
    POD_TRAFFIC,
    /// The way to a registry.
    PULLS,
    /// NVIDIA's driver, and what it takes to use it.
    GPU,
    /// systemd itself.
    INIT,
}

impl Parts {
    pub const NONE: Parts = Parts(0);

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
