//! systemd units.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;

/// It sorts last, so that the unit's own preparations, such as a swapoff, run first.
pub const GATE_DROP_IN: &str = "zz-nodeready-gate.conf";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Systemd {
    pub units: BTreeMap<String, Unit>,
    /// Our own service's cgroup, if systemd has delegated it to this process.
    pub delegated: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    pub load_state: String,
    pub active_state: String,
    pub sub_state: String,
    pub file_state: String,
    pub result: String,
    pub invocation: String,
    pub main_pid: u32,
    pub restarts: u32,
    pub exit_status: i32,
    /// How the main process ended, as `CLD_*` of `waitid`.
    pub exit_kind: i32,
    pub started: Tick,
    pub started_wall: Option<Timestamp>,
    pub changed: Tick,
    pub condition_failed: bool,
    pub needs_reload: bool,
    /// Another unit wants this one, so it may start at boot without being enabled.
    pub pulled_in: bool,
    /// `nodeready gate add` has given it a drop-in.
    pub gated: bool,
    /// May hold secrets, so it is never recorded or shown.
    #[serde(skip)]
    pub command: Command,
}

/// What the unit's next start would run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    pub environment: Vec<String>,
    pub environment_files: Vec<String>,
}

impl Unit {
    pub fn exists(&self) -> bool {
        self.load_state != "not-found" || self.is_active()
    }

    pub fn is_active(&self) -> bool {
        matches!(self.active_state.as_str(), "active" | "reloading" | "refreshing")
    }

    pub fn is_enabled(&self) -> bool {
        self.file_state.starts_with("enabled")
    }

    pub fn awaits_restart(&self) -> bool {
        self.sub_state.contains("auto-restart")
    }

    pub fn has_died(&self) -> bool {
        self.awaits_restart() || self.active_state == "failed" || self.restarts > 0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExitMessage {
    pub line: String,
    /// The line reports a fatal error; it is not merely the last one.
    pub fatal: bool,
}
