use super::links::links;
use super::parts::cni;
use super::*;
use crate::facts::firewall::{Family, Nat, Table};
use crate::facts::services::{PodTraffic, Service};
use crate::facts::{ErrorKind, ProbeError};
use crate::probe::firewall::{POSTROUTING, iptables};

const MISSING: &str = "network.nat warn MasqueradingMissing";
const WELL: &str = "no NAT rule is known";
const OF_PORTMAP: &str = "-N CNI-HOSTPORT-MASQ; -A POSTROUTING -j CNI-HOSTPORT-MASQ; -A CNI-HOSTPORT-MASQ -m mark --mark 0x2000/0x2000 -j MASQUERADE";

/// As `iptables -S` prints them.
fn postrouting(world: &mut World, rules: &str) {
    let chains =
        iptables::parse(&format!("-P POSTROUTING ACCEPT\n{}", rules.replace("; ", "\n")), POSTROUTING).unwrap();
    let tables = vec![Table { program: "iptables".into(), family: Family::Ip, name: "nat".into(), chains }];
    value(&mut world.facts.firewall).nat = Some(Ok(Nat { tables, pods: vec![[10, 1, 0, 2].into()], ..Nat::default() }));
}

fn flannel(world: &mut World, rules: &str) {
    cni(world).agent_masquerades = true;
    postrouting(world, rules);
}

fn services_in(world: &mut World, programs: [&str; 2]) {
    value(&mut world.facts.firewall).nat =
        Some(Ok(Nat { with_service_rules: programs.map(String::from).into(), ..Nat::default() }));
}

fn miss_api_server(world: &mut World) {
    let api = Service { endpoints: Some(Ok(Vec::new())), ..value(&mut world.facts.services).service.clone() };
    let error = Some(ProbeError::new(ErrorKind::Timeout, "no answer"));
    stuck::start_canary(world).traffic = Some(PodTraffic { tried: vec![(api, error)] });
}

#[test]
#[rustfmt::skip]
fn masquerading() {
    expect(&[
        (|w| flannel(w, "-N F; -A POSTROUTING -j F; -A F -s 10.1.0.0/24 -d 10.1.0.0/16 -j RETURN; -A F -s 10.1.0.0/16 ! -d 224.0.0.0/4 -j MASQUERADE"), "", WELL),
        (|w| flannel(w, "-A POSTROUTING -j NOT-READ"), "", WELL),
        (|w| flannel(w, "-A POSTROUTING -o eth0 -j SNAT --to-source 192.0.2.5"), "", WELL),
        (|w| flannel(w, "-N F; -A F -j MASQUERADE"), MISSING, "delete pod cni-a"),
        (|w| flannel(w, &format!("{OF_PORTMAP}; -A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE")), MISSING, "shop/web"),
        (|w| { flannel(w, ""); traffic::lose_traffic(w) }, "network.nat fail MasqueradingMissing, network.pod-traffic < network.nat", "FLANNEL_IPMASQ"),
        (|w| { flannel(w, ""); links(w).pods[0].addresses = vec![[10, 1, 0, 3].into()] }, "", WELL),
        (|w| { links(w).pods[0].is_masqueraded = true; postrouting(w, "-A POSTROUTING -s 10.1.0.3/32 -j CNI-1") }, MISSING, "by ipMasq"),
        (|w| { links(w).pods[0].is_masqueraded = true; postrouting(w, "-A POSTROUTING -s 10.1.0.2/32 -j CNI-1") }, "", WELL),
        (|w| postrouting(w, ""), "", WELL),
        (|w| { postrouting(w, ""); miss_api_server(w) }, "network.pod-traffic warn PodCannotConnect", "no rule masquerades the pods' packets"),
    ]);
}

#[test]
#[rustfmt::skip]
fn rules_for_services_in_two_places() {
    const STALE: &str = "network.nat warn StaleServiceRules";
    expect(&[
        (|w| services_in(w, ["iptables-legacy", "iptables"]), STALE, "iptables-legacy-save | grep -v KUBE- | iptables-legacy-restore"),
        (|w| services_in(w, ["nft", "iptables"]), STALE, "proxyMode"),
        (|w| services_in(w, ["iptables-x; reboot", "iptables"]), STALE, r#""commands":["curl localhost:10249/proxyMode"]"#),
        (|w| { services_in(w, ["iptables-nft", "iptables"]); traffic::lose_traffic(w) }, "network.nat fail StaleServiceRules, network.pod-traffic < network.nat", "iptables-nft holds"),
        (|w| value(&mut w.facts.firewall).nat = Some(Err(ProbeError::new(ErrorKind::Missing, "none"))), "", "no program that lists the NAT rules"),
    ]);
}
