//! Memory and swap.

use super::eviction::threshold;
use super::{biggest, once_configured, resources, size};
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::measurement::nearness;
use crate::check::{Check, Finding, Findings, Importance, Measurement, Parts, Reason, Status, View, applies};
use crate::config::keys;
use crate::facts::ErrorKind;
use crate::facts::host::Swap;
use crate::facts::kubelet::FAIL_SWAP_ON;

/// The share of a minute in which every task waits for memory, above which the host is thrashing.
const STALL_WARNING: f32 = 10.0;
const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";

pub const MEMORY: Check = Check {
    id: "host.memory",
    title: "Available memory is above the eviction threshold",
    why: "Under it the kubelet evicts pods, and soon the kernel kills them. The higher of the hard and the soft threshold counts. It only warns while the Node shows no memory pressure.",
    stage: Stage::Host,
    importance: Importance::CanFail,
    applies: applies::always,
    breaks: Parts::MEMORY,
    reasons: &[Reason::MemoryLow, Reason::MemoryPressure],
    judge: memory,
};

fn memory(view: &View<'_>) -> Findings {
    let resources = resources(view)?;
    let Some(memory) = &resources.memory else {
        return Finding::nothing_to_probe("there is no /proc/meminfo that gives the total").into();
    };
    let threshold = threshold(view, "memory.available", memory.total);
    let level = threshold.as_ref().map_or(0, |threshold| threshold.level);
    let soon = memory
        .available
        .checked_sub(level)
        .and_then(|headroom| nearness(headroom, memory.total, view.config.threshold(&keys::WARN_MEMORY)));
    let soon = soon.map(|nearness| {
        Finding::warn(
            Reason::MemoryLow,
            "available memory is low, and near the level at which pods are evicted or killed",
        )
        .near(nearness)
    });
    let near = threshold.filter(|threshold| threshold.is_near(memory.available));
    let is_low = near.as_ref().is_some_and(|threshold| memory.available < threshold.level);
    let low = near.map(|threshold| {
        let summary = format!("available memory is below the kubelet's eviction threshold {}", threshold.text);
        let finding = once_configured(view, Finding::fail(Reason::MemoryLow, summary));
        // The kubelet counts otherwise, as it does with huge pages, and only its own count evicts.
        match view.last_node().map(|node| node.taints.iter().any(|taint| taint.key == MEMORY_PRESSURE)) {
            Some(true) => finding,
            Some(false) if is_low => finding.lowered().evidence("the kubelet reports no memory pressure"),
            _ => finding.measured(is_low),
        }
    });
    let stalls = (!is_low && memory.stalled.is_some_and(|share| share >= STALL_WARNING))
        .then(|| Finding::warn(Reason::MemoryPressure, "tasks spend much of their time waiting for memory"));
    let explain = |finding: Finding| {
        finding
            .evidence(format!("{} of {} is available", size(memory.available), size(memory.total)))
            .evidence_from(
                memory.stalled.map(|share| format!("all tasks waited for memory {share}% of the last minute")),
            )
            .evidence_from(biggest(memory.biggest.as_ref(), size))
            .fix_with("Stop or limit the processes that use most memory", "ps -eo rss,pid,comm --sort=-rss | head")
            .fix(format!("Or add memory, or lower the threshold in {}", view.kubelet_settings_place()))
    };
    let eviction = if level > 0 { format!(", eviction below {}", size(level)) } else { String::new() };
    let text = format!("{} of {} available{eviction}", size(memory.available), size(memory.total));
    let amounts = [memory.available, level].map(|free| memory.total.saturating_sub(free));
    let pass =
        Finding::pass("enough memory is available").measuring([Measurement::new("memory_bytes", "", amounts, text)]);
    Ok(low.into_iter().chain(stalls).chain(soon).map(explain).chain([pass]).collect())
}

pub const SWAP: Check = Check {
    id: "host.swap",
    title: "Swap is off, or the kubelet accepts it",
    why: "Swap that returns at boot keeps the kubelet from starting.",
    applies: applies::runs_pods,
    breaks: Parts::SWAP,
    reasons: &[Reason::SwapOn],
    judge: swap,
    ..MEMORY
};

fn swap(view: &View<'_>) -> Findings {
    let resources = resources(view)?;
    let hidden = view.layout.kubelet.on_disk.problem.as_ref().filter(|error| error.kind == ErrorKind::Denied);
    if let Some(error) = hidden.filter(|_| !resources.swaps.is_empty()) {
        return Finding::unavailable("whether the kubelet accepts swap", error).into();
    }
    // The kubelet looks only when it starts, so what counts is its next start.
    match view.layout.kubelet.on_disk.settings.switch(&FAIL_SWAP_ON) {
        _ if resources.swaps.is_empty() => Finding::pass("swap is off").into(),
        Some(false) => Finding::pass("swap is on, and the kubelet accepts it (failSwapOn is false)").into(),
        _ => Ok(resources.swaps.iter().map(|swap| refused(view, swap)).collect()),
    }
}

fn refused(view: &View<'_>, swap: &Swap) -> Finding {
    let device = &swap.device;
    let (status, harm) = match view.kubelet_is_configured() && !view.kubelet_got_going() {
        true => (Status::Fail, "and the kubelet refuses to start with it"),
        false => (Status::Warn, "so the kubelet will refuse its next start"),
    };
    let finding = Finding::new(status, Some(Reason::SwapOn), format!("swap is on at {device}, {harm} (failSwapOn)"))
        .run(format!("swapoff {}", shell_word(device)));
    let finding = match (&swap.fstab, &swap.unit) {
        (Some((number, line)), _) => finding
            .evidence(format!("/etc/fstab:{number}: {line}"))
            .fix_with("Keep it off after a reboot", disable_in_fstab(device, line)),
        (_, Some(unit)) => {
            finding.fix_with("Keep it off after a reboot", format!("systemctl mask {}", shell_word(unit)))
        }
        _ => finding.evidence("neither /etc/fstab nor a swap unit turns it on"),
    };
    finding.fix(format!(
        "Or keep swap, and set {} to false in {}",
        view.kubelet_setting(&FAIL_SWAP_ON),
        view.kubelet_settings_place()
    ))
}

/// It finds the line by its first field and its type, since the file may have changed, or be another host's.
fn disable_in_fstab(device: &str, line: &str) -> String {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let literal = |c: char| if r"\/.[]{}()*+?^$|".contains(c) { format!(r"\{c}") } else { c.to_string() };
    let name: String = fields.first().unwrap_or(&device).chars().map(literal).collect();
    // With no swap line at all, systemd turns the boot disk's swap partitions on by itself.
    let edit = match (device.starts_with("/dev/"), fields.len()) {
        (false, _) => "s/^/#/",
        (true, 4..) => r"s/^\s*(\S+\s+){3}\S+/&,noauto/",
        (true, _) => r"s/\sswap\s*$/ swap noauto/",
    };
    format!("sed -i -E --follow-symlinks {} /etc/fstab", shell_word(&format!(r"/^\s*{name}\s+\S+\s+swap\b/ {edit}")))
}
