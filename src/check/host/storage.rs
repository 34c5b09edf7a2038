//! Room on the filesystems that the node writes to, and whether they take a write.

use nix::errno::Errno;

use super::eviction::{Threshold, threshold};
use super::{once_configured, size};
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, Importance, Measure, Parts, Reason, Status, Unknown, View, applies};
use crate::facts::host::{Amount, Filesystem, Usage};
use crate::facts::layout::{DataDir, DirKind};
use crate::facts::{ErrorKind, slots};

/// With less than this, writes fail whatever the kubelet's thresholds.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_INODES: u64 = 16;
/// etcd allocates each log segment whole.
const ETCD_SEGMENT: u64 = 64_000_000;

fn filesystems<'a>(view: &View<'a>) -> Result<Vec<&'a Filesystem>, Unknown> {
    let all = view.value(&slots::STORAGE, "the filesystems")?;
    Ok(all.iter().filter(|it| view.focus.has_directory(it.data_dir.kind)).collect())
}

fn left_out(view: &View<'_>) -> Option<String> {
    let runtime = &view.layout.runtime;
    let is_unknown = view.layout.role.runs_pods() && runtime.data_directory.is_empty();
    is_unknown
        .then(|| format!("{}'s directory is left out, since its config does not tell where that is", runtime.name))
}

/// A check's findings, one for each filesystem: the worst among the directories that it holds.
fn worst_of_each<K: PartialEq>(findings: impl Iterator<Item = (K, Finding)>) -> Vec<Finding> {
    let mut worst: Vec<(K, Finding)> = Vec::new();
    let weight = |it: &Finding| (it.measure != Some(Measure::WithinMargin), it.status, it.measure.is_none());
    for (key, finding) in findings {
        match worst.iter_mut().find(|(known, _)| *known == key) {
            Some((_, known)) if weight(&finding) > weight(known) => *known = finding,
            Some(_) => {}
            None => worst.push((key, finding)),
        }
    }
    worst.into_iter().map(|(_, finding)| finding).collect()
}

pub const DISK: Check = Check {
    id: "host.disk",
    title: "The node's filesystems have bytes and inodes to spare",
    why: "Under its thresholds the kubelet evicts pods and admits none. The logs', etcd's and /run's only warn until they are full.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::always,
    breaks: Parts::DISK,
    reasons: &[Reason::DiskLow, Reason::InodesLow],
    judge: disk,
};

fn disk(view: &View<'_>) -> Findings {
    let filesystems = filesystems(view)?;
    let measured = filesystems.iter().filter_map(|it| Some((&it.data_dir, it.usage.as_ref().ok()?)));
    let short = measured.flat_map(|(data_dir, usage)| {
        [false, true]
            .into_iter()
            .filter_map(move |inodes| Some(((usage.device, inodes), shortage(view, data_dir, usage, inodes)?)))
    });
    let unmeasured = filesystems.iter().filter_map(|it| Some((&it.data_dir.path, it.usage.as_ref().err()?)));
    let mut findings = worst_of_each(short);
    findings.extend(unmeasured.map(|(path, error)| Finding::unavailable(path, error).suspects(Parts::FILESYSTEM)));
    findings.push(Finding::pass("each filesystem has bytes and inodes to spare").evidence_from(left_out(view)));
    Ok(findings)
}

/// The amount in question, the least with which writes work, and the kubelet's threshold for it.
fn bounds(
    view: &View<'_>,
    data_dir: &DataDir,
    usage: &Usage,
    inodes: bool,
) -> Option<(Amount, u64, Option<Threshold>)> {
    let (amount, signal, least) = match data_dir.kind {
        _ if inodes => (usage.inodes, "inodesFree", LEAST_INODES),
        DirKind::Etcd => (usage.bytes, "available", ETCD_SEGMENT),
        _ => (usage.bytes, "available", LEAST_BYTES),
    };
    let filesystem = if data_dir.kind == DirKind::Images { "imagefs" } else { "nodefs" };
    // Some filesystems, such as btrfs, have no fixed number of inodes.
    (amount.total > 0).then(|| (amount, least, threshold(view, &format!("{filesystem}.{signal}"), amount.total)))
}

/// How far the free bytes or inodes are above the level at which `disk` complains.
pub fn disk_headroom(view: &View<'_>, data_dir: &DataDir, usage: &Usage, inodes: bool) -> Option<f64> {
    let (amount, least, threshold) = bounds(view, data_dir, usage, inodes)?;
    Some(amount.free as f64 - threshold.map_or(least, |threshold| threshold.level.max(least)) as f64)
}

