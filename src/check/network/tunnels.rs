//! The network plugin's tunnels to other nodes: which they are, and whether one is down, gone, or without routes.

use std::collections::BTreeMap;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agent::restart_agent;
use super::links::set_up;
use crate::base::text::shell_word;
use crate::check::{Confirm, Finding, Parts, Reason, View};
use crate::facts::cluster::Pod;
use crate::facts::layout::Role;
use crate::facts::links::{Link, Links};
use crate::facts::network::Cni;
use crate::facts::{Facts, slots};

/// By plugin, the tunnels that its agent makes.
const TUNNELS: &[(&str, &[&str])] = &[
    ("flannel", &["flannel.", "flannel-v6.", "flannel-wg"]),
    ("calico", &["vxlan.calico", "vxlan-v6.calico", "tunl0", "wireguard.cali", "flannel."]),
    ("cilium-cni", &["cilium_vxlan", "cilium_geneve"]),
];
/// These have no address and no routes. A program names the other end of each packet.
const OF_CILIUM: &str = "cilium_";
const TUNNEL_LIMIT: usize = 16;
const ROUTE_LIMIT: usize = 4;

/// The tunnels that have been set up since the boot, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TunnelsPast(BTreeMap<String, Past>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Past {
    /// `None` for one that is known only by its routes to other nodes' pods.
    plugin: Option<String>,
    address: Option<IpNet>,
    /// Some that it has had in the main table.
    routes: Vec<IpNet>,
    /// When the agent had started that was ready beside it.
    agent: Option<Timestamp>,
}

impl TunnelsPast {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn observe(&mut self, facts: &Facts) {
        let Some((links, network)) = facts.links.known().zip(facts.network.known()) else { return };
        let (cni, agent) = (&network.cni, ready_agent(facts.pods.known()));
        let whole = set_up_now(links, cni);
        for link in whole.iter().take(TUNNEL_LIMIT) {
            let past = self.0.entry(link.name.clone()).or_default();
            let routes: Vec<IpNet> = links
                .routes_through(link)
                .filter(|it| it.table.is_none())
                .take(ROUTE_LIMIT)
                .map(|route| route.to)
                .collect();
            past.plugin = plugin_of(cni, link).map(String::from);
            past.address = link.addresses.first().copied().or(past.address);
            past.agent = agent.or(past.agent);
            if !routes.is_empty() {
                past.routes = routes;
            }
        }
        // Each of these shows that the network now does without it.
        self.0.retain(|name, past| {
            let own = links.named(name).map(|link| link.index);
            let is_routed_elsewhere = links
                .routes
                .iter()
                .any(|it| past.routes.contains(&it.to) && Some(it.link) != own && it.table.is_none());
            let has_other_plugin =
                past.plugin.as_ref().is_some_and(|it| cni.is_complete() && !cni.files.is_empty() && !cni.uses(&[it]));
            let has_new_agent = agent.is_some() && agent != past.agent;
            whole.iter().any(|link| link.name == *name) || !(is_routed_elsewhere || has_other_plugin || has_new_agent)
        });
    }
}

/// When the newest container of the network plugin's pods started, if they are all ready.
fn ready_agent(pods: Option<&Vec<Pod>>) -> Option<Timestamp> {
    let agents = || pods.into_iter().flatten().filter(|pod| pod.is_network_agent() && !pod.has_finished());
    agents().filter_map(Pod::last_start).max().filter(|_| agents().all(|pod| pod.ready && !pod.deleting))
}

fn plugin_of(cni: &Cni, link: &Link) -> Option<&'static str> {
    let makes_it = |(plugin, prefixes): &&(&str, &[&str])| {
        prefixes.iter().any(|it| link.name.starts_with(it)) && cni.uses(&[plugin])
    };
    TUNNELS.iter().find(makes_it).map(|(plugin, _)| *plugin)
}

/// With flannel's host-gw, pods get the uplink's MTU, and a tunnel is left over from another backend.
fn is_left_over(cni: &Cni, link: &Link) -> bool {
    cni.uses(&["flannel"]) && cni.mtu.is_some_and(|mtu| mtu > link.mtu)
}

/// The kernel makes `tunl0` by itself, with no address.
fn set_up_now<'a>(links: &'a Links, cni: &Cni) -> Vec<&'a Link> {
    let to_others = links.routes_to_other_pods(&cni.subnets());
    let is_set_up = |link: &&Link| match plugin_of(cni, link) {
        Some(_) => {
            (!link.addresses.is_empty()
                || link.name.starts_with(OF_CILIUM)
                || links.routes_through(link).next().is_some())
                && !is_left_over(cni, link)
        }
        None => link.port.is_some() && to_others.iter().any(|route| route.link == link.index && route.table.is_none()),
    };
    links.links.iter().filter(is_set_up).collect()
}

