//! The cgroup hierarchy, from its root down to each pod.

use serde::{Deserialize, Serialize};

use super::kubelet::Driver;

pub const MOUNT: &str = "/sys/fs/cgroup";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Version {
    #[default]
    Unmounted,
    V1,
    Hybrid,
    V2,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cgroups {
    pub version: Version,
    /// The root is itself a cgroup of an outer host.
    pub nested: bool,
    pub root_has_processes: bool,
    /// The probe ran as root, so a refusal is the host's doing.
    pub privileged: bool,
    /// Controllers named by `cgroup_disable=` on the kernel's command line.
    pub disabled_at_boot: Vec<String>,
    /// Controllers that `/proc/cgroups` lists as off.
    pub disabled_in_kernel: Vec<String>,
    pub v1_mounts: Vec<V1Mount>,
    pub root: Level,
    /// The kubelet's tree under each driver's naming, as far as it exists.
    pub trees: Vec<Tree>,
    pub writes: Vec<Write>,
    pub rehearsal: Option<Rehearsal>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct V1Mount {
    pub path: String,
    pub controllers: Vec<String>,
    pub read_only: bool,
    /// The drivers whose pod tree exists in this hierarchy.
    pub trees: Vec<Driver>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tree {
    pub driver: Driver,
    /// Where the top of the pods' cgroups belongs, below a hierarchy's mount point.
    pub top: String,
    pub exists: bool,
    /// Parents come before their children.
    pub levels: Vec<Level>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Level {
    pub path: String,
    /// How many levels below this one a container's cgroup may lie: 1 for a pod.
    pub height: u32,
    pub kind: String,
    pub controllers: Vec<String>,
    /// A pod's cgroup that holds no process.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_empty: bool,
    pub descendants: u64,
    pub max_descendants: Option<u64>,
    pub max_depth: Option<u64>,
}

impl Level {
    pub fn is_pod(&self) -> bool {
        self.height == 1
    }

    pub fn has(&self, controller: &str) -> bool {
        self.controllers.iter().any(|present| present == controller)
    }
}

/// A write that changes nothing, to one level's `cgroup.subtree_control`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Write {
    pub path: String,
    pub errno: Option<i32>,
    /// The read-only mount that covers the path.
    pub read_only_mount: Option<String>,
}

/// The real thing, done in our own delegated subtree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rehearsal {
    pub path: String,
    pub failure: Option<(RehearsalStep, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RehearsalStep {
    Make,
    Move,
    Enable,
    ReadBack,
    Disable,
    Remove,
}

impl Cgroups {
    pub fn has_tree(&self, driver: Driver) -> bool {
        self.tree(driver).is_some_and(|tree| tree.exists)
    }

    pub fn tree(&self, driver: Driver) -> Option<&Tree> {
        self.trees.iter().find(|tree| tree.driver == driver)
    }

    pub fn v1_mount(&self, controller: &str) -> Option<&V1Mount> {
        self.v1_mounts.iter().find(|mount| mount.controllers.iter().any(|held| held == controller))
    }
}
