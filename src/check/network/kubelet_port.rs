//! The kubelet's port, as the API server and metrics-server reach it from other hosts.

use std::net::IpAddr;

use ipnet::IpNet;

use super::firewall::{Owner, can_be_command, culprit, owner};
use super::links::{node_addresses, tunnels};
use super::mtu::towards_other_pods;
use super::packet::{NOT_NEW, SERVICE_MARKS};
use super::walk::{Dropped, dropped_in};
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::firewall::{Family, Match, Table};
use crate::facts::kubelet::{ADDRESS, DEBUGGING_HANDLERS, ENABLE_SERVER, PORT};
use crate::facts::layout::Role;
use crate::facts::slots;

pub const KUBELET_PORT: Check = Check {
    id: "kubelet.port",
    title: "Other hosts can reach the kubelet's port",
    why: "Logs, exec and metrics go through it, and no Node condition covers it. Only a certain drop in this host's input chains counts. A firewall outside the host is not seen.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::PortBlocked, Reason::ExecDisabled],
    judge,
};

const HARM: &str = "kubectl logs and exec fail";

fn judge(view: &View<'_>) -> Findings {
    let Some(&address) = node_addresses(view).first().filter(|_| view.kubelet_is_configured()) else {
        return Finding::skip("the Node's address is not known").into();
    };
    let settings = view.kubelet_settings();
    if let Some(field) = [&ENABLE_SERVER, &DEBUGGING_HANDLERS].into_iter().find(|it| settings.switch(it) == Some(false))
    {
        let finding =
            Finding::warn(Reason::ExecDisabled, format!("{HARM}, since the kubelet's {} is false", field.name));
        return view.fix_by_setting(finding, field, "true").into();
    }
    let bound = settings.text(&ADDRESS).and_then(|it| it.parse::<IpAddr>().ok());
    // A cloud may translate the Node's address to another one.
    let is_elsewhere = |it: &IpAddr| {
        it.is_loopback() || view.last(&slots::LINKS).is_some_and(|links| links.holding(address).is_some())
    };
    if let Some(bound) =
        bound.filter(|it| !it.is_unspecified() && !node_addresses(view).contains(it) && is_elsewhere(it))
    {
        let summary = format!("{HARM}, since the kubelet listens only at {bound}, and the Node's address is {address}");
        return view.fix_by_setting(Finding::warn(Reason::PortBlocked, summary), &ADDRESS, "0.0.0.0").into();
    }
    let Some((firewall, links)) = view.if_current(&slots::FIREWALL).zip(view.last(&slots::LINKS)) else {
        return Finding::skip("the firewall has not been read").into();
    };
    // An API server on the only node calls over loopback.
    let cni = view.last(&slots::NETWORK).map(|it| &it.cni);
    let is_alone = view.layout.role != Role::Worker
        && cni.is_none_or(|cni| tunnels(links, cni).is_empty() && towards_other_pods(links, cni).is_empty());
    let port = u16::try_from(settings.number(&PORT)).unwrap_or_default();
    let packet = Incoming { address, port, link: links.holding(address).map(|it| it.name.as_str()) };
    let dropped =
        firewall.tables.iter().filter(|_| !is_alone).find_map(|table| Some((table, packet.dropped_in(table)?)));
    match dropped {
        Some((table, dropped)) => blocked(table, dropped, port),
        None => Finding::pass(format!("no rule is certain to drop connections to port {port}"))
            .evidence_from(&firewall.unread),
    }
    .into()
}

/// The first packet of a connection from any other host.
struct Incoming<'a> {
    address: IpAddr,
    port: u16,
    link: Option<&'a str>,
}

impl Incoming<'_> {
    fn dropped_in<'t>(&self, table: &'t Table) -> Option<Dropped<'t>> {
        let own = if self.address.is_ipv4() { Family::Ip } else { Family::Ip6 };
        [own, Family::Inet].contains(&table.family).then(|| dropped_in(table, true, &|test| self.meets(test)))?
    }

    fn meets(&self, test: &Match) -> Option<bool> {
        let is_own = |range: &IpNet| range.addr().is_loopback() || *range == IpNet::from(self.address);
        let has_name =
            |link: &str, name: &String| name.strip_suffix('*').map_or(name == link, |prefix| link.starts_with(prefix));
        match test {
            Match::Source(ranges) if ranges.iter().any(|it| it.prefix_len() == 0) => Some(true),
            Match::Source(ranges) => ranges.iter().all(is_own).then_some(false),
            Match::Destination(ranges) => Some(ranges.iter().any(|it| it.contains(&self.address))),
            Match::InLink(names) if names == &["lo"] => Some(false),
            Match::InLink(names) => self.link.map(|link| names.iter().any(|name| has_name(link, name))),
            Match::State(states) if states.iter().any(|state| state == "new") => Some(true),
            Match::State(states) => states.iter().all(|it| NOT_NEW.contains(&it.as_str())).then_some(false),
            Match::Protocol(names) => Some(names.iter().any(|it| ["tcp", "6", "all"].contains(&it.as_str()))),
            Match::Ports(ranges) => Some(ranges.iter().any(|(first, last)| (first..=last).contains(&&self.port))),
            Match::IsIpv6(is_ipv6) => Some(*is_ipv6 == self.address.is_ipv6()),
            Match::MarkBits(bits) => (bits & !SERVICE_MARKS == 0).then_some(false),
            Match::OutLink(_) | Match::Unknown => None,
        }
    }
}

fn blocked(table: &Table, dropped: Dropped<'_>, port: u16) -> Finding {
    let finding = Finding::warn(
        Reason::PortBlocked,
        format!("{} closes the kubelet's port {port}, which logs, exec and metrics use", culprit(table, dropped)),
    )
    .evidence(dropped.rule.map_or("no rule before the policy accepts it", |rule| &rule.text));
    let (name, chain) = (shell_word(&table.name), shell_word(dropped.base_chain));
    let command = match table.program.as_str() {
        "nft" => format!("nft insert rule {} {name} {chain} tcp dport {port} accept", table.family.name()),
        program => format!("{} -t {name} -I {chain} -p tcp --dport {port} -j ACCEPT", shell_word(program)),
    };
    let accept = match can_be_command(table, &[dropped.base_chain]) {
        true => FixStep::with("Accept that port, if you like only from the cluster's hosts", command),
        false => format!("Accept that port in the chain {chain} of the table {name}").into(),
    };
    match owner(table, dropped) {
        Owner::Firewalld => {
            finding.run(format!("firewall-cmd --add-port={port}/tcp && firewall-cmd --permanent --add-port={port}/tcp"))
        }
        Owner::Ufw => finding.run(format!("ufw allow {port}/tcp")),
        Owner::Docker | Owner::Unknown => {
            finding.fix(accept).fix("Add the same to the file from which the rules are loaded at boot")
        }
    }
}
