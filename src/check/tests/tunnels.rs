use super::firewall::filter;
use super::links::{add, flannel, links, route_with};
use super::*;
use crate::facts::layout::Role;
use crate::facts::links::{Link, Route};

const TUNNEL: usize = 4;
const CLOSED: &str = "network.firewall fail TunnelPortBlocked";
const OPEN: &str = "no rule is certain";
const ONLY_TCP: &str = "INPUT -p tcp -j ACCEPT; INPUT -j DROP";

/// Flannel with one other node, as a daemon has seen it.
pub(super) fn two_nodes(world: &mut World) {
    let link = flannel(world);
    (link.port, link.underlay, link.peers) = (Some(8472), Some(2), vec![[192, 0, 2, 6].into()]);
    links(world).routes.push(Route { to: "10.1.1.0/24".parse().unwrap(), link: 5, ..Route::default() });
    world.pass(1);
}

fn tunnel(world: &mut World) -> &mut Link {
    &mut links(world).links[TUNNEL]
}

fn lose_routes(world: &mut World) {
    links(world).routes.retain(|route| route.link != 5);
}

fn lose_tunnel(world: &mut World) {
    lose_routes(world);
    links(world).links.pop();
}

fn route_directly(world: &mut World) {
    let via = Some([192, 0, 2, 6].into());
    links(world).routes.push(Route { to: "10.1.1.0/24".parse().unwrap(), link: 2, via, table: None });
}

fn restart_agent(world: &mut World) {
    let started = world.ago(0);
    world.pods()[0].containers[0].runs[0].started = started;
}

fn cilium(world: &mut World) {
    route_with(world, "cilium-cni", "lxc1");
    world.layout().role = Role::Worker;
    add(world, "cilium_vxlan", "vxlan", "").port = Some(8472);
    world.pass(1);
}

fn cilium_on_control_plane(world: &mut World, routed: &str) {
    cilium(world);
    world.layout().role = Role::ControlPlane;
    let link = add(world, "cilium_host", "veth", "10.1.0.9/32").index;
    links(world).routes.push(Route { to: routed.parse().unwrap(), link, ..Route::default() });
}

