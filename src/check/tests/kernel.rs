use serde_json::json;

use super::parts::{logged, usage};
use super::*;
use crate::base::clock::Moment;
use crate::facts::kernel::{Counter, Fault};
use crate::facts::{ErrorKind, ProbeError};

fn count(world: &mut World, fault: Fault, of: &str, value_now: u64) {
    value(&mut world.facts.kernel).counters.push(Counter { fault, of: of.into(), value: value_now, dates: None });
}

fn refuse_writes(world: &mut World, index: usize) {
    usage(world, index).write_errno = Some(nix::libc::EIO);
}

#[test]
fn each_fault_warns_with_its_time_its_count_its_end_and_a_fix() {
    let rows = include_str!("../../../tests/kernel-lines.txt").lines().filter(|row| !row.starts_with(['#', '-']));
    for line in rows.map(|row| row.splitn(3, '|').last().unwrap()) {
        let mut world = World::healthy();
        let event = logged(&mut world, line, 0);
        event.count = 12;
        let device = event.of.clone();
        value(&mut world.facts.disks)[0].devices.push(device);
        let report = world.report();
        let [entry] = report.checks.iter().filter(|entry| entry.status > Status::Pass).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        assert!(
            report.ready && entry.status == Status::Warn && !entry.fix.is_empty() && entry.since_known,
            "{entry:?}"
        );
        assert!(
            entry.evidence[0].contains("12 times, first at 2026-01-01 10:00:00")
                && entry.evidence[1].starts_with("this ends "),
            "{entry:?}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn each_finding_ends() {
    const OOM: &str = "Out of memory: Killed process 7 (a)";
    const HUNG: &str = "INFO: task a:7 blocked for more than 120 seconds.";
    const DAMAGE: &str = "EXT4-fs error (device dm-0): a";
    expect(&[
        (|w| _ = logged(w, OOM, 599), "kernel.oom warn HostOutOfMemory", "after 10 min with no new report"),
        (|w| _ = logged(w, OOM, 600), "", "not run out of memory"),
        (|w| logged(w, HUNG, 5000).is_blocked = true, "kernel.tasks warn TaskHung", "still blocked: pid 7"),
        (|w| _ = logged(w, HUNG, 120), "", "no hung task"),
        (|w| count(w, Fault::Oops, "", 2), "kernel.oops warn KernelOops", "the kernel counts 2 since it started"),
        (|w| count(w, Fault::NeighboursFull, "arp_cache", 900), "", "no full table"),
        (|w| logged(w, "EDAC MC0: 1 CE memory read error on DIMM0", 1).count = 9, "", "no hardware error"),
        (|w| { logged(w, DAMAGE, 5000); count(w, Fault::Ext4Error, "dm-0", 3) }, "kernel.disks warn FilesystemDamaged", "3 times"),
        (|w| _ = logged(w, DAMAGE, 5000), "", "no error under"),
        (|w| value(&mut w.facts.kernel).log_error = Some(ProbeError::new(ErrorKind::Denied, "")), "", "log cannot be read"),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_what_needs_a_reset_or_a_repair_lasts_and_nothing_harmless_hides_it() {
    const REMAPPED: &str = "NVRM: Xid (PCI:0000:01:00): 63, Row Remapper";
    const BEFORE_BOOT: &str = "[Hardware Error]: event severity: fatal";
    const NOT_RECOVERED: &str = "pcieport 0000:00:1c.0: AER: device recovery failed";
    const FATAL: &str = "pcieport 0000:00:1c.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer";
    expect(&[
        (|w| _ = logged(w, REMAPPED, 9), "kernel.gpu warn GpuError", r#""remedy":"none""#),
        (|w| _ = logged(w, REMAPPED, 3600), "", "reports no fault of a GPU"),
        (|w| { logged(w, REMAPPED, 9); logged(w, "NVRM: Xid (PCI:0000:01:00): 136, a", 9000); }, "kernel.gpu warn GpuFailed", r#""remedy":"reboot""#),
        (|w| _ = logged(w, BEFORE_BOOT, 9), "kernel.hardware warn HardwareErrorBeforeBoot", r#""remedy":"none""#),
        (|w| { logged(w, BEFORE_BOOT, 3600); logged(w, NOT_RECOVERED, 3600); }, "", "no hardware error"),
        (|w| { logged(w, FATAL, 9); logged(w, NOT_RECOVERED, 9); }, "kernel.hardware warn HardwareFailed", r#""remedy":"replace""#),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_disk_counts_only_under_the_node_and_fails_only_with_a_write() {
    const STOPPED: &str = "XFS (dm-0): Log I/O Error Detected. Shutting down filesystem";
    expect(&[
        (|w| _ = logged(w, "I/O error, dev sda, sector 8 op 0x1", 9), "kernel.disks warn DiskErrors", "it holds /var/lib/kubelet and /"),
        (|w| _ = logged(w, "I/O error, dev rbd0, sector 8 op 0x1", 9), "", "no error under"),
        (|w| _ = logged(w, "EXT4-fs error (device sda3): a", 9), "", "no error under"),
        (|w| { logged(w, STOPPED, 9); refuse_writes(w, 0) }, "kernel.disks fail FilesystemStopped, host.filesystem < kernel.disks", "a write fails in /var/lib/kubelet"),
        (|w| _ = logged(w, STOPPED, 9), "", "no error under"),
        (|w| { logged(w, STOPPED, 9); refuse_writes(w, 1) }, "host.filesystem fail IoError", "/var/lib/containerd gives errors"),
        (|w| { logged(w, STOPPED, 9); refuse_writes(w, 0); lose(&mut w.facts.kernel, ErrorKind::Failed) },
            "kernel.disks unknown CannotProbe, host.filesystem fail IoError, kernel.tasks unknown CannotProbe, kernel.oops unknown CannotProbe, kernel.oom unknown CannotProbe, kernel.hardware unknown CannotProbe, kernel.gpu unknown CannotProbe, kernel.network unknown CannotProbe", "gives errors"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_clock() {
    fn server_was(world: &mut World, seconds_ago: i64) {
        let clock = Moment { tick: world.tick_ago(100), wall: world.ago(100 + seconds_ago).unwrap() };
        value(&mut world.facts.api).as_mut().unwrap().server_clock = Some(clock);
    }
    expect(&[
        (|w| server_was(w, 15), "", "not behind"),
        (|w| server_was(w, 1199), "host.clock warn ClockSkewed", "it is 20 min ahead of the API server's"),
        (|w| server_was(w, -40), "host.clock warn ClockSkewed", "systemctl status chrony.service"),
        (|w| { server_was(w, -40); w.set("warn.clock-seconds", json!(60)) }, "", "not behind"),
        (|w| value(&mut w.facts.time_sync).is_synchronised = false, "host.time-sync warn ClockNotSynchronised", "though chrony.service is installed"),
    ]);
}
