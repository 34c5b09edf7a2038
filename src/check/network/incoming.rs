//! The first packet of a connection to one of this host's own ports, and how to let it in.

use std::net::IpAddr;

use ipnet::IpNet;

use super::firewall::{KEEP_AT_BOOT, Owner, can_be_command, evidence, owner};
use super::packet::{NOT_NEW, SERVICE_MARKS};
use super::walk::{Dropped, Way, dropped_in};
use crate::base::text::shell_word;
use crate::check::{Finding, FixStep};
use crate::facts::firewall::{Family, Firewall, Match, Table};
use crate::facts::links::{Link, overlap};

/// Cilium sets these only on its pods' packets.
const CILIUM_MARKS: u32 = 0xf00;

#[derive(Clone, Copy)]
pub enum Sender<'a> {
    /// Any other host, where there are none.
    Hosts(&'a [IpAddr]),
    /// Through a Service, so with its marks and a translated address.
    Pods(IpNet),
}

pub struct Incoming<'a> {
    pub sender: Sender<'a>,
    pub address: IpAddr,
    /// `tcp` or `udp`.
    pub protocol: &'static str,
    pub port: u16,
    /// `None` where it may arrive at any.
    pub link: Option<&'a Link>,
}

impl Incoming<'_> {
    /// `None` unless the drop is certain.
    pub fn dropped_in<'t>(&self, firewall: &'t Firewall) -> Option<(&'t Table, Dropped<'t>)> {
        let own = if self.address.is_ipv4() { Family::Ip } else { Family::Ip6 };
        let way = if self.pods().is_some() { Way::FromPodToHost } else { Way::FromOtherHost };
        let mut tables = firewall.tables.iter().filter(|table| [own, Family::Inet].contains(&table.family));
        tables.find_map(|table| Some((table, dropped_in(table, way, &|test| self.meets(test))?)))
    }

    fn pods(&self) -> Option<IpNet> {
        if let Sender::Pods(range) = self.sender { Some(range) } else { None }
    }

    fn meets(&self, test: &Match) -> Option<bool> {
        let has_name =
            |link: &str, name: &String| name.strip_suffix('*').map_or(name == link, |prefix| link.starts_with(prefix));
        let never = |state: &String| NOT_NEW.contains(&state.as_str()) && (state != "dnat" || self.pods().is_none());
        let number = if self.protocol == "tcp" { "6" } else { "17" };
        match test {
            Match::Source(ranges) => self.is_sent_from(ranges),
            Match::Destination(ranges) => Some(ranges.iter().any(|it| it.contains(&self.address))),
            Match::InLink(names) if names == &["lo"] => Some(false),
            Match::InLink(names) => self.link.map(|link| names.iter().any(|name| has_name(&link.name, name))),
            Match::State(states) if states.iter().any(|state| state == "new") => Some(true),
            Match::State(states) => states.iter().all(never).then_some(false),
            Match::Protocol(names) => {
                Some(names.iter().any(|it| [self.protocol, number, "all"].contains(&it.as_str())))
            }
            Match::Ports(ranges) => Some(ranges.iter().any(|(first, last)| (first..=last).contains(&&self.port))),
            Match::IsIpv6(is_ipv6) => Some(*is_ipv6 == self.address.is_ipv6()),
            Match::MarkBits(bits) => {
                (self.pods().is_none() && bits & !(SERVICE_MARKS | CILIUM_MARKS) == 0).then_some(false)
            }
            Match::OutLink(_) | Match::Unknown => None,
        }
    }

    fn is_sent_from(&self, ranges: &[IpNet]) -> Option<bool> {
        let is_own = |range: &IpNet| range.addr().is_loopback() || *range == IpNet::from(self.address);
        let senders: Vec<IpNet> = match self.sender {
            _ if ranges.iter().any(|it| it.prefix_len() == 0) => return Some(true),
            Sender::Hosts([]) => return ranges.iter().all(is_own).then_some(false),
            Sender::Hosts(hosts) => hosts.iter().copied().map(IpNet::from).collect(),
            Sender::Pods(range) => vec![range],
        };
        let all_are = senders.iter().all(|sender| ranges.iter().any(|it| it.contains(sender)));
        let some_are = senders.iter().any(|sender| ranges.iter().any(|it| overlap(it, sender)));
        (all_are || !some_are).then_some(all_are)
    }

    pub fn with_fix(&self, finding: Finding, table: &Table, dropped: Dropped<'_>) -> Finding {
        let (Incoming { protocol, port, .. }, finding) = (self, finding.evidence(evidence(dropped)));
        let (name, chain) = (shell_word(&table.name), shell_word(dropped.base_chain));
        let source = |word: &str| self.pods().map(|range| format!("{word} {range} ")).unwrap_or_default();
        let command = match table.program.as_str() {
            "nft" => {
                let source = source(if self.address.is_ipv4() { "ip saddr" } else { "ip6 saddr" });
                format!("nft insert rule {} {name} {chain} {source}{protocol} dport {port} accept", table.family.name())
            }
            program => format!(
                "{} -t {name} -I {chain} {}-p {protocol} --dport {port} -j ACCEPT",
                shell_word(program),
                source("-s")
            ),
        };
        let accept = match (can_be_command(table, &[dropped.base_chain]), self.pods()) {
            (true, None) => FixStep::with("Accept that port, if you like only from the cluster's hosts", command),
            (true, Some(_)) => FixStep::with("Accept that port from the pods", command),
            (false, _) => format!("Accept that port in the chain {chain} of the table {name}").into(),
        };
        match (owner(table, dropped), self.pods()) {
            (Owner::Firewalld, None) => finding.run(firewall_cmd(&format!("--add-port={port}/{protocol}"))),
            (Owner::Firewalld, Some(range)) => finding.run(trust_in_firewalld(range)),
            (Owner::Ufw, None) => finding.run(format!("ufw allow {port}/{protocol}")),
            (Owner::Ufw, Some(range)) => {
                finding.run(format!("ufw allow from {range} to any port {port} proto {protocol}"))
            }
            (Owner::Docker | Owner::Unknown, _) => finding.fix(accept).fix(KEEP_AT_BOOT),
        }
    }
}

/// A reload would drop every rule that is not permanent.
fn firewall_cmd(change: &str) -> String {
    format!("firewall-cmd {change} && firewall-cmd --permanent {change}")
}

pub fn trust_in_firewalld(range: IpNet) -> String {
    firewall_cmd(&format!("--zone=trusted --add-source={range}"))
}
