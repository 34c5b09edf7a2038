//! Whether the filesystems that the node writes to answer, and can be written.

use syscalls::Errno;

use super::storage::{filesystems, left_out, worst_of_each};
use crate::base::Stage;
use crate::base::text::errno_text;
use crate::base::text::shell_word;
use crate::check::advice::READ_KERNEL_WARNINGS;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, Status, View, applies, kernel};
use crate::facts::ErrorKind;
use crate::facts::host::Filesystem;

pub const FILESYSTEM: Check = Check {
    id: "host.filesystem",
    title: "The node's filesystems answer and are writable",
    why: "The kubelet does not report a filesystem that is read-only or hung.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::always,
    breaks: Parts::FILESYSTEM,
    reasons: &[Reason::ReadOnly, Reason::FilesystemHung, Reason::IoError],
    judge: filesystem,
};

fn filesystem(view: &View<'_>) -> Findings {
    let filesystems = filesystems(view)?;
    let mount = |it: &Filesystem| it.usage.as_ref().map_or(it.data_dir.path.clone(), |usage| usage.mount_point.clone());
    let cause = |it: &Filesystem| if kernel::explains(view, &it.data_dir.path) { Parts::DEVICE } else { Parts::NONE };
    let mut findings =
        worst_of_each(filesystems.iter().filter_map(|it| Some((mount(it), unwritable(it)?.suspects(cause(it))))));
    if findings.iter().all(|finding| finding.status < Status::Unknown) {
        let is_untried = |it: &&&Filesystem| {
            it.usage.as_ref().is_ok_and(|usage| usage.write_errno == Some(Errno::EOPNOTSUPP.into_raw()))
        };
        let untried: Vec<&String> = filesystems.iter().filter(is_untried).map(|it| &it.data_dir.path).collect();
        let summary = if untried.is_empty() {
            "each filesystem answers and is writable"
        } else {
            "each filesystem answers, and none is read-only"
        };
        let notes = untried
            .iter()
            .map(|path| format!("no write was tried in {path}, whose filesystem does not support O_TMPFILE"));
        findings.push(Finding::pass(summary).evidence_from(notes).evidence_from(left_out(view)));
    }
    Ok(findings)
}

fn unwritable(filesystem: &Filesystem) -> Option<Finding> {
    let path = &filesystem.data_dir.path;
    let usage = match &filesystem.usage {
        Ok(usage) => usage,
        Err(error) if error.kind.is_ours() => return Some(Finding::unavailable(path, error)),
        Err(error) if error.kind == ErrorKind::Timeout => {
            let finding = Finding::fail(Reason::FilesystemHung, format!("the filesystem of {path} does not answer"))
                .with_error(error)
                .fix(FixStep::destructive(
                    "If a backup left it frozen, thaw it",
                    "that spoils a backup that still runs",
                    format!("fsfreeze --unfreeze \"$(findmnt -no TARGET -T {})\"", shell_word(path)),
                ))
                .fix_with(
                    "Or, if it is not frozen, fix its disk or file server. The kernel's log shows the errors",
                    READ_KERNEL_WARNINGS,
                );
            return Some(finding);
        }
        Err(error) => return Some(broken(path, &error.detail)),
    };
    match usage.write_errno.map(Errno::new) {
        errno if usage.read_only || errno == Some(Errno::EROFS) => {
            let remount = format!("mount -o remount,rw {}", shell_word(&usage.mount_point));
            let finding = Finding::fail(Reason::ReadOnly, format!("{path} is read-only"))
                .evidence(format!("it is on the mount {}", usage.mount_point))
                .fix_with(
                    "If the kernel's log shows disk errors, drain the node and repair the filesystem",
                    READ_KERNEL_WARNINGS,
                );
            Some(finding.fix_with("Or, if it shows none, mount it for writing", remount))
        }
        Some(errno @ (Errno::EIO | Errno::EUCLEAN | Errno::ESTALE | Errno::ENOTCONN)) => {
            Some(broken(path, &errno_text(errno)))
        }
        _ => None,
    }
}

fn broken(path: &str, error: &str) -> Finding {
    Finding::fail(Reason::IoError, format!("the filesystem of {path} gives errors")).evidence(error).fix_with(
        "Drain the node, and fix the disk or file server. The kernel's log shows the errors",
        READ_KERNEL_WARNINGS,
    )
}
