//! Which of a firewall's tests the first packet of a pod's connection meets.

use ipnet::IpNet;

use super::walk::{self, Dropped, Way};
use crate::facts::firewall::{Family, Match, Table};
use crate::facts::links::overlap;

/// kube-proxy and portmap set these only on what is sent to a Service or a host port.
pub const SERVICE_MARKS: u32 = 0xe000;
pub const NOT_NEW: &[&str] = &["established", "related", "invalid", "dnat", "snat"];
const NEITHER_TCP_NOR_UDP: &[&str] =
    &["icmp", "icmpv6", "ipv6-icmp", "1", "58", "igmp", "esp", "ah", "gre", "vrrp", "sctp"];

/// One end of a connection.
#[derive(Clone, Copy)]
pub struct End<'a> {
    /// It is one of these pods, or else anybody but them.
    pub is_pod: bool,
    /// It uses one of these.
    pub links: &'a [&'a str],
}

/// Stands for all new TCP and UDP connections between its ends.
#[derive(Clone, Copy)]
pub struct Packet<'a> {
    /// This node's pods, all of one family.
    pub pods: &'a [IpNet],
    /// Each pod has a link of its own.
    pub is_routed: bool,
    pub from: End<'a>,
    pub to: End<'a>,
}

impl Packet<'_> {
    fn is_ipv6(&self) -> bool {
        self.pods.iter().any(|it| it.addr().is_ipv6())
    }

    /// `None` unless the drop is certain.
    pub fn dropped_in<'t>(&self, table: &'t Table) -> Option<Dropped<'t>> {
        let is_met = match table.family {
            Family::Ip => !self.is_ipv6(),
            Family::Ip6 => self.is_ipv6(),
            Family::Inet => true,
            Family::Bridge => self.from.is_pod && self.to.is_pod && !self.is_routed,
        };
        is_met.then(|| walk::dropped_in(table, Way::Forwarded, &|test| self.meets(test, table.family)))?
    }

    pub fn passes_unchanged(&self, nat_table: &Table) -> bool {
        walk::passes_unchanged(nat_table, &|test| self.meets(test, nat_table.family))
    }

    /// `None` where it depends on which of the connections it is, or is not known.
    fn meets(&self, test: &Match, family: Family) -> Option<bool> {
        let only = |names: &[String], excluded: &[&str]| {
            names.iter().all(|it| excluded.contains(&it.as_str())).then_some(false)
        };
        match test {
            Match::Source(ranges) => self.is_in(self.from, ranges),
            Match::Destination(ranges) => self.is_in(self.to, ranges),
            // There a link is a port of the bridge.
            Match::InLink(_) | Match::OutLink(_) if family == Family::Bridge => None,
            Match::InLink(names) => self.uses(self.from, names),
            Match::OutLink(names) => self.uses(self.to, names),
            Match::State(states) if states.iter().any(|state| state == "new") => Some(true),
            Match::State(states) => only(states, NOT_NEW),
            Match::Protocol(names) => only(names, NEITHER_TCP_NOR_UDP),
            Match::IsIpv6(is_ipv6) => Some(*is_ipv6 == self.is_ipv6()),
            Match::MarkBits(bits) => (bits & !SERVICE_MARKS == 0).then_some(false),
            Match::Ports(_) | Match::Unknown => None,
        }
    }

    fn is_in(&self, end: End<'_>, ranges: &[IpNet]) -> Option<bool> {
        let within = |inner: &IpNet, outer: &[IpNet]| outer.iter().any(|it| it.contains(inner));
        // A rule for one address is about one pod, even while the node has no other.
        let wide: Vec<IpNet> = ranges.iter().copied().filter(|it| it.prefix_len() < it.max_prefix_len()).collect();
        match end.is_pod {
            true if self.pods.iter().all(|pods| within(pods, &wide)) => Some(true),
            true => (!self.pods.iter().any(|pods| ranges.iter().any(|it| overlap(it, pods)))).then_some(false),
            false if ranges.iter().any(|it| it.prefix_len() == 0) => Some(true),
            false => ranges.iter().all(|it| within(it, self.pods)).then_some(false),
        }
    }

    fn uses(&self, end: End<'_>, names: &[String]) -> Option<bool> {
        let has_prefix = |link: &&str| {
            names.iter().any(|name| name.strip_suffix('*').is_some_and(|prefix| link.starts_with(prefix)))
        };
        let is_named = |link: &&str| names.iter().any(|name| name == link);
        let is_one_pod = end.is_pod && self.is_routed;
        if !end.links.is_empty() && end.links.iter().all(|link| has_prefix(link) || (is_named(link) && !is_one_pod)) {
            return Some(true);
        }
        (!end.links.iter().any(|link| has_prefix(link) || is_named(link))).then_some(false)
    }
}
