//! Pods that the kubelet cannot finish deleting.

use std::time::Duration;

use super::start::errors::unwrapped;
use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::cluster::Pod;
use crate::facts::slots;

const PATIENCE: Duration = Duration::from_secs(45);
const NAMED_LIMIT: usize = 5;

pub const TEARDOWN: Check = Check {
    id: "pods.teardown",
    title: "Deleted pods go away",
    why: "A pod that stays Terminating hangs every drain. One that only a finalizer holds does not count.",
    stage: Stage::Node,
    importance: Importance::OnlyWarns,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::StuckTerminating],
    judge: teardown,
};

fn teardown(view: &View<'_>) -> Findings {
    let Ok(pods) = view.pods() else { return Finding::skip("there is no list of this node's pods").into() };
    let is_late = |pod: &&Pod| pod.stop_by.is_some_and(|due| view.clock.has_lasted(due, PATIENCE));
    let late: Vec<&Pod> =
        pods.iter().filter(is_late).filter(|_| view.kubelet_is_older_than(PATIENCE)).take(NAMED_LIMIT).collect();
    let Some(first) = late.first() else { return Finding::pass("no pod is stuck terminating").into() };
    let errors = view.last(&slots::POD_ERRORS).into_iter().flatten().filter(|error| error.uid == first.uid);
    Finding::warn(
        Reason::StuckTerminating,
        format!("pod {} is still terminating long after its grace period, so a drain would hang", first.full_name()),
    )
    .evidence_from(late[1..].iter().map(|pod| format!("pod {} is stuck too", pod.full_name())))
    .since(first.stop_by.map(|due| view.clock.date_of(due)))
    .quoting(errors.max_by_key(|error| error.last).map(|error| unwrapped(&error.text)))
    .fix_with("Free the volume, process or network that the kubelet cannot remove", view.search_kubelet_log(&first.uid))
    .into()
}
