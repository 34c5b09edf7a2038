//! Whether new pods start here, whatever the cause when they do not.

pub mod errors;
mod past;
mod stuck;

use std::time::Duration;

pub use self::past::{Failure, StartsPast};
use self::stuck::Stuck;
use crate::base::Stage;
use crate::base::clock::whole_second;
use crate::base::text::{file_name, shell_word};
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, Status, View, applies, pods};
use crate::config::{Severity, keys};
use crate::facts::slots;
use crate::facts::starts::{CanaryOutcome, Demands, Kind, Starts};

const AFTER_LASTING_ERROR: Duration = Duration::from_secs(5);
/// The kubelet has tried again by then, and a pod that met a passing fault has started.
const AFTER_KNOWN_ERROR: Duration = Duration::from_secs(15);
const AFTER_ANY_ERROR: Duration = Duration::from_secs(45);
const AFTER_SILENCE: Duration = Duration::from_secs(70);
const KUBELETS_TIMEOUT: Duration = Duration::from_secs(240);
const SUBJECT: &str = "the starts of pods";
const BURST: usize = 3;
/// The percentage of a minute in which some task waits for a CPU.
const STARVED: f32 = 60.0;
/// From here on the probes speed up, so that the verdict on a silent pod rests on fresh facts.
const WATCHED_FROM: Duration = AFTER_SILENCE.saturating_sub(Duration::from_secs(25));
/// A node that was fixed meanwhile must not be kept from the pod that would show it.
const CANARY_HOLD: Duration = Duration::from_secs(600);

pub const START: Check = Check {
    id: "pods.start",
    title: "New pods get a sandbox, and their containers start",
    why: "The Node stays Ready while every new pod is stuck. This check watches the pods themselves, so it also finds causes that nodeready does not know. A pod's own fault never counts.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::SandboxFailing, Reason::ContainerFailing, Reason::PodsNotTakenUp, Reason::StartsUnproven],
    judge: start,
};

fn start(view: &View<'_>) -> Findings {
    let starts = match view.recent(&slots::STARTS, SUBJECT) {
        Ok(starts) => starts,
        Err(unknown) => {
            let unknown = unknown.suspects(Parts::RUNTIME.and(Parts::FILESYSTEM)).finding();
            return Ok([unknown].into_iter().chain(remembered(view)).collect());
        }
    };
    let stuck = stuck_pods(view, starts);
    let mut findings = Vec::from_iter(worst(view, starts, &stuck).map(|(_, finding)| finding));
    if findings.iter().all(|finding| finding.status != Status::Fail) {
        findings.extend(remembered(view));
    }
    // While the API server is away, `node.api` says so, and the last list stands.
    if let (Ok(_), Err(error)) = (view.node(), view.pods()) {
        findings.push(pods::unlisted(&error));
    }
    let is_due = |it: &Stuck<'_>| {
        let has_waited = |time| view.clock.has_lasted(it.waits_from, time);
        it.demands == Demands::Plain && !has_waited(AFTER_SILENCE) && (it.error.is_some() || has_waited(WATCHED_FROM))
    };
    if stuck.iter().any(is_due) {
        view.note_unconfirmed();
    }
    findings.push(all_well(view));
    Ok(findings)
}

/// What the check fails for, to be remembered when that pod is gone.
pub fn start_failure(view: &View<'_>) -> Option<Failure> {
    let starts = view.recent(&slots::STARTS, SUBJECT).ok()?;
    let stuck = stuck_pods(view, starts);
    let (stuck, finding) = worst(view, starts, &stuck)?;
    let is_on = view.config.severity_of_reason(START.id, finding.reason?.name()) != Severity::Off;
    (finding.status == Status::Fail && is_on).then(|| Failure {
        kind: stuck.kind,
        is_before_runtime: stuck.is_before_runtime,
        uid: Some(stuck.progress.uid.clone()),
        error: stuck.error.map(|(text, _)| text.to_owned()),
        at: stuck.error.map_or(stuck.since, |(_, at)| at),
        seen: view.clock.reading().tick,
    })
}

