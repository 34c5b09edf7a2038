//! Many nodes at once: what their Nodes say, which of them to taint, and how they differ.

mod node;
pub mod odd;
pub mod taints;

pub use node::{Condition, Node, State};
