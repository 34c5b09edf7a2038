//! The stages of readiness, and the units that can wait for one.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Host,
    Runtime,
    Kubelet,
    ControlPlane,
    Node,
}

impl Stage {
    pub const ALL: [Stage; 5] = [Stage::Host, Stage::Runtime, Stage::Kubelet, Stage::ControlPlane, Stage::Node];
    pub const NAMES: [&str; 5] = ["host", "runtime", "kubelet", "control-plane", "node"];

    pub fn name(self) -> &'static str {
        Stage::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Result<Stage, String> {
        let stage = Stage::ALL.into_iter().find(|stage| stage.name() == name);
        stage.ok_or_else(|| format!("the stages are {}", crate::base::text::list(&Stage::NAMES)))
    }

    pub fn holds(self, other: Stage) -> bool {
        if self == Stage::ControlPlane { other == self } else { other <= self }
    }
}

/// What a gated unit is to the node.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Subject {
    Runtime,
    Kubelet,
    /// The runtime and the kubelet in one, as k3s is.
    Bundle,
    Datastore,
    /// Another service without which the node cannot become ready.
    Prerequisite,
    /// A unit that the node does not need.
    Workload,
}

impl Subject {
    /// The latest stage that can become ready without this unit.
    pub fn latest_stage(self) -> Stage {
        match self {
            Subject::Workload => Stage::Node,
            Subject::Kubelet => Stage::Runtime,
            Subject::Runtime | Subject::Bundle | Subject::Datastore | Subject::Prerequisite => Stage::Host,
        }
    }
}
