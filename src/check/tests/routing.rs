use serde_json::json;

use super::links::{add, links, route_with};
use super::tunnels::two_nodes;
use super::*;
use crate::check::Doubts;
use crate::facts::links::{Lookup, Route, Rule};
use crate::facts::services::{PodTraffic, Service};

const POD: [u8; 4] = [10, 1, 0, 2];
const OTHER_POD: [u8; 4] = [10, 1, 1, 1];
const OVERRIDDEN: &str = "network.links fail RouteOverridden";

/// The kernel takes the route to `range` in that table, through a new link.
fn divert(world: &mut World, to: [u8; 4], range: &str, table: Option<u32>, [name, kind]: [&str; 2]) {
    let link = add(world, name, kind, "").index;
    let route = Some(Route { to: range.parse().unwrap(), link, via: None, table });
    links(world).rules = Some(Vec::from_iter(table.map(|_| Rule { priority: 5270, table, ..Rule::default() })));
    links(world).lookups.push(Lookup { to: to.into(), from: (to != POD).then_some(POD.into()), route });
    world.pass(10);
}

fn mesh(world: &mut World) {
    two_nodes(world);
    divert(world, OTHER_POD, "10.1.1.0/24", Some(52), ["kilo0", "wireguard"]);
}

fn reach_other_node(world: &mut World) {
    let place = Service { name: "another node's pods".into(), address: OTHER_POD.into(), port: 10250, endpoints: None };
    stuck::start_canary(world).traffic = Some(PodTraffic { tried: vec![(place, None)] });
}

fn refuse(world: &mut World, to: [u8; 4], rules: Vec<Rule>) {
    links(world).rules = Some(rules);
    links(world).lookups.push(Lookup { to: to.into(), from: (to != POD).then_some(POD.into()), route: None });
    world.pass(10);
}

#[test]
#[rustfmt::skip]
fn what_takes_the_packets_for_this_nodes_pods() {
    expect(&[
        (|w| divert(w, POD, "10.1.0.0/16", Some(52), ["vpn0", ""]), OVERRIDDEN, "ip rule add priority 5269 to 10.1.0.0/16 lookup main suppress_prefixlength 16"),
        (|w| divert(w, POD, "0.0.0.0/0", Some(52), ["vpn0", ""]), OVERRIDDEN, "to 0.0.0.0/0 lookup main suppress_prefixlength 0"),
        (|w| divert(w, POD, "10.1.0.0/25", Some(52), ["vpn0", ""]), OVERRIDDEN, "to 10.1.0.0/24 lookup main suppress_prefixlength 23"),
        (|w| divert(w, POD, "10.1.0.0/25", None, ["br-1", "bridge"]), OVERRIDDEN, "ip route del 10.1.0.0/25 dev br-1"),
        (|w| refuse(w, POD, Vec::new()), OVERRIDDEN, "ip route show table all match 10.1.0.2"),
        (|w| { route_with(w, "cilium-cni", "lxc1"); divert(w, POD, "10.1.0.0/16", Some(52), ["vpn0", ""]) }, "network.links warn RouteOverridden", "rule 5270"),
        (|w| { let route = links(w).routes.last().cloned(); links(w).lookups.push(Lookup { to: POD.into(), from: None, route }) }, "", "are up"),
        // A pod with its own security groups is reached through the VPC.
        (|w| { route_with(w, "ptp", "vlan1"); links(w).routes[1].table = Some(101); divert(w, POD, "0.0.0.0/0", None, ["eth1", ""]) }, "", "are up"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_takes_those_for_other_nodes_pods() {
    expect(&[
        (mesh, "network.links warn RouteOverridden", "other nodes' pods to kilo0, and not to flannel.1"),
        (|w| { mesh(w); traffic::lose_traffic(w) }, "network.links fail RouteOverridden, network.pod-traffic < network.links", "kilo0"),
        (|w| { mesh(w); reach_other_node(w) }, "", "are up"),
        (|w| { two_nodes(w); divert(w, OTHER_POD, "10.1.1.0/24", Some(52), ["sink", "dummy"]) }, OVERRIDDEN, "to sink"),
        (|w| { two_nodes(w); refuse(w, OTHER_POD, vec![Rule { priority: 9, ..Rule::default() }]) }, OVERRIDDEN, "rule 9 discards"),
        (|w| { two_nodes(w); refuse(w, OTHER_POD, Vec::new()) }, "", "are up"),
        (|w| { two_nodes(w); divert(w, OTHER_POD, "10.1.1.0/24", Some(1), ["flannel-wg", "wireguard"]); links(w).links[5].addresses.push("10.1.0.0/32".parse().unwrap()); links(w).links[5].mtu = 1450; links(w).links[1].mtu = 9000 }, "", "are up"),
    ]);
    let mut world = World::healthy();
    mesh(&mut world);
    assert_eq!(json!(Doubts::of(&world.facts).other_node), json!(["10.1.1.0", "10.1.1.1", "10.1.1.2"]));
}

fn aws(world: &mut World, rules: serde_json::Value) {
    route_with(world, "aws-cni", "eni1");
    links(world).pods[0].tables.push((POD.into(), 2));
    links(world).rules = serde_json::from_value(rules).unwrap();
}

#[test]
#[rustfmt::skip]
fn the_rules_of_the_aws_vpc_cni() {
    const LOST: &str = "network.links fail RuleMissing";
    expect(&[
        (|w| aws(w, json!([{"to": "10.1.0.2/32"}, {"from": "10.1.0.2/32"}])), "", "are up"),
        (|w| aws(w, json!([{"in_link": "eni1"}])), "", "are up"),
        (|w| aws(w, json!(null)), "", "are up"),
        (|w| aws(w, json!([{"to": "0.0.0.0/0"}])), LOST, "ip rule add priority 512 to 10.1.0.2 lookup main && ip rule add priority 1536 from 10.1.0.2 lookup 2"),
        (|w| aws(w, json!([{"to": "10.1.0.2/32"}])), LOST, r#"["ip rule add priority 1536 from 10.1.0.2 lookup 2"]"#),
    ]);
}
