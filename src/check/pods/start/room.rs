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

/// A static pod needs nothing from the API server and pulls no image. Any user can cause this too.
fn held_up(view: &View<'_>, pods: &[Waiting<'_>]) -> Option<Finding> {
    let several = |is_held: &dyn Fn(&Waiting<'_>) -> bool| {
        let held: Vec<_> = pods.iter().filter(|it| is_held(it) && view.clock.has_lasted(it.since, LONG_WAIT)).collect();
        let first = held.iter().min_by_key(|it| it.since).filter(|_| held.len() >= SEVERAL)?;
        Some((*first, format!("{} pods wait, the longest {}", held.len(), first.name)))
    };
    let needs_api =
        |it: &Waiting<'_>| it.step != Step::Image && own_errors::find(it).is_some_and(|it| it.fault == Fault::Cluster);
    let awaits_pull = |it: &Waiting<'_>| it.step == Step::Image && it.error.is_none() && !it.is_alone(view);
    let finding = if let Some((first, count)) = several(&needs_api) {
        let summary = "several pods do not get what they need from the API server";
        Finding::warn(words::reason(first.step), summary)
            .in_cluster()
            .evidence(count)
            .quoting(first.error.map(|it| it.text))
    } else {
        let summary = "several pods have waited minutes for their images, and no container has started since";
        Finding::warn(Reason::ContainerFailing, summary)
            .evidence(several(&awaits_pull)?.1)
            .fix("By default the kubelet pulls one image at a time. Delete the pod whose pull does not end")
    };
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
