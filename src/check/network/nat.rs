//! Whether the NAT rules send the pods' packets to the right pods, and let them out of the cluster.

use ipnet::IpNet;

use super::agent::restart_agent;
use super::firewall::{PROGRAMS, links_of_ends};
use super::links::{named, restart_pods};
use super::packet::{End, Packet};
use super::services::replace_proxy;
use super::{network, require_links};
use crate::base::Stage;
use crate::base::text::list;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::firewall::{Firewall, Nat};
use crate::facts::links::{Links, PodLink};
use crate::facts::network::Cni;
use crate::facts::{ErrorKind, slots};

pub const NAT: Check = Check {
    id: "network.nat",
    title: "The rules for Services are in one place, and pods are masqueraded",
    why: "Rules that kube-proxy has left in the other iptables back end send packets to pods that are gone. A reload of the firewall can remove the rule that lets pods out of the cluster. Masquerading is required only where the CNI config or Flannel's agent is set to it. Each warns, and fails if a canary's connection does. Only IPv4 is read.",
    stage: Stage::Node,
    importance: Importance::Explains,
    applies: applies::runs_pods,
    breaks: Parts::POD_TRAFFIC,
    reasons: &[Reason::StaleServiceRules, Reason::MasqueradingMissing],
    judge,
};

fn judge(view: &View<'_>) -> Findings {
    require_links(view)?;
    let cni = &network(view)?.cni;
    let Some((links, firewall)) = view.last(&slots::LINKS).zip(view.last(&slots::FIREWALL)) else {
        return Finding::skip("the firewall has not been read").into();
    };
    let nat = match &firewall.nat {
        Some(Ok(nat)) => nat,
        Some(Err(error)) if error.kind == ErrorKind::Missing => {
            return Finding::skip("the host has no program that lists the NAT rules").with_error(error).into();
        }
        Some(Err(error)) => {
            return Finding::nothing_to_probe("the NAT rules could not be read").with_error(error).into();
        }
        None => return Finding::skip("the NAT rules have not been read").into(),
    };
    let findings = stale_rules(view, nat).into_iter().chain(masquerading_missing(view, cni, links, firewall));
    Ok(findings
        .map(|it| it.symptom_if(true))
        .chain([Finding::pass("no NAT rule is known to be left over or missing")])
        .collect())
}

fn stale_rules(view: &View<'_>, nat: &Nat) -> Option<Finding> {
    let programs = Some(&nat.with_service_rules).filter(|it| !it.is_empty())?;
    let harm = "so Services may lead to pods that are gone";
    // kube-proxy's image takes the back end that the kubelet uses, and removes its own old rules when its mode changes.
    let stale = programs.iter().find(|it| it.starts_with("iptables-") && PROGRAMS.contains(&it.as_str()));
    let finding = match stale {
        Some(stale) => Finding::fail(
            Reason::StaleServiceRules,
            format!("{stale} holds old rules of kube-proxy, which now uses another back end, {harm}"),
        )
        .fix(FixStep::destructive(
            "Remove them",
            "if kube-proxy does use that back end, no Service works here until it has restarted",
            format!("{stale}-save | grep -v KUBE- | {stale}-restore"),
        )),
        None => Finding::fail(Reason::StaleServiceRules, format!("kube-proxy's rules are in two back ends, {harm}"))
            .fix_with(
                "See which mode kube-proxy has, and remove the rules of the other",
                "curl localhost:10249/proxyMode",
            ),
    };
    Some(replace_proxy(view, finding.evidence(format!("{} have rules for Services", list(programs)))))
}

/// Those that no rule can masquerade on their way out of the node.
pub fn unmasqueraded<'a>(links: &'a Links, cni: &Cni, firewall: &Firewall) -> Vec<&'a PodLink> {
    let Some(Ok(nat)) = &firewall.nat else { return Vec::new() };
    let (of_pods, outward) = links_of_ends(&[], links, cni);
    let is_unchanged = |pod: &&PodLink| {
        let addresses: Vec<IpNet> =
            pod.addresses.iter().filter(|it| nat.pods.contains(it)).map(|it| IpNet::from(*it)).collect();
        let (from, to) = (End { is_pod: true, links: &of_pods }, End { is_pod: false, links: &outward });
        let packet = Packet { pods: &addresses, is_routed: cni.is_routed(), from, to };
        !addresses.is_empty() && nat.tables.iter().all(|table| packet.passes_unchanged(table))
    };
    links.pods.iter().filter(is_unchanged).collect()
}

/// Those of them that the network plugin is set to masquerade.
pub fn lacking_masquerading<'a>(links: &'a Links, cni: &Cni, firewall: &Firewall) -> Vec<&'a PodLink> {
    unmasqueraded(links, cni, firewall).into_iter().filter(|pod| cni.agent_masquerades || pod.is_masqueraded).collect()
}

fn masquerading_missing(view: &View<'_>, cni: &Cni, links: &Links, firewall: &Firewall) -> Option<Finding> {
    let pods = Some(lacking_masquerading(links, cni, firewall)).filter(|pods| !pods.is_empty())?;
    let summary = "pods may reach nothing outside the cluster, since the rule that masquerades their packets is gone";
    let finding = Finding::fail(Reason::MasqueradingMissing, summary).evidence(named(&pods));
    Some(match cni.agent_masquerades {
        true => restart_agent(
            view,
            finding.evidence("Flannel's agent is set to masquerade, by FLANNEL_IPMASQ"),
            "adds the rule again",
        ),
        false => restart_pods(view, finding.evidence("the CNI plugin adds one for each new pod, by ipMasq")),
    })
}
