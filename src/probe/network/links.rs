//! The host's links, addresses and routes.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;
use netlink_packet_core::parse_ip;
use nix::libc;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::pod_links;
use super::routing::{self, ROUTE_HEADER, is_link_local, route};
use crate::facts::links::{Link, Links, Route, overlap};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind, Notifier};
use crate::net::netlink::{self, attribute, list, number};
use crate::probe::{BACKSTOP, Context, Depth, Probe, SWEEP, Schedule};

const LINK_LIMIT: usize = 8192;
/// IPVS gives one link the address of every Service.
const ADDRESSES_OF_A_LINK: usize = 8;
const ROUTES_OF_A_LINK: usize = 8;
const ROUTE_LIMIT: usize = 16_384;
/// A router's table is large and never still, and must not take a whole CPU.
const REST_FACTOR: u32 = 10;
const PEERS_OF_A_LINK: usize = 8;
const IFLA_VXLAN_LINK: u16 = 3;
const IFLA_VXLAN_PORT: u16 = 15;
const IFLA_GENEVE_PORT: u16 = 5;
const RTMGRP_IPV6_RULE: i32 = 1 << (libc::RTNLGRP_IPV6_RULE - 1);
/// The sizes of `ifinfomsg`, `ifaddrmsg` and `ndmsg`.
const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
const NEIGHBOUR_HEADER: usize = 12;
const GROUPS: i32 = libc::RTMGRP_LINK
    | libc::RTMGRP_IPV4_IFADDR
    | libc::RTMGRP_IPV4_ROUTE
    | libc::RTMGRP_IPV6_IFADDR
    | libc::RTMGRP_IPV6_ROUTE
    | libc::RTMGRP_IPV4_RULE
    | RTMGRP_IPV6_RULE;

pub struct LinksProbe {
    host: Host,
    changes: Option<Notifier>,
    rested: Instant,
}

impl Probe for LinksProbe {
    type Input = ReadLinks;
    type Output = Links;
    const SLOT: Slot<Links> = slots::LINKS;
    const READS: SlotSet = slot_set!(LAYOUT, API, NODES, NETWORK);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).when_failing(5);
    const JOBS: &[JobKind] = &[JobKind::of::<ReadLinks>()];

    fn new(context: &Context) -> Self {
        let changes = context.mode.follows_changes().then(|| netlink::subscribe(GROUPS.cast_unsigned())).flatten();
        LinksProbe { host: context.host.clone(), changes, rested: Instant::now() }
    }

    fn input(facts: &Facts) -> Option<ReadLinks> {
        facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        Some(ReadLinks {
            node_addresses: facts.node().and_then(|node| node.addresses.clone()).unwrap_or_default(),
            pod_subnets: facts.network.known().map(|network| network.cni.subnets()).unwrap_or_default(),
        })
    }

    fn schedule(&self, _: &ReadLinks) -> Schedule {
        if self.changes.is_some() { Self::SCHEDULE } else { Schedule::every(SWEEP).when_failing(5) }
    }

    async fn run(&mut self, job: &ReadLinks, _: Depth) -> Result<Links, ProbeError> {
        let start = Instant::now();
        let links = self.host.run(job.clone()).await?;
        self.rested = start + start.elapsed() * REST_FACTOR;
        Ok(links)
    }

    async fn changed(&self) {
        sleep_until(self.rested).await;
        match &self.changes {
            Some(changes) => changes.drained_notice().await,
            None => std::future::pending().await,
        }
    }
}

/// With what must be kept, however much else there is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadLinks {
    node_addresses: Vec<IpAddr>,
    pod_subnets: Vec<IpNet>,
}

impl Job for ReadLinks {
    const NAME: &'static str = "links";
    const IS_WATCHED: bool = true;
    type Output = Links;

    fn run(self, fs: &HostFs) -> Result<Links, ProbeError> {
        netlink::require_hosts_network(fs)?;
        // The runtime writes these once a pod's link is complete, so reading them first sees no half-made one.
        let made = pod_links::read(fs)?;
        let mut found = self.read(&made.iter().flat_map(|it| it.pod.addresses.clone()).collect())?;
        found.pods = pod_links::existing(made, &found);
        (found.rules, found.lookups) = (routing::rules()?, routing::lookups(&found, &self.pod_subnets)?);
        Ok(found)
    }
}

