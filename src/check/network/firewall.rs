//! Whether the host's firewall is certain to drop the pods' traffic.

use std::net::IpAddr;

use ipnet::IpNet;

use super::incoming::trust_in_firewalld;
use super::links::node_addresses;
use super::packet::{End, Packet};
use super::tunnels::may_have_other_nodes;
use super::walk::Dropped;
use super::{input, network, require_links};
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::firewall::{Family, Firewall, Table};
use crate::facts::layout::Role;
use crate::facts::links::{Link, Links, PodLink};
use crate::facts::network::{BRIDGE_FILTER, BRIDGE_FILTER_V6, Cni, Network};
use crate::facts::slots;

pub const FIREWALL: Check = Check {
    id: "network.firewall",
    title: "The host's firewall does not drop the pods' traffic",
    why: "Docker, firewalld and ufw close the forward chain, and the last two the tunnel's port. Only a certain drop counts, and a NetworkPolicy never does.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::POD_TRAFFIC,
    reasons: &[Reason::ForwardDropped, Reason::TunnelPortBlocked, Reason::InputDropped],
    judge,
};

pub(super) const KEEP_AT_BOOT: &str = "Add the same to the file from which the rules are loaded at boot";
pub(super) const PROGRAMS: &[&str] =
    &["nft", "iptables", "iptables-legacy", "iptables-nft", "ip6tables", "ip6tables-legacy", "ip6tables-nft"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Docker,
    Firewalld,
    Ufw,
    Unknown,
}

fn judge(view: &View<'_>) -> Findings {
    require_links(view)?;
    let network = network(view)?;
    let has_tunnel = || view.last(&slots::LINKS).is_some_and(|it| it.links.iter().any(|link| link.port.is_some()));
    if !network.cni.passes_forward_hook() && !has_tunnel() {
        return Finding::skip("no network plugin in use is known to pass the host's forward chains").into();
    }
    let links = view.value(&slots::LINKS, "the links and routes").map_err(|it| it.suspects(Parts::FILESYSTEM))?;
    let firewall = view.recent(&slots::FIREWALL, "the firewall")?;
    let addresses = || links.pod_addresses().map(IpNet::from).collect();
    let ranges: Vec<IpNet> = Some(network.cni.subnets()).filter(|it| !it.is_empty()).unwrap_or_else(addresses);
    let (v4, v6): (Vec<IpNet>, Vec<IpNet>) = ranges.into_iter().partition(|it| it.addr().is_ipv4());
    let forwarded = [v4, v6].into_iter().filter(|_| network.cni.passes_forward_hook());
    let mut findings: Vec<Finding> =
        forwarded.filter_map(|pods| dropped(view, network, links, firewall, &pods)).collect();
    findings.extend(input::judge(view, links, &network.cni, firewall));
    findings.push(match (&firewall.unread[..], &firewall.unlistable[..]) {
        ([], []) => Finding::pass("no rule is certain to drop the pods' traffic"),
        ([], unlistable) => {
            Finding::skip("the host has no program that lists a part of the firewall").evidence_from(unlistable)
        }
        (unread, _) => Finding::nothing_to_probe("a part of the firewall could not be read").evidence_from(unread),
    });
    Ok(findings)
}

/// The names of the links by which the pods' packets come in, and of those by which they leave the node.
pub(super) fn links_of_ends<'a>(of_node: &[IpAddr], links: &'a Links, cni: &'a Cni) -> (Vec<&'a str>, Vec<&'a str>) {
    let of_pods: Vec<&str> = match &cni.bridge_name {
        Some(bridge) => vec![bridge],
        None => links
            .pods
            .iter()
            .flat_map(PodLink::links)
            .filter_map(|it| links.at(it))
            .map(|it| it.name.as_str())
            .collect(),
    };
    // Other bridges, such as Docker's, lead only to this host's own guests.
    let leads_away = |link: &&Link| {
        let is_nodes = links.has_default_route(link) || link.addresses.iter().any(|it| of_node.contains(&it.addr()));
        is_nodes
            || (link.name != "lo"
                && link.kind != "bridge"
                && link.master.is_none()
                && !of_pods.contains(&link.name.as_str()))
    };
    let outward = links.links.iter().filter(leads_away).map(|link| link.name.as_str()).collect();
    (of_pods, outward)
}

