//! Free space and inodes on the filesystems that the node writes to.

use std::collections::BTreeMap;

use syscalls::Errno;

use super::eviction::{Threshold, threshold};
use super::{once_configured, size};
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::restart;
use crate::check::measurement::{nearness, percent};
use crate::check::{
    Check, Confirm, Finding, Findings, FixStep, Importance, Measurement, Parts, Reason, Unknown, View, applies,
};
use crate::config::keys;
use crate::facts::host::{Amount, DeletedFile, Filesystem, Usage};
use crate::facts::layout::{DataDir, DirKind};
use crate::facts::slots;

/// With less than this, writes fail whatever the kubelet's thresholds.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_INODES: u64 = 16;
/// etcd allocates each log segment whole.
const ETCD_SEGMENT: u64 = 64_000_000;

pub(super) fn filesystems<'a>(view: &View<'a>) -> Result<Vec<&'a Filesystem>, Unknown> {
    let all = view.value(&slots::STORAGE, "the filesystems")?;
    Ok(all.iter().filter(|it| view.focus.has_directory(it.data_dir.kind)).collect())
}

pub(super) fn left_out(view: &View<'_>) -> Option<String> {
    let runtime = &view.layout.runtime;
    let is_unknown = view.layout.role.runs_pods() && runtime.data_directory.is_empty();
    is_unknown
        .then(|| format!("{}'s directory is left out, since its config does not tell where that is", runtime.name))
}

/// A check's findings, one for each filesystem: the worst among the directories that it holds.
pub(super) fn worst_of_each<K: PartialEq>(findings: impl Iterator<Item = (K, Finding)>) -> Vec<Finding> {
    let mut worst: Vec<(K, Finding)> = Vec::new();
    let weight = |it: &Finding| (it.confirm != Confirm::AfterFailure, it.status, it.confirm == Confirm::AtOnce);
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
    title: "The node's filesystems have free space and free inodes",
    why: "Below its eviction thresholds, the kubelet evicts pods and admits no new ones. The filesystems of the logs, etcd and /run only warn until they are full. The higher of the hard and the soft threshold counts. Whatever they are, a filesystem is full under 1 MiB or 16 inodes, and etcd's under 64 MB. A deleted file that is still open is named if it takes 1% of its filesystem.",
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
    let gauges: Vec<Gauge<'_>> = measured
        .flat_map(|(data_dir, usage)| [false, true].map(|inodes| Gauge::of(view, data_dir, usage, inodes)))
        .flatten()
        .collect();
    let judged = |judge: fn(&View<'_>, &Gauge<'_>) -> Option<Finding>| {
        gauges.iter().filter_map(move |it| Some(((it.usage.device, it.inodes), explained(view, judge(view, it)?, it))))
    };
    let is_short = |key| judged(shortage).any(|(other, it)| other == key && it.confirm != Confirm::AfterFailure);
    let mut findings = worst_of_each(judged(shortage));
    findings.extend(worst_of_each(judged(early_warning).filter(|(key, _)| !is_short(*key))));

    let unmeasured = filesystems.iter().filter_map(|it| Some((&it.data_dir.path, it.usage.as_ref().err()?)));
    findings.extend(unmeasured.map(|(path, error)| Finding::unavailable(path, error).suspects(Parts::FILESYSTEM)));
    // Of the directories on one filesystem, the one with the lowest limit speaks for it.
    let mut measurements: BTreeMap<(bool, &str), Measurement> = BTreeMap::new();
    for gauge in &gauges {
        let (key, new) = ((gauge.inodes, gauge.usage.mount_point.as_str()), measurement(gauge));
        if measurements.get(&key).is_none_or(|known| new.limit < known.limit) {
            measurements.insert(key, new);
        }
    }
    let pass = Finding::pass("each filesystem has free space and inodes").measuring(measurements.into_values());
    findings.push(pass.evidence_from(left_out(view)));
    Ok(findings)
}

/// The free bytes or inodes of one directory, and the levels that they are held to.
struct Gauge<'a> {
    data_dir: &'a DataDir,
    usage: &'a Usage,
    inodes: bool,
    amount: Amount,
    /// With less, writes fail.
    least: u64,
    threshold: Option<Threshold>,
}

