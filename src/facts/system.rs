//! What a ticket needs to know of the host. No verdict rests on it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub os: Option<String>,
    pub kernel: Option<String>,
    /// The version that gathered the facts, which need not be the one that judges them.
    pub nodeready: String,
}
