//! Schedules the probes and publishes one immutable snapshot. It never judges.

mod changes;
mod monitor;
mod outlet;
mod publisher;
mod reflector;
mod reload;
mod runner;
mod service;

pub use monitor::{Duty, Monitor, Snapshot};
pub use runner::Timing;
pub use service::serve;
