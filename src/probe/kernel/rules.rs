//! The kernel's messages that tell of a fault.
//!
//! Some lines begin with a process's name, which its owner chooses and which has 15 bytes at most. So each pattern is
//! anchored, and needs more than such a name and the words that follow it can give.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use regex_lite::Regex;

use crate::facts::kernel::Fault::{self, *};

/// A fault, a word that is looked for first because that is fast, and the pattern. Its first group is what it is of.
type Rule = (Fault, &'static str, &'static str);

/// The first that matches counts. Each may begin with one of the `PREFIXES`.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    (TaskHung, " blocked ", r"INFO: task .{1,40}:(\d+) blocked (?:in I/O wait )?for more than \d+ seconds"),
    (CpuLockup, "soft lockup", r"(?:NMI )?(?:watchdog: )?BUG: soft lockup - CPU#\d+ stuck for"),
    (CpuLockup, "hard LOCKUP", r"(?:NMI )?(?:watchdog: )?(?:CPU\d+: )?Watchdog detected hard LOCKUP on cpu"),
    (CpuLockup, "detected stall", r"(?:rcu: )?INFO: rcu_\w+ (?:self-detected stall on CPU|detected stalls on CPUs/tasks)"),
    (LinkNotFreed, "unregister_netdevice", r"unregister_netdevice: waiting for \S+ to become free"),
    (Oops, " [#", r"(?:Oops: [^\[]+|divide error|invalid opcode|general protection fault[^\[]*|stack segment|Oops): [0-9a-f]{4} \[#\d+\] +(?:SMP|PREEMPT|NOPTI|PTI)"),
    (Oops, "Internal error", r"Internal error: Oops[^\[]*: [0-9a-f]{1,16} \[#\d+\]"),
    (Oops, "BUG: ", r"BUG: (?:kernel NULL pointer dereference|unable to handle (?:page fault|kernel (?:NULL pointer|paging request)))"),
    (HostOom, "Out of memory", r"Out of memory(?: \(oom_kill_allocating_task\))?: Kill(?:ed)? process \d+"),
    (Ext4Error, "EXT4-fs error", r"EXT4-fs error \(device ([\w-]+)\)"),
    (Ext4Stopped, "Remounting", r"EXT4-fs \(([\w-]+)\): Remounting filesystem read-only"),
    (Ext4Stopped, "Aborting journal", r"Aborting journal on device ([\w-]+?)(?:-8)?\.$"),
    (XfsShutdown, "XFS (", r"XFS \(([\w-]+)\): (?:(?:(?:Log |Metadata )?I/O Error|Corruption of|Block device removal).*Shutting down filesystem|Filesystem has been shut down due to log error|User initiated shutdown received)"),
    (XfsCorrupt, "xfs_repair", r"XFS \(([\w-]+)\): (?:Corruption detected\. )?Unmount and run xfs_repair"),
    (BlockError, " error, dev ", r"(?:blk_update_request: |print_req_error: )?(?:I/O|timeout|critical [a-z ]+|recoverable transport|device offline|protection) error, dev ([\w-]+), sector \d+"),
    (BlockError, "Buffer I/O error", r"Buffer I/O error on dev(?:ice)? ([\w-]+), logical block"),
    (NvmeDead, "nvme nvme", r"nvme (nvme\d+): (?:Disabling device after reset failure|Removing after probe failure)"),
    (NvmeTimeout, "nvme nvme", r"nvme (nvme\d+): (?:I/O .*QID \d+ timeout, (?:aborting|reset controller|disable controller)|controller is down; will reset)"),
    (MachineCheck, "Machine check events", r"mce: \[Hardware Error\]: Machine check events logged"),
    (MachineCheck, "event severity", r"\{\d+\}\[Hardware Error\]: event severity: corrected"),
    (HardwareUncorrected, "event severity", r"\{\d+\}\[Hardware Error\]: event severity: (?:recoverable|fatal)"),
    // Only the records that the firmware has kept from the last boot have no number.
    (HardwareBeforeBoot, "event severity", r"\[Hardware Error\]: event severity: (?:recoverable|fatal)"),
    (MemoryUncorrected, "Memory failure", r"Memory failure: 0x[0-9a-f]+: recovery action for"),
    (MemoryCorrected, "EDAC MC", r"EDAC (MC\d+): \d+ CE [\w -]{0,80}on \S"),
    (MemoryUncorrected, "EDAC MC", r"EDAC (MC\d+): \d+ UE [\w -]{0,80}on \S"),
    (PcieCorrected, "PCIe Bus Error", r"PCI: (?:AER: )?PCIe Bus Error: severity=Correct"),
    (PcieFatal, "PCIe Bus Error", r"PCI: (?:AER: )?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)"),
    (PcieUncorrected, "PCIe Bus Error", r"PCI: (?:AER: )?PCIe Bus Error: severity=Uncorrect"),
    // A driver that has no handler is enough for this. A fatal error has had a line of its own.
    (PcieUncorrected, "evice recovery failed", r"PCI: AER: [Dd]evice recovery failed"),
    (NicTimeout, "NETDEV WATCHDOG", r"NETDEV WATCHDOG: (\S{1,15}) \(\S+\): transmit queue \d+ timed out"),
    (NicTimeout, "NETDEV WATCHDOG", r"\S+ \S+ (\S{1,15}): NETDEV WATCHDOG: CPU: \d+: transmit queue \d+ timed out"),
    (NeighboursFull, "table overflow", r"(?:neighbour: )?(arp_cache|ndisc_cache): neighbor table overflow!"),
    (ConntrackDrop, "table full", r"nf_conntrack: (?:nf_conntrack: )?table full(?: in netns \d+)?, dropping packet"),
    // The codes for which NVIDIA's catalogue advises a reset or a reboot.
    (GpuFatal, "NVRM: Xid", r"XID: (?:46|48|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158),"),
    (GpuFatal, "NVRM: Xid", r"XID: (?:14[4-9]|150), (?:pid=[^,]*, name=.{0,15}, )?\w+ +Fatal +XC\d+ +i\d+ +Link "),
    (GpuFatal, "NVRM: Xid", r"XID: 154, (?:pid=[^,]*, name=.{0,15}, )?GPU recovery action changed from 0x\w+ \([^)]*\) to 0x0*[1-9a-f]"),
    (GpuError, "NVRM: Xid", r"XID: (?:54|63|92|94|142|14[4-9]|150),"),
    (GpuFatal, "fallen off the bus", r"NVRM: (?:The NVIDIA )?GPU (?:at )?(?:PCI:)?([0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}).*fallen off the bus"),
    (GpuFatal, "SXid", r"nvidia-nvswitch\d+: SXid \(PCI:([0-9a-fA-F:.]+)\): \d+, Fatal"),
    (GpuError, "SXid", r"nvidia-nvswitch\d+: SXid \(PCI:([0-9a-fA-F:.]+)\): \d+, Non-fatal"),
];
/// Lines that say that a fault has ended.
#[rustfmt::skip]
const ENDS: &[Rule] = &[
    (GpuFatal, "NVRM: Xid", r"XID: 154, (?:pid=[^,]*, name=.{0,15}, )?GPU recovery action changed from 0x\w+ \([^)]*\) to 0x0+ "),
];
/// A driver's name and a device's address; and a GPU's address, which MIG follows with its instances.
const PREFIXES: [(&str, &str); 2] = [
    ("PCI: ", r"\S+ ([0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]): "),
    ("XID: ", r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:.]+)(?: GPU-C?I:\w+)*\): "),
];
/// No pattern needs more.
const START: usize = 300;

