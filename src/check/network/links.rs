//! Whether the links and routes that the node and its running pods use are there and up.

use std::net::IpAddr;

use super::{mtu, network, require_links, routing, tunnels};
use crate::base::Stage;
use crate::base::text::{list, shell_word};
use crate::check::{Check, Confirm, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::links::{Link, Links, PodLink, Route};
use crate::facts::network::Cni;
use crate::facts::slots;

pub(super) const FIX_LIMIT: usize = 5;

pub const LINKS: Check = Check {
    id: "network.links",
    title: "The links and routes of the node and its pods are there and up",
    why: "Pods stay Running when their bridge or route is gone. Links that nothing uses, and a pod's own end, do not count. The link with the Node's first InternalIP of each family must be up. An address that no link has only warns if a link has another of the Node's, or if the Node has a providerID, since a cloud may translate it. The bridge needs its address and route while pods are attached, and the tunnel to other nodes must be up. A tunnel that was set up since the boot must keep its address, and a VXLAN that has peers its routes. The kernel is asked for its route to each pod, and from a pod to other nodes' pods. A pod's link, found in /var/lib/cni/results, must be on the bridge, or have its route under ptp, Calico and the AWS VPC CNI. A missing address or route, and a fault of a pod's link, fail once they have lasted 10 s.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::POD_TRAFFIC,
    reasons: &[
        Reason::LinkDown,
        Reason::AddressMissing,
        Reason::PodDetached,
        Reason::RouteMissing,
        Reason::TunnelMissing,
        Reason::RouteOverridden,
        Reason::RuleMissing,
        Reason::MtuTooLarge,
    ],
    judge,
};

fn judge(view: &View<'_>) -> Findings {
    require_links(view)?;
    let links = view.value(&slots::LINKS, "the links and routes").map_err(|it| it.suspects(Parts::FILESYSTEM))?;
    let cni = &network(view)?.cni;
    let pods: Vec<(&PodLink, &Link)> =
        running(view, links).filter_map(|pod| Some((pod, links.at(pod.link)?))).collect();
    let mut findings = of_node(view, links);
    findings.extend(tunnels::judge(view, links, cni));
    match &cni.bridge_name {
        Some(bridge) => findings.extend(bridged(view, links, cni, bridge, &pods)),
        None if cni.is_routed() => findings.extend(routed(links, &pods)),
        None => {}
    }
    findings.extend(routing::judge(view, links, cni));
    findings.extend(mtu::judge(view, links, cni));
    findings.push(Finding::pass("the links that the node and its pods use are up"));
    Ok(findings)
}

pub(super) fn running<'a>(view: &View<'_>, links: &'a Links) -> impl Iterator<Item = &'a PodLink> {
    links.pods.iter().filter(|pod| is_running(view, pod))
}

/// An agent may take the route of a pod that ends before its link goes.
fn is_running(view: &View<'_>, link: &PodLink) -> bool {
    let Some((namespace, name)) = link.pod.split_once('/') else { return false };
    // The list holds only the pods that matter to other checks, among them all that start or end.
    let mut pods = view.last(&slots::PODS).into_iter().flatten();
    !pods.any(|pod| pod.name == name && pod.namespace == namespace && (pod.phase != "Running" || pod.is_over()))
}

pub(super) fn set_up(link: &Link) -> String {
    format!("ip link set {} up", shell_word(&link.name))
}

pub(super) fn node_addresses<'a>(view: &View<'a>) -> &'a [IpAddr] {
    view.last_node().and_then(|node| node.addresses.as_deref()).unwrap_or_default()
}

