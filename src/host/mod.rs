//! The one way to the host's files.
//!
//! A dead disk blocks a read beyond the reach of any signal. So reads run as jobs in a helper process
//! that starts beforehand, and the daemon can always answer and exit.

mod client;
#[cfg(test)]
pub mod fixture;
mod fs;
pub mod hardening;
pub mod helper;
mod ownership;
mod program;
pub mod script;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use client::Host;
pub use fs::{HostFs, read_regular_file};
pub use ownership::writable_by_others;
pub use program::output_of;

use crate::facts::ProbeError;

/// Blocking work for the helper. Each kind has a thread there, so one that hangs stops no other.
pub trait Job: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const DEADLINE: Duration = Duration::from_secs(10);
    /// Each request gets a thread of its own.
    const IS_CONCURRENT: bool = false;
    type Output: Serialize + DeserializeOwned;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError>;
}
