//! The policy rules, and the route that the kernel really takes for a pod's packets.

use std::net::IpAddr;

use ipnet::IpNet;
use netlink_packet_core::parse_ip;
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::SockProtocol;

use crate::facts::ProbeError;
use crate::facts::links::{Links, Lookup, MAIN_TABLE, Route, Rule};
use crate::net::netlink::{self, Netlink, attribute, encoded, list, number};

const RULE_LIMIT: usize = 4096;
const OWN_PODS_LIMIT: usize = 1024;
const OTHER_NODES_LIMIT: usize = 16;
/// The size of `rtmsg` and of `fib_rule_hdr`, and the names of `fib_rules.h`.
pub const ROUTE_HEADER: usize = 12;
const FRA_DST: u16 = 1;
const FRA_SRC: u16 = 2;
const FRA_IIFNAME: u16 = 3;
const FRA_PRIORITY: u16 = 6;
const FRA_FWMARK: u16 = 10;
const FRA_TABLE: u16 = 15;
const FIB_RULE_INVERT: u32 = 2;
const FR_ACT_TO_TBL: u8 = 1;
const LOOKUP_TABLE_AND_FIB_MATCH: u32 = 0x3000;
/// For a route or rule of the type blackhole, unreachable or prohibit, for none at all, and for a source that is filtered.
const REFUSALS: &[Errno] =
    &[Errno::EINVAL, Errno::EHOSTUNREACH, Errno::EACCES, Errno::ENETUNREACH, Errno::EXDEV, Errno::ENODEV];

pub fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

fn anywhere(family: u8) -> Option<&'static [u8]> {
    match i32::from(family) {
        libc::AF_INET => Some(&[0; 4]),
        libc::AF_INET6 => Some(&[0; 16]),
        _ => None,
    }
}

pub fn route(item: &[u8]) -> Option<Route> {
    let (&[family, prefix, _, _, _, _, _, kind], field) =
        (item.first_chunk()?, |kind| attribute(item, ROUTE_HEADER, kind));
    let to = parse_ip(field(libc::RTA_DST).unwrap_or(anywhere(family)?)).ok()?;
    (kind == libc::RTN_UNICAST && !is_link_local(to)).then_some(Route {
        to: IpNet::new(to, prefix).ok()?,
        link: number(field(libc::RTA_OIF)?)?,
        via: field(libc::RTA_GATEWAY).and_then(|bytes| parse_ip(bytes).ok()),
        table: field(libc::RTA_TABLE).and_then(number).filter(|table| *table != MAIN_TABLE),
    })
}

pub fn rule(item: &[u8]) -> Option<Rule> {
    let (&[family, to, from, _, _, _, _, action], field) =
        (item.first_chunk()?, |kind| attribute(item, ROUTE_HEADER, kind));
    // Which packets an inverted one takes is not worked out, so it may be any of its family.
    let is_inverted = number(item.get(8..)?)? & FIB_RULE_INVERT != 0;
    let selector = |kind| field(kind).filter(|_| !is_inverted);
    let range = |kind, prefix| IpNet::new(parse_ip(selector(kind)?).ok()?, prefix).ok();
    let table = field(FRA_TABLE).and_then(number).filter(|_| action == FR_ACT_TO_TBL);
    let is_usual =
        table.is_some_and(|table| [libc::RT_TABLE_LOCAL, libc::RT_TABLE_DEFAULT].map(u32::from).contains(&table));
    let needs_mark = selector(FRA_FWMARK).and_then(number).is_some_and(|mark| mark != 0);
    let any = IpNet::new(parse_ip(anywhere(family)?).ok()?, 0).ok();
    (!is_usual && !needs_mark).then(|| Rule {
        priority: field(FRA_PRIORITY).and_then(number).unwrap_or_default(),
        from: range(FRA_SRC, from),
        to: range(FRA_DST, to).or(any),
        in_link: selector(FRA_IIFNAME).map(netlink::text),
        table,
    })
}

/// `None` also for a kernel that is built without them.
pub fn rules() -> Result<Option<Vec<Rule>>, ProbeError> {
    let listed = list(libc::RTM_GETRULE, &[0; ROUTE_HEADER], |rules: &mut Vec<Rule>, item| {
        rules.extend(rule(item).filter(|_| rules.len() < RULE_LIMIT));
    });
    match listed {
        Err(error) if error.kind == crate::facts::ErrorKind::Unimplemented => Ok(None),
        listed => listed.map(|(rules, is_whole)| (is_whole && rules.len() < RULE_LIMIT).then_some(rules)),
    }
}

/// From the host to each of its pods, and from one that it reaches to other nodes' pods.
pub fn lookups(links: &Links, subnets: &[IpNet]) -> Result<Vec<Lookup>, ProbeError> {
    let (kernel, mut lookups, mut sources) = (Netlink::open(SockProtocol::NetlinkRoute)?, Vec::new(), Vec::new());
    for (pod, &address) in
        links.pods.iter().flat_map(|pod| pod.addresses.iter().map(move |it| (pod, it))).take(OWN_PODS_LIMIT)
    {
        let Some(lookup) = look_up(&kernel, address, None)? else { continue };
        sources.extend(
            lookup.route.iter().filter(|it| links.leading_to(pod).contains(&it.link)).map(|it| (address, it.link)),
        );
        lookups.push(lookup);
    }
    let in_tunnels = links.links.iter().filter(|link| link.is_tunnel()).flat_map(|link| links.routes_through(link));
    let mut others: Vec<IpNet> = links
        .routes_to_other_pods(subnets)
        .into_iter()
        .chain(in_tunnels)
        .filter(|it| it.table.is_none())
        .map(|it| it.to)
        .collect();
    others.sort();
    others.dedup();
    for address in
        others.iter().filter(|it| it.prefix_len() > 0).filter_map(|it| it.hosts().next()).take(OTHER_NODES_LIMIT)
    {
        let source = sources.iter().copied().find(|(source, _)| source.is_ipv4() == address.is_ipv4());
        lookups.extend(look_up(&kernel, address, source)?);
    }
    Ok(lookups)
}

/// `from` has the link at which the packet arrives. The answer is `None` for a route that is not one link's.
fn look_up(kernel: &Netlink, to: IpAddr, from: Option<(IpAddr, u32)>) -> Result<Option<Lookup>, ProbeError> {
    let octets = |address: IpAddr| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let (family, bits) = if to.is_ipv4() { (libc::AF_INET as u8, 32) } else { (libc::AF_INET6 as u8, 128) };
    let mut request = vec![family, bits, from.map_or(0, |_| bits), 0, 0, 0, 0, 0];
    request.extend(LOOKUP_TABLE_AND_FIB_MATCH.to_ne_bytes());
    request.extend(encoded(libc::RTA_DST, &octets(to)));
    if let Some((address, link)) = from {
        request
            .extend([encoded(libc::RTA_SRC, &octets(address)), encoded(libc::RTA_IIF, &link.to_ne_bytes())].concat());
    }
    let route = kernel.ask(libc::RTM_GETROUTE, &request, REFUSALS)?.map_or(Some(None), |item| route(&item).map(Some));
    Ok(route.map(|route| Lookup { to, from: from.map(|(address, _)| address), route }))
}