fn shortage(view: &View<'_>, data_dir: &DataDir, usage: &Usage, inodes: bool) -> Option<Finding> {
    let (Amount { free, total }, least, threshold) = bounds(view, data_dir, usage, inodes)?;
    let (what, reason) = if inodes { ("inodes", Reason::InodesLow) } else { ("space", Reason::DiskLow) };
    let crossed = threshold.filter(|threshold| threshold.is_near(free));
    let place = format!("the filesystem of {}", data_dir.path);
    let finding = match crossed {
        // A quota, or btrfs out of metadata, refuses a write while room is reported.
        _ if !inodes
            && usage.inodes.free >= LEAST_INODES.min(usage.inodes.total)
            && matches!(usage.write_errno.map(Errno::from_raw), Some(Errno::ENOSPC | Errno::EDQUOT)) =>
        {
            Finding::fail(reason, format!("{place} is out of space or quota"))
        }
        _ if free < least => {
            let finding = Finding::fail(reason, format!("{place} is out of {what}"));
            // Root writes the logs, and may use the reserved blocks.
            if !inodes && data_dir.kind == DirKind::Logs && usage.reserved_bytes >= least {
                finding.lowered()
            } else {
                finding
            }
        }
        Some(Threshold { text, level }) => {
            let finding =
                Finding::fail(reason, format!("{place} is below the kubelet's threshold for free {what}, {text}"))
                    .measured(free < level);
            // The kubelet watches only these two, so pods still start when another is merely low.
            if matches!(data_dir.kind, DirKind::Kubelet | DirKind::Images) {
                once_configured(view, finding)
            } else {
                finding.lowered()
            }
        }
        None => return None,
    };
    let amount = |count: u64| if inodes { count.to_string() } else { size(count) };
    let (mount, by) = (shell_word(&usage.mount_point), if inodes { "--inodes" } else { "-h" });
    let seen = format!(
        "{}: {} of {} free ({}%)",
        usage.mount_point,
        amount(free),
        amount(total),
        u128::from(free) * 100 / u128::from(total)
    );
    Some(finding.evidence(seen).fix(format!(
        "Grow {mount}, or move or remove what is not needed; this finds it: du -xa {by} {mount} | sort -h | tail -20"
    )))
}

pub const FILESYSTEM: Check = Check {
    id: "host.filesystem",
    title: "The node's filesystems answer and take a write",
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
    let mut findings = worst_of_each(filesystems.iter().filter_map(|it| Some((mount(it), unwritable(it)?))));
    if findings.iter().all(|finding| finding.status < Status::Unknown) {
        let is_untried = |it: &&&Filesystem| {
            it.usage.as_ref().is_ok_and(|usage| usage.write_errno == Some(Errno::EOPNOTSUPP as i32))
        };
        let untried: Vec<&String> = filesystems.iter().filter(is_untried).map(|it| &it.data_dir.path).collect();
        let summary = if untried.is_empty() {
            "each filesystem answers and is writable"
        } else {
            "each filesystem answers, and none is read-only"
        };
        let notes =
            untried.iter().map(|path| format!("no write was tried in {path}, whose filesystem has no nameless files"));
        findings.push(Finding::pass(summary).evidence_from(notes).evidence_from(left_out(view)));
    }
    Ok(findings)
}

fn unwritable(filesystem: &Filesystem) -> Option<Finding> {
    const KERNEL_LOG: &str = "journalctl -k -p warning";
    let path = &filesystem.data_dir.path;
    let usage = match &filesystem.usage {
        Ok(usage) => usage,
        Err(error) if error.kind.is_ours() => return Some(Finding::unavailable(path, error)),
        Err(error) if error.kind == ErrorKind::Timeout => {
            let finding = Finding::fail(Reason::FilesystemHung, format!("the filesystem of {path} does not answer"))
                .with_error(error)
                .fix(format!(
                    "If a backup left it frozen: fsfreeze --unfreeze \"$(findmnt -no TARGET -T {})\"",
                    shell_word(path)
                ))
                .fix(format!("Otherwise fix its disk or server, of which the kernel tells: {KERNEL_LOG}"));
            return Some(finding);
        }
        Err(error) => return Some(broken(path, &error.detail, KERNEL_LOG)),
    };
    match usage.write_errno.map(Errno::from_raw) {
        errno if usage.read_only || errno == Some(Errno::EROFS) => {
            let finding = Finding::fail(Reason::ReadOnly, format!("{path} is read-only"))
                .evidence(format!("it lies on the mount {}", usage.mount_point))
                .fix(format!("If {KERNEL_LOG} shows disk errors, drain the node and repair the filesystem"))
                .fix(format!("Otherwise: mount -o remount,rw {}", shell_word(&usage.mount_point)));
            Some(finding)
        }
        Some(errno @ (Errno::EIO | Errno::EUCLEAN | Errno::ESTALE | Errno::ENOTCONN)) => {
            Some(broken(path, &errno.to_string(), KERNEL_LOG))
        }
        _ => None,
    }
}

fn broken(path: &str, error: &str, kernel_log: &str) -> Finding {
    Finding::fail(Reason::IoError, format!("the filesystem of {path} gives errors"))
        .evidence(error)
        .fix(format!("Drain the node, and fix the disk or server of which the kernel tells: {kernel_log}"))
}