fn dropped(view: &View<'_>, network: &Network, links: &Links, firewall: &Firewall, pods: &[IpNet]) -> Option<Finding> {
    let cni = &network.cni;
    let (of_pods, outward) = links_of_ends(node_addresses(view), links, cni);
    let is_ipv4 = pods.first().filter(|_| !of_pods.is_empty())?.addr().is_ipv4();
    let (pod, other) = (End { is_pod: true, links: &of_pods }, End { is_pod: false, links: &outward });
    let bridge_filter = if is_ipv4 { BRIDGE_FILTER } else { BRIDGE_FILTER_V6 };
    let is_filtered = network.sysctls.iter().any(|it| it.key == bridge_filter && it.value.as_deref() == Some("1"));
    // A bridge that is not the pods' gateway takes their packets out of the node by itself.
    let is_forwarded = cni.is_routed() || cni.bridge.is_some() || !is_ipv4;
    let has_neighbours = may_have_other_nodes(view, links, cni);
    let ways = [
        (pod, pod, "between this node's pods"),
        (pod, other, "from this node's pods to other nodes"),
        (other, pod, "from other nodes to this node's pods"),
    ];
    // The firewall plugin accepts each pod as it starts.
    let tables = firewall
        .tables
        .iter()
        .filter(|table| !cni.uses(&["firewall"]) || !links.pods.is_empty() || table.program == "nft");
    ways.into_iter().find_map(|(from, to, way)| {
        let (packet, is_local) = (Packet { pods, is_routed: cni.is_routed(), from, to }, from.is_pod && to.is_pod);
        let is_met = |table: &&Table| {
            if is_local { cni.is_routed() || is_filtered || table.family == Family::Bridge } else { is_forwarded }
        };
        let (table, dropped) =
            tables.clone().filter(is_met).find_map(|table| Some((table, packet.dropped_in(table)?)))?;
        let finding = fixed(explained(table, dropped, way), table, dropped, &packet, cni);
        // A worker's pods need at least the API server. Whether any other pod has to reach them is not known.
        let is_needed = is_local || has_neighbours || (from.is_pod && view.layout.role == Role::Worker);
        Some(if view.layout.kubelet.joined && is_needed { finding } else { finding.lowered() })
    })
}

pub(super) fn owner(table: &Table, dropped: Dropped<'_>) -> Owner {
    let has = |prefix: &str| table.chains.keys().any(|chain| chain.starts_with(prefix));
    if table.name == "firewalld"
        || ["INPUT_ZONES", "FORWARD_ZONES", "FORWARD_IN_ZONES", "FORWARD_POLICIES"].into_iter().any(has)
    {
        Owner::Firewalld
    } else if (has("ufw-") || has("ufw6-")) && (dropped.rule.is_none() || dropped.chain.starts_with("ufw")) {
        Owner::Ufw
    } else if table.name.starts_with("docker")
        || (has("DOCKER") && dropped.rule.is_none() && dropped.base_chain != "INPUT")
    {
        Owner::Docker
    } else {
        Owner::Unknown
    }
}

/// The rule or policy, and who has set it, as the subject of a sentence.
pub(super) fn culprit(table: &Table, dropped: Dropped<'_>) -> String {
    let name =
        if table.program == "nft" { format!("{} {}", table.family.name(), table.name) } else { table.name.clone() };
    let place = format!("the chain {} in {}'s table {name}", dropped.chain, table.program);
    let what =
        if dropped.rule.is_some() { format!("a rule of {place}") } else { format!("the DROP policy of {place}") };
    let by = match owner(table, dropped) {
        Owner::Docker => ", probably set by Docker,",
        Owner::Firewalld => ", set by firewalld,",
        Owner::Ufw => ", set by ufw,",
        Owner::Unknown => "",
    };
    format!("{what}{by}")
}

