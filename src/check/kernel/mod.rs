//! What the kernel reports. It warns, unless a write to one of the node's directories fails too.

mod faults;
mod sighting;

use std::cmp::Reverse;

use syscalls::Errno;

use self::faults::{Ending, Row, row};
use self::sighting::Sighting;
use super::{Check, Finding, Findings, Importance, Parts, Reason, Status, View, applies};
use crate::base::text::list;
use crate::base::{Remedy, Stage};
use crate::check::advice::READ_KERNEL_WARNINGS;
use crate::facts::kernel::{Fault, Kernel};
use crate::facts::{ErrorKind, slots};

/// These say that a filesystem may no longer work.
const STOPPING: [Fault; 4] = [Fault::Ext4Stopped, Fault::XfsShutdown, Fault::BlockError, Fault::NvmeDead];

pub const TASKS: Check = Check {
    id: "kernel.tasks",
    title: "No task is hung, and no CPU has locked up",
    why: "A task that is stuck in the kernel cannot be killed, and holds up all that needs its locks. The kernel reports only ten hung tasks in each boot, unless kernel.hung_task_warnings is raised. From Linux 6.13 a counter shows the rest.",
    stage: Stage::Host,
    importance: Importance::OnlyWarns,
    applies: applies::always,
    breaks: Parts::NONE,
    reasons: &[Reason::TaskHung, Reason::CpuLockup],
    judge: |view| judge(view, TASKS.reasons, "the kernel reports no hung task or lockup"),
};

pub const OOPS: Check = Check {
    id: "kernel.oops",
    title: "The kernel has had no oops",
    why: "It goes on after a bug of its own, with locks held and memory lost.",
    reasons: &[Reason::KernelOops],
    judge: |view| judge(view, OOPS.reasons, "the kernel has had no oops"),
    ..TASKS
};

pub const OOM: Check = Check {
    id: "kernel.oom",
    title: "The host has not run out of memory",
    why: "The kernel then kills a process of its own choice. A kill at a pod's or service's own limit does not count.",
    reasons: &[Reason::HostOutOfMemory],
    judge: |view| judge(view, OOM.reasons, "the host has not run out of memory lately"),
    ..TASKS
};

pub const DISKS: Check = Check {
    id: "kernel.disks",
    title: "The disks and filesystems under the node's directories give no errors",
    why: "A pod's volume does not count, and a data directory counts for volumes.disks. It fails only where host.filesystem would, and is then the cause. A disk counts if / or one of those directories lies on it, through partitions, LVM, RAID and NVMe controllers. Of a btrfs on several disks, only the one that it was mounted from counts.",
    importance: Importance::Explains,
    breaks: Parts::DEVICE,
    reasons: &[Reason::FilesystemDamaged, Reason::FilesystemStopped, Reason::DiskErrors, Reason::DiskDead],
    judge: disks,
    ..TASKS
};

pub const HARDWARE: Check = Check {
    id: "kernel.hardware",
    title: "The CPUs, the memory and the PCIe devices give no errors",
    why: "Corrected errors often come before one that stops the machine.",
    reasons: &[Reason::HardwareCorrected, Reason::HardwareErrorBeforeBoot, Reason::HardwareFailed],
    judge: |view| judge(view, HARDWARE.reasons, "the kernel reports no hardware error"),
    ..TASKS
};

pub const GPU: Check = Check {
    id: "kernel.gpu",
    title: "NVIDIA's driver reports no fault of a GPU",
    why: "Pods are still sent to a GPU that has failed. The Xid codes that a program can cause do not count. An Xid of a MIG instance counts for its GPU.",
    reasons: &[Reason::GpuError, Reason::GpuFailed],
    judge: gpu,
    ..TASKS
};

pub const NETWORK: Check = Check {
    id: "kernel.network",
    title: "The network cards send, and the kernel's network tables have room",
    why: "Each of these loses packets with only a line in the kernel's log. Drops by a full connection tracking table count for 3 min.",
    reasons: &[Reason::NicTimeout, Reason::NeighbourTableFull, Reason::ConntrackFull],
    judge: |view| judge(view, NETWORK.reasons, "the kernel reports no timeout of a card and no full table"),
    ..TASKS
};

fn kernel<'a>(view: &View<'a>) -> Result<&'a Kernel, super::Unknown> {
    view.recent(&slots::KERNEL, "the kernel's log and counters")
}

fn judge(view: &View<'_>, reasons: &[Reason], all_well: &str) -> Findings {
    let kernel = kernel(view)?;
    let mut present = Sighting::all(kernel);
    present.retain(|it| reasons.contains(&row(it.fault).reason) && it.is_present(view.clock, kernel));
    // The first gives the check its reason, and a harmless one often comes with a fatal one.
    present.sort_by_key(|it| row(it.fault).reason.remedy() == Remedy::None);
    Ok(present.into_iter().map(|it| warning(view, &it, "")).chain([nothing_found(kernel, all_well)]).collect())
}

fn nothing_found(kernel: &Kernel, all_well: &str) -> Finding {
    match &kernel.log_error {
        None => Finding::pass(all_well).evidence_from(
            (kernel.overruns > 0).then_some("some lines of the kernel's log were overwritten before they were read"),
        ),
        Some(error) if matches!(error.kind, ErrorKind::Missing | ErrorKind::Denied) => {
            Finding::skip("the kernel's log cannot be read, and its counters show nothing").with_error(error)
        }
        Some(error) => Finding::unavailable("the kernel's log", error),
    }
}

