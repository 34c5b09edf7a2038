//! A kubelet or runtime that hardly gets to run.

use crate::base::Stage;
use crate::base::text::{file_name, list, shell_word};
use crate::check::{Check, Confirm, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::host::{Resource, Stall};
use crate::facts::slots;

/// A warning goes on until the share is this much below its level.
const MARGIN: u8 = 15;

pub const STARVATION: Check = Check {
    id: "host.starvation",
    title: "The kubelet and the runtime get the CPU, I/O and memory that they ask for",
    why: "When they starve, probes time out, pods start late and the Node flaps. It reads the pressure of their own cgroups, which takes cgroup v2 and a kernel with PSI.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::Starved],
    judge: starvation,
};

fn starvation(view: &View<'_>) -> Findings {
    let Some(Some(stalls)) = view.if_probed(&slots::STALLS, "the units' pressure", false)? else {
        return Finding::skip("the pressure of the units' cgroups is not measured here").into();
    };
    Ok(stalls.iter().filter_map(judge).chain([Finding::pass("neither the kubelet nor the runtime starves")]).collect())
}

fn judge(Stall { unit, resource, percent, limit, pods }: &Stall) -> Option<Finding> {
    let (what, level, weight) = match resource {
        // On a small machine, a burst of pods keeps a healthy kubelet waiting for over half of the time.
        Resource::Cpu => ("CPU", if limit.is_some() { 60 } else { 85 }, "CPUWeight=1000"),
        Resource::Io => ("I/O", 40, "IOWeight=1000"),
        Resource::Memory => ("memory", 40, "MemoryLow=512M"),
    };
    (*percent >= level - MARGIN).then_some(())?;
    let finding = Finding::warn(Reason::Starved, format!("{unit} is starved of {what}"))
        .evidence(format!("all its tasks waited for {what} for {percent}% of the last minute"))
        .evidence_from((!pods.is_empty()).then(|| format!("the pods that use most: {}", list(pods))))
        .confirm(if *percent >= level { Confirm::AtOnce } else { Confirm::AfterWarning });
    let unit = shell_word(unit);
    Some(match limit.as_deref().and_then(|file| Some((file, lifted(file_name(file))?))) {
        Some((file, setting)) => finding
            .evidence(format!("it has a limit of its own in {file}"))
            .fix_with("Lift the unit's own limit", format!("systemctl set-property {unit} {setting}")),
        None => finding
            .fix(format!(
                "Limit or move the {} that take {what} from {unit}",
                if pods.is_empty() { "processes" } else { "pods" }
            ))
            .fix_with(
                "Or give the unit and its slice a larger share",
                format!("systemctl set-property {unit} {weight} && systemctl set-property system.slice {weight}"),
            ),
    })
}

fn lifted(file: &str) -> Option<&'static str> {
    Some(match file {
        "cpu.max" => "CPUQuota=",
        "io.max" => "IOReadBandwidthMax= IOWriteBandwidthMax= IOReadIOPSMax= IOWriteIOPSMax=",
        "memory.high" => "MemoryHigh=infinity",
        "memory.max" => "MemoryMax=infinity",
        _ => return None,
    })
}