/// A cloud lists the addresses of every card, so only the first of each family counts.
fn of_node(view: &View<'_>, links: &Links) -> Vec<Finding> {
    let all = node_addresses(view);
    let firsts = [all.iter().find(|it| it.is_ipv4()), all.iter().find(|it| it.is_ipv6())].into_iter().flatten();
    let finding = |address: &IpAddr| match links.holding(*address) {
        Some(link) => uplink_down(link, address),
        None => {
            let finding = Finding::fail(Reason::AddressMissing, format!("no link has the node's address {address}"))
                .fix_with("Give the address back to its link. If the host has a new one, correct the kubelet's --node-ip and restart it", "ip -br address");
            // A cloud may translate it, and with the other family the node is still reached.
            let may_be_meant = view.last_node().is_some_and(|node| node.has_provider)
                || all.iter().any(|it| links.holding(*it).is_some());
            Some(if may_be_meant { finding.lowered() } else { finding.confirm(Confirm::LASTING) })
        }
    };
    firsts.filter_map(finding).map(|it| it.breaks(Parts::UPLINK.and(Parts::POD_TRAFFIC))).collect()
}

fn uplink_down(link: &Link, address: &IpAddr) -> Option<Finding> {
    let down = |state| {
        Finding::fail(Reason::LinkDown, format!("{}, which has the node's address {address}, {state}", link.name))
    };
    if !link.is_up {
        return Some(down("is down").run(set_up(link)));
    }
    let show = format!("ip -d link show {}", shell_word(&link.name));
    (!link.has_carrier)
        .then(|| down("has no carrier").fix_with("Check its cable, its switch port or the links below it", show))
}

fn bridged(view: &View<'_>, links: &Links, cni: &Cni, name: &str, pods: &[(&PodLink, &Link)]) -> Vec<Finding> {
    // The config may have changed since a pod was made.
    let subnets = cni.subnets();
    let is_ours = |pod: &PodLink| pod.addresses.iter().any(|it| subnets.iter().any(|subnet| subnet.contains(it)));
    let is_routed = |link: &Link| links.routes.iter().any(|route| route.link == link.index);
    let pods: Vec<_> =
        pods.iter().copied().filter(|(pod, link)| (subnets.is_empty() || is_ours(pod)) && !is_routed(link)).collect();
    let Some(bridge) = links.named(name) else {
        let cut_off: Vec<&PodLink> =
            pods.iter().filter(|(_, link)| link.master.is_none()).map(|(pod, _)| *pod).collect();
        return (!cut_off.is_empty()).then(|| bridge_gone(view, name, &cut_off)).into_iter().collect();
    };
    let has_ports = links.links.iter().any(|link| link.master == Some(bridge.index) && link.kind == "veth");
    if !bridge.is_up && has_ports {
        let summary = format!("the running pods are cut off, since their bridge {name} is down");
        return vec![Finding::fail(Reason::LinkDown, summary).run(set_up(bridge))];
    }
    let attach = |link: &Link| format!("ip link set {} master {} up", shell_word(&link.name), shell_word(name));
    let detached: Vec<_> = pods
        .iter()
        .filter(|(_, link)| link.master.is_none() || !link.is_up)
        .map(|(pod, link)| (*pod, attach(link)))
        .collect();
    let summary = format!("running pods are cut off, since their links are down or not attached to {name}");
    of_pods(Reason::PodDetached, &summary, &detached)
        .into_iter()
        .chain(gateway(links, cni, bridge).filter(|_| has_ports))
        .collect()
}

fn bridge_gone(view: &View<'_>, bridge: &str, pods: &[&PodLink]) -> Finding {
    let summary = format!("the running pods are cut off, since their bridge {bridge} is gone");
    restart_pods(view, Finding::fail(Reason::PodDetached, summary).evidence(named(pods)))
}

/// Only the cluster knows which pods would be made again, and a drain asks it.
pub(super) fn restart_pods(view: &View<'_>, finding: Finding) -> Finding {
    let (kubectl, node) = (view.kubectl(), shell_word(&view.layout.node));
    finding
        .fix(FixStep::destructive(
            "Drain the node, so that its pods start again with a new network",
            "it ends them, but refuses if a pod or its data would be lost",
            format!("{kubectl} drain {node} --ignore-daemonsets"),
        ))
        .fix("Restart the pods that it leaves, such as those of DaemonSets")
        .fix_with("Then let pods come back", format!("{kubectl} uncordon {node}"))
}

