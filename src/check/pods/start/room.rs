//! A node that takes no workload, though a canary may start.

use std::time::Duration;

use super::waiting::Waiting;
use super::{Fault, own_errors, words};
use crate::check::{Finding, Reason, View};
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::kubelet::MAX_PODS;
use crate::facts::slots;
use crate::facts::starts::{Kind, Step};

const LATELY: Duration = Duration::from_secs(600);
/// Fewer can come from one race between the scheduler and the kubelet.
const SEVERAL: usize = 3;
const LONG_WAIT: Duration = Duration::from_secs(180);

pub fn lacking(view: &View<'_>, pods: &[Waiting<'_>]) -> Option<Finding> {
    no_slot(view).or_else(|| turns_away(view, pods)).or_else(|| held_up(view, pods))
}

/// A static pod needs nothing from the API server. Any user can cause this too.
fn held_up(view: &View<'_>, pods: &[Waiting<'_>]) -> Option<Finding> {
    let needs_api =
        |it: &&Waiting<'_>| it.step != Step::Image && own_errors::find(it).is_some_and(|it| it.fault == Fault::Cluster);
    let held: Vec<_> = pods.iter().filter(needs_api).filter(|it| view.clock.has_lasted(it.since, LONG_WAIT)).collect();
    let first = held.iter().min_by_key(|it| it.since).filter(|_| held.len() >= SEVERAL)?;
    let finding =
        Finding::warn(words::reason(first.step), "several pods do not get what they need from the API server")
            .in_cluster()
            .evidence(format!("{} pods wait, the longest {}", held.len(), first.name))
            .quoting(first.error.map(|it| it.text));
    Some(finding.fix_with("See each pod", "sudo nodeready pods"))
}

fn no_slot(view: &View<'_>) -> Option<Finding> {
    let limit = view.last_node()?.pod_limit?;
    let own = view.last(&slots::PODS)?.iter().filter(|it| it.namespace == SYSTEM_NAMESPACE || it.node_critical);
    let own = own.filter(|it| !it.is_over()).count() as u64;
    (own >= limit).then(|| {
        let summary = format!("the node's system pods fill its pod limit of {limit}, so it takes no workload");
        view.fix_by_setting(Finding::warn(Reason::NoPodSlots, summary), &MAX_PODS, "a larger number")
    })
}

/// Any user can cause this, so it never fails.
pub fn turns_away(view: &View<'_>, pods: &[Waiting<'_>]) -> Option<Finding> {
    let last_start = view.history.starts.successes.of(Kind::HostNetworkSandbox);
    let refused = pods.iter().filter(|it| it.step == Step::Kubelet && it.reason.is_some());
    let refused: Vec<_> =
        refused.filter(|it| Some(it.since) > last_start && !view.clock.has_lasted(it.since, LATELY)).collect();
    let newest = refused.iter().max_by_key(|it| it.since).filter(|_| refused.len() >= SEVERAL)?;
    let finding = Finding::warn(Reason::PodsRejected, "the kubelet turns new pods away, and none has started since")
        .evidence(format!("it has refused {} lately, last {}", refused.len(), newest.name))
        .evidence_from(newest.reason.map(|reason| format!("its reason is {reason}")))
        .quoting(newest.error.map(|error| error.text))
        .fix("Fix what its reason names. It is often a device plugin, pinned CPUs, or less room than the scheduler counts");
    Some(finding.fix_with("See each pod", "sudo nodeready pods"))
}
