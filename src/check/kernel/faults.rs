//! For each fault that the kernel reports: its reason, its words, what ends it and how it is fixed.

use std::time::Duration;

use crate::check::Reason;
use crate::facts::kernel::Fault;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// This long after the last report.
    Quiet(Duration),
    Reboot,
    /// The task runs again.
    Unblocked,
    /// The filesystem takes a write again.
    Writable,
    /// The kernel's counter or state is clear, as this describes.
    Cleared(&'static str),
}

pub struct Row {
    pub reason: Reason,
    /// `{}` stands for what it is of.
    pub summary: &'static str,
    pub end: Ending,
    /// Fewer reports in a row than this are normal.
    pub least: u64,
    pub fix: &'static str,
}

const MINUTES_3: Ending = Ending::Quiet(Duration::from_secs(180));
const MINUTES_10: Ending = Ending::Quiet(Duration::from_secs(600));
const HOUR: Ending = Ending::Quiet(Duration::from_secs(3600));
const REPLACE_DISK: &str = "Check the disk and its cable or storage network. Drain the node before you replace it";
const CALL_VENDOR: &str = "Drain the node, and have the machine repaired or replaced";
const WATCH_HARDWARE: &str = "Read the machine's own event log. If this goes on, have the part replaced";

#[rustfmt::skip]
pub fn row(fault: Fault) -> Row {
    use Fault::*;
    let (reason, summary, end, fix) = match fault {
        TaskHung => (Reason::TaskHung, "a task is hung: it has been blocked in the kernel for too long", Ending::Unblocked, "See in the kernel's log what it waits for, such as a disk, a file server or a frozen filesystem. If that cannot be fixed, drain the node and reboot"),
        CpuLockup => (Reason::CpuLockup, "a CPU has locked up or stalled", HOUR, "On a virtual machine, see whether its host is overloaded. If this goes on, drain the node and reboot"),
        LinkNotFreed => (Reason::TaskHung, "the kernel cannot remove a network link, which can hold up new pods", MINUTES_3, "If this goes on, drain the node and reboot"),
        Oops => (Reason::KernelOops, "the kernel has had an oops, and may be damaged", Ending::Reboot, "Save the kernel's log for a bug report. Drain the node and reboot"),
        HostOom => (Reason::HostOutOfMemory, "the host ran out of memory, and the kernel's OOM killer ended a process", MINUTES_10, "Give the pods memory limits, or reserve more for the host with the kubelet's systemReserved"),
        Ext4Error => (Reason::FilesystemDamaged, "ext4 has found errors on {}", Ending::Cleared("e2fsck has repaired the filesystem"), "Drain the node, and run e2fsck on the filesystem while it is not mounted. For the root filesystem, boot with fsck.mode=force fsck.repair=yes"),
        Ext4Stopped => (Reason::FilesystemStopped, "ext4 has stopped writing to {} after an error", Ending::Writable, "Drain the node, check the disk, and reboot, so that e2fsck repairs the filesystem"),
        XfsCorrupt => (Reason::FilesystemDamaged, "XFS has found damage on {}", Ending::Reboot, "Drain the node, and run xfs_repair on the filesystem while it is not mounted"),
        XfsShutdown => (Reason::FilesystemStopped, "XFS has shut down on {}", Ending::Writable, "Drain the node, check the disk, and mount the filesystem again or reboot. If it does not mount, run xfs_repair"),
        BlockError => (Reason::DiskErrors, "the disk {} gives I/O errors", HOUR, REPLACE_DISK),
        NvmeTimeout => (Reason::DiskErrors, "the NVMe controller {} times out", HOUR, REPLACE_DISK),
        NvmeDead => (Reason::DiskDead, "the kernel has given up the NVMe controller {}", Ending::Reboot, REPLACE_DISK),
        MachineCheck => (Reason::HardwareCorrected, "the machine has corrected a hardware error (a machine check)", HOUR, WATCH_HARDWARE),
        HardwareUncorrected => (Reason::HardwareFailed, "the firmware reports a hardware error that it could not correct", Ending::Reboot, CALL_VENDOR),
        HardwareBeforeBoot => (Reason::HardwareErrorBeforeBoot, "the firmware reports a hardware error from before this boot, which may have caused it", HOUR, WATCH_HARDWARE),
        MemoryCorrected => (Reason::HardwareCorrected, "the memory controller {} corrects many errors (EDAC)", HOUR, WATCH_HARDWARE),
        MemoryUncorrected => (Reason::HardwareFailed, "the memory has had an error that could not be corrected, or has a page that the kernel no longer uses", Ending::Reboot, CALL_VENDOR),
        PcieCorrected => (Reason::HardwareCorrected, "the PCIe device {} corrects many errors", HOUR, WATCH_HARDWARE),
        PcieUncorrected => (Reason::HardwareCorrected, "the PCIe device {} has had an error that was not corrected", HOUR, WATCH_HARDWARE),
        PcieFatal => (Reason::HardwareFailed, "the PCIe device {} has had a fatal error", Ending::Reboot, CALL_VENDOR),
        NicTimeout => (Reason::NicTimeout, "the network card {} times out when it sends", HOUR, "Check the card's driver and firmware. If this goes on, drain the node and reboot"),
        NeighboursFull => (Reason::NeighbourTableFull, "the neighbour table {} is full, so some addresses cannot be reached", MINUTES_3, "To keep the new limits after a reboot, put them in a file in /etc/sysctl.d"),
        ConntrackDrop => (Reason::ConntrackFull, "the kernel has dropped packets, since the connection tracking table was full", MINUTES_3, "Raise net.netfilter.nf_conntrack_max, and conntrack.min in kube-proxy's configuration"),
        GpuError => (Reason::GpuError, "the NVIDIA device {} reports an Xid error", HOUR, "Look the code up in NVIDIA's Xid catalogue, and restart the pods that use the GPU"),
        GpuFatal => (Reason::GpuFailed, "the NVIDIA device {} reports a fatal Xid error, and needs a reset", Ending::Reboot, "Drain the node and reboot. If it comes back, have the GPU replaced"),
    };
    Row { reason, summary, end, fix, least: if matches!(fault, MemoryCorrected | PcieCorrected) { 10 } else { 1 } }
}
