use super::parts::cni;
use super::*;
use crate::facts::ErrorKind;
use crate::facts::links::{Link, Links, Route};

const UPLINK: usize = 1;
const BRIDGE: usize = 2;
const POD: usize = 3;

pub(super) fn links(world: &mut World) -> &mut Links {
    value(&mut world.facts.links)
}

fn link(world: &mut World, index: usize) -> &mut Link {
    &mut links(world).links[index]
}

pub(super) fn add<'a>(world: &'a mut World, name: &str, kind: &str, address: &str) -> &'a mut Link {
    let (links, addresses) = (&mut links(world).links, address.parse().into_iter().collect());
    let index = links.len() as u32 + 1;
    links.push(Link {
        index,
        name: name.into(),
        kind: kind.into(),
        is_up: true,
        has_carrier: true,
        mtu: 1450,
        addresses,
        ..Link::default()
    });
    links.last_mut().unwrap()
}

pub(super) fn route_with(world: &mut World, plugin: &str, link_name: &str) {
    (cni(world).bridge_name, cni(world).bridge) = (None, None);
    cni(world).plugins[0].name = plugin.into();
    (link(world, POD).master, link(world, POD).name) = (None, link_name.into());
    links(world).routes[1] = Route { to: "10.1.0.2/32".parse().unwrap(), link: 4, ..Route::default() };
}

pub(super) fn flannel(world: &mut World) -> &mut Link {
    let plugin =
        crate::facts::runtime::Program { name: "flannel".into(), found: Some("/flannel".into()), searched: Vec::new() };
    cni(world).plugins.push(plugin);
    (cni(world).mtu, link(world, POD).mtu) = (Some(1450), 1450);
    add(world, "flannel.1", "vxlan", "10.1.0.0/32")
}

fn two_cards(world: &mut World) {
    route_with(world, "aws-cni", "eni1");
    add(world, "eni2", "veth", "");
    let links = links(world);
    links.pods[0].further_links.push(5);
    links.pods[0].addresses.push([10, 2, 0, 2].into());
    links.routes.push(Route { to: "10.2.0.2/32".parse().unwrap(), link: 5, ..Route::default() });
}

fn calico_with(world: &mut World, tunnel: &str, [of_tunnel, of_pod]: [u32; 2]) {
    route_with(world, "calico", "cali1");
    add(world, tunnel, "vxlan", "10.1.0.0/32").mtu = of_tunnel;
    link(world, POD).mtu = of_pod;
}