fn stuck_pods<'a>(view: &View<'a>, starts: &'a Starts) -> Vec<Stuck<'a>> {
    let mut stuck = stuck::find(view, starts);
    stuck.retain(|it| !view.config.matches(&keys::PODS_IGNORE, &it.progress.pod));
    stuck.sort_by_key(|it| (it.kind, it.error.is_none(), it.since));
    stuck
}

fn worst<'a>(view: &View<'_>, starts: &Starts, stuck: &'a [Stuck<'a>]) -> Option<(&'a Stuck<'a>, Finding)> {
    // A host that is short of CPU takes minutes over a burst of pods, and is not broken.
    let is_starved = view.last(&slots::RESOURCES).and_then(|it| it.cpu_stalled).is_some_and(|share| share >= STARVED);
    let patience = if is_starved && starts.pods.len() >= BURST { KUBELETS_TIMEOUT } else { AFTER_SILENCE };
    let judged: Vec<_> = stuck.iter().filter_map(|it| Some((it, judge(view, it, patience)?))).collect();
    let (first, finding) = judged.iter().rev().max_by_key(|(_, finding)| finding.status)?;
    let others = judged.iter().filter(|(other, _)| other.progress.uid != first.progress.uid);
    let alike = others.filter(|(_, it)| it.status == finding.status).count();
    Some((first, finding.clone().evidence_from((alike > 0).then(|| format!("{alike} more pods wait too")))))
}

fn all_well(view: &View<'_>) -> Finding {
    let canary = view
        .canary()
        .filter(|it| it.outcome == CanaryOutcome::Started && !view.clock.has_lasted(it.ended, CANARY_HOLD));
    match canary.map(|canary| canary.reached) {
        Some(Kind::Container) => Finding::pass("a canary pod has started here"),
        Some(_) => Finding::pass("a canary sandbox has started; the kubelet and the pod network were not tested"),
        None => Finding::pass("no pod is stuck because of this node"),
    }
}

fn judge(view: &View<'_>, stuck: &Stuck<'_>, patience: Duration) -> Option<Finding> {
    let past = &view.history.starts;
    let (error, success) = (stuck.error.map(|(text, _)| text), past.successes.of(stuck.kind));
    let last_failed = stuck.error.map_or(stuck.since, |(_, at)| at);
    let is_own =
        (stuck.kind == Kind::Container || stuck.demands != Demands::Plain) && error.is_some_and(errors::is_own_fault);
    if is_own || success > Some(last_failed) {
        return None;
    }
    let known = error.and_then(|error| errors::known(stuck.kind, error));
    let after_known = known.map(|known| if known.lasts { AFTER_LASTING_ERROR } else { AFTER_KNOWN_ERROR });
    // Others have started since it first failed, so something is wrong with this pod alone.
    let is_alone = success > Some(stuck.since);
    let has_lasted = |limit| view.clock.has_lasted(stuck.waits_from, limit) || past.has_failed_on(&stuck.progress.uid);
    // In a burst, a pod waits its turn behind others that began sooner.
    let is_queued = error.is_none()
        && past.progress.of(stuck.kind).is_some_and(|at| view.clock.is_recent(at, AFTER_SILENCE))
        && !is_alone;
    let status = match stuck.demands {
        Demands::Plain if after_known.is_some_and(has_lasted) => Status::Fail,
        _ if !has_lasted(if error.is_some() { AFTER_ANY_ERROR } else { patience }) || is_queued => return None,
        _ if stuck.is_plain && !is_alone => Status::Fail,
        Demands::Special => return None,
        _ if known.is_some() => Status::Warn,
        _ if is_alone && !stuck.is_plain => return None,
        _ => Status::Warn,
    };
    let name = &stuck.progress.pod;
    let finding = describe(view, stuck.kind, error, stuck.is_before_runtime, status)
        .evidence(format!("pod {name} has waited since {}", whole_second(stuck.since)))
        .since(stuck.since)
        .fix_with("See each attempt in the kubelet's log", view.search_kubelet_log(file_name(name)));
    Some(finding)
}

