//! The kernel's counters and states of faults.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::text::file_name;
use crate::facts::kernel::Counter;
use crate::facts::kernel::Fault::{self, *};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::{HostFs, Job};

/// Only a rise of these tells of a present fault.
pub const RISING: &[Fault] = &[TaskHung, MemoryCorrected, PcieCorrected, PcieUncorrected, NicTimeout, NeighboursFull];
/// They are read only `with_devices`.
pub const OF_DEVICES: &[Fault] =
    &[MemoryCorrected, MemoryUncorrected, PcieCorrected, PcieUncorrected, PcieFatal, NicTimeout];
const TAINTED_BY_OOPS: u64 = 128;
const COUNTER_LIMIT: usize = 128;

#[derive(Serialize, Deserialize)]
pub struct ReadCounters {
    pub disks: Vec<String>,
    pub with_devices: bool,
    /// The ids of tasks that were reported as hung.
    pub blocked: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counted {
    pub counters: Vec<Counter>,
    pub ext4_counted: Vec<String>,
    /// Those that still are.
    pub blocked: Vec<String>,
}

/// Each kernel and machine has only some of these files.
fn optional<T>(read: Result<T, ProbeError>) -> Result<Option<T>, ProbeError> {
    match read {
        Err(error) if error.kind == ErrorKind::Internal => Err(error),
        read => Ok(read.ok()),
    }
}

fn parsed(fs: &HostFs, path: &str, parse: fn(&str) -> Option<u64>) -> Result<Option<u64>, ProbeError> {
    Ok(optional(fs.text(path))?.and_then(|text| parse(&text)))
}

fn number(fs: &HostFs, path: &str) -> Result<Option<u64>, ProbeError> {
    Ok(optional(fs.number(path))?.flatten())
}

impl Job for ReadCounters {
    const NAME: &'static str = "kernel-counters";
    type Output = Counted;

    fn run(self, fs: &HostFs) -> Result<Counted, ProbeError> {
        let mut counted = Counted::default();
        let is_tainted = number(fs, "/proc/sys/kernel/tainted")?.map(|flags| u64::from(flags & TAINTED_BY_OOPS != 0));
        if is_tainted == Some(1) {
            counted.add(Oops, "", number(fs, "/sys/kernel/oops_count")?.max(is_tainted));
        }
        counted.add(TaskHung, "", number(fs, "/proc/sys/kernel/hung_task_detect_count")?);
        for table in ["arp_cache", "ndisc_cache"] {
            counted.add(NeighboursFull, table, parsed(fs, &format!("/proc/1/net/stat/{table}"), table_fulls)?);
        }
        self.disks.iter().try_for_each(|disk| counted.of_disk(fs, disk))?;
        if self.with_devices {
            counted.of_devices(fs)?;
        }
        for task in self.blocked {
            let stat = optional(fs.text(&format!("/proc/{task}/stat")))?;
            let state = stat.as_ref().and_then(|it| it.rsplit_once(") ")?.1.chars().next());
            counted.blocked.extend((state == Some('D')).then_some(task));
        }
        Ok(counted)
    }
}

/// A line of names, and then one of hexadecimal numbers for each CPU.
fn table_fulls(text: &str) -> Option<u64> {
    let mut lines = text.lines();
    let column = lines.next()?.split_whitespace().position(|name| name == "table_fulls")?;
    Some(
        lines
            .filter_map(|line| u64::from_str_radix(line.split_whitespace().nth(column)?, 16).ok())
            .fold(0, u64::saturating_add),
    )
}

/// The number after the word that begins a line.
fn row(text: &str, start: &str) -> Option<u64> {
    text.lines().find(|line| line.starts_with(start))?.split_whitespace().nth(1)?.parse().ok()
}

impl Counted {
    fn add(&mut self, fault: Fault, of: &str, value: Option<u64>) {
        let value = value.filter(|value| *value > 0 && self.counters.len() < COUNTER_LIMIT);
        self.counters.extend(value.map(|value| Counter { fault, of: of.to_owned(), value, dates: None }));
    }

