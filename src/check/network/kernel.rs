//! Forwarding, bridge filtering and connection tracking.

use super::network;
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::append_line;
use crate::check::measurement::nearness;
use crate::check::{Check, Finding, Findings, Importance, Measurement, Parts, Reason, Status, View, applies};
use crate::config::keys;
use crate::facts::network::{BRIDGE_FILTER, BRIDGE_FILTER_V6, FORWARD_V4, FORWARD_V6, Network, Sysctl};
use crate::facts::slots;

/// Their pods' traffic bypasses the host's routing, or they turn forwarding on for single interfaces.
const UNROUTED_PLUGINS: &[&str] = &["ovn-k8s-cni-overlay", "macvlan", "ipvlan", "sriov", "host-device"];
/// Their pods share a Linux bridge, whose traffic meets kube-proxy's rules only through br_netfilter.
const BRIDGED_PLUGINS: &[&str] = &["bridge", "weave-net"];

pub const FORWARDING: Check = Check {
    id: "network.forwarding",
    title: "The kernel forwards the pods' traffic",
    why: "Pods start and reach nothing when a hardening profile turns it off. br_netfilter counts only for bridged plugins.",
    stage: Stage::Node,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::POD_TRAFFIC,
    reasons: &[Reason::ForwardingOff, Reason::BridgeFilterOff],
    judge: forwarding,
};

fn forwarding(view: &View<'_>) -> Findings {
    let network = network(view)?;
    // OpenShift keeps its plugin behind Multus.
    if (network.cni.uses(UNROUTED_PLUGINS) || view.layout.distribution == "openshift")
        && !network.cni.uses(BRIDGED_PLUGINS)
    {
        return Finding::skip("the network plugin does not need the host to forward on every interface").into();
    }
    let needed = network.sysctls.iter().filter(|sysctl| is_needed(view, network, &sysctl.key));
    // A host that has not joined runs no pod yet, and plugins turn IPv6 forwarding on with their first pod.
    let is_v6 = |subnet: &String| subnet.contains(':');
    let has_v6_pod = match &network.cni.pools[..] {
        // A plugin with its own addresses need not use both of a Node's ranges.
        [] => view.last_node().is_some_and(|node| node.pod_subnets.iter().all(is_v6)),
        pools => pools.iter().any(|pool| pool.reserved > 0 && pool.subnets.iter().any(is_v6)),
    };
    let matters_now = |sysctl: &Sysctl| view.layout.kubelet.joined && (has_v6_pod || sysctl.key != FORWARD_V6);
    let findings = needed.filter_map(|sysctl| {
        let finding = judge(sysctl)?;
        // Masquerading, a proxy in eBPF, or forwarding on single links can take its place.
        let may_do_without = is_bridge_filter(&sysctl.key)
            || network.forwards_on_some_links
            || !(network.cni.files.is_empty()
                || network.cni.uses(BRIDGED_PLUGINS)
                || network.cni.passes_forward_hook());
        let is_symptom = may_do_without && finding.status == Status::Fail;
        Some(if matters_now(sysctl) { finding.symptom_if(is_symptom) } else { finding.lowered() })
    });
    Ok(findings.chain([Finding::pass("the kernel forwards the pods' traffic")]).collect())
}

fn is_needed(view: &View<'_>, network: &Network, key: &str) -> bool {
    let of_node = view.last_node().into_iter().flat_map(|node| &node.pod_subnets);
    let subnets: Vec<&String> = network.cni.pools.iter().flat_map(|pool| &pool.subnets).chain(of_node).collect();
    let has_v4 = subnets.is_empty() || subnets.iter().any(|subnet| !subnet.contains(':'));
    let has_v6 = subnets.iter().any(|subnet| subnet.contains(':'));
    match key {
        FORWARD_V4 => has_v4,
        FORWARD_V6 => has_v6,
        BRIDGE_FILTER => has_v4 && network.cni.uses(BRIDGED_PLUGINS),
        BRIDGE_FILTER_V6 => has_v6 && network.cni.uses(BRIDGED_PLUGINS),
        _ => false,
    }
}

