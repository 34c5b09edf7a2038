//! The node's GPUs, and the runtime handlers through which pods get devices or a sandbox of another kind.

use serde::{Deserialize, Serialize};

use super::programs::Trial;
use super::runtime::Program;

/// The name of NVIDIA's kernel module, and the start of the names of its runtime handlers.
pub const NVIDIA: &str = "nvidia";

/// One of the Node's extended resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub capacity: u64,
    pub allocatable: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nvidia {
    /// Without those that are passed to virtual machines.
    pub cards: Vec<Card>,
    /// The version of the module that is loaded.
    pub module: Option<String>,
    /// The file of NVML, and its version.
    pub library: Option<(String, String)>,
    /// `None` where there is no NVSwitch.
    pub has_fabric_manager: Option<bool>,
    /// Each CDI spec that mounts a file which is gone, with that file.
    pub stale_specs: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub address: String,
    pub driver: Option<String>,
}

impl Nvidia {
    pub fn is_present(&self) -> bool {
        !self.cards.is_empty() || self.module.is_some()
    }
}

/// One of the programs of a runtime handler that is needed here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandlerProgram {
    pub handler: String,
    pub program: Program,
    /// `None` for one that was not found.
    pub trial: Option<Trial>,
}
