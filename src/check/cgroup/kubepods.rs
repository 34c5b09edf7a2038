//! Walks from the root to every pod, and names the first level at fault.

use std::collections::BTreeSet;

use super::mounted;
use crate::base::Stage;

use crate::base::text::{list, parent, shell_word};
use crate::check::advice::restart;
use crate::check::{BOOT, Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::cgroup::{Cgroups, Level, MOUNT, Tree, Version};
use crate::facts::cluster::Pod;
use crate::facts::kubelet::CGROUPS_PER_QOS;
use crate::facts::{ErrorKind, ProbeError, slots};

/// The kubelet takes a cgroup for missing unless it has each of these that the root has.
const WANTED: &[&str] = &["cpu", "cpuset", "memory", "hugetlb", "pids"];
/// A new pod needs a cgroup for itself, its sandbox and a container.
const ROOM_FOR_A_POD: u64 = 3;

pub const KUBEPODS: Check = Check {
    id: "cgroup.kubepods",
    title: "Every pod's cgroup has its controllers, and room for more cgroups",
    why: "The kubelet kills a pod whose cgroup lacks a controller, even when the root cgroup has it. cgroup.max.descendants must leave room for 3 cgroups above the pods, and 1 in a pod. A fault in a pod's own cgroup counts when it is seen twice, 2 s or more apart.",
    stage: Stage::Kubelet,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::CGROUP_TREE,
    reasons: &[
        Reason::TreeMissing,
        Reason::ControllerMissing,
        Reason::InvalidType,
        Reason::DescendantLimit,
        Reason::DepthLimit,
    ],
    judge: kubepods,
};

fn kubepods(view: &View<'_>) -> Findings {
    if view.kubelet_settings().switch(&CGROUPS_PER_QOS) == Some(false) {
        return Finding::skip("the kubelet makes no cgroups for pods (cgroupsPerQOS is off)").into();
    }
    let cgroups = mounted(view)?;
    let announced =
        view.last(&slots::RUNTIME).filter(|runtime| runtime.announces_driver).and_then(|runtime| runtime.driver);
    let configured = view.kubelet_driver().unwrap_or_default();
    let followed = announced.filter(|&driver| cgroups.has_tree(driver));
    let driver = match (view.unread_kubelet_config(), cgroups.trees.iter().find(|tree| tree.exists)) {
        (None, _) => followed.unwrap_or(configured),
        (Some(_), Some(tree)) => tree.driver,
        (Some(error), None) => {
            return Finding::unavailable("where the kubelet puts pods", error).suspects(Parts::KUBELET_UNIT).into();
        }
    };
    match cgroups.tree(driver) {
        Some(tree) if cgroups.version == Version::V2 => Ok(walk(view, cgroups, tree)),
        Some(tree) if tree.exists => Finding::pass(format!("{} exists in the v1 hierarchies", tree.top)).into(),
        tree => absent(view, tree.map_or("kubepods", |tree| &tree.top)).into(),
    }
}

fn absent(view: &View<'_>, top: &str) -> Finding {
    Finding::fail(Reason::TreeMissing, format!("the kubelet has not created the pods' cgroup {top}"))
        .run(restart(&view.layout.kubelet.unit))
        .breaks(Parts::NONE)
        .suspects(Parts::CONTAINERS)
}

fn walk(view: &View<'_>, cgroups: &Cgroups, tree: &Tree) -> Vec<Finding> {
    let wanted: Vec<&str> = WANTED.iter().copied().filter(|name| cgroups.root.has(name)).collect();
    let lacks = |level: &Level| wanted.iter().copied().filter(|name| !level.has(name)).collect::<Vec<_>>();
    let is_faulty = |level: &Level| !lacks(level).is_empty() || wrong_type(level).is_some() || no_room(level).is_some();
    let earlier = view.earlier_pod_cgroups();
    let were_faulty: BTreeSet<&str> =
        earlier.into_iter().flatten().filter(|level| is_faulty(level)).map(|level| level.path.as_str()).collect();
    let counts = |level: &&Level| !level.is_pod() || were_faulty.contains(level.path.as_str());
    let levels = || [&cgroups.root].into_iter().chain(&tree.levels).filter(counts);

    let mut findings: Vec<Finding> =
        levels().find_map(wrong_type).into_iter().chain(levels().find_map(no_room)).collect();
    // systemd passes some controllers down only while a container needs them, so not to a pod that is new or gone.
    let should_run = |level: &Level| {
        let (pods, path) = (view.last(&slots::PODS).into_iter().flatten(), level.path.replace('_', "-"));
        pods.filter(|pod| path.contains(&pod.uid))
            .any(|pod| pod.phase == "Running" && !pod.deleting && has_run_in_this_boot(view, pod))
    };
    let starved = |level: &&Level| !lacks(level).is_empty() && (!level.is_empty || should_run(level));
    // A level with no pod below it gets its controllers back when the next pod is made.
    if findings.is_empty()
        && let Some(pod) = levels().filter(starved).find(|level| level.is_pod())
        && let Some(first) =
            levels().filter(starved).find(|level| std::path::Path::new(&pod.path).starts_with(&level.path))
    {
        findings.push(withheld(view, cgroups, first, &lacks(first)));
    }
    if !tree.exists && findings.is_empty() {
        findings.push(absent(view, &format!("{MOUNT}{}", tree.top)));
    }
    let pass = Finding::pass(format!("{} reach every pod below {MOUNT}{}", list(&wanted), tree.top));
    let is_seen_once = tree.levels.iter().any(|level| !counts(&level) && is_faulty(level));
    if is_seen_once {
        view.note_unconfirmed();
    }
    // At the first scan a fault may as well be old as passing, so nothing can be called ready yet.
    let is_first = is_seen_once && earlier.is_none();
    let pending = || Finding::unavailable("the pods' cgroups", &ProbeError::new(ErrorKind::Pending, ""));
    findings.push(if is_first { pending() } else { pass });
    findings
}

/// A pod keeps the phase Running through a reboot, while its new cgroup waits for a sandbox.
fn has_run_in_this_boot(view: &View<'_>, pod: &Pod) -> bool {
    let boot = Some(view.clock.date_of(BOOT));
    let mut runs = pod.containers.iter().flat_map(|container| &container.runs);
    runs.any(|run| run.started >= boot || (run.finished >= boot && !run.was_ended_by_reboot()))
}

fn withheld(view: &View<'_>, cgroups: &Cgroups, child: &Level, lacking: &[&str]) -> Finding {
    let level = parent(&child.path);
    let enable = lacking.iter().map(|name| format!("+{name}")).collect::<Vec<_>>().join(" ");
    let mut finding =
        Finding::fail(Reason::ControllerMissing, format!("{level} does not pass {} down to pods", list(lacking)))
            .evidence(format!("{}/cgroup.controllers: {}", child.path, child.controllers.join(" ")))
            .suspects(Parts::CGROUP_ROOT);
    if level == MOUNT && cgroups.root_has_processes {
        finding = finding.fix(format!("Move the processes in {MOUNT}/cgroup.procs into a child cgroup"));
    }
    finding
        .run(format!("echo {} > {}", shell_word(&enable), shell_word(&format!("{level}/cgroup.subtree_control"))))
        .run(restart(&view.layout.kubelet.unit))
}

fn wrong_type(level: &Level) -> Option<Finding> {
    let kind = Some(level.kind.as_str()).filter(|kind| !matches!(*kind, "" | "domain"))?;
    let finding =
        Finding::fail(Reason::InvalidType, format!("{} is a \"{kind}\" cgroup, which cannot hold pods", level.path));
    let fix = "Find the threaded cgroup at or beside this level. Stop the program that made it, and remove the cgroup. Or drain the node and reboot";
    Some(finding.evidence(format!("{}/cgroup.type: {kind}", level.path)).fix(fix))
}

fn no_room(level: &Level) -> Option<Finding> {
    let room = if level.is_pod() { 1 } else { ROOM_FOR_A_POD };
    let too_many = level.max_descendants.filter(|&limit| limit < level.descendants.saturating_add(room));
    let too_deep = level.max_depth.filter(|&limit| limit < level.height.into());
    let (reason, file, seen) = match (too_many, too_deep) {
        (Some(limit), _) => {
            (Reason::DescendantLimit, "cgroup.max.descendants", format!("{limit}, with {} in use", level.descendants))
        }
        (_, Some(limit)) => {
            (Reason::DepthLimit, "cgroup.max.depth", format!("{limit}, and containers need {}", level.height))
        }
        _ => return None,
    };
    let file = format!("{}/{file}", level.path);
    let finding = Finding::fail(reason, format!("{file} leaves no room for a new container's cgroup"));
    Some(finding.evidence(format!("{file}: {seen}")).run(format!("echo max > {}", shell_word(&file))))
}
