//! What the kernel has reported since it started, in its log and in its counters.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProbeError;
use crate::base::clock::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    TaskHung,
    CpuLockup,
    LinkNotFreed,
    Oops,
    HostOom,
    Ext4Error,
    Ext4Stopped,
    XfsCorrupt,
    XfsShutdown,
    BlockError,
    NvmeTimeout,
    NvmeDead,
    MachineCheck,
    HardwareUncorrected,
    HardwareBeforeBoot,
    MemoryCorrected,
    MemoryUncorrected,
    PcieCorrected,
    PcieUncorrected,
    PcieFatal,
    NicTimeout,
    NeighboursFull,
    ConntrackDrop,
    GpuError,
    GpuFatal,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernel {
    pub events: Vec<Event>,
    /// Those that are not zero. A state counts as one.
    pub counters: Vec<Counter>,
    /// The devices whose ext4 counts its errors, so that no counter means none.
    pub ext4_counted: Vec<String>,
    pub log_error: Option<ProbeError>,
    /// How often the log was overwritten before it was read.
    pub overruns: u64,
}

/// A run of reports of one fault of one thing, with no long pause between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub fault: Fault,
    /// A device, a table or a task's id. It may be empty.
    pub of: String,
    pub count: u64,
    pub first: Tick,
    pub last: Tick,
    /// The newest line, or `None` where a counter rose.
    pub line: Option<String>,
    /// For a task: it has been blocked at each look since.
    #[serde(default)]
    pub is_blocked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub fault: Fault,
    pub of: String,
    pub value: u64,
    /// The first and the last time, where the kernel keeps them.
    #[serde(default)]
    pub dates: Option<(Timestamp, Timestamp)>,
}

/// What lies under one of the node's directories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    pub path: String,
    /// By the kernel's names: the filesystem's own device, and then all that it is made of.
    pub devices: Vec<String>,
    /// It is a data directory, without which the node itself runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_volumes: bool,
}

/// Whether a time service keeps the clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TimeSync {
    pub is_synchronised: bool,
    /// The unit of one that is installed, if possible one that is enabled.
    pub service: Option<String>,
}
