//! The words for a step that fails on this node.

use std::time::Duration;

use super::errors;
use super::tries::Try;
use crate::base::clock::whole_second;
use crate::base::text::shell_word;
use crate::check::advice::restart;
use crate::check::{Finding, FixStep, Parts, Reason, Status, View};
use crate::facts::slots;
use crate::facts::starts::{Call, Kind, Step};

/// A process's start is known only roughly.
const SLACK: Duration = Duration::from_secs(5);

pub fn reason(step: Step) -> Reason {
    match step {
        Step::Kubelet => Reason::PodsNotTakenUp,
        Step::Volumes => Reason::VolumesFailing,
        Step::Sandbox => Reason::SandboxFailing,
        Step::Image | Step::Container => Reason::ContainerFailing,
    }
}

/// What a pod needs of the node at that step.
pub fn needs(step: Step, kind: Kind) -> Parts {
    let usual = Parts::CONTAINERS.and(Parts::INOTIFY);
    let usual = if step <= Step::Volumes { usual.and(Parts::API).and(Parts::REGISTRATION) } else { usual };
    let usual = if step == Step::Image { usual.and(Parts::PULLS) } else { usual };
    let needs_network = kind == Kind::PodNetworkSandbox && step != Step::Volumes;
    if needs_network { usual.and(Parts::POD_NETWORK).and(Parts::NETWORK_AGENT) } else { usual }
}

/// A warning is for a symptom, which may be the pods' own fault.
pub fn of_node(view: &View<'_>, last: &Try<'_>, status: Status) -> Finding {
    let (Try { step, kind, .. }, error) = (*last, last.error());
    let who = if status == Status::Fail { "new pods" } else { "some pods" };
    let what = match (step, kind) {
        (Step::Kubelet, _) => format!("the kubelet does not start {who}"),
        (Step::Volumes, _) => format!("{who} do not get their volumes"),
        (Step::Sandbox, Kind::PodNetworkSandbox) => format!("{who} get no sandbox on the pod network"),
        (Step::Sandbox, _) => format!("{who} get no sandbox"),
        (Step::Image, _) => format!("{who} do not get their images"),
        (Step::Container, _) => format!("the containers of {who} do not start"),
    };
    let (known, call) = (error.and_then(|error| errors::known(kind, error)), hanging_call(view, step, last.began));
    let (why, fix) = match (known, error) {
        (Some(known), _) => (known.cause.to_owned(), known.fix()),
        (None, Some(_)) => (
            "nodeready does not know the cause".to_owned(),
            FixStep::with("Fix the error. Root can see it", "sudo nodeready status"),
        ),
        (None, None) => silence(view, step, call),
    };
    let finding = match status {
        Status::Fail => Finding::fail(reason(step), format!("{what}: {why}")).fix(fix),
        _ => Finding::warn(reason(step), format!("{what}, and it is not yet known if this node is at fault"))
            .evidence_from((known.is_some() || call.is_some()).then(|| format!("it looks as if {why}")))
            .fix_with("See whose fault it is", "sudo nodeready pods"),
    };
    let finding = finding.quoting(error.map(errors::unwrapped)).suspects(needs(step, kind));
    let finding = finding.evidence_from(call.filter(|_| error.is_none()).map(|call| has_run(view, call)));
    let has_own_mounts = view.layout.kubelet.running.as_ref().is_some_and(|it| it.has_own_mounts);
    match (step, kind) {
        _ if known.is_none() && error.is_some_and(errors::may_be_remote) => finding.in_cluster().suspects(Parts::API),
        (Step::Volumes, _) if has_own_mounts => finding
            .evidence("the kubelet has a mount namespace of its own")
            .fix_with("See its unit's settings", format!("systemctl cat {}", shell_word(&view.layout.kubelet.unit))),
        (Step::Sandbox, Kind::PodNetworkSandbox) => finding.breaks(Parts::POD_NETWORK),
        _ => finding,
    }
}

/// The oldest process that was started for this step since `began`, and has not ended.
pub fn hanging_call<'a>(view: &View<'a>, step: Step, began: jiff::Timestamp) -> Option<&'a Call> {
    let calls = view.last(&slots::CALLS)?.iter().filter(|it| it.is_kubelets == (step <= Step::Volumes));
    calls.filter(|it| view.clock.date_of(it.began.after(SLACK)) >= began).min_by_key(|it| it.began)
}

pub fn has_run(view: &View<'_>, Call { name, pid, began, .. }: &Call) -> String {
    format!("{name} (pid {pid}) has run since {}", whole_second(view.clock.date_of(*began)))
}

fn silence(view: &View<'_>, step: Step, call: Option<&Call>) -> (String, FixStep) {
    let is_kubelets = step <= Step::Volumes;
    let unit = if is_kubelets { &view.layout.kubelet.unit } else { &view.layout.runtime.unit };
    let processes = format!("systemctl status {}", shell_word(unit));
    let hangs = match step {
        Step::Kubelet => "the kubelet hangs",
        Step::Volumes => "a mount hangs",
        _ => "a call to the runtime hangs",
    };
    match call {
        Some(call) => (
            format!("{hangs}, and waits for the program {}", call.name),
            FixStep::with(
                "Find out what that process waits for, or end it",
                "ps -eo pid,ppid,etime,wchan:20,comm --forest",
            ),
        ),
        None if view.last_error(&slots::POD_ERRORS).is_some() => (
            "the kubelet's log could not be read, so nodeready does not know the cause".to_owned(),
            FixStep::with("Fix the error in the kubelet's log", view.read_kubelet_log()),
        ),
        None if is_kubelets => (
            "the kubelet logs no error, and nodeready does not know the cause".to_owned(),
            FixStep::with("If its log does not show what it waits for, restart it", restart(unit)),
        ),
        None => (
            format!("{hangs}, and nodeready does not know the cause"),
            FixStep::with("Find the runtime's plugin or program that hangs", processes),
        ),
    }
}
