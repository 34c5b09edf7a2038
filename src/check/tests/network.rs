use super::parts::network;
use super::*;
use crate::facts::network::{BRIDGE_FILTER_V6, Sysctl};
use crate::facts::{ErrorKind, ProbeError};

const V4: usize = 0;
const V6: usize = 1;
const BRIDGE: usize = 2;

fn sysctl<'a>(world: &'a mut World, index: usize, now: Option<&str>) -> &'a mut Sysctl {
    let sysctl = &mut network(world).sysctls[index];
    sysctl.value = now.map(String::from);
    sysctl
}

fn resolve_with(world: &mut World, servers: &[&str]) {
    network(world).resolver =
        Some(("/resolv.conf".into(), Ok(servers.iter().map(|server| (*server).into()).collect())));
}

#[test]
#[rustfmt::skip]
fn cni_and_addresses() {
    expect(&[
        (|w| network(w).cni.files.push("/net.d/99-b.conf".into()), "", "comes first, so /net.d/99-b.conf is not used"),
        (|w| network(w).cni.files.clear(), "network.cni fail CniConfigMissing", "/net.d holds no CNI config"),
        (|w| { network(w).cni.files.clear(); w.end("cni", 1, [1, 1], "no bpf"); }, "network.cni < pods.system, pods.system fail CrashLoop", "no bpf"),
        (|w| { network(w).cni.files.clear(); w.pods()[0].mounts_cni = false; w.end("cni", 1, [1, 1], "x"); }, "network.cni fail CniConfigMissing, pods.system warn CrashLoop", "/net.d"),
        (|w| network(w).cni.problem = Some(ProbeError::new(ErrorKind::Invalid, "line 3")), "network.cni fail CniConfigInvalid", "line 3"),
        (|w| network(w).cni.plugins[0].found = None, "network.cni fail CniPluginMissing", "Install bridge in /cni/bin"),
        (|w| network(w).cni.pools[0].reserved = 253, "network.addresses fail AddressesExhausted", "10.1.0.0/24"),
        (|w| network(w).cni.pools.clear(), "", "no addresses through host-local"),
    ]);
}

#[test]
#[rustfmt::skip]
fn forwarding_and_conntrack() {
    expect(&[
        (|w| { sysctl(w, V4, Some("0")); }, "network.forwarding fail ForwardingOff", "sysctl -w net.ipv4.ip_forward=1"),
        (|w| sysctl(w, V4, Some("0")).at_boot = Some(("/cis.conf".into(), "0".into())), "network.forwarding fail ForwardingOff", "/cis.conf turns"),
        (|w| sysctl(w, V4, Some("1")).at_boot = Some(("/cis.conf".into(), "0".into())), "network.forwarding warn ForwardingOff", "at the next boot"),
        (|w| { sysctl(w, V6, Some("0")); }, "", "forwards the pods"),
        (|w| { sysctl(w, V6, Some("0")); w.node().pod_subnets.push("fd00::/64".into()) }, "network.forwarding warn ForwardingOff", "ipv6"),
        (|w| { sysctl(w, V6, Some("0")); network(w).cni.pools[0].subnets.push("fd00::/64".into()); network(w).cni.pools[0].reserved = 1 }, "network.forwarding fail ForwardingOff", "ipv6"),
        (|w| { sysctl(w, BRIDGE, None); }, "network.forwarding warn BridgeFilterOff", "modprobe br_netfilter"),
        (|w| { sysctl(w, V4, Some("0")); network(w).forwards_on_some_links = true }, "network.forwarding warn ForwardingOff", "ip_forward"),
        (|w| { sysctl(w, V4, Some("0")); network(w).cni.plugins[0].name = "cilium-cni".into(); traffic::lose_traffic(w) },
         "network.forwarding warn ForwardingOff, network.pod-traffic warn PodCannotConnect", "only canaries"),
        (|w| { sysctl(w, BRIDGE, None); traffic::lose_traffic(w) }, "network.forwarding fail BridgeFilterOff, network.pod-traffic < network.forwarding", "modprobe br_netfilter"),
        (|w| { sysctl(w, BRIDGE, None); network(w).cni.plugins[0].name = "cilium-cni".into() }, "", "forwards the pods"),
        (|w| { network(w).cni.pools[0].subnets = vec!["fd00::/64".into()]; sysctl(w, BRIDGE, None).key = BRIDGE_FILTER_V6.into() }, "network.forwarding warn BridgeFilterOff", "ip6tables = 1"),
        (|w| sysctl(w, BRIDGE, Some("0")).key = BRIDGE_FILTER_V6.into(), "", "forwards the pods"),
        (|w| network(w).conntrack = Some((995, 1000)), "network.conntrack fail ConntrackFull", "nf_conntrack_max=131072"),
        (|w| network(w).conntrack = Some((900, 1000)), "network.conntrack warn ConntrackFull", "nearly full"),
        (|w| network(w).conntrack = None, "", "tracks no connections"),
    ]);
}

#[test]
#[rustfmt::skip]
fn resolv_conf() {
    expect(&[
        (|w| network(w).resolver = Some(("/gone".into(), Err(ProbeError::new(ErrorKind::Missing, "")))), "kubelet.resolv-conf fail ResolvConfMissing", "/gone"),
        (|w| resolve_with(w, &["127.0.0.53", "::1"]), "kubelet.resolv-conf warn LoopbackResolver", "127.0.0.53"),
        (|w| { resolve_with(w, &["127.0.0.53"]); let pod = &mut w.pods()[0]; (pod.uses_host_resolver, pod.ready, pod.containers[0].runs[0].exit_code) = (true, false, 1) },
         "kubelet.resolv-conf fail LoopbackResolver, pods.system fail PodNotReady", "uses it, and crashes"),
        (|w| resolve_with(w, &["192.0.2.1", "127.0.0.1"]), "kubelet.resolv-conf warn LoopbackResolver", "127.0.0.1"),
        (|w| network(w).resolver = None, "", "passes no resolver"),
    ]);
}

#[test]
fn a_setting_that_is_absent_only_warns_before_the_join() {
    let mut world = World::healthy();
    sysctl(&mut world, V4, None);
    world.layout().kubelet.joined = false;
    assert!(troubles(&world.report()).contains("network.forwarding warn NothingToProbe"));
}

#[test]
#[rustfmt::skip]
fn a_quantity_fails_when_it_lasts_and_clears_with_a_margin() {
    fn track(world: &mut World, samples: &[(u64, u64)]) {
        world.pass(1);
        for &(count, seconds) in samples {
            network(world).conntrack = Some((count, 1000));
            world.pass(seconds);
        }
    }
    expect(&[
        (|w| track(w, &[(999, 9)]), "network.conntrack warn ConntrackFull", "is full"),
        (|w| track(w, &[(999, 9), (10, 1), (999, 9)]), "network.conntrack warn ConntrackFull", "is full"),
        (|w| track(w, &[(999, 10)]), "network.conntrack fail ConntrackFull", "is full"),
        (|w| track(w, &[(999, 10), (999, 1), (970, 30)]), "network.conntrack fail ConntrackFull", "only just clear"),
        (|w| track(w, &[(999, 10), (999, 1), (970, 60)]), "network.conntrack warn ConntrackFull", "nearly full"),
        (|w| track(w, &[(999, 10), (999, 1), (940, 1)]), "network.conntrack warn ConntrackFull", "nearly full"),
        (|w| track(w, &[(970, 30)]), "network.conntrack warn ConntrackFull", "nearly full"),
    ]);
}
