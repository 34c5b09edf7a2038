use serde_json::{Value, json};

use super::links::{add, route_with};
use super::parts::cni;
use super::*;
use crate::facts::firewall::{Family, Table};
use crate::facts::layout::Role;
use crate::facts::links::Route;
use crate::probe::firewall::{FILTERING, iptables, nft};

const DROPS: &str = "network.firewall fail ForwardDropped";
const OPEN: &str = "no rule is certain";
const DOCKER: &str = "FORWARD -j DOCKER-USER; DOCKER-USER -j RETURN; FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT;\
    FORWARD -o docker0 -j DOCKER; DOCKER -d 172.17.0.2/32 ! -i docker0 -o docker0 -p tcp -m tcp --dport 80 -j ACCEPT; FORWARD -i docker0 ! -o docker0 -j ACCEPT";
const KUBE_PROXY: &str = "FORWARD -m conntrack --ctstate NEW -m comment --comment \"-j ACCEPT portals\" -j KUBE-SERVICES;\
    KUBE-SERVICES -d 10.96.0.7/32 -p tcp -m tcp --dport 80 -j REJECT --reject-with icmp-port-unreachable; FORWARD -j KUBE-FORWARD;\
    KUBE-FORWARD -m conntrack --ctstate INVALID -m nfacct --nfacct-name a -j DROP; KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT";

/// Each rule begins with its chain.
pub(super) fn filter(world: &mut World, policy: &str, rules: &str) {
    let rules = || rules.split(';').map(str::trim).filter(|rule| !rule.is_empty());
    let chains = rules()
        .map(|rule| rule.split(' ').next().unwrap())
        .filter(|chain| !["FORWARD", "INPUT"].contains(chain))
        .map(|chain| format!(":{chain} - [0:0]\n"));
    let text = format!(
        "*filter\n:FORWARD {policy} [0:0]\n:INPUT ACCEPT [0:0]\n{}{}COMMIT\n",
        chains.collect::<String>(),
        rules().map(|rule| format!("-A {rule}\n")).collect::<String>()
    );
    let table = Table {
        program: "iptables".into(),
        family: Family::Ip,
        name: "filter".into(),
        chains: iptables::parse(&text, FILTERING).unwrap(),
    };
    value(&mut world.facts.firewall).tables.push(table);
}

fn nftables(world: &mut World, name: &str, policy: &str, rules: &[Value]) {
    let chain = json!({"chain": {"name": "passing", "hook": "forward", "policy": policy}});
    let rules = rules.iter().map(|expr| json!({"rule": {"chain": "passing", "handle": 7, "expr": expr}}));
    let text = json!({"nftables": std::iter::once(chain).chain(rules).collect::<Vec<_>>()}).to_string();
    let table = Table {
        program: "nft".into(),
        family: Family::Inet,
        name: name.into(),
        chains: nft::parse(&text, FILTERING).unwrap(),
    };
    value(&mut world.facts.firewall).tables.push(table);
}

fn accept_if(left: Value, operator: &str, right: Value) -> Value {
    json!([{"match": {"op": operator, "left": left, "right": right}}, {"counter": {}}, {"accept": null}])
}

fn source(family: &str) -> Value {
    json!({"payload": {"protocol": family, "field": "saddr"}})
}

#[test]
#[rustfmt::skip]
fn a_drop_fails_only_when_it_is_certain() {
    expect(&[
        (|w| filter(w, "ACCEPT", DOCKER), "", OPEN),
        (|w| { add(w, "docker0", "bridge", "172.17.0.1/16"); filter(w, "DROP", &format!("{KUBE_PROXY}; {DOCKER}")) }, DROPS, "probably set by Docker"),
        (|w| filter(w, "DROP", &format!("{DOCKER}; FORWARD -j FLANNEL-FWD; FLANNEL-FWD -s 10.0.0.0/8 -j ACCEPT; FLANNEL-FWD -d 10.0.0.0/8 -j ACCEPT")), "", OPEN),
        (|w| filter(w, "DROP", "FORWARD -s 10.2.0.0/16 -j ACCEPT"), DROPS, "iptables -t filter -I FORWARD -s 10.1.0.0/24 -j ACCEPT"),
        (|w| filter(w, "DROP", "FORWARD -j ufw-before-forward; ufw-before-forward -p icmp -m icmp --icmp-type 8 -j ACCEPT; FORWARD -m limit --limit 3/min -j LOG"), DROPS, "ufw route allow from 10.1.0.0/24"),
        (|w| filter(w, "ACCEPT", "FORWARD -j REJECT --reject-with icmp-host-prohibited; FORWARD -j ACCEPT"), DROPS, "-A FORWARD -j REJECT"),
        (|w| filter(w, "ACCEPT", "FORWARD ! -i lo -g SITE; SITE -j DROP"), DROPS, "a rule of the chain SITE"),
        (|w| filter(w, "ACCEPT", "FORWARD -j SITE; SITE -p tcp -j RETURN; SITE -j DROP"), "", OPEN),
        (|w| filter(w, "DROP", "FORWARD -g SITE; SITE -j RETURN; FORWARD -j ACCEPT"), DROPS, "DROP policy"),
        (|w| filter(w, "DROP", "FORWARD -m set --match-set pods src -j ACCEPT"), "", OPEN),
        (|w| filter(w, "DROP", "FORWARD -m mark --mark 0x10000/0x10000 -j ACCEPT"), "", OPEN),
        (|w| filter(w, "DROP", "FORWARD -j NFQUEUE --queue-num 1"), "", OPEN),
        (|w| filter(w, "DROP", "FORWARD -j A; A -j B; B -j A"), "", OPEN),
        (|w| filter(w, "DROP", &format!("{}FORWARD -j ACCEPT", "FORWARD -s 203.0.113.0/24 -j DROP;".repeat(300))), "", OPEN),
        (|w| filter(w, "DROP", &format!("{KUBE_PROXY};{}", "KUBE-SERVICES -d 10.96.0.8/32 -p tcp -m tcp --dport 80 -j REJECT;".repeat(10_000))), DROPS, "DROP policy"),
        (|w| { filter(w, "DROP", ""); w.layout().kubelet.joined = true; cni(w).bridge_name = None }, "", "no network plugin in use"),
        (|w| value(&mut w.facts.firewall).unread.push("nft ended with 1".into()), "network.firewall unknown NothingToProbe", "nft ended with 1"),
        (|w| value(&mut w.facts.firewall).unlistable.push("nft is not installed".into()), "", "no program that lists"),
        (|w| { cni(w).cluster_ranges.push("10.1.0.0/16".parse().unwrap()); filter(w, "DROP", "") }, DROPS, "-I FORWARD -s 10.1.0.0/16"),
        (|w| { cni(w).bridge.as_mut().unwrap().is_forced = true; w.layout().role = Role::Worker; filter(w, "ACCEPT", "FORWARD -i cni0 ! -o cni0 -j DROP") }, DROPS, "to other nodes"),
    ]);
}

