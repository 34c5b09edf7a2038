//! Schedules the probes and publishes one immutable snapshot. It never judges.

mod changes;
mod monitor;
mod reflector;
mod runner;
mod service;

pub use monitor::{Duty, Monitor, Snapshot};
pub use service::serve;
