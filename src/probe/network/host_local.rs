//! The ranges of the host-local plugin, and its reservations in them.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use ipnet::IpNet;
use nix::sys::stat::{major, minor};
use procfs::FromRead;
use procfs::process::Stat;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text::{bounded, file_name, join, parent};
use crate::facts::host::User;
use crate::facts::if_present;
use crate::facts::network::Pool;
use crate::host::HostFs;

const RESERVATIONS: &str = "/var/lib/cni/networks";
/// Enough for a /16 that has leaked whole, in each family.
const RESERVATION_LIMIT: usize = 200_000;
const STUCK_SECONDS: u64 = 20;
/// These hand their config on as it is. Others may fill in the ranges first.
const PLAIN_PLUGINS: &[&str] = &["bridge", "ptp", "macvlan", "ipvlan", "vlan"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pods {
    /// The Node's.
    pub subnets: Vec<String>,
    /// Those that are in use.
    pub addresses: Vec<IpAddr>,
}

/// A pod gets one address from each set of ranges. The error is why host-local would refuse them.
pub fn pools(fs: &HostFs, network: &str, plugin: &Value, pods: &Pods) -> Result<Vec<Pool>, String> {
    let ipam = &plugin["ipam"];
    let is_plain =
        PLAIN_PLUGINS.iter().any(|name| plugin["type"] == *name) && plugin["capabilities"]["ipRanges"] != true;
    let misshapen = || "host-local's ranges are no list of lists".to_owned();
    let mut sets: Vec<&[Value]> = Vec::from_iter(ipam.get("subnet").map(|_| std::slice::from_ref(ipam)));
    if !ipam["ranges"].is_null() {
        for set in ipam["ranges"].as_array().ok_or_else(misshapen)? {
            sets.push(set.as_array().ok_or_else(misshapen)?);
        }
    }
    if is_plain && sets.is_empty() {
        return Err("host-local is given no subnet".to_owned());
    }
    let directory = join(ipam["dataDir"].as_str().unwrap_or(RESERVATIONS), file_name(network));
    let mut reserved: HashSet<IpAddr> = HashSet::new();
    // The directory is made with the first reservation.
    let error =
        if_present(fs.visit(&directory, RESERVATION_LIMIT, |name| reserved.extend(name.parse::<IpAddr>()))).err();
    let mut pools = Vec::new();
    for (index, set) in sets.into_iter().enumerate() {
        let ranges = set.iter().filter_map(|range| Some(Range::parse(range, subnet_of(range, &pods.subnets)?)));
        let ranges = ranges.collect::<Result<Vec<Range>, String>>()?;
        let is_offered = |address: &&IpAddr| ranges.iter().any(|range| range.offers(**address));
        // A pod that was made under another network's name has its reservation there, and has lost nothing.
        let is_elsewhere = |address: &IpAddr| {
            fs.list(parent(&directory)).is_ok_and(|all| all.iter().any(|it| fs.exists(&format!("{it}/{address}"))))
        };
        let is_unrecorded =
            |address: &&IpAddr| error.is_none() && !reserved.contains(*address) && !is_elsewhere(address);
        let unrecorded: Vec<IpAddr> = pods.addresses.iter().filter(is_offered).filter(is_unrecorded).copied().collect();
        let next = unrecorded.first().and_then(|_| {
            let last = fs.text(&format!("{directory}/last_reserved_ip.{index}")).ok();
            next_free(&ranges, &reserved, last.and_then(|text| text.trim().parse().ok()))
        });
        pools.extend((!ranges.is_empty()).then(|| Pool {
            subnets: ranges.iter().map(|range| range.subnet.to_string()).collect(),
            directory: directory.clone(),
            error: error.clone(),
            gateway: if let [only] = &ranges[..] { only.gateway_address() } else { None },
            lock_holder: None,
            size: ranges.iter().map(Range::size).fold(0, u64::saturating_add),
            reserved: reserved.iter().filter(is_offered).count() as u64,
            next_in_use: unrecorded.iter().copied().find(|address| Some(number(*address)) == next),
            unrecorded,
        }));
    }
    Ok(pools)
}

/// host-local goes on after the address that it gave out last, and at the end begins again.
fn next_free(ranges: &[Range], reserved: &HashSet<IpAddr>, last: Option<IpAddr>) -> Option<u128> {
    let taken: HashSet<u128> = reserved.iter().copied().map(number).chain(ranges.iter().map(|it| it.gateway)).collect();
    let after_last = last.and_then(|last| Some((number(last), ranges.iter().position(|it| it.offers(last))?)));
    let rest = after_last.into_iter().flat_map(|(last, index)| {
        (last..=*ranges[index].span.end()).skip(1).chain(ranges[index + 1..].iter().flat_map(|it| it.span.clone()))
    });
    rest.chain(ranges.iter().flat_map(|it| it.span.clone())).find(|address| !taken.contains(address))
}

/// host-local holds its lock for a moment, and lives no longer. The probe lets go of it at once.
pub fn lock_holder(fs: &HostFs, directory: &str) -> Option<User> {
    let file = File::open(fs.locate(&join(directory, "lock"))).ok()?;
    let is_held = || file.try_lock_shared().and_then(|()| file.unlock().map_err(TryLockError::Error)).is_err();
    let holder = || {
        let id = file
            .metadata()
            .ok()
            .map(|meta| format!("{:02x}:{:02x}:{}", major(meta.dev()), minor(meta.dev()), meta.ino()))?;
        fs.text("/proc/locks").ok()?.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, _, pid, locked, ..] if locked == id => pid.parse::<i32>().ok(),
            _ => None,
        })
    };
    let pid = is_held().then(holder)??;
    let process = Stat::from_read(&fs.bytes(&format!("/proc/{pid}/stat")).ok()?[..]).ok()?;
    let uptime: f64 = fs.text("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    let age = Some((uptime as u64).saturating_sub(process.starttime / procfs::ticks_per_second()))
        .filter(|age| *age >= STUCK_SECONDS)?;
    std::thread::sleep(Duration::from_secs(1));
    (is_held() && holder() == Some(pid)).then(|| User { name: bounded(&process.comm), pid, amount: age })
}

