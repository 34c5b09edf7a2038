//! The API server, the controller manager and the scheduler of this host.

use super::container::unknown_flag;
use super::view::{read_journal, restart};
use super::{Finding, Parts, Reason, Status, View, static_pod, unit};
use crate::base::text::mentions;
use crate::facts::layout::Component;
use crate::facts::{Fact, Reply};

pub fn apiserver(view: &View<'_>) -> Vec<Finding> {
    judge(
        view,
        "kube-apiserver",
        view.layout.apiserver.as_ref(),
        &view.facts.apiserver,
        [Parts::APISERVER, Parts::ETCD],
    )
    .into()
}

pub fn controller_manager(view: &View<'_>) -> Vec<Finding> {
    let component = view.layout.controller_manager.as_ref();
    judge(
        view,
        "kube-controller-manager",
        component,
        &view.facts.controller_manager,
        [Parts::CONTROLLER_MANAGER, Parts::API],
    )
    .into()
}

pub fn scheduler(view: &View<'_>) -> Vec<Finding> {
    judge(view, "kube-scheduler", view.layout.scheduler.as_ref(), &view.facts.scheduler, [Parts::SCHEDULER, Parts::API])
        .into()
}

fn judge(
    view: &View<'_>,
    name: &str,
    component: Option<&Component>,
    fact: &Fact<Reply>,
    [part, needs]: [Parts; 2],
) -> Finding {
    let Some(component) = component else {
        return Finding::skip(format!("this host runs no {name}"));
    };
    let health = health(view, name, component, fact, needs);
    let Some(unit) = &component.unit else { return health };
    match (unit::owner(view, unit), unit::judge(view, unit)) {
        (Some(owner), _) if owner != part => health.suspects(owner),
        (_, state) if state.status == Status::Fail && unit::tells_of_death(&state) => {
            unit::with_contents(view, unit, death(name, component, state, needs))
        }
        (_, state)
            if state.status == Status::Fail || (state.status == Status::Warn && health.status == Status::Pass) =>
        {
            unit::with_contents(view, unit, state)
        }
        _ => health,
    }
}

fn death(name: &str, component: &Component, state: Finding, needs: Parts) -> Finding {
    let Some(flag) = state.quotes.iter().find_map(|line| unknown_flag(line)) else { return state.suspects(needs) };
    let unit = component.unit.as_deref().unwrap_or(name);
    Finding::fail(Reason::UnknownFlag, format!("{unit} exits because {name} has no flag --{flag}"))
        .fix(format!("Correct or remove --{flag} in {}", component.flag_file.as_deref().unwrap_or(unit)))
        .fix(restart(unit))
        .evidence_from(&state.evidence)
        .quoting(&state.quotes)
}

fn health(view: &View<'_>, name: &str, component: &Component, fact: &Fact<Reply>, needs: Parts) -> Finding {
    let Component { endpoint, pod, unit, .. } = component;
    let log = match (pod, unit) {
        (None, Some(unit)) => format!("See why: {}", read_journal(unit)),
        (Some(pod), _) => format!("See why: {}", static_pod::read_log(view, pod)),
        (None, None) => format!("See why in {name}'s log"),
    };
    let reply = view.current(fact);
    let health = match &reply {
        Ok(reply) if reply.code == 200 => Finding::pass(format!("{} answers ok", reply.url)),
        Ok(reply) if matches!(reply.code, 401 | 403) => {
            // An API server refuses everyone until it has read its roles from etcd.
            Finding::unknown(format!("{name} does not let this host read {}", reply.url)).suspects(needs)
        }
        Ok(reply) => {
            let only_etcd_helps =
                needs != Parts::ETCD || mentions(&reply.complaints.concat(), &["etcd", "informer", "poststarthook"]);
            Finding::fail(Reason::Unhealthy, format!("{name} is not ready at {}", reply.url))
                .evidence_from(&reply.complaints)
                .fix(&log)
                .suspects(if only_etcd_helps { needs } else { Parts::NONE })
                .suspects(if mentions(&reply.complaints.concat(), &["shutdown"]) {
                    static_pod::suspects_of(pod.as_ref())
                } else {
                    Parts::NONE
                })
        }
        Err(error) => match static_pod::silent(name, &endpoint.url, error, &log) {
            finding if finding.reason == Some(Reason::TlsFailed) => finding,
            finding => finding.suspects(needs).suspects(static_pod::suspects_of(pod.as_ref())),
        },
    };
    match pod.as_ref().and_then(|pod| static_pod::judge(view, pod, reply.is_ok())) {
        // The kubelet kills a component whose liveness probe fails for want of what it needs.
        Some(finding) if finding.reason == Some(Reason::NotRunning) => finding.suspects(needs),
        Some(finding) if finding.status == Status::Fail || health.status == Status::Pass => finding,
        _ => health,
    }
}
