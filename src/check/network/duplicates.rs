//! Pods that have one address, and those whose address host-local would give out again.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::links::{FIX_LIMIT, named, restart_pods, running};
use crate::base::text::{join, list, shell_word};
use crate::check::{Confirm, Finding, Parts, Reason, View};
use crate::facts::links::PodLink;
use crate::facts::network::{Cni, Pool};
use crate::facts::slots;

/// A pod that ends gives up its link and its reservation one after the other.
const AFTER_TEARDOWN: Confirm = Confirm::After(Duration::from_secs(10));

pub fn judge(view: &View<'_>, cni: &Cni) -> Vec<Finding> {
    let Some(links) = view.last(&slots::LINKS) else { return Vec::new() };
    let mut holders: BTreeMap<IpAddr, Vec<&PodLink>> = BTreeMap::new();
    for pod in running(view, links) {
        pod.addresses.iter().for_each(|address| holders.entry(*address).or_default().push(pod));
    }
    // Other plugins can keep several networks with one range apart.
    let is_one_network =
        |address: &IpAddr| cni.passes_forward_hook() || cni.subnets().iter().any(|it| it.contains(address));
    let shared: Vec<_> = holders.iter().filter(|(address, pods)| pods.len() > 1 && is_one_network(address)).collect();
    if shared.is_empty() {
        return cni.pools.iter().filter_map(|pool| unrecorded(view, pool, &holders)).collect();
    }
    let pairs = shared.iter().take(FIX_LIMIT).map(|(address, pods)| {
        format!("{} have {address}", list(&pods.iter().take(FIX_LIMIT).map(|it| &it.pod).collect::<Vec<_>>()))
    });
    let store = cni.pools.first().map(|it| {
        format!("this happens when host-local's reservations in {} are removed under running pods", it.directory)
    });
    let finding = Finding::fail(
        Reason::AddressDuplicated,
        "running pods have the same address, so their packets reach the wrong pod",
    );
    let finding = finding.evidence_from(pairs).evidence_from(store).breaks(Parts::POD_NETWORK.and(Parts::POD_TRAFFIC));
    vec![restart_pods(view, finding).confirm(AFTER_TEARDOWN)]
}

fn unrecorded(view: &View<'_>, pool: &Pool, holders: &BTreeMap<IpAddr, Vec<&PodLink>>) -> Option<Finding> {
    let mut lost: Vec<(IpAddr, &PodLink)> =
        pool.unrecorded.iter().filter_map(|it| Some((*it, *holders.get(it)?.first()?))).collect();
    lost.sort_by_key(|(address, _)| Some(*address) != pool.next_in_use);
    let what = format!("host-local has lost the reservations of running pods in {}", pool.directory);
    let finding = match pool.next_in_use == Some(lost.first()?.0) {
        true => Finding::fail(
            Reason::ReservationsLost,
            format!("the next pod gets an address that is already in use, since {what}"),
        ),
        false => Finding::warn(Reason::ReservationsLost, format!("{what}, and will give their addresses out twice")),
    };
    let finding =
        finding.evidence(named(&lost.iter().map(|(_, pod)| *pod).collect::<Vec<_>>())).confirm(AFTER_TEARDOWN);
    if lost.iter().any(|(_, pod)| pod.sandbox.is_empty()) || lost.len() > FIX_LIMIT {
        return Some(restart_pods(view, finding));
    }
    // The file holds the sandbox's id and its interface. One that has been made meanwhile stays.
    let write = |(address, pod): &(IpAddr, &PodLink)| {
        format!(
            r"printf '%s\r\neth0' {} > {}",
            shell_word(&pod.sandbox),
            shell_word(&join(&pool.directory, &address.to_string()))
        )
    };
    let writes = lost.iter().map(write).collect::<Vec<_>>().join(" && ");
    let command = format!("mkdir -p {} && (set -C && {writes})", shell_word(&pool.directory));
    Some(finding.fix_with("Write them again", command).fix("Or drain the node, and restart the pods that it leaves"))
}
