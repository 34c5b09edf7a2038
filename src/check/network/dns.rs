//! Whether pods are given a DNS server, and whether it answers.

use super::require_links;
use super::services::{in_cluster, restart_proxy};
use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::kubelet::{CLUSTER_DNS, CLUSTER_DOMAIN};
use crate::facts::services::{DnsAnswer, DnsServer, Service};
use crate::facts::slots;

pub const DNS: Check = Check {
    id: "network.dns",
    title: "The kubelet has a clusterDNS, which answers over UDP and TCP",
    why: "Pods start without it, and find no Service by name. This is the host's way to it, and not a pod's. The fault is the cluster's if the DNS has no ready pod or answers with an error. It is this node's if a DNS pod answers only at its own address, or if no ready pod answers. While the address has never answered, it is skipped if no Service has that address or there is no kube-proxy.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::ClusterDnsUnset, Reason::DnsDown, Reason::DnsUnreachable],
    judge,
};

fn judge(view: &View<'_>) -> Findings {
    require_links(view)?;
    let (kubelet, settings) = (&view.layout.kubelet, view.kubelet_settings());
    if view.last(&slots::LINKS).is_none()
        || !kubelet.joined
        || kubelet.standalone
        || !view.kubelet_is_configured()
        || settings.odd.iter().any(|it| it == CLUSTER_DNS.name)
    {
        return Finding::skip("the kubelet's clusterDNS is not known, or it is in no cluster").into();
    }
    if !settings.list(&CLUSTER_DNS).iter().any(|server| server.parse::<std::net::IpAddr>().is_ok()) {
        let finding = Finding::warn(
            Reason::ClusterDnsUnset,
            "the kubelet has no clusterDNS address, so new pods find no Service by name",
        );
        let finding = finding.fix_with(
            "Find the address of the cluster's DNS",
            format!("{} -n kube-system get service -l k8s-app=kube-dns", view.kubectl()),
        );
        return view.fix_by_setting(finding, &CLUSTER_DNS, "that address").into();
    }
    match &in_cluster(view, &slots::DNS, "the cluster's DNS")?[..] {
        [] => Finding::skip("the kubelet's clusterDNS has just changed").into(),
        servers => Ok(servers.iter().map(|server| of_server(view, server)).collect()),
    }
}

fn fix_dns(view: &View<'_>, finding: Finding) -> Finding {
    finding
        .fix_with(
            "See why in the DNS's pods",
            format!("{} -n kube-system describe pods -l k8s-app=kube-dns", view.kubectl()),
        )
        .in_cluster()
}

fn of_server(view: &View<'_>, server: &DnsServer) -> Finding {
    let DnsServer { address, question, udp, tcp, .. } = server;
    if server.works() {
        return Finding::pass(format!("{address} answers for {question} over UDP and TCP"));
    }
    let errors = || [udp, tcp].into_iter().filter_map(|answer| answer.as_ref().err());
    if let Some(ours) = errors().find(|error| error.kind.is_ours() && error.kind != crate::facts::ErrorKind::Denied) {
        return Finding::unavailable("the cluster's DNS", ours);
    }
    let finding = match [udp, tcp].into_iter().flatten().find(|answer| **answer != DnsAnswer::Found) {
        Some(DnsAnswer::Error(code)) => {
            fix_dns(view, Finding::warn(Reason::DnsDown, format!("the cluster's DNS at {address} answers with {code}")))
        }
        Some(_) => {
            let finding =
                Finding::warn(Reason::ClusterDnsUnset, format!("the DNS at {address} does not know {question}"));
            let finding = finding.fix("See that clusterDNS is the cluster's own DNS");
            view.fix_by_setting(finding, &CLUSTER_DOMAIN, "the domain that it serves")
        }
        None => silent(view, server),
    };
    let is_symptom = finding.reason == Some(Reason::DnsUnreachable) && finding.scope == crate::check::Scope::Host;
    finding.evidence_from(errors().map(|error| &error.detail)).symptom_if(is_symptom)
}

fn silent(view: &View<'_>, server: &DnsServer) -> Finding {
    let address = server.address;
    let over = match (&server.udp, &server.tcp) {
        (Ok(_), _) => " over TCP",
        (_, Ok(_)) => " over UDP",
        _ => "",
    };
    let is_local =
        view.last(&slots::LINKS).and_then(|links| links.holding(address)).is_some_and(|link| link.name != "kube-ipvs0")
            || matches!(address, std::net::IpAddr::V4(address) if address.is_link_local());
    let unreachable = |summary: String| Finding::warn(Reason::DnsUnreachable, summary);
    match (server.own_service(), &server.service) {
        _ if is_local => unreachable(format!("this node's own DNS cache at {address} does not answer{over}"))
            .fix("Restart the DNS cache's pod on this node, such as node-local-dns"),
        (Some(Service { name, endpoints: Some(Ok(ready)), .. }), _) if ready.is_empty() => {
            fix_dns(view, Finding::warn(Reason::DnsDown, format!("the cluster's DNS is down: its Service {name} has no ready pod")))
        }
        (Some(_), _) if !view.host_has_proxy() && !server.has_worked => Finding::skip("no proxy is known to serve Services to the host itself"),
        (Some(_), _) if server.pod_answers == Some(true) => {
            restart_proxy(view, unreachable(format!("this node reaches the DNS's pods, but not their Service's address {address}{over}")))
        }
        (Some(service), _) if service.has_endpoints() => unreachable(format!("the cluster's DNS has ready pods, and this node reaches neither them nor {address}{over}"))
            .fix("If other nodes reach it, restart the network plugin's pod on this node, and check the routes and firewalls between the nodes")
            .fix("Or, if none does, restart the DNS's pods"),
        (Some(_), _) => unreachable(format!("the cluster's DNS at {address} does not answer{over}")).fix("See whether other nodes reach it").in_cluster(),
        (None, Some(usual)) => {
            let summary = format!("the kubelet's clusterDNS {address} does not answer{over}, and the cluster's DNS is at {}", usual.address);
            view.fix_by_setting( Finding::warn(Reason::ClusterDnsUnset, summary), &CLUSTER_DNS, &usual.address.to_string())
        }
        (None, None) if server.has_worked => fix_dns(view, Finding::warn(Reason::DnsDown, format!("the DNS at {address} no longer answers, and no Service has that address"))),
        (None, None) => Finding::skip(format!("the cluster has no DNS yet: no Service has the address {address}")),
    }
}
