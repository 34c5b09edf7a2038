//! The hierarchy's version, and the controllers at its root.

use super::{cgroups, mounted};
use crate::base::Stage;

use crate::base::text::{list, shell_word};
use crate::check::{BOOT, Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::cgroup::{Cgroups, MOUNT, Version};
use crate::facts::kubelet::{CPU_MANAGER_POLICY, FAIL_CGROUP_V1};

const NEEDED_V2: &[&str] = &["cpu", "cpuset", "memory", "pids"];
const NEEDED_V1: &[&str] = &["cpu", "cpuacct", "cpuset", "memory"];
/// From this minor version on, `failCgroupV1` is true unless set.
const REFUSES_V1_FROM: u32 = 35;
const REBOOT: &str = "Drain the node and reboot";

pub const VERSION: Check = Check {
    id: "cgroup.version",
    title: "The kubelet accepts this host's cgroup version",
    why: "The kubelet limits and measures pods through cgroups, and from 1.35 refuses v1 by default.",
    stage: Stage::Host,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::CGROUP_MOUNT,
    reasons: &[Reason::NotMounted, Reason::CgroupV1],
    judge: version,
};

fn version(view: &View<'_>) -> Findings {
    let cgroups = cgroups(view)?;
    let finding = match cgroups.version {
        Version::V2 if cgroups.nested => Finding::pass("cgroup v2, nested in an outer host's hierarchy"),
        Version::V2 => Finding::pass("cgroup v2"),
        Version::V1 => legacy(view, "cgroup v1"),
        Version::Hybrid => legacy(view, "cgroup v1 in hybrid mode"),
        Version::Unmounted => Finding::fail(Reason::NotMounted, format!("no cgroup filesystem is mounted at {MOUNT}"))
            .run(format!("mount -t cgroup2 cgroup2 {MOUNT}")),
    };
    finding.into()
}

fn legacy(view: &View<'_>, name: &str) -> Finding {
    let by_default =
        view.last_node().and_then(|node| node.kubelet_minor()).is_some_and(|minor| minor >= REFUSES_V1_FROM);
    let exit_message = view.exit_message(&view.layout.kubelet.unit);
    let said_so = exit_message.is_some_and(|words| words.line.contains("not run on a host using cgroup v1"));
    let refuses = view.kubelet_settings().switch(&FAIL_CGROUP_V1).unwrap_or(by_default || said_so);
    let finding = if refuses && !view.kubelet_answers() {
        Finding::fail(Reason::CgroupV1, format!("this host uses {name}, which the kubelet refuses (failCgroupV1)"))
    } else {
        Finding::warn(Reason::CgroupV1, format!("this host uses {name}, which kubelets from 1.35 refuse by default"))
    };
    let at_once = format!(
        "Or, to keep v1 for now, set {} to false in {}",
        view.kubelet_setting(&FAIL_CGROUP_V1),
        view.kubelet_settings_place()
    );
    finding.fix("Add systemd.unified_cgroup_hierarchy=1 to the kernel's command line").fix(REBOOT).fix(at_once)
}

pub const CONTROLLERS: Check = Check {
    id: "cgroup.controllers",
    title: "The kernel offers the controllers that pods need",
    why: "A container whose limits need an absent controller cannot be created.",
    breaks: Parts::CGROUP_ROOT,
    reasons: &[Reason::ControllerDisabled, Reason::ControllerMissing],
    judge: controllers,
    ..VERSION
};

fn controllers(view: &View<'_>) -> Findings {
    let cgroups = mounted(view)?;
    let is_v2 = cgroups.version == Version::V2;
    let needed = if is_v2 { NEEDED_V2 } else { NEEDED_V1 };
    let present = |name: &str| if is_v2 { cgroups.root.has(name) } else { cgroups.v1_mount(name).is_some() };
    // Only pinning to CPUs needs cpuset, once a kubelet has shown that it starts without.
    let pins = view.kubelet_settings().text(&CPU_MANAGER_POLICY).as_deref() == Some("static");
    let findings = needed.iter().filter(|name| view.focus.has_controller(name) && !present(name)).map(|&name| {
        match missing(cgroups, name) {
            finding if finding.reason == Some(Reason::ControllerDisabled) && name != "cpuset" => {
                finding.since(view.clock.date_of(BOOT))
            }
            finding if name == "cpuset" && view.kubelet_answers() && !pins => finding.lowered(),
            finding => finding,
        }
    });
    Ok(findings.chain([Finding::pass(format!("{} are available", list(needed)))]).collect())
}

fn missing(cgroups: &Cgroups, name: &str) -> Finding {
    let among = |names: &[String]| names.iter().any(|listed| listed == name);
    if among(&cgroups.disabled_at_boot) {
        let summary = format!("the kernel was booted with cgroup_disable={name}, so pods have no {name} controller");
        return Finding::fail(Reason::ControllerDisabled, summary)
            .fix(format!(
                "Remove cgroup_disable={name} from the kernel's command line. \
                 On a Raspberry Pi, add cgroup_enable={name} to cmdline.txt"
            ))
            .fix(REBOOT);
    }
    if among(&cgroups.disabled_in_kernel) {
        return Finding::fail(Reason::ControllerDisabled, format!("the kernel has its {name} controller turned off"))
            .evidence(format!("/proc/cgroups: {name} is not enabled"))
            .fix(format!("Add cgroup_enable={name} to the kernel's command line"))
            .fix(REBOOT);
    }
    let finding = |why: &str| {
        let offered = format!("{MOUNT}/cgroup.controllers: {}", cgroups.root.controllers.join(" "));
        Finding::fail(Reason::ControllerMissing, format!("the {name} cgroup controller {why}"))
            .evidence_from((cgroups.version == Version::V2).then_some(offered))
    };
    match cgroups.v1_mount(name) {
        Some(mount) => finding(&format!("is held by a v1 hierarchy at {}", mount.path))
            .fix(format!("Remove whatever mounts {}", shell_word(&mount.path)))
            .fix(REBOOT),
        None if cgroups.nested => finding("is not delegated by the outer host")
            .fix(format!("On the outer host, add {name} to Delegate= of the unit that runs this node, and restart it")),
        None => finding("is not available").fix(format!("Boot a kernel that has the {name} controller built in")),
    }
}