/// nft parses its arguments once more, and a recording must not choose the program that a fix runs.
pub(super) fn can_be_command(table: &Table, names: &[&str]) -> bool {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    PROGRAMS.contains(&table.program.as_str()) && is_plain(&table.name) && names.iter().copied().all(is_plain)
}

pub(super) fn evidence(dropped: Dropped<'_>) -> &str {
    dropped.rule.map_or("no rule before the policy accepts it", |rule| &rule.text)
}

fn explained(table: &Table, dropped: Dropped<'_>, way: &str) -> Finding {
    Finding::fail(Reason::ForwardDropped, format!("{} stops the forwarded traffic {way}", culprit(table, dropped)))
        .evidence(evidence(dropped))
        .suspects(Parts::NETWORK_AGENT)
}

fn fixed(finding: Finding, table: &Table, dropped: Dropped<'_>, packet: &Packet<'_>, cni: &Cni) -> Finding {
    let (name, chain) = (shell_word(&table.name), shell_word(dropped.base_chain));
    let of_cluster = cni.cluster_ranges.iter().find(|it| packet.pods.iter().all(|pods| it.contains(pods)));
    let range = of_cluster.or(packet.pods.first().filter(|it| it.prefix_len() < it.max_prefix_len()));
    let links = if packet.from.is_pod { packet.from.links } else { packet.to.links };
    // Where the plugin gives out single addresses, its links have a common start, such as `cali`.
    let prefix: String = links.first().unwrap_or(&"").chars().take(3).collect();
    let both = |command: &dyn Fn(&str) -> String, ends: [String; 2]| ends.map(|end| command(&end)).join(" && ");
    let accept = if table.program == "nft" {
        let ends = match range {
            Some(range) => ["saddr", "daddr"]
                .map(|end| format!("{} {end} {range}", if range.addr().is_ipv4() { "ip" } else { "ip6" })),
            None => ["iifname", "oifname"].map(|end| format!("{end} {}", shell_word(&format!("\"{prefix}*\"")))),
        };
        both(&|end| format!("nft insert rule {} {name} {chain} {end} accept", table.family.name()), ends)
    } else {
        let ends = match range {
            Some(range) => ["-s", "-d"].map(|end| format!("{end} {range}")),
            None => ["-i", "-o"].map(|end| format!("{end} {}", shell_word(&format!("{prefix}+")))),
        };
        both(&|end| format!("{} -t {name} -I {chain} {end} -j ACCEPT", shell_word(&table.program)), ends)
    };
    let accept = if can_be_command(table, &[dropped.base_chain, &prefix]) {
        FixStep::with("Accept the pods' traffic", accept)
    } else {
        format!("Accept the pods' traffic in the chain {chain} of the table {name}").into()
    };
    match (owner(table, dropped), range) {
        (Owner::Firewalld, Some(range)) if of_cluster.is_some() => finding.run(trust_in_firewalld(*range)),
        // It goes by the source, so this node's own range does not let other nodes' pods in.
        (Owner::Firewalld, Some(range)) if packet.from.is_pod => finding
            .run(trust_in_firewalld(*range))
            .fix("Add the cluster's whole pod range in the same way, for the pods of other nodes"),
        (Owner::Firewalld, _) => finding.fix("Add the cluster's whole pod range to firewalld's trusted zone, with firewall-cmd --permanent --zone=trusted --add-source"),
        (Owner::Ufw, Some(range)) => finding.run(format!("ufw route allow from {range} && ufw route allow to {range}")),
        (Owner::Ufw, None) => finding.fix(FixStep::destructive("Let ufw forward", "it then forwards for others too", "ufw default allow routed")),
        (Owner::Docker, _) => finding
            .fix(accept)
            .fix("To keep that after a reboot, remove Docker, or set \"ip-forward-no-drop\": true in /etc/docker/daemon.json"),
        (Owner::Unknown, _) => finding.fix(accept).fix(KEEP_AT_BOOT),
    }
}
