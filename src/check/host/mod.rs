//! The host's own resources.

mod eviction;
pub mod filesystem;
pub mod init;
pub mod kernel_limits;
pub mod layout;
pub mod limits;
pub mod memory;
pub mod starvation;
pub mod storage;
pub mod time;

use super::measurement::size;
use super::{Finding, Unknown, View};
use crate::facts::host::{Resources, User};
use crate::facts::slots;

fn resources<'a>(view: &View<'a>) -> Result<&'a Resources, Unknown> {
    view.value(&slots::RESOURCES, "the host's resources")
}

/// What the kubelet's configuration decides only warns until there is one.
fn once_configured(view: &View<'_>, finding: Finding) -> Finding {
    if view.layout.role.runs_pods() && view.kubelet_is_configured() { finding } else { finding.lowered() }
}

fn biggest(user: Option<&User>, amount: impl Fn(u64) -> String) -> Option<String> {
    user.map(|user| format!("the biggest user is {} (pid {}), with {}", user.name, user.pid, amount(user.amount)))
}
