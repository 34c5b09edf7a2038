//! All that is written to the API server: the Node's conditions, and Events about them.

pub mod condition;
mod events;
pub mod repair_conditions;
mod stop;
mod writer;

pub use stop::{mark_stopped, unpublish};
