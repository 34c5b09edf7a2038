//! The pods of this node: those that it needs, and those that start or stop.

pub mod pulls;
pub mod start;
pub mod system;
pub mod teardown;

use super::{Finding, Parts};
use crate::facts::ProbeError;

pub fn unlisted(error: &ProbeError) -> Finding {
    Finding::unavailable("the list of this node's pods", error).in_cluster().suspects(Parts::API)
}
