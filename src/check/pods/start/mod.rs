//! Whether new pods start here. Others' pods are symptoms, and a canary decides.

mod blame;
pub mod errors;
mod own_errors;
mod past;
mod room;
mod tries;
mod waiting;
mod words;

use std::time::Duration;

use jiff::Timestamp;

pub use self::blame::{Blame, Fault, blame_pods};
pub use self::past::{Failure, StartsPast};
use self::tries::{Health, Role, Try, health};
use self::waiting::{Finder, Waiting};
use crate::base::Stage;
use crate::base::clock::whole_second;
use crate::base::text::file_name;
use crate::check::{
    Check, Finding, Findings, FixStep, Importance, Parts, Reason, Status, Symptom, View, applies, pods,
};
use crate::config::Severity;
use crate::facts::slots;
use crate::facts::starts::{CanaryOutcome, Kind, Starts};

const SUBJECT: &str = "the starts of pods";
/// Where no canary follows, a node that was fixed meanwhile must not be kept from the pod that would show it.
pub const CANARY_HOLD: Duration = Duration::from_secs(600);

pub const START: Check = Check {
    id: "pods.start",
    title: "New pods get their volumes and a sandbox, and their containers start",
    why: "The Node stays Ready while every new pod is stuck. A pod with a failed try, or with no progress for 30 s, only warns and starts a canary. Two failed tries of the canary fail the node, and so does a step that takes it 80 s. If it gets through, the trouble is that pod's own. See each pod with nodeready pods.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[
        Reason::SandboxFailing,
        Reason::ContainerFailing,
        Reason::VolumesFailing,
        Reason::PodsNotTakenUp,
        Reason::StartsUnproven,
        Reason::PodsRejected,
        Reason::NoPodSlots,
    ],
    judge: start,
};

fn start(view: &View<'_>) -> Findings {
    let starts = view.recent(&slots::STARTS, SUBJECT);
    let (pods, health) = assess(view, starts.as_ref().ok().copied());
    let mut findings =
        Vec::from_iter(starts.err().map(|it| it.suspects(Parts::RUNTIME.and(Parts::FILESYSTEM)).finding()));
    match health {
        Health::Broken(last) => findings.push(broken(view, last, &pods)),
        Health::Suspect(tries) => findings.extend(suspect(view, &tries, &pods).into_iter().chain(unproven(view))),
        Health::Works => findings.extend(unproven(view)),
    }
    // While the API server is away, `node.api` says so, and the last list stands.
    if let (Ok(_), Err(error)) = (view.node(), view.pods()) {
        findings.push(pods::unlisted(&error));
    }
    findings.extend(room::lacking(view, &pods));
    findings.push(all_well(view));
    Ok(findings)
}

fn assess<'a>(view: &View<'a>, starts: Option<&'a Starts>) -> (Vec<Waiting<'a>>, Health<'a>) {
    let (finder, past) = (starts.map(|starts| Finder::new(view, starts)), &view.history.starts);
    let pods = finder.as_ref().map(Finder::pods).unwrap_or_default();
    let mut tries = finder.map(|finder| finder.tries(&pods)).unwrap_or_default();
    let of_canary = past.failure.iter().filter(|it| it.uid.is_none() && !view.clock.has_lasted(it.seen, CANARY_HOLD));
    // A canary ends only at its second failed try.
    tries.extend(of_canary.flat_map(|failure| [failure.last_try(); 2]));
    (pods, health(tries, past))
}

/// What a pod that stands in for a canary fails the check for, to be remembered when that pod is gone.
pub fn start_failure(view: &View<'_>) -> Option<Failure> {
    let (_, Health::Broken(last)) = assess(view, view.recent(&slots::STARTS, SUBJECT).ok()) else { return None };
    let is_on = view.config.severity_of_reason(START.id, words::reason(last.step).name()) != Severity::Off;
    (is_on && last.pod.is_some()).then(|| Failure::of(last, view.clock.reading().tick))
}

