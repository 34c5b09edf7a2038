//! Which tables have a forward or input chain, or translate addresses. The kernel tells that without a program, however many Services there are.

use std::collections::{BTreeMap, BTreeSet};

use nix::libc;
use nix::sys::socket::SockProtocol;
use serde::{Deserialize, Serialize};

use crate::facts::firewall::{Family, is_policy};
use crate::facts::{ProbeError, if_present};
use crate::host::{HostFs, Job};
use crate::net::netlink::{self, Netlink, attribute};

/// Those of iptables that have a FORWARD chain.
const IPTABLES_TABLES: [&str; 3] = ["filter", "mangle", "security"];
/// It grows with the Services, and stops only what is sent to one.
pub const KUBE_PROXY_TABLE: &str = "kube-proxy";
pub const NAT_TABLE: &str = "nat";
const TABLE_LIMIT: usize = 12;

/// The size of `nfgenmsg`, and the attributes of `nf_tables.h`.
const HEADER: usize = 4;
const GENERATION_ID: u16 = 1;
const TABLE_NAME: u16 = 1;
const TABLE_FLAGS: u16 = 2;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_TYPE: u16 = 7;
const HOOK_NUMBER: u16 = 1;
const DORMANT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Backend {
    Legacy,
    IptablesNft,
    Nft,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub backend: Backend,
    pub family: Family,
    pub name: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub filtering: Vec<Listed>,
    /// Those of IPv4 that can change a packet's source.
    pub nat: Vec<Listed>,
}

/// A number that changes with the rules. `None` where iptables-legacy has tables, since it keeps none.
#[derive(Serialize, Deserialize)]
pub struct Generation;

impl Job for Generation {
    const NAME: &'static str = "firewall-generation";
    type Output = Option<u32>;

    fn run(self, fs: &HostFs) -> Result<Option<u32>, ProbeError> {
        let legacy = legacy(fs)?;
        if !legacy.filtering.is_empty() || !legacy.nat.is_empty() || !has_nftables(fs) {
            return Ok(None);
        }
        let answer =
            Netlink::open(SockProtocol::NetlinkNetFilter)?.ask(request(libc::NFT_MSG_GETGEN), &[0; HEADER], &[])?;
        Ok(answer.and_then(|answer| number(attribute(&answer, HEADER, GENERATION_ID)?)))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListTables;

impl Job for ListTables {
    const NAME: &'static str = "firewall-tables";
    type Output = Listing;

    fn run(self, fs: &HostFs) -> Result<Listing, ProbeError> {
        let (legacy, others) = (legacy(fs)?, if has_nftables(fs) { nftables()? } else { Listing::default() });
        let both = |one: Vec<Listed>, other| one.into_iter().chain(other).take(TABLE_LIMIT).collect();
        Ok(Listing { filtering: both(legacy.filtering, others.filtering), nat: both(legacy.nat, others.nat) })
    }
}

/// Asking would load the module.
fn has_nftables(fs: &HostFs) -> bool {
    let built_in =
        || fs.text(&format!("/lib/modules/{}/modules.builtin", fs.text("/proc/sys/kernel/osrelease")?.trim()));
    fs.exists("/sys/module/nf_tables") || built_in().is_ok_and(|modules| modules.contains("/nf_tables.ko"))
}

fn legacy(fs: &HostFs) -> Result<Listing, ProbeError> {
    let mut tables = Listing::default();
    for (file, family) in [("ip_tables_names", Family::Ip), ("ip6_tables_names", Family::Ip6)] {
        let names = if_present(fs.text(&format!("/proc/1/net/{file}")))?.unwrap_or_default();
        let listed = |name: &str| Listed { backend: Backend::Legacy, family, name: name.to_owned() };
        tables.filtering.extend(names.lines().filter(|name| IPTABLES_TABLES.contains(name)).map(listed));
        tables.nat.extend(names.lines().filter(|name| *name == NAT_TABLE && family == Family::Ip).map(listed));
    }
    Ok(tables)
}

fn request(kind: i32) -> u16 {
    u16::try_from(libc::NFNL_SUBSYS_NFTABLES << 8 | kind).unwrap_or_default()
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_be_bytes)
}

fn table_of(item: &[u8]) -> Option<(Family, String)> {
    let family = match i32::from(*item.first()?) {
        libc::NFPROTO_IPV4 => Family::Ip,
        libc::NFPROTO_IPV6 => Family::Ip6,
        libc::NFPROTO_INET => Family::Inet,
        libc::NFPROTO_BRIDGE => Family::Bridge,
        _ => return None,
    };
    Some((family, netlink::text(attribute(item, HEADER, TABLE_NAME)?)))
}

fn nftables() -> Result<Listing, ProbeError> {
    // By table: whether such a chain has a name that iptables does not give.
    let (mut filtering, mut nat, mut dormant) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    Netlink::open(SockProtocol::NetlinkNetFilter)?.dump(request(libc::NFT_MSG_GETCHAIN), &[0; HEADER], |chain| {
        let hook = attribute(chain, HEADER, CHAIN_HOOK).and_then(|hook| number(attribute(hook, 0, HOOK_NUMBER)?));
        let is_nat = attribute(chain, HEADER, CHAIN_TYPE) == Some(b"nat\0");
        let (is_native, usual_name): (_, &[u8]) = match (hook.map(u32::cast_signed), is_nat) {
            (Some(libc::NF_INET_FORWARD), false) => (&mut filtering, b"FORWARD\0"),
            (Some(libc::NF_INET_LOCAL_IN), false) => (&mut filtering, b"INPUT\0"),
            (Some(libc::NF_INET_POST_ROUTING), true) => (&mut nat, b"POSTROUTING\0"),
            _ => return,
        };
        if let Some(table) = table_of(chain) {
            *is_native.entry(table).or_default() |= attribute(chain, HEADER, CHAIN_NAME) != Some(usual_name);
        }
    })?;
    Netlink::open(SockProtocol::NetlinkNetFilter)?.dump(request(libc::NFT_MSG_GETTABLE), &[0; HEADER], |table| {
        let flags = attribute(table, HEADER, TABLE_FLAGS).and_then(number).unwrap_or_default();
        dormant.extend(table_of(table).filter(|_| flags & DORMANT != 0));
    })?;
    filtering.retain(|table, _| !dormant.contains(table) && table.1 != KUBE_PROXY_TABLE && !is_policy(&table.1));
    nat.retain(|table, _| !dormant.contains(table) && matches!(table.0, Family::Ip | Family::Inet));
    let listed = |((family, name), is_native): ((Family, String), bool)| {
        let has_usual_name = IPTABLES_TABLES.contains(&name.as_str()) || name == NAT_TABLE;
        let is_iptables = !is_native && matches!(family, Family::Ip | Family::Ip6) && has_usual_name;
        Listed { backend: if is_iptables { Backend::IptablesNft } else { Backend::Nft }, family, name }
    };
    Ok(Listing { filtering: filtering.into_iter().map(listed).collect(), nat: nat.into_iter().map(listed).collect() })
}
