//! What the network's agents say of themselves.

use std::time::Duration;

use super::delete_pod;
use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::agents::Agent;
use crate::facts::cluster::Pod;
use crate::facts::{ErrorKind, slots};

/// An agent calls itself not ready while it starts.
const START: Duration = Duration::from_secs(60);

pub const AGENT: Check = Check {
    id: "network.agent",
    title: "The network's agents say that they are healthy",
    why: "An agent knows why it cannot do its work. Cilium, Calico's Felix, aws-node, Azure CNS, Flannel, kube-router, Antrea, Multus and NodeLocal DNSCache are asked at their usual endpoints, where those are on. Only a process of root's in the agent's pod is believed, or its program on the host. A bad answer warns from 60 s after the agent's start, and fails if a canary does.",
    stage: Stage::Node,
    importance: Importance::Explains,
    applies: applies::runs_pods,
    breaks: Parts::NETWORK_AGENT.and(Parts::POD_NETWORK).and(Parts::POD_TRAFFIC),
    reasons: &[Reason::Unhealthy, Reason::NotResponding],
    judge,
};

fn judge(view: &View<'_>) -> Findings {
    match view.if_probed(&slots::AGENTS, "the network's agents", false)? {
        Some(agents) if !agents.is_empty() => Ok(agents.iter().map(|agent| of_agent(view, agent)).collect()),
        _ => Finding::skip("no agent here has a health endpoint that nodeready knows").into(),
    }
}

fn of_agent(view: &View<'_>, agent: &Agent) -> Finding {
    let name = &agent.name;
    let pod = view.last(&slots::PODS).into_iter().flatten().find(|pod| Some(pod.full_name()) == agent.pod);
    let finding = match &agent.answer {
        _ if agent.is_well() => return Finding::pass(format!("{name} says that it is healthy")),
        Err(error) if error.kind == ErrorKind::Untrusted => return Finding::skip(&error.detail),
        _ if pod.and_then(Pod::last_start).is_some_and(|at| !view.clock.has_lasted(at, START)) => {
            return Finding::skip(format!("{name} is starting"));
        }
        Ok(reply) => {
            Finding::fail(Reason::Unhealthy, format!("the network's agent {name} says that it is not healthy"))
                .evidence(format!("{} answers {}", reply.url, reply.code))
                .quoting(&reply.complaints)
        }
        Err(error) => Finding::fail(Reason::NotResponding, format!("the network's agent {name} does not answer"))
            .with_error(error),
    };
    // It may be the same on every node, as with its pod in `pods.system`.
    let finding = finding.symptom_if(true).suspects(Parts::API).in_cluster();
    match pod.and_then(|pod| Some((pod, pod.containers.iter().find(|it| !it.finishes)?))) {
        Some((pod, container)) => finding
            .fix_with(
                "Fix what its answer and its log name",
                view.read_container_log(&pod.full_name(), &container.name),
            )
            .fix(delete_pod(view, pod, "If they name nothing, restart it")),
        None => finding.fix("Fix what its answer and its log name. If they name nothing, restart it"),
    }
}

/// What the agent in that pod gives as the reason why it is not healthy.
pub fn complaints_of<'a>(view: &View<'a>, pod: &Pod) -> impl Iterator<Item = &'a String> {
    let agents = view.last(&slots::AGENTS).into_iter().flatten();
    agents
        .filter(|it| it.pod == Some(pod.full_name()))
        .flat_map(|it| it.answer.iter().flat_map(|reply| &reply.complaints))
}

/// `result` is what it does when it starts.
pub(super) fn restart_agent(view: &View<'_>, finding: Finding, result: &str) -> Finding {
    let pods = view.last(&slots::PODS).into_iter().flatten();
    let agents: Vec<&Pod> = pods.filter(|pod| pod.is_network_agent() && !pod.is_over()).collect();
    let text = format!("Restart the network plugin's pod on this node, so that it {result}");
    finding.fix(match agents[..] {
        [only] => delete_pod(view, only, &text),
        [] => format!("Restart the service that runs the network plugin on this node, so that it {result}").into(),
        _ => text.into(),
    })
}