impl<'a> Gauge<'a> {
    fn of(view: &View<'_>, data_dir: &'a DataDir, usage: &'a Usage, inodes: bool) -> Option<Gauge<'a>> {
        let (amount, signal, least) = match data_dir.kind {
            _ if inodes => (usage.inodes, "inodesFree", LEAST_INODES),
            DirKind::Etcd => (usage.bytes, "available", ETCD_SEGMENT),
            _ => (usage.bytes, "available", LEAST_BYTES),
        };
        let filesystem = if data_dir.kind == DirKind::Images { "imagefs" } else { "nodefs" };
        let threshold = threshold(view, &format!("{filesystem}.{signal}"), amount.total);
        // Some filesystems, such as btrfs, have no fixed number of inodes.
        (amount.total > 0).then_some(Gauge { data_dir, usage, inodes, amount, least, threshold })
    }

    /// The kubelet watches only these two, so pods still start when another is merely low.
    fn evicts(&self) -> bool {
        matches!(self.data_dir.kind, DirKind::Kubelet | DirKind::Images)
    }

    /// What must stay free for the check not to fail, and the threshold if that decides it.
    fn floor(&self) -> (u64, Option<&Threshold>) {
        let threshold = self.threshold.as_ref().filter(|threshold| self.evicts() && threshold.level > self.least);
        (threshold.map_or(self.least, |threshold| threshold.level), threshold)
    }
}

fn measurement(gauge: &Gauge<'_>) -> Measurement {
    let (Amount { free, total }, (floor, threshold)) = (gauge.amount, gauge.floor());
    let [used, limit] = [free, floor].map(|free| total.saturating_sub(free));
    let (resource, what) = if gauge.inodes { ("disk_inodes", " of inodes") } else { ("disk_bytes", "") };
    let eviction = threshold.map(|_| format!(", eviction at {}%", percent(limit, total))).unwrap_or_default();
    let text = format!("{} {}%{what} used{eviction}", gauge.usage.mount_point, percent(used, total));
    Measurement::new(resource, gauge.data_dir.kind.name(), [used, limit], text)
}

fn early_warning(view: &View<'_>, gauge: &Gauge<'_>) -> Option<Finding> {
    let (Amount { free, total }, (floor, threshold)) = (gauge.amount, gauge.floor());
    let nearness = nearness(free.checked_sub(floor)?, total, view.config.threshold(&keys::WARN_DISK))?;
    let ((what, reason), path) = (lacking(gauge.inodes), &gauge.data_dir.path);
    let near =
        threshold.map(|it| format!(", and near the kubelet's eviction threshold {}", it.text)).unwrap_or_default();
    Some(Finding::warn(reason, format!("the filesystem of {path} is low on free {what}{near}")).near(nearness))
}

fn lacking(inodes: bool) -> (&'static str, Reason) {
    if inodes { ("inodes", Reason::InodesLow) } else { ("space", Reason::DiskLow) }
}

fn explained(view: &View<'_>, finding: Finding, gauge: &Gauge<'_>) -> Finding {
    let Gauge { usage, inodes, amount: Amount { free, total }, .. } = *gauge;
    let amount = |count: u64| if inodes { count.to_string() } else { size(count) };
    let (mount, by) = (shell_word(&usage.mount_point), if inodes { "--inodes" } else { "-h" });
    let seen = format!("{}: {} of {} free ({}%)", usage.mount_point, amount(free), amount(total), percent(free, total));
    let deleted = if inodes { None } else { view.last(&slots::DELETED_FILES) };
    let deleted =
        deleted.into_iter().flatten().filter(|file| file.device == usage.device && file.holder.amount >= total / 100);
    deleted.fold(finding.evidence(seen), still_open).fix_with(
        format!("Grow {mount}, or remove files that are not needed. This lists the biggest"),
        format!("du -xa {by} {mount} | sort -h | tail -20"),
    )
}

/// Its space is free only once the process closes it.
fn still_open(finding: Finding, DeletedFile { path, holder, unit, .. }: &DeletedFile) -> Finding {
    let seen = format!(
        "{} (pid {}) keeps the deleted file {path} open, which takes {}",
        holder.name,
        holder.pid,
        size(holder.amount)
    );
    let text = format!(
        "The deleted file {} is still open, and du cannot see it. Restart the process {}",
        shell_word(path),
        shell_word(&holder.name)
    );
    let restart = |unit: &String| FixStep::destructive(&text, "what the file holds is then lost", restart(unit));
    finding.evidence(seen).fix(unit.as_ref().map_or_else(|| FixStep::from(&text), restart))
}

/// How far the free bytes or inodes are above the level at which `disk` complains.
pub fn disk_headroom(view: &View<'_>, data_dir: &DataDir, usage: &Usage, inodes: bool) -> Option<f64> {
    let Gauge { amount, least, threshold, .. } = Gauge::of(view, data_dir, usage, inodes)?;
    Some(amount.free as f64 - threshold.map_or(least, |threshold| threshold.level.max(least)) as f64)
}

fn shortage(view: &View<'_>, gauge: &Gauge<'_>) -> Option<Finding> {
    let Gauge { data_dir, usage, inodes, amount: Amount { free, .. }, least, .. } = *gauge;
    let (what, reason) = lacking(inodes);
    let fail = |state: &str| Finding::fail(reason, format!("the filesystem of {} is {state}", data_dir.path));
    // A quota, or btrfs out of metadata, refuses a write while room is reported.
    let is_refused = matches!(usage.write_errno.map(Errno::new), Some(Errno::ENOSPC | Errno::EDQUOT));
    if is_refused && !inodes && usage.inodes.free >= LEAST_INODES.min(usage.inodes.total) {
        return Some(fail("out of space or quota"));
    }
    if free < least {
        // Root writes the logs, and may use the reserved blocks.
        let has_reserve = !inodes && data_dir.kind == DirKind::Logs && usage.reserved_bytes >= least;
        let finding = fail(&format!("out of {what}"));
        return Some(if has_reserve { finding.lowered() } else { finding });
    }
    let Threshold { text, level } = gauge.threshold.as_ref().filter(|threshold| threshold.is_near(free))?;
    let finding = fail(&format!("below the kubelet's threshold for free {what}, {text}")).measured(free < *level);
    Some(if gauge.evicts() { once_configured(view, finding) } else { finding.lowered() })
}
