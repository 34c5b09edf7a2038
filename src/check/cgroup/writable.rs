//! Whether the levels above the pods take a write, and what each refusal means.

use syscalls::Errno;

use super::mounted;
use crate::base::Stage;
use crate::base::text::errno_text;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::cgroup::{self, Cgroups, MOUNT, Rehearsal, Version, Write};
use crate::facts::{ErrorKind, ProbeError};

pub const WRITABLE: Check = Check {
    id: "cgroup.writable",
    title: "Each cgroup above the pods can be written",
    why: "The runtime makes a cgroup for every container, and the Node stays Ready when it cannot.",
    stage: Stage::Host,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::CGROUP_ROOT,
    reasons: &[Reason::ReadOnly, Reason::WriteRefused, Reason::RehearsalFailed],
    judge: writable,
};

fn writable(view: &View<'_>) -> Findings {
    let cgroups = mounted(view)?;
    if cgroups.version != Version::V2 {
        let read_only_mount = cgroups.v1_mounts.iter().find(|mount| mount.read_only && !mount.controllers.is_empty());
        let pass = || Finding::pass("the v1 hierarchies are mounted for writing");
        return read_only_mount.map_or_else(pass, |mount| read_only(cgroups, &mount.path)).into();
    }
    // A level's refusal usually repeats in all below it, so the first is the one to name.
    let refusal = cgroups.writes.iter().find_map(|write| refused(cgroups, write));
    let finding = refusal.or_else(|| cgroups.rehearsal.as_ref().and_then(failed_rehearsal));
    let pass = match cgroups.rehearsal {
        Some(_) => "the cgroups above the pods are writable, and a new one can be created",
        None => "the cgroups above the pods are writable",
    };
    finding.unwrap_or_else(|| Finding::pass(pass)).into()
}

fn read_only(cgroups: &Cgroups, mount: &str) -> Finding {
    let finding = Finding::fail(Reason::ReadOnly, format!("{mount} is mounted read-only"));
    let is_hierarchy = mount == MOUNT || cgroups.v1_mounts.iter().any(|known| known.path == mount);
    match (is_hierarchy, cgroups.nested) {
        (true, true) => finding.fix("On the outer host, start this node with a writable cgroup mount"),
        // The kernel refuses to remount a v1 hierarchy that is in use, so only the mount's own flag can change.
        (true, false) if mount != MOUNT => finding.run(format!("mount -o remount,bind,rw {}", shell_word(mount))),
        (true, false) => finding.run(format!("mount -o remount,rw {}", shell_word(mount))),
        (false, _) => finding.fix(FixStep::destructive(
            "Unmount it",
            "whatever made that mount loses it",
            format!("umount {}", shell_word(mount)),
        )),
    }
}

fn refused(cgroups: &Cgroups, write: &Write) -> Option<Finding> {
    let errno = Errno::new(write.errno?);
    let seen = format!("writing {}: {}", write.path, errno_text(errno));
    let finding = match (errno, &write.read_only_mount) {
        // The level went away between the walk and the write.
        (Errno::ENOENT | Errno::ENODEV, _) => return None,
        (_, Some(mount)) => read_only(cgroups, mount),
        (Errno::EACCES | Errno::EPERM, None) if !cgroups.privileged => {
            return Some(Finding::unavailable(
                "whether cgroups can be written",
                &ProbeError::new(ErrorKind::Denied, seen),
            ));
        }
        // PID 1 sees no read-only mount there, so this one belongs to our own sandbox.
        (Errno::EROFS, None) => Finding::unknown("nodeready's own sandbox has the cgroups read-only")
            .fix("Give nodeready CAP_SYS_PTRACE, so that it can use the host's mounts"),
        (_, None) => {
            let (meaning, fix) = explain(errno);
            Finding::fail(Reason::WriteRefused, format!("{} cannot be written: {meaning}", write.path)).fix(fix)
        }
    };
    Some(finding.evidence(seen))
}

fn failed_rehearsal(rehearsal: &Rehearsal) -> Option<Finding> {
    let (step, errno) = rehearsal.failure.map(|(step, errno)| (step, Errno::new(errno)))?;
    let action = match step {
        cgroup::RehearsalStep::Make => "create a cgroup",
        cgroup::RehearsalStep::Move => "move a process between cgroups",
        cgroup::RehearsalStep::Enable => "enable a controller",
        cgroup::RehearsalStep::ReadBack => "read a cgroup's limit back",
        cgroup::RehearsalStep::Disable => "disable a controller",
        cgroup::RehearsalStep::Remove => "remove a cgroup",
    };
    let (meaning, fix) = explain(errno);
    let finding = Finding::fail(Reason::RehearsalFailed, format!("could not {action}: {meaning}"))
        .evidence(format!("in {}: {}", rehearsal.path, errno_text(errno)))
        .fix(fix);
    // Only the kernel's own exhaustion is sure to reach beyond our subtree.
    Some(if matches!(errno, Errno::ENOMEM | Errno::ENOSPC) { finding } else { finding.lowered() })
}

fn explain(errno: Errno) -> (&'static str, FixStep) {
    const KERNEL_LOG: &str = "journalctl -k -n 50 --no-pager";
    match errno {
        Errno::EROFS => ("the mount is read-only", "Mount the cgroup filesystem for writing".into()),
        Errno::EACCES | Errno::EPERM => (
            "even root is refused, so the cgroup is not delegated to this host or a security module forbids it",
            FixStep::with(
                "Delegate the cgroup on the outer host, or look for a denial in the kernel's log",
                KERNEL_LOG,
            ),
        ),
        Errno::ENOENT => (
            "the parent does not pass the controller down",
            "Add the controller to cgroup.subtree_control of each level above".into(),
        ),
        Errno::EBUSY => (
            "the cgroup holds processes of its own, or a child still uses the controller",
            "Move the processes in its cgroup.procs into a child cgroup".into(),
        ),
        Errno::EOPNOTSUPP => (
            "the cgroup is threaded, or is beside a threaded one",
            "Find the cgroup whose cgroup.type is threaded, and stop the program that made it".into(),
        ),
        Errno::EINVAL => (
            "the kernel rejects the controller, as it does with cpu while real-time tasks run outside the root cgroup",
            FixStep::with(
                "Move the real-time tasks to the root cgroup. They have the class FF or RR here",
                "ps -eo cls,pid,comm",
            ),
        ),
        Errno::EAGAIN => (
            "a level above has reached its cgroup.max.descendants or cgroup.max.depth",
            "Write max to that file".into(),
        ),
        Errno::ENOMEM | Errno::ENOSPC => (
            "the kernel is out of memory or ids for cgroups, often because dying cgroups were never freed",
            "Drain the node and reboot".into(),
        ),
        _ => ("the kernel reports an error", FixStep::with("Read the kernel's log", KERNEL_LOG)),
    }
}
