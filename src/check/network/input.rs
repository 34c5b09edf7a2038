//! The host's own ports that the pod network needs: the tunnel's, and those that serve a Service to pods.

use std::net::IpAddr;

use super::firewall::culprit;
use super::incoming::{Incoming, Sender};
use super::links::node_addresses;
use super::tunnels::{in_use, leads_to_other_nodes};
use crate::base::Url;
use crate::check::{Finding, Reason, View};
use crate::facts::firewall::Firewall;
use crate::facts::links::{Link, Links};
use crate::facts::network::Cni;
use crate::facts::services::DNS_PORT;
use crate::facts::slots;

/// Open vSwitch has one such link for all its tunnels, and makes and removes it as it needs.
const OF_OPEN_VSWITCH: [&str; 2] = ["genev_sys_", "vxlan_sys_"];

pub fn judge(view: &View<'_>, links: &Links, cni: &Cni, firewall: &Firewall) -> Vec<Finding> {
    let of_switch = links.links.iter().filter(|link| OF_OPEN_VSWITCH.iter().any(|it| link.name.starts_with(it)));
    let tunnels = in_use(view, links, cni).into_iter().chain(of_switch.filter(|_| !cni.passes_forward_hook()));
    let closed = tunnels.filter(|link| link.is_up).filter_map(|tunnel| closed_tunnel(view, links, firewall, tunnel));
    closed.chain(closed_to_pods(view, links, cni, firewall)).collect()
}

fn closed_tunnel(view: &View<'_>, links: &Links, firewall: &Firewall, tunnel: &Link) -> Option<Finding> {
    let underlay = tunnel.underlay.and_then(|index| links.at(index));
    let of_underlay = underlay.iter().flat_map(|link| &link.addresses).map(|it| it.addr());
    let mut addresses: Vec<IpAddr> =
        of_underlay.chain(node_addresses(view).iter().copied().filter(|_| underlay.is_none())).collect();
    addresses.retain(|address| tunnel.peers.first().is_none_or(|peer| peer.is_ipv4() == address.is_ipv4()));
    addresses.sort_by_key(|address| !node_addresses(view).contains(address));
    let (address, port) = (*addresses.first()?, tunnel.port?);
    // A tunnel that is bound to no link may itself go through an encrypted one.
    let may_be_wrapped = links.links.iter().any(|link| link.kind == "wireguard" && link.is_up);
    let link = underlay.or(links.holding(address).filter(|_| !may_be_wrapped));
    let packet = Incoming { sender: Sender::Hosts(&tunnel.peers), address, protocol: "udp", port, link };
    let (table, dropped) = packet.dropped_in(firewall)?;
    let summary = format!(
        "{} closes UDP port {port}, so no packet of other nodes' pods arrives through the tunnel {}",
        culprit(table, dropped),
        tunnel.name
    );
    let finding = packet.with_fix(Finding::fail(Reason::TunnelPortBlocked, summary), table, dropped);
    Some(if view.layout.kubelet.joined && leads_to_other_nodes(view, links, tunnel) {
        finding
    } else {
        finding.lowered()
    })
}

/// Another API server or DNS pod may answer instead, so a canary decides.
fn closed_to_pods(view: &View<'_>, links: &Links, cni: &Cni, firewall: &Firewall) -> Option<Finding> {
    let apiserver =
        view.layout.apiserver.as_ref().and_then(|it| Url::parse(&it.endpoint.url)).zip(node_addresses(view).first());
    let apiserver = apiserver.map(|(url, address)| ("the API server", *address, "tcp", url.port));
    // IPVS and a DNS cache give a Service's address to one of the host's links.
    let service =
        view.last(&slots::SERVICES).map(|it| ("the kubernetes Service", it.service.address, "tcp", it.service.port));
    let dns = view.last(&slots::DNS).into_iter().flatten().map(|it| ("the cluster's DNS", it.address, "udp", DNS_PORT));
    let mut own =
        apiserver.into_iter().chain(service).chain(dns).filter(|(_, address, ..)| links.holding(*address).is_some());
    own.find_map(|(name, address, protocol, port)| {
        let range = cni
            .subnets()
            .into_iter()
            .find(|it| it.addr().is_ipv4() == address.is_ipv4() && cni.passes_forward_hook())?;
        let link = cni.bridge_name.as_ref().and_then(|name| links.named(name));
        let packet = Incoming { sender: Sender::Pods(range), address, protocol, port, link };
        let (table, dropped) = packet.dropped_in(firewall)?;
        let summary =
            format!("{} keeps this node's pods from {name} on this host, at port {port}", culprit(table, dropped));
        Some(packet.with_fix(Finding::fail(Reason::InputDropped, summary), table, dropped).symptom_if(true))
    })
}
