//! Whether Services answer to a canary.

use std::net::IpAddr;

use super::nat::{lacking_masquerading, unmasqueraded};
use super::routing::overridden_to_other_nodes;
use super::services::restart_proxy;
use crate::base::Stage;
use crate::base::text::list;
use crate::check::pods::start::CANARY_HOLD;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::services::{DnsServer, Service};
use crate::facts::{Facts, slots};

pub const POD_TRAFFIC: Check = Check {
    id: "network.pod-traffic",
    title: "A canary reaches the kubernetes Service and DNS",
    why: "Only a pod's own connection proves its whole way. A canary tries for 12 s, where a proxy and endpoints exist. A NetworkPolicy, or some versions of Cilium, can stop only the canary. So it fails only if the host does not reach that Service either, an earlier canary did, or another check has a cause. A failure counts until the next canary, and for 10 min at most.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::PodCannotConnect],
    judge: pod_traffic,
};

/// What a canary has to try besides the Services, to decide a symptom.
#[derive(Default)]
pub struct Doubts {
    pub masquerading: bool,
    /// The first addresses in the range of another node, to which a policy rule has another way.
    pub other_node: Vec<IpAddr>,
}

impl Doubts {
    pub fn of(facts: &Facts) -> Doubts {
        let Some((links, network)) = facts.links.known().zip(facts.network.known()) else { return Doubts::default() };
        let range = overridden_to_other_nodes(links).map(|(_, usual)| usual.to).next();
        Doubts {
            masquerading: facts
                .firewall
                .known()
                .is_some_and(|it| !lacking_masquerading(links, &network.cni, it).is_empty()),
            // Flannel gives the very first to the tunnel.
            other_node: range.iter().flat_map(|it| [it.network()].into_iter().chain(it.hosts().take(2))).collect(),
        }
    }
}

fn pod_traffic(view: &View<'_>) -> Findings {
    let (past, untried) = (&view.history.starts, || Finding::skip("no canary has tried a Service lately").into());
    let Some((ended, traffic)) = past.traffic.as_ref().filter(|(_, it)| !it.tried.is_empty()) else { return untried() };
    let failed: Vec<&Service> = traffic.failures().map(|(service, _)| service).collect();
    let is_proven = failed.iter().any(|it| past.reached.contains(&it.name) || fails_from_host(view, it));
    let is_old = view.clock.has_lasted(*ended, CANARY_HOLD);
    if is_old && !is_proven {
        return untried();
    }
    if failed.is_empty() {
        let reached: Vec<&String> = traffic.tried.iter().map(|(service, _)| &service.name).collect();
        return Finding::pass(format!("a canary reached {}", list(&reached))).into();
    }
    let names = list(&failed.iter().map(|it| format!("{} at {}", it.name, it.address)).collect::<Vec<_>>());
    let kind = if failed[0].endpoints.is_some() { "the Service " } else { "" };
    let finding = Finding::fail(Reason::PodCannotConnect, format!("a new pod cannot reach {kind}{names}"))
        .evidence_from(traffic.failures().map(|(_, error)| &error.detail))
        .suspects(Parts::POD_TRAFFIC.and(Parts::SYSTEM_PODS).and(Parts::NETWORK_AGENT).and(Parts::API));
    let finding = match (is_proven, is_old) {
        (true, false) => finding.since(view.clock.date_of(*ended)),
        (true, true) => finding.lowered().symptom_if(true),
        _ if failed.len() < traffic.tried.len() => finding.symptom_if(true),
        _ => {
            let may_deny_canary = view.last(&slots::NETWORK).is_none_or(|it| it.cni.uses(&["cilium-cni"]));
            let suspects = if may_deny_canary { Parts::NONE } else { Parts::POD_TRAFFIC };
            Finding { suspects, ..finding }
                .symptom_if(true)
                .evidence("no canary has reached it before, so perhaps only canaries cannot")
        }
    };
    // DNS pods that do not answer at their own addresses may be the same for every node.
    let is_dns_silent = |it: &&Service| dns_server(view, it).is_some_and(|server| server.pod_answers == Some(false));
    let finding = if failed.iter().all(is_dns_silent) { finding.in_cluster() } else { finding };
    let finding = match failed.iter().any(|it| fails_from_host(view, it) && !is_dns_silent(it)) {
        true => restart_proxy(view, finding.evidence("the host itself does not reach it either")),
        false if is_unmasqueraded(view, &failed) => finding
            .evidence("the host reaches it, and no rule masquerades the pods' packets")
            .fix("Masquerade what pods send out of the cluster, or give the API server's network a route to the pods"),
        false => finding.fix(
            "Restart the network plugin's pod on this node. See that pods get a default route, and that no NetworkPolicy closes kube-system",
        ),
    };
    finding.fix_with("Then try again", "sudo nodeready check --canary").into()
}

/// Only the API server is outside the pod network.
fn is_unmasqueraded(view: &View<'_>, failed: &[&Service]) -> bool {
    let is_api =
        |service: &&Service| view.last(&slots::SERVICES).is_some_and(|it| it.service.address == service.address);
    let known = view.last(&slots::LINKS).zip(view.last(&slots::NETWORK)).zip(view.last(&slots::FIREWALL));
    failed.iter().all(is_api)
        && known.is_some_and(|((links, it), firewall)| !unmasqueraded(links, &it.cni, firewall).is_empty())
}

fn dns_server<'a>(view: &View<'a>, service: &Service) -> Option<&'a DnsServer> {
    view.last(&slots::DNS)?.iter().find(|server| server.address == service.address)
}

fn fails_from_host(view: &View<'_>, service: &Service) -> bool {
    let of_api = view.last(&slots::SERVICES).filter(|it| it.service.address == service.address);
    let is_silent = of_api.is_some_and(|it| it.handshake.is_err())
        || dns_server(view, service).is_some_and(|it| it.udp.is_err() || it.tcp.is_err());
    is_silent && view.host_has_proxy()
}
