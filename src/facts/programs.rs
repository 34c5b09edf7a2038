//! Whether the programs that start a pod can themselves start.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    OciRuntime,
    Shim,
    CniPlugin,
}

impl Role {
    pub fn of_runtime(program: &str) -> Role {
        if crate::base::text::file_name(program).contains("shim") { Role::Shim } else { Role::OciRuntime }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub path: String,
    pub role: Role,
    pub outcome: TrialOutcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrialOutcome {
    /// With the versions of the specification that a CNI plugin knows.
    Runs(Vec<String>),
    /// The kernel refuses the file, for this reason.
    CannotExecute(String),
    /// The loader's own words.
    CannotLoad(String),
    /// It was not run, or ended in a way that our sandbox could have caused.
    Unverified(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Programs {
    pub trials: Vec<Trial>,
    /// AppArmor is on and installed, and its parser is gone.
    pub lacks_apparmor_parser: bool,
    /// When one of them, or the `mount` that the kubelet runs, was last replaced or removed.
    pub changed: Option<jiff::Timestamp>,
}
