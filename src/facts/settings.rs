//! The host's settings that only `diff` reads. No verdict rests on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::Redacted;

/// Values by name.
pub type Values = BTreeMap<String, String>;

/// Each is `None` where it could not be read, which says nothing of its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSettings {
    pub sysctls: Option<Values>,
    pub kernel_arguments: Option<Values>,
    pub modules: Option<Vec<String>>,
    /// The servers of each registry.
    pub mirrors: Option<Values>,
    /// By the plugin's type and the field.
    pub cni: Option<Values>,
    /// The type and options of the mount that holds each directory.
    pub mounts: Option<Values>,
}

/// Whether a value may be kept. Once it is apart from its name, the rules for secrets no longer know it.
pub fn is_public(name: &str, value: &str) -> bool {
    let pair = format!("{name}={value}");
    !value.contains(['?', '@']) && *Redacted::whole(&pair) == pair
}
