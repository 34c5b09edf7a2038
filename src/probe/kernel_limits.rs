//! The kernel's limits on mounts, namespaces and keys, and how much of each is in use.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{ProbeJob, SLOW_SWEEP, Schedule};
use crate::base::text::bounded;
use crate::facts::host::{KernelLimit, MOUNT_MAX};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{HostFs, Job};

/// A pod needs no user namespace, and hardened hosts allow none.
const NAMESPACES: [&str; 5] = ["mnt", "net", "pid", "ipc", "uts"];
/// Counting reads every process, so it is done only under a limit that pods could reach.
const REACHABLE: u64 = 2048;
const PROCESS_LIMIT: usize = 200_000;
const PLACE_LIMIT: usize = 4096;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadLimits;

impl ProbeJob for ReadLimits {
    const SLOT: Slot<Vec<KernelLimit>> = slots::KERNEL_LIMITS;
    const READS: SlotSet = slot_set!(LAYOUT);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP).when_failing(10);

    fn of(facts: &Facts) -> Option<ReadLimits> {
        facts.layout.known()?.role.runs_pods().then_some(ReadLimits)
    }
}

impl Job for ReadLimits {
    const NAME: &'static str = "kernel-limits";
    type Output = Vec<KernelLimit>;

    fn run(self, fs: &HostFs) -> Result<Vec<KernelLimit>, ProbeError> {
        let sysctl = |key: &str| fs.number(&format!("/proc/sys/{}", key.replace('.', "/")));
        let mut limits = keys(fs)?;
        if let Some(limit) = sysctl(MOUNT_MAX)? {
            limits.push(mounts(fs, limit)?);
        }
        for kind in NAMESPACES {
            let key = format!("user.max_{kind}_namespaces");
            if let Some(limit) = sysctl(&key)?.filter(|limit| *limit <= REACHABLE) {
                limits.push(KernelLimit { key, limit, used: namespaces(fs, kind)?, biggest: None });
            }
        }
        Ok(limits)
    }
}

fn mounts(fs: &HostFs, limit: u64) -> Result<KernelLimit, ProbeError> {
    let (mut used, mut places) = (0, HashMap::<String, u64>::new());
    fs.visit_mounts(|line| {
        used += 1;
        let place = line.split(' ').nth(4).unwrap_or_default();
        if places.len() < PLACE_LIMIT || places.contains_key(place) {
            *places.entry(place.to_owned()).or_default() += 1;
        }
    })?;
    let biggest = places.into_iter().filter(|(_, count)| *count > 2).max_by_key(|(place, count)| (*count, place.len()));
    Ok(KernelLimit {
        key: MOUNT_MAX.to_owned(),
        limit,
        used,
        biggest: biggest.map(|(place, count)| (bounded(&place), count)),
    })
}

/// Those that a process is in, less the first one, which the kernel does not count.
fn namespaces(fs: &HostFs, kind: &str) -> Result<u64, ProbeError> {
    let (mut seen, processes) = (HashSet::new(), fs.locate("/proc"));
    fs.visit("/proc", PROCESS_LIMIT, |pid| seen.extend(processes.join(pid).join("ns").join(kind).read_link()))?;
    // The kernel's own threads have a second mount namespace.
    Ok((seen.len() as u64).saturating_sub(if kind == "mnt" { 2 } else { 1 }))
}

/// Root's row of the table is `0: USAGE KEYS/INSTANTIATED KEYS/LIMIT BYTES/LIMIT`. runc makes a keyring for each container.
fn keys(fs: &HostFs) -> Result<Vec<KernelLimit>, ProbeError> {
    let table = if_present(fs.text("/proc/key-users"))?.unwrap_or_default();
    let row = table.lines().find_map(|line| line.trim_start().strip_prefix("0:")).unwrap_or_default();
    let quota = |(key, pair): (&str, &str)| {
        let (used, limit) = pair.split_once('/')?;
        Some(KernelLimit {
            key: format!("kernel.keys.{key}"),
            limit: limit.parse().ok()?,
            used: used.parse().ok()?,
            biggest: None,
        })
    };
    Ok(["root_maxkeys", "root_maxbytes"].into_iter().zip(row.split_whitespace().skip(2)).filter_map(quota).collect())
}
