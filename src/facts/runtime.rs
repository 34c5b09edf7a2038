//! The container runtime, and the pods that it holds.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProbeError;
use super::kubelet::Driver;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    pub name: String,
    pub version: String,
    /// Why the runtime says that it is not ready, if it does.
    pub not_ready: Option<String>,
    pub driver: Option<Driver>,
    /// The runtime tells kubelets its driver, through `RuntimeConfig`.
    pub announces_driver: bool,
    /// For containerd: the table of its config that holds `SystemdCgroup`.
    pub driver_table: Option<String>,
    pub programs: Vec<Program>,
    pub sandbox_image: Option<String>,
    pub cni: Option<CniSettings>,
    /// The directory whose filesystem the kubelet measures for images.
    pub image_directory: Option<String>,
    /// The programs of each runtime handler, where they are known.
    pub handlers: Option<BTreeMap<String, Vec<String>>>,
    /// The `config_path` that it runs with, where it tells that.
    pub registry_path: Option<String>,
}

impl Runtime {
    pub fn is_cri_o(&self) -> bool {
        self.name == "cri-o"
    }

    pub fn is_containerd_1(&self) -> bool {
        !self.is_cri_o() && self.minor_version().is_some_and(|(major, _)| major == 1)
    }

    pub fn minor_version(&self) -> Option<(u32, u32)> {
        let mut parts = self.version.trim_start_matches('v').split('.');
        parts.next()?.parse().ok().zip(parts.next()?.parse().ok())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CniSettings {
    #[serde(rename = "folder")]
    pub directory: String,
    #[serde(rename = "program_folders")]
    pub program_directories: Vec<String>,
    /// The runtime runs the loopback plugin, too, for every pod.
    pub needs_loopback: bool,
    /// It passes over a config that is invalid or lacks a plugin, and takes the next.
    pub skips_unusable: bool,
    /// It takes the config that has this name, wherever that sorts.
    pub network: Option<String>,
    /// How many configs after the first it gives to every pod as well.
    pub further_configs: usize,
}

/// A program without which the runtime starts no container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    pub name: String,
    pub found: Option<String>,
    pub searched: Vec<String>,
}

/// A pod's newest sandbox, with the containers of all its sandboxes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sandbox {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub ready: bool,
    pub is_static: bool,
    /// The last two runs of each container, oldest first.
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    #[default]
    Created,
    Running,
    Exited,
}

/// One start of a container, as CRI or the pod's status tells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub container: String,
    pub id: String,
    pub attempt: u32,
    pub state: RunState,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub exit_code: i32,
    pub reason: String,
    /// Its sandbox has been stopped, which ends a container whatever its health.
    pub torn_down: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub last_lines: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log_file: String,
    /// Why `last_lines` lacks its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_error: Option<ProbeError>,
}

impl Run {
    /// containerd says this of a container that it finds gone, and dates its end from when it noticed.
    pub fn was_ended_by_reboot(&self) -> bool {
        self.exit_code == 255 && self.reason == "Unknown"
    }
}

/// The directories of images' layers that containers have mounted, and that are gone from the disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LostLayers {
    pub of_sandbox: Vec<String>,
    pub others: Vec<String>,
}
