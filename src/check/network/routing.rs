//! What takes the pods' packets away from the routes that the network plugin has made for them.

use std::net::IpAddr;

use super::links::{of_pods, running};
use super::tunnels::in_use;
use crate::base::text::shell_word;
use crate::check::{Confirm, Finding, FixStep, Parts, Reason, View};
use crate::facts::links::{Links, Lookup, MAIN_TABLE, PodLink, Route, Rule};
use crate::facts::network::Cni;

/// Those of the AWS VPC CNI's rules.
const TO_POD_PRIORITY: u32 = 512;
const FROM_POD_PRIORITY: u32 = 1536;

pub fn judge(view: &View<'_>, links: &Links, cni: &Cni) -> Vec<Finding> {
    let to_own = running(view, links).find_map(|pod| to_own_pod(links, cni, pod));
    let to_others =
        || overridden_to_other_nodes(links).find_map(|(lookup, usual)| to_other_node(view, links, cni, lookup, usual));
    to_own.or_else(to_others).into_iter().chain(rules_of_aws(view, links, cni)).collect()
}

fn is_overridden(lookup: &Lookup, usual: &Route) -> bool {
    lookup.route.as_ref().is_none_or(|route| route.link != usual.link)
}

/// Each with the main table's route.
pub fn overridden_to_other_nodes(links: &Links) -> impl Iterator<Item = (&Lookup, &Route)> {
    let to_others = links.lookups.iter().filter(|lookup| links.pod_addresses().all(|it| it != lookup.to));
    let with_usual = to_others.filter_map(|lookup| Some((lookup, *links.main_routes_to(lookup.to).first()?)));
    with_usual.filter(|(lookup, usual)| is_overridden(lookup, usual) && rule_for(links, lookup).is_some())
}

fn to_own_pod(links: &Links, cni: &Cni, pod: &PodLink) -> Option<Finding> {
    let own_links = links.leading_to(pod);
    links.lookups.iter().filter(|lookup| pod.addresses.contains(&lookup.to)).find_map(|lookup| {
        if lookup.route.as_ref().is_some_and(|route| own_links.contains(&route.link)) {
            return None;
        }
        let routes = links.main_routes_to(lookup.to);
        let own = routes
            .iter()
            .find(|route| own_links.contains(&route.link) && links.at(route.link).is_some_and(|it| it.has_carrier));
        // Other plugins reach their pods through a link of their own, or around the host's routing.
        let usual =
            own.or(routes.first().filter(|_| !cni.passes_forward_hook() && rule_for(links, lookup).is_some()))?;
        let finding = is_overridden(lookup, usual).then(|| overridden(links, lookup, usual, "this node's pods"))?;
        Some(finding.confirm(if own.is_some() && cni.passes_forward_hook() {
            Confirm::LASTING
        } else {
            Confirm::ByCanary
        }))
    })
}

/// A mesh may carry the pods' traffic in this way, so a canary tries those nodes.
fn to_other_node(view: &View<'_>, links: &Links, cni: &Cni, lookup: &Lookup, usual: &Route) -> Option<Finding> {
    let is_pods = |link: u32| in_use(view, links, cni).iter().any(|tunnel| tunnel.index == link);
    let taken = lookup.route.as_ref().and_then(|route| links.at(route.link));
    let is_for_pods = is_pods(usual.link) || links.routes_to_other_pods(&cni.subnets()).contains(&usual);
    if !is_for_pods || taken.is_some_and(|link| is_pods(link.index)) {
        return None;
    }
    let is_lost = taken.is_none_or(|link| link.kind == "dummy" || !link.has_carrier);
    let mut tried = view.history.starts.traffic.iter().flat_map(|(_, traffic)| &traffic.tried);
    if !is_lost && tried.any(|(place, error)| usual.to.contains(&place.address) && error.is_none()) {
        return None;
    }
    Some(overridden(links, lookup, usual, "other nodes' pods").confirm(if is_lost {
        Confirm::LASTING
    } else {
        Confirm::ByCanary
    }))
}

/// The first that leads to the route's table, or that can have refused the packet.
fn rule_for<'a>(links: &'a Links, lookup: &Lookup) -> Option<&'a Rule> {
    let is_met = |rule: &&Rule| {
        rule.to.is_none_or(|range| range.contains(&lookup.to))
            && rule.from.is_none_or(|range| lookup.from.is_some_and(|it| range.contains(&it)))
    };
    let decides = |rule: &&Rule| match &lookup.route {
        Some(route) => route.table.is_some() && rule.table == route.table,
        None => rule.table != Some(MAIN_TABLE),
    };
    links.rules.iter().flatten().filter(is_met).find(decides)
}

