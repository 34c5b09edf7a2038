//! The kernel's limits that a new container runs into.

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, Importance, Measurement, Parts, Reason, View, applies};
use crate::config::keys;
use crate::facts::host::{KernelLimit, MOUNT_MAX};
use crate::facts::slots;

/// A container's namespace begins as a copy of the host's, and the runtime adds more than this to it.
const MOUNTS_FOR_A_POD: u64 = 16;
/// Of a keyring's name and links.
const KEY_BYTES_FOR_A_POD: u64 = 70;

pub const KERNEL_LIMITS: Check = Check {
    id: "host.kernel-limits",
    title: "The kernel allows a new container its mounts, namespaces and keyring",
    why: "At these limits the runtime reports a full disk or quota, while the disk has room. A limit fails when it has no room for one pod.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::KernelLimitReached],
    judge: kernel_limits,
};

fn kernel_limits(view: &View<'_>) -> Findings {
    let limits = view.recent(&slots::KERNEL_LIMITS, "the kernel's limits")?;
    let mounts = limits.iter().filter(|it| it.key == MOUNT_MAX);
    let mounts = mounts
        .map(|it| Measurement::new("mounts", "", [it.used, it.limit], format!("{} of {} mounts", it.used, it.limit)));
    Ok(limits
        .iter()
        .filter_map(|limit| judge(limit, view.config.threshold(&keys::WARN_KERNEL_LIMITS)))
        .chain([Finding::pass("the kernel has room for more mounts, namespaces and keys").measuring(mounts)])
        .collect())
}

fn judge(KernelLimit { key, limit, used, biggest }: &KernelLimit, warning_percent: u64) -> Option<Finding> {
    let (what, needed, ample) = match key.as_str() {
        MOUNT_MAX => ("mounts", MOUNTS_FOR_A_POD, 100_000),
        key if key.ends_with("maxbytes") => ("bytes of keys", KEY_BYTES_FOR_A_POD, 25_000_000),
        key if key.ends_with("maxkeys") => ("keys", 1, 1_000_000),
        _ => ("namespaces", 1, 65_536),
    };
    let finding = match limit.saturating_sub(*used) {
        left if left < needed => {
            Finding::fail(Reason::KernelLimitReached, format!("{key} leaves no room for a new pod's {what}"))
        }
        left if left < limit.saturating_mul(warning_percent) / 100 => {
            Finding::warn(Reason::KernelLimitReached, format!("{key} is nearly reached"))
        }
        _ => return None,
    };
    let finding = finding
        .evidence(format!("{used} {what} are in use, with {key} = {limit}"))
        .evidence_from(biggest.iter().map(|(place, count)| format!("{count} of them are at {place}")))
        .run(format!("sysctl -w {}={}", shell_word(key), limit.saturating_mul(2).max(ample)));
    Some(finding.fix(
        "Stop the program that leaks them. To keep the new limit after a reboot, put it in a file in /etc/sysctl.d",
    ))
}