fn describe(view: &View<'_>, kind: Kind, error: Option<&str>, is_before_runtime: bool, status: Status) -> Finding {
    let who = if status == Status::Fail { "new pods" } else { "some pods" };
    let (reason, what) = match kind {
        _ if is_before_runtime => (Reason::PodsNotTakenUp, format!("the kubelet does not start {who}")),
        Kind::HostNetworkSandbox => (Reason::SandboxFailing, format!("{who} get no sandbox")),
        Kind::PodNetworkSandbox => (Reason::SandboxFailing, format!("{who} get no sandbox on the pod network")),
        Kind::Container => (Reason::ContainerFailing, format!("the containers of {who} do not start")),
    };
    let known = error.and_then(|error| errors::explained(kind, error));
    let (why, fix) = match (known, error) {
        (Some(known), _) => (known.cause, known.fix()),
        (None, Some(_)) => (
            "nodeready does not know the cause",
            FixStep::with("Fix the error from the runtime. Root can see it", "sudo nodeready status"),
        ),
        (None, None) if view.last_error(&slots::POD_ERRORS).is_some() => (
            "the kubelet's log could not be read, so nodeready does not know the cause",
            FixStep::with("Fix the error in the kubelet's log", view.read_kubelet_log()),
        ),
        (None, None) if is_before_runtime => (
            "it logs no error, and nodeready does not know the cause",
            FixStep::with(
                "If its log does not show what it waits for, restart it",
                crate::check::advice::restart(&view.layout.kubelet.unit),
            ),
        ),
        (None, None) => (
            "a call to the runtime hangs, and nodeready does not know the cause",
            FixStep::with(
                "Find the runtime's plugin or program that hangs",
                format!("systemctl status {}", shell_word(&view.layout.runtime.unit)),
            ),
        ),
    };
    let finding =
        Finding::new(status, Some(reason), format!("{what}: {why}")).quoting(error.map(errors::unwrapped)).fix(fix);
    let finding = if known.is_none() && error.is_some_and(errors::may_be_remote) {
        finding.in_cluster().suspects(Parts::API)
    } else {
        finding
    };
    let finding = finding
        .suspects(Parts::CONTAINERS.and(Parts::INOTIFY))
        .suspects_if(is_before_runtime, Parts::API.and(Parts::REGISTRATION));
    match kind {
        Kind::PodNetworkSandbox => {
            finding.suspects(Parts::POD_NETWORK.and(Parts::NETWORK_AGENT)).breaks(Parts::POD_NETWORK)
        }
        _ => finding,
    }
}

/// A failure whose pods are gone, as after a drain, or that of a canary.
fn remembered(view: &View<'_>) -> Option<Finding> {
    let failure = view.history.starts.failure.as_ref()?;
    let (error, retry) =
        (failure.error.as_deref(), FixStep::with("Then start a test pod", "sudo nodeready check --canary"));
    let finding = describe(view, failure.kind, error, failure.is_before_runtime, Status::Fail);
    if failure.uid.is_none() && !view.clock.has_lasted(failure.seen, CANARY_HOLD) {
        // That kind was started without a kubelet.
        let innocent = if failure.kind == Kind::HostNetworkSandbox { Parts::KUBELET } else { Parts::NONE };
        return Some(
            Finding { suspects: finding.suspects.without(innocent), ..finding }
                .evidence("a canary has failed")
                .since(failure.at)
                .fix(retry),
        );
    }
    let warning = Finding::warn(
        Reason::StartsUnproven,
        "the last pod that tried could not start here, and none has started since",
    );
    Some(
        Finding { fix: finding.fix, quotes: finding.quotes, ..warning }
            .evidence(format!("at that time {}", finding.summary))
            .fix(retry),
    )
}