    fn of_disk(&mut self, fs: &HostFs, disk: &str) -> Result<(), ProbeError> {
        let ext4 = |file: &str| number(fs, &format!("/sys/fs/ext4/{disk}/{file}"));
        if let Some(value) = ext4("errors_count")? {
            self.ext4_counted.push(disk.to_owned());
            if value > 0 {
                let date =
                    |seconds: Option<u64>| Timestamp::from_second(seconds.filter(|it| *it > 0)?.try_into().ok()?).ok();
                let dates = date(ext4("first_error_time")?).zip(date(ext4("last_error_time")?));
                self.counters.push(Counter { fault: Ext4Error, of: disk.to_owned(), value, dates });
            }
        }
        if disk.starts_with("nvme") {
            let is_dead = |state: &str| Some(u64::from(state.trim() == "dead"));
            self.add(NvmeDead, disk, parsed(fs, &format!("/sys/class/nvme/{disk}/state"), is_dead)?);
        }
        Ok(())
    }

    fn of_devices(&mut self, fs: &HostFs) -> Result<(), ProbeError> {
        let list = |directory: &str| optional(fs.list(directory)).map(Option::unwrap_or_default);
        let corrupted_pages = |table: &str| Some(row(table, "HardwareCorrupted:")?.div_ceil(4));
        self.add(MemoryUncorrected, "", parsed(fs, "/proc/meminfo", corrupted_pages)?);
        for controller in list("/sys/devices/system/edac/mc")? {
            for (fault, file) in [(MemoryCorrected, "ce_count"), (MemoryUncorrected, "ue_count")] {
                self.add(fault, file_name(&controller), number(fs, &format!("{controller}/{file}"))?);
            }
        }
        for device in list("/sys/bus/pci/devices")? {
            for (fault, file) in [(PcieCorrected, "correctable"), (PcieUncorrected, "nonfatal"), (PcieFatal, "fatal")] {
                let Some(text) = optional(fs.text(&format!("{device}/aer_dev_{file}")))? else { break };
                self.add(fault, file_name(&device), row(&text, "TOTAL_"));
            }
        }
        for card in list("/sys/class/net")?.into_iter().filter(|link| fs.exists(&format!("{link}/device"))) {
            let mut timeouts = 0_u64;
            for queue in list(&format!("{card}/queues"))?.iter().filter(|queue| file_name(queue).starts_with("tx-")) {
                timeouts = timeouts.saturating_add(number(fs, &format!("{queue}/tx_timeout"))?.unwrap_or_default());
            }
            self.add(NicTimeout, file_name(&card), Some(timeouts));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn counters_are_read_in_the_kernels_formats() {
        let host = Fixture::with(&[
            ("/proc/sys/kernel/tainted", "4224\n"),
            (
                "/proc/1/net/stat/arp_cache",
                "entries allocs table_fulls\n00000004 00000001 0000000a\n00000004 00000002 00000001\n",
            ),
            ("/proc/meminfo", "MemTotal: 8 kB\nHardwareCorrupted:     8 kB\n"),
            ("/proc/7/stat", "7 (a) D (b) S 1"),
            ("/proc/8/stat", "8 (touch) D 1"),
            ("/sys/fs/ext4/sda1/errors_count", "3\n"),
            ("/sys/fs/ext4/rbd0/errors_count", "9\n"),
            ("/sys/class/nvme/nvme0/state", "dead\n"),
            ("/sys/devices/system/edac/mc/mc0/ce_count", "12\n"),
            ("/sys/devices/system/edac/mc/mc0/ue_count", "0\n"),
            ("/sys/bus/pci/devices/0000:00:1c.0/aer_dev_correctable", "RxErr 2\nTOTAL_ERR_COR 5\n"),
            ("/sys/class/net/eth0/device/vendor", ""),
            ("/sys/class/net/eth0/queues/tx-0/tx_timeout", "1\n"),
            ("/sys/class/net/eth0/queues/tx-1/tx_timeout", "2\n"),
        ]);
        let job = ReadCounters {
            disks: vec!["sda1".into(), "nvme0".into()],
            with_devices: true,
            blocked: vec!["7".into(), "8".into(), "9".into()],
        };
        let counted = job.run(&host.fs).unwrap();
        let shown: Vec<String> =
            counted.counters.iter().map(|it| format!("{:?} {} {}", it.fault, it.of, it.value)).collect();
        assert_eq!(
            shown.join(", "),
            "Oops  1, NeighboursFull arp_cache 11, Ext4Error sda1 3, NvmeDead nvme0 1, MemoryUncorrected  2, MemoryCorrected mc0 12, PcieCorrected 0000:00:1c.0 5, NicTimeout eth0 3"
        );
        assert_eq!((counted.blocked, counted.ext4_counted), (vec!["8".to_owned()], vec!["sda1".to_owned()]));
    }
}
