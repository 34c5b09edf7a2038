//! The host's own resources: memory, swap, process ids, inotify and filesystems.

use serde::{Deserialize, Serialize};

use super::ProbeError;
use super::layout::DataDir;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub swaps: Vec<Swap>,
    pub memory: Option<Memory>,
    /// The percentage of the last 10 s or minute, whichever is more, in which some task waited for a CPU.
    pub cpu_stalled: Option<f32>,
    pub task_limits: Vec<TaskLimit>,
    pub inotify: Inotify,
    /// Who listens on the kubelet's ports, looked up only while the kubelet is dying.
    pub port_holders: Vec<(u16, User)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Swap {
    pub device: String,
    /// The number and text of the line in `/etc/fstab` that turns it on at boot.
    pub fstab: Option<(usize, String)>,
    /// Otherwise, the unit that does.
    pub unit: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub total: u64,
    /// As the kubelet counts it: all but the working set and huge pages.
    pub available: u64,
    /// The percentage of the last minute in which every task waited for memory.
    pub stalled: Option<f32>,
    pub biggest: Option<User>,
}

/// A process, and how much it has of something scarce.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub name: String,
    pub pid: i32,
    pub amount: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskLimit {
    /// A cgroup's `pids.max`, or a file in `/proc/sys`.
    pub file: String,
    pub limit: u64,
    pub used: u64,
    pub biggest: Option<User>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inotify {
    /// The limits are for each user, so only root's trial says anything about the kubelet.
    pub tried_as_root: bool,
    pub instances: Quota,
    pub watches: Quota,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub limit: u64,
    /// The kernel refused one more.
    pub refused: bool,
    /// Counted only after a refusal, or while the kubelet is dying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<u64>,
    pub biggest: Option<User>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filesystem {
    #[serde(rename = "store")]
    pub data_dir: DataDir,
    pub usage: Result<Usage, ProbeError>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub device: u64,
    pub mount_point: String,
    pub bytes: Amount,
    /// Free, and for root alone.
    pub reserved_bytes: u64,
    pub inodes: Amount,
    pub read_only: bool,
    /// Why a nameless file could not be made there.
    pub write_errno: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amount {
    pub free: u64,
    pub total: u64,
}

/// A file that has no name any more, and takes space because a process has it open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeletedFile {
    pub device: u64,
    pub path: String,
    /// Its amount is the bytes that the file takes.
    pub holder: User,
    /// The service to which the process belongs.
    pub unit: Option<String>,
}

/// A sysctl that limits something of which each pod needs more.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelLimit {
    pub key: String,
    pub limit: u64,
    pub used: u64,
    /// What has most of it, and how much.
    pub biggest: Option<(String, u64)>,
}

pub const MOUNT_MAX: &str = "fs.mount-max";

/// A unit whose tasks all wait for one resource for much of the time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub unit: String,
    pub resource: Resource,
    /// Of the last minute, and of the last 10 s too.
    pub percent: u8,
    /// The file in its cgroup that sets a limit on that resource.
    pub limit: Option<String>,
    /// The pods that use most of it, as `namespace/name`.
    pub pods: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Io,
    Memory,
}
