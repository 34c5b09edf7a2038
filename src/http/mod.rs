//! The HTTP interface. It shows snapshots, and waits on a probe only when the caller asks.

mod caller;
mod changes;
pub mod client;
mod connections;
pub mod control;
mod listen;
mod pods;
mod query;
mod reply;
mod routes;
mod waiting;

pub use listen::{Listeners, serve_metrics};
#[cfg(any(test, fuzzing))]
pub use query::Query;

/// On `/v1/report`: the digest of the config in force.
const CONFIG_HEADER: &str = "nodeready-config";
