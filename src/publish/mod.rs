//! What is written to the Node: its conditions, annotations and Events.

pub mod condition;
mod events;
pub mod repair_conditions;
mod stop;
mod writer;

pub use stop::{mark_stopped, remove_all, unpublish};
pub use writer::{Writer, event_message, reachable_node, server_now};