/// `None` where Calico fills in the Node's range, and that is not known.
fn subnet_of<'a>(range: &'a Value, pod_subnets: &'a [String]) -> Option<&'a str> {
    let of_node = |is_v6| pod_subnets.iter().map(String::as_str).find(|subnet| subnet.contains(':') == is_v6);
    match range["subnet"].as_str().unwrap_or_default() {
        word if word.eq_ignore_ascii_case("usePodCidr") => of_node(false),
        word if word.eq_ignore_ascii_case("usePodCidrIPv6") => of_node(true),
        subnet => Some(subnet),
    }
}

struct Range {
    subnet: IpNet,
    span: std::ops::RangeInclusive<u128>,
    gateway: u128,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Range {
    fn parse(range: &Value, text: &str) -> Result<Range, String> {
        let refused = |why: &str| format!("host-local's subnet {text:?} {why}");
        let subnet = text.parse::<IpNet>().map_err(|_| refused("is no address with a prefix length"))?;
        if subnet != subnet.trunc() {
            return Err(refused(&format!("has host bits set; its network is {}", subnet.trunc())));
        }
        if subnet.prefix_len() + 2 > subnet.max_prefix_len() {
            return Err(refused("is too small to give out an address"));
        }
        let given = |key: &str, usual: u128| match range[key].as_str().filter(|text| !text.is_empty()) {
            None => Ok(usual),
            Some(text) => {
                let address =
                    text.parse::<IpAddr>().ok().filter(|address| key == "gateway" || subnet.contains(address));
                address.map(number).ok_or_else(|| refused(&format!("does not hold its {key} {text:?}")))
            }
        };
        let first = number(subnet.network()).saturating_add(1);
        let last = number(subnet.broadcast()).saturating_sub(subnet.addr().is_ipv4().into());
        Ok(Range {
            subnet,
            span: given("rangeStart", first)?..=given("rangeEnd", last)?,
            gateway: given("gateway", first)?,
        })
    }

    fn gateway_address(&self) -> Option<String> {
        let address: IpAddr = if self.subnet.addr().is_ipv4() {
            Ipv4Addr::from_bits(self.gateway.try_into().ok()?).into()
        } else {
            Ipv6Addr::from_bits(self.gateway).into()
        };
        Some(format!("{address}/{}", self.subnet.prefix_len()))
    }

    fn size(&self) -> u64 {
        let span = self.span.end().saturating_add(1).saturating_sub(*self.span.start());
        u64::try_from(span.saturating_sub(self.span.contains(&self.gateway).into())).unwrap_or(u64::MAX)
    }

    fn offers(&self, address: IpAddr) -> bool {
        self.subnet.contains(&address) && self.span.contains(&number(address)) && number(address) != self.gateway
    }
}
