//! The HTTP interface. It shows snapshots, and waits on a probe only when the caller asks.

mod changes;
pub mod client;
mod connections;
pub mod control;
mod conversation;
mod listen;
mod query;
mod reply;
mod routes;
mod waiting;

pub use listen::Listeners;
#[cfg(any(test, fuzzing))]
pub use query::Query;

/// On `/v1/report`: the digest of the config in force.
const CONFIG_HEADER: &str = "nodeready-config";

/// How much a caller may see.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Audience {
    /// Another host: the code and check ids.
    Remote,
    /// All but what other programs wrote.
    Local,
    Root,
}
