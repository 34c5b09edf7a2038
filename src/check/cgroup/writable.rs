//! Whether the levels above the pods take a write, and what each refusal means.

use nix::errno::Errno;

use super::mounted;
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::cgroup::{Cgroups, MOUNT, Rehearsal, Step, Version, Write};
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
        Some(_) => "each level above the pods takes a write, and a cgroup can be made and removed",
        None => "each level above the pods takes a write",
    };
    finding.unwrap_or_else(|| Finding::pass(pass)).into()
}

fn read_only(cgroups: &Cgroups, mount: &str) -> Finding {
    let finding = Finding::fail(Reason::ReadOnly, format!("{mount} is mounted read-only"));
    let is_hierarchy = mount == MOUNT || cgroups.v1_mounts.iter().any(|known| known.path == mount);
    match (is_hierarchy, cgroups.nested) {
        (true, true) => finding.fix("On the outer host, start this node with a writable cgroup mount"),
        (true, false) => finding.fix(format!("mount -o remount,rw {}", shell_word(mount))),
        (false, _) => finding.fix(format!("umount {}", shell_word(mount))),
    }
}

fn refused(cgroups: &Cgroups, write: &Write) -> Option<Finding> {
    let errno = Errno::from_raw(write.errno?);
    let seen = format!("writing {}: {errno}", write.path);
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
    let (step, errno) = rehearsal.failure.map(|(step, errno)| (step, Errno::from_raw(errno)))?;
    let action = match step {
        Step::Make => "make a cgroup",
        Step::Move => "move a process between cgroups",
        Step::Enable => "enable a controller",
        Step::ReadBack => "read a cgroup's limit back",
        Step::Disable => "disable a controller",
        Step::Remove => "remove a cgroup",
    };
    let (meaning, fix) = explain(errno);
    let finding = Finding::fail(Reason::RehearsalFailed, format!("could not {action}: {meaning}"))
        .evidence(format!("in {}: {errno}", rehearsal.path))
        .fix(fix);
    // Only the kernel's own exhaustion is sure to reach beyond our subtree.
    Some(if matches!(errno, Errno::ENOMEM | Errno::ENOSPC) { finding } else { finding.lowered() })
}

fn explain(errno: Errno) -> (&'static str, &'static str) {
    match errno {
        Errno::EROFS => ("the mount is read-only", "Mount the cgroup filesystem for writing"),
        Errno::EACCES | Errno::EPERM => (
            "even root is refused, so the cgroup is not delegated to this host or a security module forbids it",
            "Delegate the cgroup on the outer host, or look for a denial with journalctl -k",
        ),
        Errno::ENOENT => (
            "the parent does not pass the controller down",
            "Add the controller to cgroup.subtree_control of each level above",
        ),
        Errno::EBUSY => (
            "the cgroup holds processes of its own, or a child still uses the controller",
            "Move the processes in its cgroup.procs into a child cgroup",
        ),
        Errno::EOPNOTSUPP => (
            "the cgroup is threaded or lies beside a threaded one",
            "Find the cgroup whose cgroup.type is threaded, and stop what made it",
        ),
        Errno::EINVAL => (
            "the kernel rejects the controller, as it does cpu while real-time tasks run outside the root",
            "Find real-time tasks with ps -eo cls,pid,comm, and move them to the root cgroup",
        ),
        Errno::EAGAIN => {
            ("a level above has reached its cgroup.max.descendants or cgroup.max.depth", "Write max to that file")
        }
        Errno::ENOMEM | Errno::ENOSPC => (
            "the kernel is out of memory or ids for cgroups, often through dying cgroups that were never freed",
            "Drain the node and reboot",
        ),
        _ => ("the kernel reports an error", "Read the kernel's log with journalctl -k"),
    }
}
