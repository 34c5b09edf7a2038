//! Whether the Node offers all the devices that it has, had or needs.

use std::collections::BTreeSet;

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::needs::AFTER_ROLLOUT;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, Unknown, View, applies};
use crate::config::keys;
use crate::facts::cluster::Node;
use crate::facts::devices::{Count, NVIDIA};
use crate::facts::needs::Need;
use crate::facts::slots;

const GPU: &str = "nvidia.com/gpu";

pub const PLUGINS: Check = Check {
    id: "devices.plugins",
    title: "The Node offers all its devices",
    why: "A device that is unhealthy, or whose plugin has left, just drops out of the Node's status. It fails where fewer are allocatable than needs.devices says. A fault counts after 30 s. After a removal on purpose, restart nodeready.",
    stage: Stage::Node,
    importance: Importance::IfNeeded(keys::NEEDS_DEVICES.name),
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::DevicesMissing],
    judge: plugins,
};

fn plugins(view: &View<'_>) -> Findings {
    let is_needed = view.config.has_items(keys::NEEDS_DEVICES.name);
    let node = match view.last_node() {
        Some(node) if is_needed || !node.devices.is_empty() => node,
        None if is_needed => {
            return Err(Unknown::because("there is no Node to count devices on")
                .suspects(Parts::API.and(Parts::REGISTRATION).and(Parts::KUBELET)));
        }
        _ => return Finding::skip("the Node has no devices").into(),
    };
    let names: BTreeSet<&str> =
        node.devices.keys().map(String::as_str).chain(view.config.needed_devices().map(|(name, _)| name)).collect();
    Ok(names
        .into_iter()
        .filter_map(|name| judge(view, node, name))
        .chain([Finding::pass("each device is allocatable")])
        .collect())
}

/// The cards that NVIDIA's driver holds, unless they are offered under another name too.
fn cards(view: &View<'_>, node: &Node, name: &str) -> u64 {
    let has_sibling =
        node.devices.iter().any(|(other, it)| other != GPU && other.starts_with("nvidia.com/") && it.capacity > 0);
    let cards = view.last(&slots::NVIDIA).filter(|_| name == GPU && !has_sibling).into_iter().flat_map(|it| &it.cards);
    cards.filter(|card| card.driver.as_deref() == Some(NVIDIA)).count() as u64
}

fn judge(view: &View<'_>, node: &Node, name: &str) -> Option<Finding> {
    let (Count { capacity, allocatable }, past) =
        (node.devices.get(name).copied().unwrap_or_default(), view.history.devices.of(name));
    let needed = view.config.needed_devices().find(|(it, _)| *it == name).map_or(0, |(_, count)| count);
    let counts = [
        (needed, "it needs"),
        (cards(view, node, name), "the PCI bus has"),
        (past.most, "it had"),
        (capacity, "its plugin reports"),
    ];
    let (wanted, source) =
        counts.into_iter().max_by_key(|(count, _)| *count).filter(|(count, _)| allocatable < *count)?;
    let has_restarted = view
        .kubelet_unit()
        .zip(past.short_since)
        .is_some_and(|(unit, at)| at.since(unit.started) < crate::check::view::STABLE_AFTER);
    let why = match allocatable {
        0 if has_restarted => "its device plugin has not registered again since the kubelet restarted",
        0 => "its device plugin is not registered, or reports them all as unhealthy",
        _ if allocatable < capacity => "its device plugin reports some as unhealthy",
        _ => "its device plugin does not find them all",
    };
    let selector = shell_word(&format!("spec.nodeName={}", view.layout.node));
    let finding = Finding::warn(
        Reason::DevicesMissing,
        format!("the Node offers {allocatable} of {name}, and {source} {wanted}: {why}"),
    )
    .since(past.short_since.map(|at| view.clock.date_of(at)))
    .fix_with(
        "Read the log of the device plugin's pod, and restart that pod. This lists the node's pods",
        format!("{} get pods -A --field-selector {selector}", view.kubectl()),
    )
    .confirm(AFTER_ROLLOUT)
    .suspects(Parts::CONTAINERS.and(Parts::API).and(Parts::GPU));
    let need = Need::Device(name.to_owned());
    Some(if allocatable < needed { view.lacking(need, finding) } else { finding.lacking(need) })
}