/// Those that are set up, or should be.
pub fn in_use<'a>(view: &View<'_>, links: &'a Links, cni: &Cni) -> Vec<&'a Link> {
    let mut tunnels = set_up_now(links, cni);
    let was_set_up = |link: &&Link| {
        view.history.tunnels.0.contains_key(&link.name) || (plugin_of(cni, link).is_some() && !link.peers.is_empty())
    };
    let damaged =
        links.links.iter().filter(|link| was_set_up(link) && !is_left_over(cni, link) && !tunnels.contains(link));
    tunnels.extend(Vec::from_iter(damaged));
    tunnels
}

pub fn may_have_other_nodes(view: &View<'_>, links: &Links, cni: &Cni) -> bool {
    in_use(view, links, cni).iter().any(|tunnel| leads_to_other_nodes(view, links, tunnel))
        || !links.routes_to_other_pods(&cni.subnets()).is_empty()
}

/// A tunnel with no address of its own does not show its peers. But a worker is never alone, and Cilium has their routes elsewhere.
pub fn leads_to_other_nodes(view: &View<'_>, links: &Links, tunnel: &Link) -> bool {
    let routes_away = |link: &Link| {
        links.routes_through(link).any(|route| link.addresses.iter().all(|it| !route.to.contains(&it.addr())))
    };
    let has_unseen_peers = || view.layout.role == Role::Worker || links.named("cilium_host").is_some_and(routes_away);
    !tunnel.peers.is_empty()
        || links.routes_through(tunnel).next().is_some()
        || (tunnel.addresses.is_empty() && has_unseen_peers())
}

pub fn judge(view: &View<'_>, links: &Links, cni: &Cni) -> Vec<Finding> {
    if !view.layout.kubelet.joined {
        return Vec::new();
    }
    let tunnels = in_use(view, links, cni);
    if let Some(tunnel) = tunnels.first().filter(|_| tunnels.iter().all(|link| !link.is_up)) {
        let finding = cut_off(Reason::LinkDown, &tunnel.name, "is down").run(set_up(tunnel));
        return vec![
            finding
                .fix("Then restart the network plugin's pod on this node, so that it adds the tunnel's routes again"),
        ];
    }
    // An agent that is starting may remove a tunnel that its new settings do without.
    let agent = ready_agent(view.last(&slots::PODS));
    let lost = view.history.tunnels.0.iter().filter(|(_, past)| past.agent == agent);
    let mut findings: Vec<Finding> = lost.filter_map(|(name, past)| lost_part(links, name, past)).collect();
    if findings.is_empty() {
        let routeless = tunnels.iter().filter(|tunnel| lacks_routes(links, tunnel));
        findings.extend(routeless.map(|tunnel| cut_off(Reason::RouteMissing, &tunnel.name, "has lost its routes")));
    }
    findings
        .into_iter()
        .map(|it| restart_agent(view, it.confirm(Confirm::LASTING), "sets the tunnel up again"))
        .collect()
}

fn cut_off(reason: Reason, name: &str, state: &str) -> Finding {
    Finding::fail(reason, format!("pods cannot reach other nodes, since the network plugin's tunnel {name} {state}"))
        .suspects(Parts::NETWORK_AGENT)
}

fn lost_part(links: &Links, name: &str, past: &Past) -> Option<Finding> {
    let finding = match links.named(name) {
        None => cut_off(Reason::TunnelMissing, name, "is gone")
            .evidence("it goes with the link below it, as when a bond or a VLAN is made anew"),
        Some(link) => {
            let address = past.address.filter(|_| link.addresses.is_empty())?;
            cut_off(Reason::AddressMissing, name, "has lost its address")
                .run(format!("ip address add {address} dev {}", shell_word(name)))
        }
    };
    // On a cluster's only node, nothing is lost until another joins.
    Some(if past.routes.is_empty() && past.address.is_some() { finding.lowered() } else { finding })
}

/// An agent removes a node's peer along with its route, and may route to a near node directly.
fn lacks_routes(links: &Links, tunnel: &Link) -> bool {
    let is_direct =
        links.routes.iter().any(|it| it.to.prefix_len() > 0 && it.via.is_some_and(|via| tunnel.peers.contains(&via)));
    tunnel.is_up
        && !tunnel.peers.is_empty()
        && links.routes_through(tunnel).next().is_none()
        && !is_direct
        && !links.has_more_routes
}