fn broken(view: &View<'_>, last: Try<'_>, pods: &[Waiting<'_>]) -> Finding {
    let alike: Vec<&Waiting<'_>> =
        pods.iter().filter(|it| it.step == last.step && it.role.is_some() && !it.is_cleared(view)).collect();
    let finding = with_pods(view, words::of_node(view, &last, Status::Fail), &alike);
    if last.pod.is_some() {
        return finding.evidence_from(view.why_no_canary());
    }
    // That kind was started without a kubelet.
    let innocent = if last.kind == Kind::HostNetworkSandbox { Parts::KUBELET } else { Parts::NONE };
    Finding { suspects: finding.suspects.without(innocent), onset: finding.onset.or(Some(last.began)), ..finding }
        .evidence("a canary has failed")
        .fix(try_again())
}

/// Each is a reason for a canary. Only those that nothing explains are worth a warning meanwhile.
fn suspect(view: &View<'_>, tries: &[Try<'_>], pods: &[Waiting<'_>]) -> Option<Finding> {
    let mut unexplained = Vec::new();
    for tries in tries.chunk_by(|one, other| one.pod == other.pod) {
        let Some((last, pod)) =
            tries.last().and_then(|last| Some((last, pods.iter().find(|it| Some(it.uid) == last.pod)?)))
        else {
            continue;
        };
        let is_explained = pod.is_alone(view) || own_errors::find(pod).is_some_and(|it| it.fault == Fault::Pod);
        view.note_symptom(if is_explained { Symptom::OwnFault } else { Symptom::Stuck(pod.step) });
        if last.role == Role::Proof {
            view.note_unconfirmed();
        }
        unexplained.extend((!is_explained).then_some((last, pod)));
    }
    let (first, _) = unexplained.iter().min_by_key(|(it, pod)| (it.step, it.error().is_none(), pod.since))?;
    let alike: Vec<&Waiting<'_>> = unexplained.iter().map(|(_, pod)| *pod).filter(|it| it.step == first.step).collect();
    Some(with_pods(view, words::of_node(view, first, Status::Warn), &alike).evidence_from(view.why_no_canary()))
}

fn with_pods(view: &View<'_>, finding: Finding, pods: &[&Waiting<'_>]) -> Finding {
    let Some(Waiting { name, since, .. }) = pods.iter().min_by_key(|it| it.since) else { return finding };
    finding
        .evidence(format!("pod {name} has waited since {}", whole_second(*since)))
        .evidence_from((pods.len() > 1).then(|| format!("{} more pods wait too", pods.len() - 1)))
        .since(*since)
        .fix_with("See each try in the kubelet's log", view.search_kubelet_log(file_name(name)))
}

fn try_again() -> FixStep {
    FixStep::with("Then start a test pod", "sudo nodeready check --canary")
}

/// A failure whose pods are gone, as after a drain, or that of a canary that none has followed.
fn unproven(view: &View<'_>) -> Option<Finding> {
    let failure = view.history.starts.failure.as_ref()?;
    note_if_untried(view, failure.at);
    let then = words::of_node(view, &failure.last_try(), Status::Fail);
    let summary = "the last pod that tried could not start here, and none has started since";
    let warning = Finding { fix: then.fix, quotes: then.quotes, ..Finding::warn(Reason::StartsUnproven, summary) };
    Some(warning.evidence(format!("at that time {}", then.summary)).fix(try_again()))
}

fn note_if_untried(view: &View<'_>, since: Timestamp) {
    if view.clock.has_reached(since) && view.history.starts.canary_began < Some(since) {
        view.note_symptom(Symptom::OfHost);
    }
}

fn all_well(view: &View<'_>) -> Finding {
    let past = &view.history.starts;
    // Each of these can break every start, and shows in nothing but the next one.
    let last_start = past.successes.pod_network.min(past.successes.container);
    let program = view.last(&slots::PROGRAMS).and_then(|it| it.changed).filter(|at| last_start < Some(*at));
    let has_own_mounts = view.layout.kubelet.running.as_ref().is_some_and(|it| it.has_own_mounts);
    let kubelet = view.kubelet_unit().filter(|_| has_own_mounts).map(|unit| view.clock.date_of(unit.started));
    program.into_iter().chain(kubelet).for_each(|since| note_if_untried(view, since));
    if view.awaits_first_pass() && !view.has_proven_start() {
        view.note_symptom(Symptom::OfHost);
    }

    let canary = view.canary().filter(|it| it.outcome == CanaryOutcome::Started);
    match canary.filter(|it| !view.clock.has_lasted(it.ended, CANARY_HOLD)).map(|canary| canary.reached) {
        Some(Kind::Container) => Finding::pass("a canary pod has started here"),
        Some(_) => Finding::pass("a canary sandbox has started; the kubelet and the pod network were not tested"),
        None => Finding::pass("no pod is stuck because of this node"),
    }
}