#[test]
#[rustfmt::skip]
fn each_direction_counts_where_there_are_other_nodes() {
    const ONLY_OUT: &str = "FORWARD -i cni0 -j ACCEPT; FORWARD -m state --state ESTABLISHED -j ACCEPT";
    expect(&[
        (|w| filter(w, "DROP", ONLY_OUT), "network.firewall warn ForwardDropped", "from other nodes to this node's pods"),
        (|w| { filter(w, "DROP", ONLY_OUT); value(&mut w.facts.links).routes.push(Route { to: "10.1.7.0/24".parse().unwrap(), link: 2, ..Route::default() }) }, DROPS, "from other nodes"),
        (|w| { filter(w, "ACCEPT", "FORWARD -i cni0 ! -o cni0 -j DROP"); w.layout().role = Role::Worker }, DROPS, "to other nodes"),
        (|w| filter(w, "ACCEPT", "FORWARD -i cni0 -d 169.254.169.254/32 -j DROP"), "", OPEN),
    ]);
}

#[test]
#[rustfmt::skip]
fn no_network_policy_fails_a_node() {
    fn calico(world: &mut World, rules: &str) {
        route_with(world, "calico", "cali1");
        cni(world).pools.clear();
        filter(world, "ACCEPT", rules);
    }
    expect(&[
        (|w| calico(w, "FORWARD -j cali-FORWARD; cali-FORWARD -i cali+ -j DROP"), "", OPEN),
        (|w| calico(w, "FORWARD -i cali1 -j DROP; FORWARD -s 10.1.0.2/32 -j DROP"), "", OPEN),
        (|w| calico(w, "FORWARD -i cali+ -j DROP"), DROPS, "-I FORWARD -i cal+ -j ACCEPT"),
        (|w| nftables(w, "calico", "drop", &[]), "", OPEN),
    ]);
}

#[test]
#[rustfmt::skip]
fn nftables_own_rules() {
    expect(&[
        (|w| nftables(w, "site", "drop", &[]), DROPS, "nft insert rule inet site passing ip saddr 10.1.0.0/24 accept"),
        (|w| nftables(w, "firewalld", "accept", &[accept_if(json!({"ct": {"key": "state"}}), "in", json!(["established", "related"])),
            accept_if(json!({"ct": {"key": "status"}}), "in", json!("dnat")), json!([{"reject": {"type": "icmpx"}}])]), DROPS, "--zone=trusted --add-source=10.1.0.0/24"),
        (|w| nftables(w, "site", "drop", &[accept_if(source("ip"), "==", json!({"set": [{"prefix": {"addr": "10.0.0.0", "len": 8}}]}))]), "", OPEN),
        (|w| nftables(w, "site", "drop", &[accept_if(source("ip"), "==", json!("@pods"))]), "", OPEN),
        (|w| nftables(w, "site", "drop", &[accept_if(source("ip6"), "!=", json!("::1"))]), DROPS, "DROP policy"),
        (|w| nftables(w, "site", "drop", &[accept_if(json!({"meta": {"key": "iifname"}}), "!=", json!("lo"))]), "", OPEN),
        (|w| nftables(w, "site", "drop", &[json!([{"vmap": {"key": {"ct": {"key": "state"}}, "data": {"set": [["invalid", {"drop": null}], ["related", {"accept": null}]]}}}])]), DROPS, "DROP policy"),
        (|w| nftables(w, "site", "drop", &[json!([{"vmap": {"key": source("ip"), "data": "@pods"}}])]), "", OPEN),
        (|w| { filter(w, "ACCEPT", "FORWARD -j ACCEPT"); nftables(w, "site", "drop", &[]) }, DROPS, "inet site"),
    ]);
}

#[test]
fn a_name_is_never_a_program_or_a_statement_of_nft() {
    let by_hand = r#"of the table filter","Add the same"#;
    expect(&[
        (
            |w| {
                filter(w, "DROP", "");
                value(&mut w.facts.firewall).tables[0].program = "reboot".into();
            },
            DROPS,
            by_hand,
        ),
        (|w| nftables(w, "x; flush ruleset", "drop", &[]), DROPS, "of the table 'x; flush ruleset'"),
    ]);
}