#[test]
#[rustfmt::skip]
fn the_nodes_address_and_the_tunnel() {
    expect(&[
        (|w| link(w, UPLINK).is_up = false, "network.links fail LinkDown", "ip link set eth0 up"),
        (|w| { link(w, UPLINK).has_carrier = false; lose(&mut w.facts.api, ErrorKind::Timeout) },
            "network.links fail LinkDown, node.api < network.links, node.registered < network.links, node.ready < network.links, node.taints < network.links", "has no carrier"),
        (|w| link(w, UPLINK).addresses.clear(), "network.links fail AddressMissing", "192.0.2.5"),
        (|w| { link(w, UPLINK).addresses.clear(); w.node().has_provider = true }, "network.links warn AddressMissing", "192.0.2.5"),
        (|w| w.node().addresses.as_mut().unwrap().push([192, 0, 2, 6].into()), "", "are up"),
        (|w| _ = flannel(w), "", "are up"),
        (|w| flannel(w).is_up = false, "network.links fail LinkDown", "tunnel flannel.1 is down"),
        (|w| { flannel(w).is_up = false; cni(w).mtu = Some(1500) }, "", "are up"),
        (|w| add(w, "flannel.1", "vxlan", "10.1.0.0/32").is_up = false, "", "are up"),
        (|w| { route_with(w, "calico", "cali1"); add(w, "tunl0", "ipip", "").is_up = false }, "", "are up"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_links_of_running_pods() {
    expect(&[
        (|w| link(w, BRIDGE).is_up = false, "network.links fail LinkDown", "ip link set cni0 up"),
        (|w| { link(w, BRIDGE).is_up = false; links(w).links.pop(); }, "", "are up"),
        (|w| link(w, POD).master = None, "network.links fail PodDetached", "ip link set veth1 master cni0 up"),
        (|w| { link(w, POD).master = None; links(w).links.remove(BRIDGE); }, "network.links fail PodDetached", r#""commands":["kubectl drain n1 --ignore-daemonsets","kubectl uncordon n1"]"#),
        (|w| link(w, POD).has_carrier = false, "", "are up"),
        (|w| link(w, BRIDGE).addresses.clear(), "network.links fail AddressMissing", "ip address add 10.1.0.1/24 dev cni0"),
        (|w| _ = links(w).routes.pop(), "network.links fail RouteMissing", "ip route replace 10.1.0.0/24 dev cni0"),
        (|w| { links(w).routes.pop(); links(w).has_more_routes = true }, "", "are up"),
        (|w| route_with(w, "calico", "cali1"), "", "are up"),
        (|w| { route_with(w, "calico", "cali1"); links(w).routes.pop(); }, "network.links fail RouteMissing", "ip route replace 10.1.0.2 dev cali1"),
        (|w| { route_with(w, "calico", "cali1"); links(w).routes.pop(); link(w, POD).has_carrier = false }, "", "are up"),
        (|w| { route_with(w, "calico", "cali1"); links(w).routes.pop(); links(w).pods[0].pod = "kube-system/cni-a".into(); w.pods()[0].phase = "Pending".into() }, "", "are up"),
        (two_cards, "", "are up"),
        (|w| { two_cards(w); links(w).routes.pop(); }, "network.links fail RouteMissing", "ip route replace 10.2.0.2 dev eni2"),
        (|w| { cni(w).bridge.as_mut().unwrap().is_forced = true; links(w).routes.pop(); }, "network.links fail RouteMissing", "10.1.0.0/24 dev cni0"),
        (|w| { let bridge = cni(w).bridge.as_mut().unwrap(); (bridge.is_forced, bridge.addresses) = (true, vec!["10.9.0.1/24".into()]) }, "", "have what they need"),
        (|w| { route_with(w, "cilium-cni", "lxc1"); links(w).routes.pop(); }, "", "are up"),
    ]);
}

#[test]
#[rustfmt::skip]
fn mtus() {
    expect(&[
        (|w| link(w, UPLINK).mtu = 1400, "network.links warn MtuTooLarge", "pods have the MTU 1500, and eth0 has the MTU 1400"),
        (|w| link(w, BRIDGE).mtu = 600, "network.links warn MtuTooLarge", "ip link set cni0 mtu 1500"),
        (|w| link(w, UPLINK).mtu = 9000, "", "are up"),
        (|w| { flannel(w); link(w, UPLINK).mtu = 1460 }, "network.links warn MtuTooLarge", "MTU to 1410 or less"),
        (|w| { flannel(w); link(w, POD).mtu = 1500 }, "network.links warn MtuTooLarge", "flannel.1 has the MTU 1450"),
        (|w| { flannel(w).underlay = Some(2); link(w, UPLINK).mtu = 1460 }, "network.links warn MtuTooLarge", "flannel.1 has the MTU 1450 and adds 50"),
        (|w| calico_with(w, "vxlan.calico", [1500, 1450]), "", "are up"),
        (|w| calico_with(w, "vxlan.calico", [1500, 1480]), "network.links warn MtuTooLarge", "pods have the MTU 1480, to which"),
        (|w| calico_with(w, "flannel.1", [1450, 1500]), "", "are up"),
        (|w| add(w, "wg0", "wireguard", "10.9.0.1/24").mtu = 1200, "", "are up"),
    ]);
}