/// The fault that a line tells of, and what it is of.
pub fn fault_in(line: &str) -> Option<(Fault, String)> {
    static COMPILED: [OnceLock<Option<Regex>>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
    first_match(RULES, &COMPILED, line)
}

/// The same, for a fault that the line ends.
pub fn end_in(line: &str) -> Option<(Fault, String)> {
    static COMPILED: [OnceLock<Option<Regex>>; ENDS.len()] = [const { OnceLock::new() }; ENDS.len()];
    first_match(ENDS, &COMPILED, line)
}

/// Tells these rules from those of another release.
pub fn digest() -> u64 {
    let mut hasher = DefaultHasher::new();
    RULES.iter().chain(ENDS).for_each(|(fault, _, pattern)| (*fault as u8, expanded(pattern)).hash(&mut hasher));
    hasher.finish()
}

fn expanded(pattern: &str) -> String {
    let with_prefix = PREFIXES.iter().find_map(|(name, prefix)| Some((*prefix, pattern.strip_prefix(name)?)));
    let (prefix, rest) = with_prefix.unwrap_or(("", pattern));
    format!("^{prefix}{rest}")
}

/// A healthy host compiles almost none.
fn first_match(rules: &[Rule], compiled: &[OnceLock<Option<Regex>>], line: &str) -> Option<(Fault, String)> {
    let line = &line[..line.floor_char_boundary(START)];
    rules.iter().zip(compiled).filter(|((_, word, _), _)| line.contains(word)).find_map(
        |((fault, _, pattern), compiled)| {
            let found = compiled.get_or_init(|| Regex::new(&expanded(pattern)).ok()).as_ref()?.captures(line)?;
            Some((*fault, found.get(1).map_or("", |of| of.as_str()).to_lowercase()))
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a fault or `-`, what it is of, and a line.
    fn samples() -> Vec<[&'static str; 3]> {
        let rows = include_str!("../../../tests/kernel-lines.txt").lines().filter(|row| !row.starts_with('#'));
        rows.map(|row| row.splitn(3, '|').collect::<Vec<_>>().try_into().unwrap()).collect()
    }

    #[test]
    fn each_line_gives_its_fault_and_each_rule_has_a_line() {
        for [fault, of, line] in samples() {
            let found = fault_in(line).map_or(("-".into(), String::new()), |(fault, of)| (format!("{fault:?}"), of));
            assert_eq!(found, (fault.to_owned(), of.to_owned()), "{line}");
        }
        for (_, _, pattern) in RULES {
            let rule = Regex::new(&expanded(pattern)).unwrap();
            assert!(samples().iter().any(|[fault, _, line]| *fault != "-" && rule.is_match(line)), "{pattern}");
        }
    }

    #[test]
    fn no_name_of_a_process_or_link_sets_off_a_rule() {
        for [_, _, line] in samples() {
            let parts =
                (0..line.len()).flat_map(|start| (1..=15).filter_map(move |length| line.get(start..start + length)));
            for name in parts {
                for forged in [
                    format!("{name}[7]: segfault at 0 ip 0 sp 0 error 6 in {}[1+1]", line.replace('/', "")),
                    format!("{name} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0"),
                    format!("{name} (7): drop_caches: 3"),
                    format!("{name}: renamed from eth0"),
                    format!("Memory cgroup out of memory: Killed process 7 ({name}) total-vm:1kB"),
                ] {
                    assert_eq!(fault_in(&forged).or(end_in(&forged)), None, "{forged}");
                }
            }
        }
    }
}