fn is_bridge_filter(key: &str) -> bool {
    [BRIDGE_FILTER, BRIDGE_FILTER_V6].contains(&key)
}

fn judge(sysctl: &Sysctl) -> Option<Finding> {
    let key = sysctl.key.as_str();
    let (reason, harm) = match key {
        _ if is_bridge_filter(key) => (Reason::BridgeFilterOff, "pods may not reach Services on their own node"),
        _ => (Reason::ForwardingOff, "the pods' traffic cannot leave the node"),
    };
    let turned_off_by = sysctl.at_boot.as_ref().filter(|(_, value)| value == "0").map(|(file, _)| file);
    let finding = match (sysctl.value.as_deref(), turned_off_by) {
        (None, _) if is_bridge_filter(key) => Finding::fail(reason, format!("br_netfilter is not loaded, so {harm}"))
            .run(format!(
                "modprobe br_netfilter && {}",
                append_line("br_netfilter", "/etc/modules-load.d/br_netfilter.conf")
            )),
        (None, _) => return Some(Finding::nothing_to_probe(format!("this kernel has no {key}"))),
        (Some("0"), file) => {
            let cause = file.map_or(format!("{key} is off"), |file| format!("{file} turns {key} off"));
            Finding::fail(reason, format!("{cause}, so {harm}")).run(format!("sysctl -w {key}=1"))
        }
        (_, Some(file)) => Finding::warn(reason, format!("{file} will turn {key} off at the next boot")),
        (_, None) => return None,
    };
    Some(match &sysctl.at_boot {
        Some((file, value)) if value == "0" => finding
            .fix(format!("Set {key} = 1 in {file}, which overrides the other sysctl files", file = shell_word(file))),
        Some((file, value)) => finding.evidence(format!("{file} sets it to {value} at boot")),
        None => finding.run(append_line(&format!("{key} = 1"), "/etc/sysctl.d/90-kubernetes.conf")),
    })
}

pub const CONNTRACK: Check = Check {
    id: "network.conntrack",
    title: "The connection tracking table has room",
    why: "A full table drops new connections with only a kernel message. It fails at 99%, and clears under 95%, or a minute after it was last full.",
    reasons: &[Reason::ConntrackFull],
    judge: conntrack,
    ..FORWARDING
};

fn conntrack(view: &View<'_>) -> Findings {
    let network = network(view)?;
    let Some((count, limit)) = network.conntrack.filter(|(_, limit)| *limit > 0) else {
        return Finding::skip("the kernel tracks no connections, or any number").into();
    };
    // A full table drops entries to make room, so its count hovers just under the limit.
    let left = limit.saturating_sub(count);
    let is_full = left <= limit / 100;
    let full = (left <= limit / 20).then(|| {
        Finding::fail(Reason::ConntrackFull, "the connection tracking table is full, so new connections are dropped")
            .measured(is_full)
    });
    let nearly = nearness(left.saturating_sub(1), limit, view.config.threshold(&keys::WARN_CONNTRACK))
        .filter(|_| !is_full)
        .map(|nearness| {
            Finding::warn(Reason::ConntrackFull, "the connection tracking table is nearly full").near(nearness)
        });
    let is_nested = view.last(&slots::CGROUPS).is_some_and(|cgroups| cgroups.nested);
    let raise = if is_nested { "Raise the limit on the outer host, since this node cannot" } else { "Raise the limit" };
    let measurement = Measurement::new("conntrack_entries", "", [count, limit], format!("{count} of {limit} entries"));
    let explain =
        |finding: Finding| {
            finding
.evidence(format!("{count} entries, with net.netfilter.nf_conntrack_max = {limit}"))
.fix_with(raise, format!("sysctl -w net.netfilter.nf_conntrack_max={}", limit.saturating_mul(2).max(131_072)))
.fix("Raise conntrack.min in kube-proxy's configuration too, since kube-proxy sets the limit when it starts")
        };
    Ok(full
        .into_iter()
        .chain(nearly)
        .map(explain)
        .chain([Finding::pass("the connection tracking table has room").measuring([measurement])])
        .collect())
}
