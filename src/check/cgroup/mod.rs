//! The cgroup checks.

mod kubepods;
mod root;
mod writable;

pub use kubepods::kubepods;
pub use root::{controllers, version};
pub use writable::writable;

use super::{Finding, Parts, View};
use crate::facts::cgroup::{Cgroups, Version};

fn with_cgroups(view: &View<'_>, judge: impl FnOnce(&Cgroups) -> Vec<Finding>) -> Vec<Finding> {
    view.current(&view.facts.cgroups).map_or_else(|error| Finding::unavailable("the cgroups", &error).into(), judge)
}

fn with_mounted(view: &View<'_>, judge: impl FnOnce(&Cgroups) -> Vec<Finding>) -> Vec<Finding> {
    with_cgroups(view, |cgroups| match cgroups.version {
        Version::Unmounted => Finding::unknown("there are no cgroups to look at").suspects(Parts::CGROUP_MOUNT).into(),
        _ => judge(cgroups),
    })
}
