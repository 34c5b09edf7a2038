//! What volumes need of the host: CSI drivers, mount helpers, mounts and data directories.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ProbeError;
use super::host::Usage;
use super::needs::Helper;

/// Its volumes are iSCSI targets, which it attaches with the host's own tools.
pub const LONGHORN_DRIVER: &str = "driver.longhorn.io";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Csi {
    /// One for each socket in the kubelet's `plugins_registry`.
    pub plugins: Vec<Plugin>,
    /// The drivers that have answered there in the last day, and have no socket now.
    pub gone: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    pub driver: String,
    /// Where the kubelet calls it.
    pub endpoint: String,
    /// What it answers to `Probe`.
    pub is_ready: Result<bool, ProbeError>,
}

/// What the host lacks for one kind of volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HelperState {
    pub helper: Helper,
    pub has_program: bool,
    /// `None` for one that needs no daemon.
    pub has_daemon: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mounts {
    /// The mount points that hold `/` or the kubelet's directory, and are not shared.
    pub unshared: BTreeSet<String>,
    /// The runtime has another mount namespace than the kubelet, and gets none of its mounts.
    pub is_runtime_cut_off: bool,
    /// The CSI drivers that have a volume staged here.
    pub staged: BTreeSet<String>,
    /// One for each filesystem.
    pub network: Vec<NetworkMount>,
    pub directories: Vec<DataDirectory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkMount {
    pub device: String,
    pub point: String,
    pub source: String,
}

/// One that holds the data of pods' volumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataDirectory {
    pub path: String,
    pub owner: Owner,
    pub exists: bool,
    /// The innermost mount point above it in `/etc/fstab`, other than `/`.
    pub fstab: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Owner {
    Config,
    Longhorn,
    Rook,
    LocalVolume,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataDisk {
    pub directory: DataDirectory,
    pub usage: Result<Usage, ProbeError>,
}
