//! The kind of action that ends a fault, for a program that repairs nodes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    None,
    Restart,
    Reboot,
    Replace,
    /// Also one of a newer release.
    #[serde(other)]
    Manual,
}

impl Remedy {
    pub const NAMES: [&str; 5] = ["none", "restart", "reboot", "replace", "manual"];

    pub fn name(self) -> &'static str {
        Remedy::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Remedy> {
        [Remedy::None, Remedy::Restart, Remedy::Reboot, Remedy::Replace, Remedy::Manual]
            .into_iter()
            .find(|it| it.name() == name)
    }

    /// The remedy for a fault that a reboot should have ended, and has not. A service never costs the machine.
    pub fn after_reboot(self) -> Option<Remedy> {
        match self {
            Remedy::Reboot => Some(Remedy::Replace),
            Remedy::Restart => Some(Remedy::Manual),
            Remedy::None | Remedy::Replace | Remedy::Manual => None,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Remedy::None => "nothing has to be done",
            Remedy::Restart => "restart a service",
            Remedy::Reboot => "reboot the machine",
            Remedy::Replace => "replace the machine",
            Remedy::Manual => "needs a person",
        }
    }
}
