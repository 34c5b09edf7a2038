//! How long the kubelet and the runtime wait for CPU, disks and memory, and which pods use most of that.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ProbeJob, SLOW_SWEEP, Schedule};
use crate::base::name_of;
use crate::base::text::{file_name, join, one_line};
use crate::facts::cgroup::{MOUNT, Version};
use crate::facts::host::{Resource, Stall};
use crate::facts::kubelet::POD_LOGS_DIR;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{HostFs, Job};

const SAMPLE: Duration = Duration::from_secs(1);
const NAMED_PODS: usize = 3;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadPressure {
    /// The main pid of each unit.
    units: BTreeMap<String, u32>,
    /// The top of the pods' cgroups.
    pods: Option<String>,
    logs: String,
}

impl ProbeJob for ReadPressure {
    const SLOT: Slot<Self::Output> = slots::STALLS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, CGROUPS);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP);

    fn of(facts: &Facts) -> Option<ReadPressure> {
        let layout = facts.layout.known().filter(|it| it.role.runs_pods())?;
        let cgroups = facts.cgroups.known().filter(|it| it.version == Version::V2)?;
        let units = [&layout.kubelet.unit, &layout.runtime.unit].into_iter();
        Some(ReadPressure {
            units: units
                .filter_map(|name| Some((name.clone(), facts.unit(name)?.main_pid)).filter(|it| it.1 != 0))
                .collect(),
            pods: cgroups.trees.iter().find(|it| it.exists).map(|it| format!("{MOUNT}{}", it.top)),
            logs: layout.kubelet.settings().text(&POD_LOGS_DIR)?,
        })
    }
}

impl Job for ReadPressure {
    const NAME: &'static str = "pressure";
    type Output = Option<Vec<Stall>>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let mut stalls: Option<Vec<Stall>> = None;
        for (unit, pid) in &self.units {
            let table = if_present(fs.text(&format!("/proc/{pid}/cgroup")))?.unwrap_or_default();
            let Some(cgroup) = table.lines().find_map(|line| line.strip_prefix("0::")) else { continue };
            for resource in [Resource::Cpu, Resource::Io, Resource::Memory] {
                let file = |name: &str| format!("{MOUNT}{cgroup}/{}.{name}", name_of(resource));
                let Some(full) = super::resources::pressure(fs, &file("pressure"), "full") else { continue };
                // The lesser neither begins with a burst nor outlasts its cause.
                let percent = full.avg10.min(full.avg60) as u8;
                let is_set =
                    |file: &String| fs.text(file).is_ok_and(|it| !it.trim().is_empty() && !it.starts_with("max"));
                stalls.get_or_insert_default().extend((percent >= least_percent(resource)).then(|| Stall {
                    unit: unit.clone(),
                    resource,
                    percent,
                    limit: ["high", "max"].map(file).into_iter().find(is_set),
                    pods: self.heaviest_pods(fs, resource),
                }));
            }
        }
        Ok(stalls)
    }
}

impl ReadPressure {
    /// They only word the finding, so a pod that ends meanwhile is passed over.
    fn heaviest_pods(&self, fs: &HostFs, resource: Resource) -> Vec<String> {
        let below = |directory: &String| {
            fs.list(directory).into_iter().flatten().filter(|it| !file_name(it).contains('.') || it.ends_with(".slice"))
        };
        let first: Vec<String> = self.pods.iter().flat_map(below).collect();
        let cgroups: Vec<String> = first.iter().flat_map(below).chain(first.iter().cloned()).collect();
        // A pod's logs are in `NAMESPACE_NAME_UID`. The systemd driver writes a uid with underscores.
        let pod = |directory: String| {
            let (name, uid) = file_name(&directory).rsplit_once('_')?;
            let ends = [format!("pod{uid}"), format!("pod{}.slice", uid.replace('-', "_"))];
            Some((
                one_line(&name.replacen('_', "/", 1)),
                cgroups.iter().find(|it| ends.iter().any(|end| it.ends_with(end)))?,
            ))
        };
        let pods: Vec<(String, &String)> = fs.list(&self.logs).into_iter().flatten().filter_map(pod).collect();
        let sample = || Vec::from_iter(pods.iter().map(|(_, cgroup)| usage(fs, cgroup, resource)));
        let (mut amounts, least) = (sample(), least_use(resource));
        if resource != Resource::Memory {
            std::thread::sleep(SAMPLE);
            amounts = sample().into_iter().zip(amounts).map(|(now, before)| now?.checked_sub(before?)).collect();
        }
        let mut heavy: Vec<_> = amounts.into_iter().zip(pods).filter(|(amount, _)| *amount >= Some(least)).collect();
        heavy.sort_by_key(|(amount, _)| std::cmp::Reverse(*amount));
        heavy.into_iter().take(NAMED_PODS).map(|(_, (name, _))| name).collect()
    }
}

/// Less is not kept, so that a healthy node's fact stays the same and costs no sample.
fn least_percent(resource: Resource) -> u8 {
    if resource == Resource::Cpu { 45 } else { 25 }
}

/// In a sample: a tenth of a CPU, and 128 KiB of I/O. And 64 MiB of memory.
fn least_use(resource: Resource) -> u64 {
    match resource {
        Resource::Cpu => 100_000,
        Resource::Io => 128 << 10,
        Resource::Memory => 64 << 20,
    }
}

fn usage(fs: &HostFs, cgroup: &str, resource: Resource) -> Option<u64> {
    let read = |file| fs.text(&join(cgroup, file)).ok();
    match resource {
        Resource::Cpu => read("cpu.stat")?.lines().find_map(|line| line.strip_prefix("usage_usec ")?.parse().ok()),
        Resource::Memory => read("memory.current")?.trim().parse().ok(),
        Resource::Io => {
            let bytes = |field: &str| field.get(1..)?.strip_prefix("bytes=")?.parse::<u64>().ok();
            Some(read("io.stat")?.split_whitespace().filter_map(bytes).fold(0, u64::saturating_add))
        }
    }
}
