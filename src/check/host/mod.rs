//! The host's own resources.

mod eviction;
mod limits;
mod memory;
mod storage;

pub use limits::{inotify, pids};
pub use memory::{memory, swap};
pub use storage::{disk, disk_headroom, filesystem};

use super::{Finding, View};
use crate::facts::host::{Resources, User};

fn with_resources(view: &View<'_>, judge: impl FnOnce(&Resources) -> Vec<Finding>) -> Vec<Finding> {
    view.current(&view.facts.resources)
        .map_or_else(|error| Finding::unavailable("the host's resources", &error).into(), judge)
}

/// What the kubelet's configuration decides only warns until there is one.
fn once_configured(view: &View<'_>, finding: Finding) -> Finding {
    if view.layout.role.runs_pods() && view.kubelet_is_configured() { finding } else { finding.lowered() }
}

fn biggest(user: Option<&User>, amount: impl Fn(u64) -> String) -> Option<String> {
    user.map(|user| format!("the biggest user is {} (pid {}), with {}", user.name, user.pid, amount(user.amount)))
}

fn size(bytes: u64) -> String {
    const GIB: u64 = 1 << 30;
    if bytes < GIB { format!("{} MiB", bytes >> 20) } else { format!("{:.1} GiB", bytes as f64 / GIB as f64) }
}
