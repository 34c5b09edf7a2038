//! The API server, the controller manager and the scheduler of this host.

use crate::base::Stage;
use crate::base::text::{mentions, shell_word};
use crate::check::advice::{read_journal, restart};
use crate::check::certificates::judge_all;
use crate::check::container::unknown_flag;
use crate::check::{
    Check, Finding, Findings, FixStep, Importance, Parts, Reason, Status, View, applies, joined, static_pod, unit,
};
use crate::facts::layout::{Component, KUBELET};
use crate::facts::{Reply, Slot, slots};

pub const APISERVER: Check = Check {
    id: "control-plane.apiserver",
    title: "This host's API server is ready",
    why: "Behind a load balancer, a dead API server goes unnoticed until the next one stops.",
    stage: Stage::ControlPlane,
    importance: Importance::Essential,
    applies: applies::runs_apiserver,
    breaks: Parts::APISERVER,
    reasons: &joined::<19>(&[unit::REASONS, static_pod::REASONS]),
    judge: |view| {
        judge(view, "kube-apiserver", &view.layout.apiserver, &slots::APISERVER, [Parts::APISERVER, Parts::ETCD])
    },
};

pub const CONTROLLER_MANAGER: Check = Check {
    id: "control-plane.controller-manager",
    title: "This host's controller manager is healthy",
    why: "Without one, no pod is replaced and no Node's taint is lifted.",
    breaks: Parts::CONTROLLER_MANAGER,
    judge: |view| {
        let parts = [Parts::CONTROLLER_MANAGER, Parts::API];
        judge(view, "kube-controller-manager", &view.layout.controller_manager, &slots::CONTROLLER_MANAGER, parts)
    },
    ..APISERVER
};

pub const SCHEDULER: Check = Check {
    id: "control-plane.scheduler",
    title: "This host's scheduler is healthy",
    why: "Without one, every new pod stays Pending.",
    breaks: Parts::SCHEDULER,
    judge: |view| {
        judge(view, "kube-scheduler", &view.layout.scheduler, &slots::SCHEDULER, [Parts::SCHEDULER, Parts::API])
    },
    ..APISERVER
};

fn judge(
    view: &View<'_>,
    name: &str,
    component: &Option<Component>,
    slot: &Slot<Reply>,
    [part, needs]: [Parts; 2],
) -> Findings {
    let Some(component) = component else { return Finding::skip(format!("this host runs no {name}")).into() };
    let health = health(view, name, component, slot, needs);
    let Some(unit) = &component.unit else { return health.into() };
    let finding = match (unit::owner(view, unit), unit::judge(view, unit)) {
        (Some(owner), _) if owner != part => health.suspects(owner),
        (_, state) if unit::tells_of_death(&state) => {
            unit::with_contents(view, unit, death(view, name, component, state, needs))
        }
        (_, state) if matches!((state.status, health.status), (Status::Fail, _) | (Status::Warn, Status::Pass)) => {
            unit::with_contents(view, unit, state)
        }
        _ => health,
    };
    finding.into()
}

fn death(view: &View<'_>, name: &str, component: &Component, state: Finding, needs: Parts) -> Finding {
    let unit = component.unit.as_deref().unwrap_or(name);
    let Some(flag) = view.exit_message(unit).and_then(|it| unknown_flag(&it.line)) else {
        return state.suspects(needs);
    };
    Finding::fail(Reason::UnknownFlag, format!("{unit} exits because {name} has no flag --{flag}"))
        .fix(format!("Correct or remove --{flag} in {}", shell_word(component.flag_file.as_deref().unwrap_or(unit))))
        .run(restart(unit))
        .evidence_from(&state.evidence)
        .quoting(&state.quotes)
}

fn health(view: &View<'_>, name: &str, component: &Component, slot: &Slot<Reply>, needs: Parts) -> Finding {
    let Component { endpoint, pod, unit, .. } = component;
    let log = match (pod, unit) {
        (None, Some(unit)) => FixStep::with("See why", read_journal(unit)),
        (Some(pod), _) => FixStep::with("See why", static_pod::read_log(view, pod)),
        (None, None) => format!("See why in {name}'s log").into(),
    };
    let pod_parts = static_pod::suspects_of(pod.as_ref());
    let health = match view.answer(slot, &format!("{name}'s health")) {
        Err(unknown) => unknown.suspects(needs.and(pod_parts)).finding(),
        Ok(Ok(reply)) if reply.code == 200 => Finding::pass(format!("{} answers ok", reply.url)),
        Ok(Ok(reply)) if matches!(reply.code, 401 | 403) => {
            // An API server refuses everyone until it has read its roles from etcd.
            Finding::unknown(format!("{name} does not let this host read {}", reply.url)).suspects(needs)
        }
        Ok(Ok(reply)) => {
            let only_etcd_helps =
                needs != Parts::ETCD || mentions(&reply.complaints.concat(), &["etcd", "informer", "poststarthook"]);
            Finding::fail(Reason::Unhealthy, format!("{name} is not ready at {}", reply.url))
                .quoting(&reply.complaints)
                .fix(log.clone())
                .suspects_if(only_etcd_helps, needs)
                .suspects_if(mentions(&reply.complaints.concat(), &["shutdown"]), pod_parts)
        }
        Ok(Err(error)) => match static_pod::silent(name, &endpoint.url, &error, &log) {
            finding if finding.reason == Some(Reason::TlsFailed) => finding,
            finding => finding.suspects(needs.and(pod_parts)),
        },
    };
    match pod.as_ref().and_then(|pod| static_pod::judge(view, pod, view.if_current(slot).is_some())) {
        // The kubelet kills a component whose liveness probe fails for want of what it needs.
        Some(finding) if finding.reason == Some(Reason::NotRunning) => finding.suspects(needs),
        Some(finding) if finding.status == Status::Fail || health.status == Status::Pass => finding,
        _ => health,
    }
}

pub const CERTIFICATES: Check = Check {
    id: "control-plane.certificates",
    title: "The control plane's certificates are in date, on disk and as served",
    why: "They last a year under kubeadm, and a renewed file helps only once it is loaded.",
    stage: Stage::ControlPlane,
    importance: Importance::CanFail,
    applies: applies::runs_control_plane,
    breaks: Parts::CONTROL_PLANE_CERTIFICATES,
    reasons: &[Reason::Expired, Reason::ExpiresSoon],
    judge: certificates,
};

fn certificates(view: &View<'_>) -> Findings {
    let all = view.value(&slots::CERTIFICATES, "the certificates")?;
    Ok(judge_all(view, all.iter().filter(|certificate| certificate.usage.owner != KUBELET)))
}
