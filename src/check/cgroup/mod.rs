//! The cgroup checks.

pub mod kubepods;
pub mod root;
pub mod writable;

use super::{Parts, Unknown, View};
use crate::facts::cgroup::{Cgroups, Version};
use crate::facts::slots;

fn cgroups<'a>(view: &View<'a>) -> Result<&'a Cgroups, Unknown> {
    view.value(&slots::CGROUPS, "the cgroups")
}

fn mounted<'a>(view: &View<'a>) -> Result<&'a Cgroups, Unknown> {
    let cgroups = cgroups(view)?;
    if cgroups.version == Version::Unmounted {
        return Err(Unknown::because("there are no cgroups to check").suspects(Parts::CGROUP_MOUNT));
    }
    Ok(cgroups)
}
