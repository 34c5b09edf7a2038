//! Whether the pods' packets fit the links that they leave by. It only warns, since TCP can learn a smaller size.

use super::links::node_addresses;
use super::tunnels::in_use;
use crate::base::text::shell_word;
use crate::check::{Finding, FixStep, Reason, View};
use crate::facts::links::{Link, Links};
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
    let to_others = links.routes_to_other_pods(&cni.subnets()).into_iter().filter_map(|route| links.at(route.link));
    let mut exits: Vec<&Link> =
        in_use(view, links, cni).into_iter().chain(to_others).filter(|link| link.is_up).collect();
    exits.extend(uplink);
    // An empty bridge takes the MTU of its first port.
    exits.extend(cni.bridge_name.as_ref().and_then(|name| links.named(name)).filter(|_| !links.pods.is_empty()));
    let of_links = links.pods.iter().filter_map(|pod| links.at(pod.link)).map(|link| link.mtu).max();
    let of_pods = of_links.or(cni.mtu);
    exits.into_iter().find_map(|exit| {
        let of_pods_into = |exit: &Link| {
            of_pods
                .filter(|mtu| *mtu > exit.mtu)
                .map(|mtu| too_large(format!("pods have the MTU {mtu}"), exit, mtu, exit.mtu))
        };
        let Some(bytes) = overhead(exit) else { return of_pods_into(exit) };
        // A VXLAN with no link below it may have the kernel's default MTU, and then only the pods' own limits it.
        let is_unbound = exit.kind == "vxlan" && exit.underlay.is_none();
        let (sender, largest) = match of_pods.filter(|mtu| is_unbound && *mtu < exit.mtu) {
            Some(mtu) => {
                (format!("pods have the MTU {mtu}, to which the tunnel {} adds {bytes} bytes", exit.name), mtu)
            }
            None => (format!("the tunnel {} has the MTU {} and adds {bytes} bytes", exit.name, exit.mtu), exit.mtu),
        };
        let underlay = exit.underlay.and_then(|index| links.at(index)).or(uplink).filter(|it| it.index != exit.index);
        let has_pods = !is_unbound || of_pods.is_some();
        match underlay.filter(|it| has_pods && largest > it.mtu.saturating_sub(bytes)) {
            Some(it) => Some(too_large(sender, it, largest.saturating_add(bytes), it.mtu.saturating_sub(bytes))),
            // Canal and kube-router give pods more than their tunnel takes, and the host answers with ICMP.
            None => of_pods_into(exit).filter(|_| cni.mtu.is_some_and(|set| Some(set) < of_pods)),
        }
    })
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
