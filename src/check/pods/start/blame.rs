//! Says for each pod that has not started whose fault that is.

use serde::{Deserialize, Serialize};

use super::tries::Health;
use super::waiting::Waiting;
use super::{SUBJECT, assess, errors, own_errors, room, words};
use crate::base::text::shell_word;
use crate::check::{Finding, FixStep, Scope, Status, Unknown, View, pods};
use crate::facts::needs::Need;
use crate::facts::registries::registry_of;
use crate::facts::slots;
use crate::facts::starts::Step;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Node,
    Pod,
    Cluster,
    Unknown,
}

impl From<Scope> for Fault {
    fn from(scope: Scope) -> Fault {
        if scope == Scope::Host { Fault::Node } else { Fault::Cluster }
    }
}

pub struct Blame {
    /// As `namespace/name`.
    pub pod: String,
    pub step: Step,
    pub fault: Fault,
    /// Its onset is when the pod came to that step, and its quote the pod's error.
    pub finding: Finding,
    /// What it needs of the node at that step.
    pub needs: Vec<Need>,
}

/// Of every pod, or of the one with that name.
pub fn blame_pods(view: &View<'_>, only: Option<&str>) -> Result<Vec<Blame>, Unknown> {
    if view.last(&slots::PODS).is_none() {
        view.pods().map_err(|error| pods::unlisted(&error))?;
    }
    let starts = view.last(&slots::STARTS).map_or_else(|| view.recent(&slots::STARTS, SUBJECT), Ok)?;
    let (pods, health) = assess(view, Some(starts));
    let broken =
        if let Health::Broken(last) = health { Some((last, words::of_node(view, &last, Status::Fail))) } else { None };
    let turns_away = room::turns_away(view, &pods).is_some();
    let blame = |pod: &Waiting<'_>| {
        let is_hit = |step| step == pod.step && pod.role.is_some() && !pod.is_cleared(view);
        // Words that the canary's error has too are not the pod's own.
        let of_node = broken.as_ref().and_then(|(last, _)| last.error()).unwrap_or_default();
        let (fault, finding) = match (own_errors::find(pod).filter(|own| !own.fits(of_node)), &broken) {
            (Some(own), _) => (own.fault, said(own.summary(pod.error.map_or("", |it| it.text))).fix(own.fix)),
            (_, Some((last, finding))) if is_hit(last.step) => (finding.scope.into(), finding.clone()),
            _ => unexplained(view, pod, turns_away),
        };
        let call =
            pod.silent_from.filter(|_| pod.error.is_none()).and_then(|from| words::hanging_call(view, pod.step, from));
        let finding = Finding { quotes: Vec::new(), evidence: Vec::new(), ..finding }
            .evidence_from(call.map(|call| words::has_run(view, call)))
            .quoting(pod.error.map(|error| errors::unwrapped(error.text)))
            .suspects_if(pod.role.is_some(), words::needs(pod.step, pod.kind))
            .since(pod.since);
        Blame { pod: pod.name.clone(), step: pod.step, fault, finding, needs: needs(view, pod) }
    };
    Ok(pods.iter().filter(|pod| only.is_none_or(|name| name == pod.name)).map(blame).collect())
}

fn needs(view: &View<'_>, pod: &Waiting<'_>) -> Vec<Need> {
    let Some(request) = pod.request else { return Vec::new() };
    let is_at_step = |need: &Need| match need {
        Need::CsiDriver(_) | Need::MountHelper(_) => pod.step == Step::Volumes,
        Need::Directory(_) | Need::MountPropagation => matches!(pod.step, Step::Volumes | Step::Container),
        Need::Device(_) => matches!(pod.step, Step::Kubelet | Step::Container),
        Need::RuntimeHandler(_) => matches!(pod.step, Step::Sandbox | Step::Container),
        Need::Registry(_) | Need::PullQueue => false,
    };
    let failed = request.containers.iter().filter(|it| it.pull_error.is_some());
    let registries = failed.map(|it| Need::Registry(registry_of(&it.image).to_owned()));
    let turn = (pod.step == Step::Image && pod.error.is_none()).then_some(Need::PullQueue);
    request
        .uses
        .resolved(view.last(&slots::LOOKUPS))
        .into_iter()
        .filter(is_at_step)
        .chain(registries)
        .chain(turn)
        .collect()
}

fn said(summary: impl AsRef<str>) -> Finding {
    Finding::new(Status::Warn, None, summary)
}

fn unexplained(view: &View<'_>, pod: &Waiting<'_>, turns_away: bool) -> (Fault, Finding) {
    let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
    let describe = format!("{} -n {} describe pod {}", view.kubectl(), shell_word(namespace), shell_word(name));
    let events = FixStep::with("Read its events", describe);
    let summary = match (pod.step, pod.role, pod.error.is_some()) {
        (Step::Kubelet, None, _) => {
            let finding = said(format!("the kubelet has turned it away ({})", pod.reason.unwrap_or_default()));
            return (if turns_away { Fault::Node } else { Fault::Unknown }, finding.fix(events));
        }
        (Step::Volumes, None, true) => "one of its own volumes cannot be mounted",
        (Step::Volumes, None, false) => "it waits for one of its own volumes",
        (Step::Image, None, true) => "its image cannot be pulled",
        (Step::Image, None, false) => "it waits for its image",
        (Step::Container, None, _) => "it waits for its init containers",
        (Step::Sandbox, None, _) => "it has no sandbox yet",
        _ if pod.is_cleared(view) => {
            return (Fault::Pod, said("a canary gets through this step, and this pod does not").fix(events));
        }
        (.., true) if pod.is_alone(view) => {
            return (Fault::Pod, said("other pods get through this step, and this one does not").fix(events));
        }
        (.., true) => "it fails at this step, and no canary has shown yet whether others would",
        (.., false) => "this step is under way",
    };
    let canary = pod.role.map(|_| FixStep::with("Or see whether a test pod starts", "sudo nodeready check --canary"));
    (Fault::Unknown, canary.into_iter().fold(said(summary).fix(events), Finding::fix))
}
