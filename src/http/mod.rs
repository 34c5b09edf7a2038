//! The HTTP interface. It shows snapshots, and waits on a probe only when the caller asks.

pub mod client;
mod listen;
mod query;
mod routes;

pub use listen::Listeners;
#[cfg(any(test, fuzzing))]
pub use query::Query;

/// How much a caller may see.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Audience {
    /// Another host: the code and check ids.
    Remote,
    /// All but lines from other programs' logs.
    Local,
    Root,
}
