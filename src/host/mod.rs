//! The one way to the host's files.
//!
//! A dead disk blocks a read beyond the reach of any signal. So reads run as jobs in a helper process
//! that starts beforehand, and the daemon can always answer and exit.

mod client;
#[cfg(test)]
pub mod fixture;
mod fs;
pub mod helper;
mod program;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use client::Host;
pub use fs::{HostFs, read_regular_file};
pub use program::output_of;

use crate::facts::Gap;

/// Blocking work for the helper. Each kind has a thread there, so one that hangs stops no other.
pub trait Job: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Output: Serialize + DeserializeOwned;

    fn run(self, fs: &HostFs) -> Result<Self::Output, Gap>;
}
