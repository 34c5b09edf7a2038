//! Starts a pod of our own, to find out by trying whether this node starts pods, and leaves nothing behind.

mod attempt;
mod automatic;
mod backoff;
mod chart_pod;
mod follow;
pub mod inside;
mod manifest;
mod runtime;
mod static_pod;
mod sweep;

pub use attempt::{NoResult, run};
pub use automatic::start_when_needed;
pub use sweep::sweep;

/// All that a canary runs in the helper.
pub fn jobs() -> Vec<crate::host::JobKind> {
    [manifest::JOBS, attempt::JOBS, crate::probe::services::from_pod::JOBS].concat()
}