fn warning(view: &View<'_>, sighting: &Sighting<'_>, more: &str) -> Finding {
    let row = row(sighting.fault);
    let mut finding =
        sighting.describe(view.clock, Finding::warn(row.reason, row.summary.replace("{}", sighting.of) + more));
    if sighting.fault == Fault::NeighboursFull {
        let key = format!("net.{}.neigh.default.gc_thresh", if sighting.of == "arp_cache" { "ipv4" } else { "ipv6" });
        finding = finding.fix_with(
            "Raise its limits, to more than these if they are as high already",
            format!("sysctl -w {key}1=4096 {key}2=16384 {key}3=32768"),
        );
        return finding.fix(row.fix);
    }
    finding.fix(row.fix).fix_with("Read the kernel's log", READ_KERNEL_WARNINGS)
}

fn disks(view: &View<'_>) -> Findings {
    let kernel = kernel(view)?;
    let mut findings: Vec<Finding> = of_node(view, kernel).into_iter().map(|(finding, _)| finding).collect();
    // Beside the fault that stops a filesystem, the others are its story.
    findings.sort_by_key(|it| {
        (Reverse(it.status), it.reason != Some(Reason::DiskDead), it.reason != Some(Reason::DiskErrors))
    });
    findings.push(nothing_found(kernel, "the kernel reports no error under the node's directories"));
    Ok(findings)
}

/// Each finding, with the directories whose failure it explains.
fn of_node<'a>(view: &View<'a>, kernel: &Kernel) -> Vec<(Finding, Vec<&'a str>)> {
    let judge = |sighting: Sighting<'_>| {
        let above = view
            .last(&slots::DISKS)?
            .iter()
            .filter(|disk| !disk.is_of_volumes && disk.devices.iter().any(|device| device == sighting.of));
        let paths: Vec<&str> = above.map(|disk| disk.path.as_str()).collect();
        let broken: Vec<&str> = paths
            .iter()
            .copied()
            .filter(|path| STOPPING.contains(&sighting.fault) && gives_errors(view, path))
            .collect();
        let is_present = match row(sighting.fault).end {
            // Only the directories that are written to can show that it has ended.
            Ending::Writable => {
                !broken.is_empty() || paths == ["/"] || !view.was_seen(&slots::STORAGE, |at| Some(at) > sighting.last())
            }
            _ => sighting.is_present(view.clock, kernel) || (!broken.is_empty() && sighting.last().is_some()),
        };
        let finding = warning(view, &sighting, &format!(", under {}", paths.first().filter(|_| is_present)?));
        let finding = match broken[..] {
            [] => finding.evidence(format!("it holds {}", list(&paths))),
            _ => Finding { status: Status::Fail, ..finding.evidence(format!("a write fails in {}", list(&broken))) },
        };
        Some((finding, broken))
    };
    Sighting::all(kernel)
        .into_iter()
        .filter(|it| DISKS.reasons.contains(&row(it.fault).reason))
        .filter_map(judge)
        .collect()
}

fn gives_errors(view: &View<'_>, path: &str) -> bool {
    let mut filesystems = view.if_current(&slots::STORAGE).into_iter().flatten().filter(|it| it.data_dir.path == path);
    filesystems.any(|it| match &it.usage {
        Ok(usage) => {
            usage.read_only
                || matches!(usage.write_errno.map(Errno::new), Some(Errno::EROFS | Errno::EIO | Errno::EUCLEAN))
        }
        Err(error) => error.kind == ErrorKind::Failed,
    })
}

/// Whether the kernel has reported why this directory cannot be written.
pub fn explains(view: &View<'_>, path: &str) -> bool {
    view.last(&slots::KERNEL)
        .is_some_and(|kernel| of_node(view, kernel).iter().any(|(_, broken)| broken.contains(&path)))
}

/// What the kernel reports of the disks under a data directory. `is_broken` says that it takes no write.
pub fn reports_under(view: &View<'_>, path: &str, is_broken: bool) -> Vec<Finding> {
    let Some(kernel) = view.last(&slots::KERNEL) else { return Vec::new() };
    let disks = || view.last(&slots::DISKS).into_iter().flatten().filter(|disk| disk.path == path);
    let counts = |it: &Sighting<'_>| {
        let Row { reason, end, .. } = row(it.fault);
        let is_present = || if end == Ending::Writable { is_broken } else { it.is_present(view.clock, kernel) };
        DISKS.reasons.contains(&reason)
            && disks().any(|disk| disk.devices.iter().any(|device| device == it.of))
            && is_present()
    };
    Sighting::all(kernel).into_iter().filter(counts).map(|it| warning(view, &it, "")).collect()
}

fn gpu(view: &View<'_>) -> Findings {
    let findings = judge(view, GPU.reasons, "NVIDIA's driver reports no fault of a GPU")?;
    let is_recorded = view.last_error(&slots::NVIDIA).is_none_or(|it| it.kind != ErrorKind::NotRecorded);
    let has_no_driver = is_recorded && view.last(&slots::NVIDIA).is_none_or(|it| it.module.is_none());
    if has_no_driver && findings.iter().all(|it| it.status <= Status::Pass) {
        return Finding::skip("NVIDIA's driver is not loaded").into();
    }
    Ok(findings)
}
