//! What `kubectl exec` needs of the runtime.

use serde::{Deserialize, Serialize};

use super::ProbeError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exec {
    /// The address of the streaming server, and what came of connecting. `None` where the runtime has told none.
    pub server: Option<(String, Result<(), ProbeError>)>,
    /// The runtime's directory for temporary files, and the error of a write there, if it has failed.
    pub unwritable: Option<(String, i32)>,
}