#[test]
#[rustfmt::skip]
fn a_tunnel_that_is_gone_bare_or_without_routes() {
    expect(&[
        (two_nodes, "", "are up"),
        (|w| { two_nodes(w); lose_tunnel(w); w.pass(9) }, "network.links warn TunnelMissing", "flannel.1 is gone"),
        (|w| { two_nodes(w); lose_tunnel(w); w.pass(10) }, "network.links fail TunnelMissing", "kubectl -n kube-system delete pod cni-a"),
        (|w| { two_nodes(w); lose_routes(w); tunnel(w).addresses.clear(); w.pass(10) }, "network.links fail AddressMissing", "ip address add 10.1.0.0/32 dev flannel.1"),
        (|w| { two_nodes(w); lose_routes(w); w.state = Default::default() }, "network.links fail RouteMissing", "flannel.1 has lost its routes"),
        (|w| { cilium(w); lose_tunnel(w); w.pass(10) }, "network.links fail TunnelMissing", "cilium_vxlan is gone"),
        (|w| { flannel(w); w.pass(1); lose_tunnel(w); w.pass(10) }, "network.links warn TunnelMissing", "is gone"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_network_that_now_does_without_it_is_healthy() {
    expect(&[
        (|w| { two_nodes(w); lose_routes(w); tunnel(w).peers.clear(); w.pass(10) }, "", "are up"),
        (|w| { two_nodes(w); lose_routes(w); route_directly(w); w.pass(10) }, "", "are up"),
        (|w| { two_nodes(w); lose_tunnel(w); route_directly(w); w.pass(10) }, "", "are up"),
        (|w| { two_nodes(w); lose_tunnel(w); parts::cni(w).plugins.pop(); w.pass(10) }, "", "are up"),
        (|w| { cilium(w); restart_agent(w); w.pods()[0].ready = false; w.pass(5); lose_tunnel(w); w.pass(20); w.pods()[0].ready = true; w.pass(10) }, "", "are up"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_tunnels_port() {
    expect(&[
        (|w| { two_nodes(w); filter(w, "ACCEPT", ONLY_TCP) }, CLOSED, "iptables -t filter -I INPUT -p udp --dport 8472 -j ACCEPT"),
        (|w| { two_nodes(w); filter(w, "ACCEPT", &format!("INPUT -p udp -m udp --dport 4789 -j ACCEPT; {ONLY_TCP}")) }, CLOSED, "UDP port 8472"),
        (|w| { two_nodes(w); filter(w, "ACCEPT", &format!("INPUT -s 198.51.100.0/24 -j ACCEPT; {ONLY_TCP}")) }, CLOSED, "flannel.1"),
        (|w| { two_nodes(w); filter(w, "ACCEPT", &format!("INPUT -s 192.0.2.0/24 -j ACCEPT; {ONLY_TCP}")) }, "", OPEN),
        (|w| { two_nodes(w); filter(w, "ACCEPT", &format!("INPUT -i eth0 -p udp -m udp --dport 8472 -j ACCEPT; {ONLY_TCP}")) }, "", OPEN),
        (|w| { flannel(w).port = Some(8472); filter(w, "ACCEPT", ONLY_TCP) }, "network.firewall warn TunnelPortBlocked", "8472"),
        (|w| { cilium(w); filter(w, "ACCEPT", &format!("INPUT -j CILIUM_INPUT; CILIUM_INPUT -m mark --mark 0x200/0xf00 -j ACCEPT; {ONLY_TCP}")) }, CLOSED, "cilium_vxlan"),
        (|w| { cilium(w); filter(w, "ACCEPT", &format!("INPUT -j CILIUM_INPUT; CILIUM_INPUT -p udp -m udp --dport 8472 -j ACCEPT; {ONLY_TCP}")) }, "", OPEN),
        (|w| { cilium_on_control_plane(w, "10.1.0.0/24"); filter(w, "ACCEPT", ONLY_TCP) }, "network.firewall warn TunnelPortBlocked", "cilium_vxlan"),
        (|w| { cilium_on_control_plane(w, "10.1.1.0/24"); filter(w, "ACCEPT", ONLY_TCP) }, CLOSED, "cilium_vxlan"),
        (|w| { two_nodes(w); filter(w, "ACCEPT", "INPUT -j cali-INPUT; cali-INPUT -p udp -j DROP") }, "", OPEN),
        (|w| { add(w, "vxlan9", "vxlan", "").port = Some(4789); filter(w, "ACCEPT", ONLY_TCP) }, "", OPEN),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_way_from_pods_to_their_own_host() {
    const ONLY_HOSTS: &str = "INPUT -s 192.0.2.0/24 -j ACCEPT; INPUT -j DROP";
    expect(&[
        (|w| filter(w, "ACCEPT", ONLY_HOSTS), "network.firewall warn InputDropped", "-I INPUT -s 10.1.0.0/24 -p tcp --dport 6443"),
        (|w| { filter(w, "ACCEPT", ONLY_HOSTS); traffic::lose_traffic(w) }, "network.firewall fail InputDropped, network.pod-traffic < network.firewall", "the API server"),
        (|w| filter(w, "ACCEPT", &format!("INPUT -i cni0 -j ACCEPT; {ONLY_HOSTS}")), "", OPEN),
        (|w| filter(w, "ACCEPT", &format!("INPUT -m conntrack --ctstate DNAT -j ACCEPT; {ONLY_HOSTS}")), "", OPEN),
        (|w| { w.layout().apiserver = None; w.layout().role = Role::Worker; filter(w, "ACCEPT", ONLY_HOSTS) }, "", OPEN),
        (|w| { add(w, "nodelocaldns", "dummy", "10.96.0.10/32"); filter(w, "ACCEPT", ONLY_TCP) }, "network.firewall warn InputDropped", "the cluster's DNS on this host"),
    ]);
}
