//! What has to outlast a restart of the daemon, and not a reboot. It lies in memory, so no disk can hold it up.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{own_root, trusted};
use super::versioned::{self, Content};
use crate::base::text::{join, parent};
use crate::config::Config;
use crate::host::read_regular_file;

const SIZE_LIMIT: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    value: T,
}

#[derive(Clone, PartialEq)]
pub struct BootFile(String);

impl BootFile {
    /// Beside the control socket.
    pub fn named(config: &Config, name: &str) -> BootFile {
        BootFile(join(parent(config.control_socket()), &format!("{name}.json")))
    }

    /// Losing it costs a warning at most.
    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = read_regular_file(&trusted(&own_root(), &self.0).ok()?, SIZE_LIMIT).ok()?;
        if let Content::OfThisBoot(Stored { value }) = versioned::parse(&bytes) { Some(value) } else { None }
    }

    pub fn save(&self, value: &impl Serialize) {
        if let Err(error) = versioned::write(&own_root(), &self.0, Stored { value }, 0o600) {
            tracing::debug!("cannot store {error}");
        }
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
