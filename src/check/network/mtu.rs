//! Whether the pods' packets fit the links that they leave by. It only warns, since TCP can learn a smaller size.

use ipnet::IpNet;

use super::links::{node_addresses, tunnels};
use crate::base::text::shell_word;
use crate::check::{Finding, FixStep, Reason, View};
use crate::facts::links::{Link, Links, overlap};
use crate::facts::network::Cni;

/// The least that each kind of tunnel adds to a packet.
const OVERHEADS: &[(&str, u32)] = &[("vxlan", 50), ("geneve", 50), ("ipip", 20), ("gre", 24), ("wireguard", 60)];

fn overhead(link: &Link) -> Option<u32> {
    OVERHEADS.iter().find(|(kind, _)| *kind == link.kind).map(|(_, bytes)| *bytes)
}

pub fn judge(view: &View<'_>, links: &Links, cni: &Cni) -> Option<Finding> {
    // Cilium gives its links the uplink's MTU, and its routes a smaller one.
    if !cni.passes_forward_hook() {
        return None;
    }
    let uplink = node_addresses(view)
        .first()
        .and_then(|address| links.holding(*address))
        .filter(|link| !["lo", "dummy"].contains(&&*link.name) && link.kind != "dummy");
    let mut exits: Vec<&Link> =
        tunnels(links, cni).into_iter().chain(towards_other_pods(links, cni)).filter(|link| link.is_up).collect();
    exits.extend(uplink);
    // An empty bridge takes the MTU of its first port.
    exits.extend(cni.bridge_name.as_ref().and_then(|name| links.named(name)).filter(|_| !links.pods.is_empty()));
    let of_links = links.pods.iter().filter_map(|pod| links.at(pod.link)).map(|link| link.mtu).max();
    exits.into_iter().find_map(|exit| {
        let underlay = exit.underlay.and_then(|index| links.at(index)).or(uplink).filter(|it| it.index != exit.index);
        match underlay.zip(overhead(exit)).filter(|(underlay, bytes)| exit.mtu > underlay.mtu.saturating_sub(*bytes)) {
            Some((underlay, bytes)) => Some(too_large(
                format!("the tunnel {} has the MTU {} and adds {bytes} bytes", exit.name, exit.mtu),
                underlay,
                exit.mtu.saturating_add(bytes),
                underlay.mtu.saturating_sub(bytes),
            )),
            None => of_links
                .or(cni.mtu)
                .filter(|mtu| *mtu > exit.mtu)
                .map(|mtu| too_large(format!("pods have the MTU {mtu}"), exit, mtu, exit.mtu)),
        }
    })
}

/// Other nodes' ranges lie beside this one's, and have its size.
pub fn towards_other_pods<'a>(links: &'a Links, cni: &Cni) -> Vec<&'a Link> {
    let is_beside = |own: &IpNet, other: &IpNet| {
        let around = IpNet::new(own.addr(), own.prefix_len().saturating_sub(8));
        own.prefix_len() == other.prefix_len() && !overlap(own, other) && around.is_ok_and(|it| it.contains(other))
    };
    let subnets = cni.subnets();
    let routes = links.routes.iter().filter(|route| subnets.iter().any(|own| is_beside(own, &route.to)));
    routes.filter_map(|route| links.at(route.link)).filter(|link| link.kind != "bridge").collect()
}

fn too_large(sender: String, link: &Link, needed: u32, fitting: u32) -> Finding {
    let finding = Finding::warn(
        Reason::MtuTooLarge,
        format!("large packets can get lost, since {sender}, and {} has the MTU {}", link.name, link.mtu),
    )
    .fix(format!("Set the network plugin's MTU to {fitting} or less, and start the pods again"));
    match overhead(link) {
        Some(_) => finding,
        None => finding.fix(FixStep::destructive(
            "Or, if the network carries that size, raise the link's MTU",
            "some cards drop their link for a moment",
            format!("ip link set {} mtu {needed}", shell_word(&link.name)),
        )),
    }
}
