//! Process ids and inotify. A low limit is no fault until it is reached.

use super::eviction::threshold;
use super::{biggest, once_configured, resources};
use crate::base::Stage;
use crate::base::text::{file_name, join, parent, shell_word};
use crate::check::advice::restart;
use crate::check::measurement::nearness;
use crate::check::{Check, Finding, Findings, Importance, Measurement, Parts, Reason, View, applies};
use crate::config::keys;
use crate::facts::host::{Quota, TaskLimit};
use crate::facts::{ErrorKind, ProbeError};

/// A shim and the runtime's init need about this many threads to start one container.
const TASKS_FOR_A_POD: u64 = 16;
/// With this many to spare, a kubelet starts. It takes a few watches for each cgroup.
const KUBELET_INSTANCES: u64 = 16;
const KUBELET_WATCHES: u64 = 4096;

pub const PIDS: Check = Check {
    id: "host.pids",
    title: "New processes can start",
    why: "A limit of the kernel, the pods' cgroup or the runtime's unit stops every new container. Each fails with fewer than 16 left. The kernel's also fail under the higher of the kubelet's hard and soft eviction thresholds.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::PIDS,
    reasons: &[Reason::PidsExhausted],
    judge: pids,
};

fn pids(view: &View<'_>) -> Findings {
    let limits = &resources(view)?.task_limits;
    let Some(tightest) = limits.iter().min_by_key(|it| it.limit.saturating_sub(it.used)) else {
        return Finding::nothing_to_probe("the kernel shows no limit on processes").into();
    };
    let TaskLimit { used, limit, file, .. } = tightest;
    let place = if file.starts_with("/proc/") { "the kernel" } else { file_name(parent(file)) };
    let measurement = Measurement::new("tasks", "", [*used, *limit], format!("{used} of {limit} tasks in {place}"));
    let pass = Finding::pass("new processes can start").measuring([measurement]);
    Ok(limits.iter().flat_map(|limit| scarce(view, limit)).chain([pass]).collect())
}

fn scarce(view: &View<'_>, limit: &TaskLimit) -> Vec<Finding> {
    let (file, left) = (&limit.file, limit.limit.saturating_sub(limit.used));
    let is_kernels = file.starts_with("/proc/");
    let threshold = threshold(view, "pid.available", limit.limit).filter(|_| is_kernels);
    let failure = match &threshold {
        _ if left < TASKS_FOR_A_POD => {
            Some(Finding::fail(Reason::PidsExhausted, format!("{file} leaves no room for a new pod's processes")))
        }
        Some(crossed) if crossed.is_near(left) => {
            let summary = format!("free process ids are below the kubelet's eviction threshold {}", crossed.text);
            Some(once_configured(view, Finding::fail(Reason::PidsExhausted, summary)).measured(left < crossed.level))
        }
        _ => None,
    };
    let headroom = left.checked_sub(threshold.map_or(0, |it| it.level)).filter(|_| left >= TASKS_FOR_A_POD);
    let warning = headroom
        .and_then(|headroom| nearness(headroom, limit.limit, view.config.threshold(&keys::WARN_PIDS)))
        .map(|nearness| Finding::warn(Reason::PidsExhausted, format!("{file} is nearly reached")).near(nearness));
    let explain = |finding: Finding| {
        let raise = match file_name(parent(file)) {
            "kernel" if is_kernels => {
                format!("sysctl -w {}=4194304", shell_word(&format!("kernel.{}", file_name(file))))
            }
            unit if unit.ends_with(".slice") || unit.ends_with(".service") => {
                format!("systemctl set-property {} TasksMax=infinity", shell_word(unit))
            }
            _ => format!("echo max > {}", shell_word(&join(parent(file), "pids.max"))),
        };
        finding
            .evidence(format!("{} tasks, with a limit of {}", limit.used, limit.limit))
            .evidence_from(biggest(limit.biggest.as_ref(), |tasks| format!("{tasks} tasks")))
            .fix_with("Stop the program that leaks processes or threads, or raise the limit", raise)
    };
    failure.into_iter().chain(warning).map(explain).collect()
}

pub const INOTIFY: Check = Check {
    id: "host.inotify",
    title: "Root has inotify instances and watches left",
    why: "Without them the kubelet cannot start, and says only that too many files are open.",
    breaks: Parts::INOTIFY,
    reasons: &[Reason::InotifyExhausted],
    judge: inotify,
    ..PIDS
};

fn inotify(view: &View<'_>) -> Findings {
    let resources = resources(view)?;
    let inotify = &resources.inotify;
    if !inotify.tried_as_root {
        return Finding::unavailable(
            "root's use of inotify",
            &ProbeError::new(ErrorKind::Denied, "its limits are for each user"),
        )
        .into();
    }
    // A kubelet that died for want of several has freed those that it had, so one more can still be had.
    let exit_message = view.exit_message(&view.layout.kubelet.unit).filter(|_| !view.kubelet_got_going());
    let died_of = |error: &str, quota: &Quota, needed: u64| {
        // Its exit message is an event, and counts only while the count agrees.
        quota.used.is_some_and(|used| quota.limit.saturating_sub(used) < needed)
            && exit_message.is_some_and(|it| it.line.contains("inotify") && it.line.contains(error))
    };
    let quotas = [
        ("instances", &inotify.instances, died_of("too many open files", &inotify.instances, KUBELET_INSTANCES), 8192),
        ("watches", &inotify.watches, died_of("no space left", &inotify.watches, KUBELET_WATCHES), 1 << 20),
    ];
    let used_up = quotas.into_iter().filter(|(_, quota, is_too_few, _)| quota.refused || *is_too_few);
    let findings = used_up.map(|(name, quota, _, ample)| exhausted(view, name, quota, ample));
    Ok(findings.chain([Finding::pass("root can create another inotify instance and watch")]).collect())
}

fn exhausted(view: &View<'_>, name: &str, quota: &Quota, ample: u64) -> Finding {
    let key = format!("fs.inotify.max_user_{name}");
    let finding = Finding::fail(Reason::InotifyExhausted, format!("root has used up its inotify {name} ({key})"))
        .evidence(format!("{key} = {}", quota.limit))
        .evidence_from(biggest(quota.biggest.as_ref(), |count| format!("{count} {name}")))
        .run(format!("sysctl -w {key}={}", ample.max(quota.limit.saturating_mul(2))))
        .fix("To keep it after a reboot, put the same setting in a file in /etc/sysctl.d");
    if view.layout.kubelet.joined && !view.kubelet_answers() {
        finding.run(restart(&view.layout.kubelet.unit))
    } else {
        finding
    }
}
