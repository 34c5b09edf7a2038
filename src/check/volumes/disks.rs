//! The disks of the directories that hold the data of pods' volumes.

use std::path::Path;

use syscalls::Errno;

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::READ_KERNEL_WARNINGS;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies, kernel};
use crate::config::keys;
use crate::facts::needs::Need;
use crate::facts::volumes::{DataDirectory, DataDisk, Owner};
use crate::facts::{ErrorKind, slots};

pub const DISKS: Check = Check {
    id: "volumes.disks",
    title: "The data directories are mounted, take a write, and their disks give no errors",
    why: "The node runs well with a dead data disk, and its volumes do not. Those of Longhorn, Rook and local volumes are found by themselves, where they are on a filesystem of their own. The remedy is never a new machine, which would lose the other disks' data.",
    stage: Stage::Node,
    importance: Importance::IfNeeded(keys::NEEDS_DIRECTORIES.name),
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::DataDiskFailing, Reason::DataDirectoryMissing],
    judge: disks,
};

fn disks(view: &View<'_>) -> Findings {
    let is_needed = view.config.has_items(keys::NEEDS_DIRECTORIES.name);
    let Some(disks) = view.if_probed(&slots::DATA_DISKS, "the data directories", is_needed)? else {
        return Finding::skip("this node has no data directory on a filesystem of its own").into();
    };
    Ok(disks
        .iter()
        .filter_map(|disk| judge(view, disk))
        .chain([Finding::pass("each data directory answers")])
        .collect())
}

fn judge(view: &View<'_>, disk: &DataDisk) -> Option<Finding> {
    let DataDirectory { path, owner, exists, fstab } = &disk.directory;
    let need = Need::Directory(path.clone());
    let whose = match owner {
        Owner::Config => "the data directory",
        Owner::Longhorn => "Longhorn's data directory",
        Owner::Rook => "Rook's data directory",
        Owner::LocalVolume => "the local volumes' directory",
    };
    let is_unmounted =
        |point: &&String| disk.usage.as_ref().is_ok_and(|it| !Path::new(&it.mount_point).starts_with(point));
    let missing = |state: &str| Finding::warn(Reason::DataDirectoryMissing, format!("{whose} {path} {state}"));
    if let Some(point) = fstab.as_ref().filter(is_unmounted) {
        let finding = missing(&format!("is not on its own disk, since {point} of /etc/fstab is not mounted"));
        return Some(view.lacking(need, finding.run(format!("mount {}", shell_word(point)))));
    }
    if !exists {
        return Some(view.lacking(need, missing("does not exist").fix("Attach its disk, or create the directory")));
    }
    if let Some(error) = disk.usage.as_ref().err().filter(|it| it.kind.is_ours()) {
        return Some(Finding::unavailable(path, error));
    }
    let (state, reports) = (state(disk), kernel::reports_under(view, path, state(disk).is_some()));
    let summary = format!("{whose} {path} {}", state.or(reports.first().map(|_| "is on a disk that gives errors"))?);
    let finding = Finding::warn(Reason::DataDiskFailing, summary)
        .evidence_from(disk.usage.as_ref().err().map(|error| &error.detail))
        .evidence_from(reports.iter().map(|it| it.summary.to_string()))
        .evidence_from(reports.iter().take(1).flat_map(|it| &it.evidence).map(ToString::to_string))
        .quoting(reports.iter().flat_map(|it| &it.quotes).map(ToString::to_string));
    let finding = match state {
        Some(FULL) => finding.fix("Grow its filesystem, or move volumes to another disk"),
        _ => finding.fix_with("Move its volumes elsewhere. Then repair the filesystem, or replace the disk. The kernel's log shows the errors", READ_KERNEL_WARNINGS),
    };
    Some(if state.is_some() { view.lacking(need, finding) } else { finding })
}

const FULL: &str = "is full";

/// A local volume may be meant to be read-only, and its tenant can fill it.
fn state(DataDisk { directory, usage }: &DataDisk) -> Option<&'static str> {
    let usage = match usage {
        Ok(usage) => usage,
        Err(error) if error.kind == ErrorKind::Timeout => return Some("does not answer"),
        Err(_) => return Some("gives I/O errors"),
    };
    match usage.write_errno.map(Errno::new) {
        Some(Errno::EIO | Errno::EUCLEAN | Errno::ESTALE | Errno::ENOTCONN) => Some("gives I/O errors"),
        // ext4 stops writing after an error, whatever the mount's flags say.
        Some(Errno::EROFS) if !usage.read_only => Some("has become read-only"),
        _ if directory.owner == Owner::LocalVolume => None,
        _ if usage.read_only => Some("is read-only"),
        errno
            if errno == Some(Errno::ENOSPC)
                || (usage.bytes.total > 0 && usage.bytes.free.max(usage.reserved_bytes) == 0) =>
        {
            Some(FULL)
        }
        _ => None,
    }
}
