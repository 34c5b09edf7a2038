//! What the network's agents say of their own health.

use serde::{Deserialize, Serialize};

use super::{ProbeError, Reply};

/// One that has such an endpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    /// As `namespace/name`. `None` for one that runs on the host.
    pub pod: Option<String>,
    /// `Untrusted` where another process listens there.
    pub answer: Result<Reply, ProbeError>,
}

impl Agent {
    pub fn is_well(&self) -> bool {
        self.answer.as_ref().is_ok_and(|reply| reply.code < 400)
    }
}
