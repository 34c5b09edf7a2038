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
mod job;
mod notifier;
pub mod pod;
mod pool;
pub mod program;
mod relay;
pub mod sandbox;
pub mod trust;
mod watcher;

pub use client::Host;
pub use fs::{HostFs, read_regular_file};
pub use job::{Job, JobError, JobKind};
pub use notifier::{MOUNTS, Notifier};
pub use trust::{Owners, Trusted};
