//! Starts a pod of our own, to prove a node on which none is trying, and leaves nothing behind.

mod attempt;
mod manifest;
mod runtime;
mod sweep;

pub use attempt::{NoResult, run};
pub use manifest::JOBS;
pub use sweep::sweep;