fn ip_for(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "ip" } else { "ip -6" }
}

fn overridden(links: &Links, lookup: &Lookup, usual: &Route, whose: &str) -> Finding {
    let name = |route: &Route| links.at(route.link).map_or("another link", |link| &link.name);
    let (ip, rule) = (ip_for(lookup.to), rule_for(links, lookup));
    let culprit = match (rule, &lookup.route) {
        (Some(Rule { priority, table: Some(table), .. }), _) => {
            format!("the policy routing rule {priority} (lookup {table})")
        }
        (Some(Rule { priority, .. }), _) => format!("the policy routing rule {priority}"),
        (None, Some(route)) => format!("the route to {}", route.to),
        (None, None) => "a blackhole, unreachable or prohibit route".to_owned(),
    };
    let summary = match &lookup.route {
        Some(route) => {
            format!("{culprit} sends the packets for {whose} to {}, and not to {}", name(route), name(usual))
        }
        None => format!("{culprit} discards the packets for {whose}, which should go to {}", name(usual)),
    };
    let finding = Finding::fail(Reason::RouteOverridden, summary)
        .evidence(format!("the main table routes {} through {}", usual.to, name(usual)))
        .evidence_from(
            lookup
                .route
                .iter()
                .filter_map(|it| Some(format!("table {} routes {} through {}", it.table?, it.to, name(it)))),
        )
        .suspects_if(lookup.route.is_none(), Parts::POD_TRAFFIC);
    let finding = match (rule, &lookup.route) {
        (Some(rule), route) => {
            let taken = route.as_ref().map_or(usual.to, |route| route.to);
            let (to, length) = (
                if taken.contains(&usual.to) { taken } else { usual.to },
                taken.prefix_len().min(usual.to.prefix_len() - 1),
            );
            let priority = rule.priority.saturating_sub(1);
            finding.fix_with(
                "Let the pods' own routes come first",
                format!("{ip} rule add priority {priority} to {to} lookup main suppress_prefixlength {length}"),
            )
        }
        (None, Some(route)) => finding.fix(FixStep::destructive(
            "Remove that route",
            "what it leads to is then out of reach",
            format!("{ip} route del {} dev {}", route.to, shell_word(name(route))),
        )),
        (None, None) => {
            finding.fix_with("Find that route, and remove it", format!("{ip} route show table all match {}", lookup.to))
        }
    };
    finding.fix("Then keep the program that has made it, such as a VPN client or Docker, out of the pods' range")
}

/// Without them, a pod's packets leave by the first card, and the VPC drops them.
fn rules_of_aws(view: &View<'_>, links: &Links, cni: &Cni) -> Option<Finding> {
    let rules = links.rules.as_ref().filter(|_| cni.uses(&["aws-cni"]))?;
    let lacking = |pod: &PodLink| {
        // A pod with its own security groups has a rule for its link instead.
        let name = links.at(pod.link).map(|link| &link.name);
        let is_for_link = |rule: &Rule| rule.in_link.as_ref().is_some_and(|it| Some(it) == name);
        let to = pod
            .addresses
            .iter()
            .filter(|it| !rules.iter().any(|rule| rule.to == Some((**it).into()) || is_for_link(rule)));
        let from = pod
            .tables
            .iter()
            .filter(|(it, _)| !rules.iter().any(|rule| rule.from == Some((*it).into()) || is_for_link(rule)));
        let to = to.map(|it| format!("{} rule add priority {TO_POD_PRIORITY} to {it} lookup main", ip_for(*it)));
        let from = from.map(|(it, table)| {
            format!("{} rule add priority {FROM_POD_PRIORITY} from {it} lookup {table}", ip_for(*it))
        });
        to.chain(from).collect::<Vec<_>>().join(" && ")
    };
    let is_routed = |pod: &&PodLink| links.at(pod.link).is_some_and(|link| link.master.is_none());
    let pods: Vec<_> = running(view, links)
        .filter(is_routed)
        .map(|pod| (pod, lacking(pod)))
        .filter(|(_, commands)| !commands.is_empty())
        .collect();
    let finding = of_pods(
        Reason::RuleMissing,
        "some running pods are cut off from the VPC, since their policy routing rules are gone",
        &pods,
    )?;
    Some(finding.evidence("nm-cloud-setup and systemd-networkd can remove rules that they have not made"))
}
