//! The manifests in the kubelet's directory, and whether it has made a pod of each.

use std::time::Duration;

use crate::base::Stage;
use crate::base::text::{file_name, parent, shell_word};
use crate::check::pods::system::is_deciding_manifest;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::layout::Manifest;
use crate::facts::slots;

/// The kubelet reads the directory every 20 s, and a pod that it replaces may take 30 s to stop.
const START_GRACE: Duration = Duration::from_secs(60);

pub const STATIC_PODS: Check = Check {
    id: "kubelet.static-pods",
    title: "Each manifest defines one pod, and the kubelet has started it",
    why: "The kubelet loads every file in the directory, backups too, and skips a broken one with only a log line. A pod with no sandbox is blamed on its manifest 60 s after both the file's change and the kubelet's start. Only the manifests of the control plane, kube-proxy and pods.require fail.",
    stage: Stage::Kubelet,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::STATIC_PODS,
    reasons: &[Reason::ManifestInvalid, Reason::ManifestDuplicated, Reason::NotRunning],
    judge: static_pods,
};

fn static_pods(view: &View<'_>) -> Findings {
    let manifests = &view.layout.manifests;
    let mut findings: Vec<Finding> = manifests
        .iter()
        .filter_map(|it| unusable(view, it).or_else(|| duplicate(manifests, it)).or_else(|| unstarted(view, it)))
        .collect();
    if !manifests.is_empty() {
        let unknown = view.recent(&slots::SANDBOXES, "the runtime's pods").err();
        findings.extend(unknown.map(|unknown| unknown.suspects(Parts::RUNTIME).finding()));
    }
    findings.push(Finding::pass(if manifests.is_empty() {
        "there is no static pod"
    } else {
        "each manifest defines one pod"
    }));
    Ok(findings)
}

fn looks_meant(manifest: &Manifest) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|ending| manifest.path.ends_with(ending))
}

/// The directory above holds files in use, so none is replaced.
fn move_out(text: &str, manifest: &Manifest) -> FixStep {
    let [file, above] = [&manifest.path, parent(parent(&manifest.path))].map(shell_word);
    FixStep::destructive(text, "the kubelet stops a pod that came from it", format!("mv -n {file} {above}"))
}

fn unusable(view: &View<'_>, manifest: &Manifest) -> Option<Finding> {
    let (path, error) = (&manifest.path, manifest.problem.as_ref()?);
    if error.kind.is_ours() || error.is_io() {
        return Some(Finding::unavailable(path, error));
    }
    if manifest.is_stray {
        let finding = Finding::warn(Reason::ManifestInvalid, format!("{path} holds no Pod, so the kubelet ignores it"));
        return Some(finding.fix("Unless a pod reads it there, move it out of the directory"));
    }
    if may_be_running(view) {
        let summary = format!("nodeready cannot read {path}, but a static pod runs that may come from it");
        return Some(
            Finding::warn(Reason::ManifestInvalid, summary)
                .with_error(error)
                .fix("Fix that line before the kubelet restarts, or write it in simpler YAML"),
        );
    }
    let finding = Finding::fail(Reason::ManifestInvalid, format!("the kubelet cannot make a pod from {path}"))
        .with_error(error)
        .fix("Fix it")
        .fix(move_out("Or move it out of the directory", manifest));
    // Only its name can tell whose it is.
    let decides = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd", "kube-proxy"]
        .iter()
        .any(|it| file_name(path).starts_with(it));
    Some(if decides && looks_meant(manifest) { finding } else { finding.lowered() })
}

/// The kubelet's parser takes more than ours, and it keeps the pod of a file that breaks later.
fn may_be_running(view: &View<'_>) -> bool {
    let manifests = &view.layout.manifests;
    let running = view.last(&slots::SANDBOXES).into_iter().flatten().filter(|it| it.is_static && it.ready);
    let unclaimed = running
        .filter(|it| !manifests.iter().any(|known| (&known.namespace, &known.name) == (&it.namespace, &it.name)));
    unclaimed.count()
        >= manifests.iter().filter(|it| it.problem.is_some() && !it.is_stray && looks_meant(it)).count().max(1)
}

fn duplicate(all: &[Manifest], manifest: &Manifest) -> Option<Finding> {
    let twins = all.iter().filter(|other| {
        other.problem.is_none() && (&other.namespace, &other.name) == (&manifest.namespace, &manifest.name)
    });
    let original = twins
        .min_by_key(|twin| (!looks_meant(twin), twin.path.len()))
        .filter(|original| original.path != manifest.path)?;
    let summary = format!("{} defines the same pod as {}, and the kubelet loads both", manifest.path, original.path);
    Some(
        Finding::warn(Reason::ManifestDuplicated, summary)
            .fix(move_out("Move the copy out of the directory", manifest)),
    )
}

fn unstarted(view: &View<'_>, manifest: &Manifest) -> Option<Finding> {
    let sandboxes = view.if_current(&slots::SANDBOXES)?;
    let has_sandbox =
        sandboxes.iter().any(|sandbox| (&sandbox.namespace, &sandbox.name) == (&manifest.namespace, &manifest.name));
    let is_new = manifest.modified.is_some_and(|modified| view.clock.is_recent(modified, START_GRACE));
    let has_had_time = view.kubelet_answers() && view.kubelet_is_older_than(START_GRACE);
    // A pod on the pod network waits for a network plugin, which this check's stage must not.
    let can_start =
        manifest.host_network || view.last(&slots::NETWORK).is_some_and(|network| !network.cni.files.is_empty());
    let name = format!("{}/{}", manifest.namespace, manifest.name);
    let is_ignored = view.config.matches(&crate::config::keys::PODS_IGNORE, &name);
    if has_sandbox || is_new || !has_had_time || !can_start || manifest.finishes || is_ignored {
        return None;
    }
    let finding =
        Finding::fail(Reason::NotRunning, format!("the kubelet has not started the pod {name} of {}", manifest.path))
            .fix_with(
                "The manifest may be invalid, or a volume or resource may be missing. See why",
                view.read_kubelet_log(),
            )
            .suspects(Parts::CONTAINERS);
    let finding = finding.suspects_if(!manifest.host_network, Parts::POD_NETWORK);
    Some(if is_deciding_manifest(view, manifest) { finding } else { finding.lowered().symptom_if(true) })
}