pub(super) fn named(pods: &[&PodLink]) -> String {
    let names: Vec<&str> = pods.iter().take(FIX_LIMIT).map(|pod| pod.pod.as_str()).collect();
    let more = if pods.len() > FIX_LIMIT { format!(", of {} in all", pods.len()) } else { String::new() };
    format!("the pods are {}{more}", list(&names))
}

fn gateway(links: &Links, cni: &Cni, bridge: &Link) -> Option<Finding> {
    let gateway: ipnet::IpNet = cni.bridge.as_ref()?.gateway.parse().ok()?;
    let (name, word, subnet) = (&bridge.name, shell_word(&bridge.name), gateway.trunc());
    let lasting =
        |reason, summary: String, cure: String| Finding::fail(reason, summary).run(cure).confirm(Confirm::LASTING);
    // An address of another range is for `network.plugins`.
    if bridge.addresses.iter().all(|it| it.addr().is_ipv6()) {
        let summary =
            format!("the running pods have no gateway, since their bridge {name} has lost the address {gateway}");
        return Some(lasting(Reason::AddressMissing, summary, format!("ip address add {gateway} dev {word}")));
    }
    let has_route = links.routes.iter().any(|route| route.link == bridge.index && route.to.contains(&subnet));
    (bridge.addresses.contains(&gateway) && !has_route && !links.has_more_routes).then(|| {
        let summary = format!("nothing reaches the running pods, since the route to {subnet} through {name} is gone");
        lasting(Reason::RouteMissing, summary, format!("ip route replace {subnet} dev {word} src {}", gateway.addr()))
    })
}

fn routed(links: &Links, pods: &[(&PodLink, &Link)]) -> Vec<Finding> {
    let (mut down, mut unrouted) = (Vec::new(), Vec::new());
    for &(pod, link) in pods.iter().filter(|(_, link)| link.master.is_none()) {
        let is_its = |route: &&Route| pod.links().any(|link| link == route.link);
        let has_route = |address: &IpAddr| links.routes.iter().filter(is_its).any(|it| it.to.contains(address));
        let add = |(index, address): (usize, &IpAddr)| {
            let own = pod.links().nth(index).filter(|_| pod.links().count() == pod.addresses.len());
            format!(
                "ip route replace {address} dev {}",
                shell_word(&own.and_then(|it| links.at(it)).unwrap_or(link).name)
            )
        };
        let missing: Vec<String> = pod.addresses.iter().enumerate().filter(|(_, it)| !has_route(it)).map(add).collect();
        if !link.is_up {
            down.push((pod, [&[set_up(link)], &missing[..]].concat().join(" && ")));
        } else if link.has_carrier && !missing.is_empty() && !links.has_more_routes {
            // Without a carrier the pod has set its own end down, and an agent then takes the route.
            unrouted.push((pod, missing.join(" && ")));
        }
    }
    let down = of_pods(Reason::PodDetached, "running pods are cut off, since their links are down on the host", &down);
    let unrouted =
        of_pods(Reason::RouteMissing, "nothing reaches some running pods, since their routes are gone", &unrouted);
    down.into_iter().chain(unrouted.map(|it| it.suspects(Parts::NETWORK_AGENT))).collect()
}

/// Each pod comes with the command that connects it again. It fails once it has lasted, since pods come and go.
pub(super) fn of_pods(reason: Reason, summary: &str, pods: &[(&PodLink, String)]) -> Option<Finding> {
    let names = named(&pods.iter().map(|(pod, _)| *pod).collect::<Vec<_>>());
    let finding = Finding::fail(reason, summary).evidence(names).confirm(Confirm::LASTING);
    let finding = pods.iter().take(FIX_LIMIT).fold(finding, |finding, (_, command)| finding.run(command));
    (!pods.is_empty()).then(|| {
        finding.fix("Or drain the node. See whether the host's network service manages their links, which it must not")
    })
}
