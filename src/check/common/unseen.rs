//! What nodeready ignores because it is not root's, or cannot read although it is root.

use std::collections::BTreeMap;

use crate::base::text::list;
use crate::check::{Finding, FixStep, Reason, View};
use crate::facts::trust::{MOVE_IT, Untrusted};
use crate::facts::{ErrorKind, slots};

pub fn findings(view: &View<'_>) -> impl Iterator<Item = Finding> {
    // One directory often holds several keys.
    let mut by_flaw: BTreeMap<&Untrusted, Vec<&str>> = BTreeMap::new();
    view.layout.untrusted.iter().for_each(|(name, why)| by_flaw.entry(why).or_default().push(name));
    by_flaw.into_iter().map(|(why, names)| ignored(why, &names)).chain(without_privileges(view))
}

fn ignored(why: &Untrusted, names: &[&str]) -> Finding {
    let warn = |summary: String| Finding::warn(Reason::Untrusted, summary);
    if why.flaw.is_of_process() {
        return warn(format!("nodeready ignores {}, since it {}", list(names), why.flaw.words()))
            .evidence(why.to_string())
            .fix(
                "Find out who has started that process. If it is meant to serve this node, run it as root, from a unit",
            );
    }
    warn(format!("some checks cannot use their keys or certificates, since {why}"))
        .evidence_from(names.iter().map(|name| format!("{name} is not used")))
        .fix(cure(why.command()))
}

pub fn cure(command: Option<String>) -> FixStep {
    command
        .map_or(MOVE_IT.into(), |command| FixStep::with("Make sure that nobody has changed it, and then run", command))
}

fn without_privileges(view: &View<'_>) -> Option<Finding> {
    let missing = view.layout.missing_capabilities.as_ref()?;
    let lacks = |what: &str, cure: &str| {
        let summary = format!("nodeready runs as root without {what}, so some faults go unseen");
        Finding::warn(Reason::PermissionDenied, summary).fix(format!("Add {cure} nodeready's unit, and restart it"))
    };
    if !missing.is_empty() {
        return Some(lacks(&list(missing), "that to CapabilityBoundingSet= in"));
    }
    let denied = view.last(&slots::KERNEL)?.log_error.as_ref().filter(|error| error.kind == ErrorKind::Denied)?;
    Some(lacks("the kernel's log", "DeviceAllow=/dev/kmsg r to").with_error(denied))
}