impl ReadLinks {
    fn read(&self, of_pods: &BTreeSet<IpAddr>) -> Result<Links, ProbeError> {
        let (mut links, _) = list(libc::RTM_GETLINK, &[0; LINK_HEADER], |links: &mut Vec<Link>, item| {
            links.extend(link(item).filter(|_| links.len() <= LINK_LIMIT));
        })?;
        if links.len() > LINK_LIMIT {
            return Err(ProbeError::new(
                ErrorKind::Unimplemented,
                format!("the host has more than {LINK_LIMIT} links"),
            ));
        }
        let (mut addresses, _) =
            list(libc::RTM_GETADDR, &[0; ADDRESS_HEADER], |all: &mut HashMap<u32, Vec<IpNet>>, item| {
                let Some((index, address)) = address(item) else { return };
                let kept = all.entry(index).or_default();
                let is_wanted =
                    self.node_addresses.contains(&address.addr()) || self.pod_subnets.contains(&address.trunc());
                kept.extend((is_wanted || kept.len() < ADDRESSES_OF_A_LINK).then_some(address));
            })?;
        links.iter_mut().for_each(|link| link.addresses = addresses.remove(&link.index).unwrap_or_default());
        add_peers(&mut links)?;
        let peers: BTreeSet<IpAddr> = links.iter().flat_map(|link| link.peers.clone()).collect();
        let ((routes, _), is_whole) = list(
            libc::RTM_GETROUTE,
            &[0; ROUTE_HEADER],
            |(routes, counts): &mut (Vec<Route>, HashMap<u32, usize>), item| {
                let Some(route) = route(item).filter(|_| routes.len() < ROUTE_LIMIT) else { return };
                let count = counts.entry(route.link).or_default();
                *count += 1;
                let is_wanted = route.to.prefix_len() == 0
                    || route.via.is_some_and(|via| peers.contains(&via))
                    || of_pods.range(route.to.network()..=route.to.broadcast()).next().is_some()
                    || self.pod_subnets.iter().any(|subnet| overlap(subnet, &route.to));
                routes.extend((is_wanted || *count <= ROUTES_OF_A_LINK).then_some(route));
            },
        )?;
        Ok(Links { links, has_more_routes: !is_whole || routes.len() >= ROUTE_LIMIT, routes, ..Links::default() })
    }
}

fn add_peers(links: &mut [Link]) -> Result<(), ProbeError> {
    if links.iter().all(|link| link.kind != "vxlan") {
        return Ok(());
    }
    let mut of_bridges = [0; NEIGHBOUR_HEADER];
    of_bridges[0] = libc::AF_BRIDGE as u8;
    let (mut peers, _) = list(libc::RTM_GETNEIGH, &of_bridges, |all: &mut HashMap<u32, BTreeSet<IpAddr>>, item| {
        let Some((index, address)) = peer(item) else { return };
        let kept = all.entry(index).or_default();
        kept.insert(address);
        if kept.len() > PEERS_OF_A_LINK {
            kept.pop_last();
        }
    })?;
    links.iter_mut().for_each(|link| link.peers.extend(peers.remove(&link.index).unwrap_or_default()));
    Ok(())
}

/// An entry of the forwarding database that somebody has added, and that was not learnt.
fn peer(item: &[u8]) -> Option<(u32, IpAddr)> {
    let state = u16::from_ne_bytes(*item.get(8..)?.first_chunk()?);
    let address = parse_ip(attribute(item, NEIGHBOUR_HEADER, libc::NDA_DST)?).ok()?;
    let is_host = !address.is_multicast() && !address.is_unspecified();
    (state & libc::NUD_PERMANENT != 0 && is_host).then_some((number(item.get(4..)?)?, address))
}

fn link(item: &[u8]) -> Option<Link> {
    let (field, flags) = (|kind| attribute(item, LINK_HEADER, kind), number(item.get(8..)?)?.cast_signed());
    let info = |kind| attribute(field(libc::IFLA_LINKINFO)?, 0, kind);
    let kind = info(libc::IFLA_INFO_KIND).map(netlink::text).unwrap_or_default();
    let setting = |of_kind: &str, name| attribute(info(libc::IFLA_INFO_DATA).filter(|_| kind == of_kind)?, 0, name);
    let port = setting("vxlan", IFLA_VXLAN_PORT).or(setting("geneve", IFLA_GENEVE_PORT));
    Some(Link {
        index: number(item.get(4..)?)?,
        name: netlink::text(field(libc::IFLA_IFNAME)?),
        is_up: flags & libc::IFF_UP != 0,
        has_carrier: flags & libc::IFF_LOWER_UP != 0,
        mtu: number(field(libc::IFLA_MTU)?)?,
        master: field(libc::IFLA_MASTER).and_then(number),
        underlay: setting("vxlan", IFLA_VXLAN_LINK).and_then(number),
        port: port.and_then(|bytes| bytes.first_chunk().copied()).map(u16::from_be_bytes),
        peers: Vec::new(),
        kind,
        addresses: Vec::new(),
    })
}

fn address(item: &[u8]) -> Option<(u32, IpNet)> {
    // On a link with a peer, IFA_ADDRESS is the peer's.
    let bytes = attribute(item, ADDRESS_HEADER, libc::IFA_LOCAL)
        .or_else(|| attribute(item, ADDRESS_HEADER, libc::IFA_ADDRESS))?;
    let address = parse_ip(bytes).ok().filter(|address| !is_link_local(*address))?;
    Some((number(item.get(4..)?)?, IpNet::new(address, *item.get(1)?).ok()?))
}

#[cfg(any(test, fuzzing))]
pub fn parse_any(item: &[u8]) -> bool {
    link(item).is_some()
        | address(item).is_some()
        | route(item).is_some()
        | peer(item).is_some()
        | routing::rule(item).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_lists_the_loopback_link_with_its_address() {
        let links = ReadLinks { node_addresses: Vec::new(), pod_subnets: Vec::new() }.read(&BTreeSet::new()).unwrap();
        let loopback = links.holding([127, 0, 0, 1].into()).unwrap();
        let mtu = std::fs::read_to_string("/sys/class/net/lo/mtu").unwrap();
        assert_eq!((&*loopback.name, loopback.is_up, loopback.mtu.to_string()), ("lo", true, mtu.trim().to_owned()));
    }
}
