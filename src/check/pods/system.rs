//! The pods that the node itself needs. Finished pods and an admin's own never decide readiness.

use std::time::Duration;

use super::unlisted;
use crate::base::Stage;
use crate::base::clock::between;
use crate::base::text::shell_word;
use crate::check::container::Container;
use crate::check::history::DaemonSetPast;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, Unknown, View, applies, node};
use crate::config::{Pattern, keys};
use crate::facts::cluster::{Pod, SYSTEM_NAMESPACE, is_service_proxy};
use crate::facts::layout::Manifest;
use crate::facts::runtime::Sandbox;
use crate::facts::slots;

/// How long a pod that has shown no error may take to appear and become ready, so that a rollout pages nobody.
const GRACE: Duration = Duration::from_secs(120);
/// What the cluster needs to give this node a pod.
const SCHEDULING: Parts = Parts::API.and(Parts::REGISTRATION).and(Parts::CONTROLLER_MANAGER).and(Parts::SCHEDULER);

struct Sources<'a> {
    /// The pods last listed, which still say what is expected while the API server is away.
    listed: &'a [Pod],
    api_is_current: bool,
    sandboxes: Option<&'a [Sandbox]>,
}

/// Any user can make a pod look like a mirror, so only the runtime's word makes one static.
fn is_required(view: &View<'_>, pod: &Pod) -> bool {
    let mut statics = view.last(&slots::SANDBOXES).into_iter().flatten().filter(|sandbox| sandbox.is_static);
    let is_its =
        |it: &Sandbox| (Some(&it.uid), &it.namespace, &it.name) == (pod.mirror_of.as_ref(), &pod.namespace, &pod.name);
    pod.is_required(view.config.patterns(&keys::PODS_REQUIRE)) || statics.any(is_its)
}

pub const SYSTEM: Check = Check {
    id: "pods.system",
    title: "The pods that the node needs run and are ready",
    why: "The Node stays Ready while its network agent crash-loops. Few pods decide: those of the control plane, kube-proxy and pods.require, and DaemonSets that mount a CNI directory. Any other static or critical pod warns and starts a canary, and any other pod of kube-system only warns. A required pod that starts within 2 min of the kubelet counts once it has run for 10 s. On a node that was ready, a required DaemonSet's new pod with no error warns for 2 min, and then fails; one that has never run, as while it pulls its image, fails only if a canary does. One that vanishes is missed for 1 h, or until the daemon restarts: that of kube-proxy or of the only network plugin fails after 2 min, and any other warns. A pod that only warns and shows no error does so after 2 min.",
    stage: Stage::Node,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::SYSTEM_PODS,
    reasons: &[
        Reason::UnknownFlag,
        Reason::CrashLoop,
        Reason::CannotStart,
        Reason::NotRunning,
        Reason::Starting,
        Reason::PodNotReady,
        Reason::PodMissing,
    ],
    judge: system,
};

fn system(view: &View<'_>) -> Findings {
    let (pods, sandboxes) = (view.pods(), view.recent(&slots::SANDBOXES, "the pods"));
    let sources = Sources {
        listed: view.last(&slots::PODS).map_or(&[], Vec::as_slice),
        api_is_current: pods.is_ok(),
        sandboxes: sandboxes.as_ref().ok().map(|sandboxes| sandboxes.as_slice()),
    };
    let mut findings = Vec::new();
    let without_runtime = match sandboxes.map_err(|it| it.suspects(Parts::RUNTIME.and(Parts::KUBELET_UNIT))) {
        Err(unknown) if pods.is_err() => return Err(unknown),
        sandboxes => sandboxes.err().map(Unknown::finding),
    };
    // While the API server is away, `node.api` says so, and the runtime stands in for the pods that were listed.
    if let Err(error) = &pods
        && (view.node().is_ok() || view.last(&slots::PODS).is_none())
    {
        findings.push(unlisted(error));
    }
    let counts = |name: &str| !view.config.matches(&keys::PODS_IGNORE, name);
    let manifests = view.layout.manifests.iter().filter(|manifest| manifest.problem.is_none() && !manifest.finishes);
    let manifests: Vec<&Manifest> = manifests.filter(|manifest| counts(&full_name(manifest))).collect();
    findings.extend(manifests.iter().filter_map(|manifest| static_pod(view, &sources, manifest)));

    let has_manifest = |pod: &Pod| view.layout.manifests.iter().any(|manifest| full_name(manifest) == pod.full_name());
    // The mirror of a pod whose manifest was removed lingers for as long as the API server is away.
    let is_listed_only = |pod: &&Pod| pod.mirror_of.is_none() || (sources.api_is_current && !has_manifest(pod));
    let others: Vec<&Pod> = sources
        .listed
        .iter()
        .filter(|pod| !pod.is_over() && pod.of_chart.is_none() && counts(&pod.full_name()))
        .filter(is_listed_only)
        .collect();
    // One bad DaemonSet fails on every node, and must not get them all replaced.
    let scoped = |pod: &Pod, finding: Finding| if pod.mirror_of.is_some() { finding } else { finding.in_cluster() };
    findings.extend(others.iter().filter_map(|pod| Some(scoped(pod, listed_pod(view, &sources, pod)?))));
    if sources.api_is_current {
        findings.extend(missing(view, &sources));
    }

    let required = others.iter().filter(|pod| is_required(view, pod)).map(|pod| pod.full_name());
    let names: Vec<String> = manifests.iter().map(|manifest| full_name(manifest)).chain(required).collect();
    findings.extend(without_runtime.filter(|_| !names.is_empty()));
    let pass = Finding::pass(match (names.is_empty(), sources.api_is_current) {
        (true, _) => "this node has no static or node-critical pod",
        (_, true) => "every static and node-critical pod is running and ready",
        (_, false) => "every static and node-critical pod is running, according to the runtime",
    });
    findings.push(pass.evidence_from(names));
    Ok(findings)
}

fn full_name(manifest: &Manifest) -> String {
    format!("{}/{}", manifest.namespace, manifest.name)
}

/// The part that a control-plane component's own check covers.
fn component_part(view: &View<'_>, name: &str) -> Option<Parts> {
    let layout = view.layout;
    let components = [
        (&layout.apiserver, Parts::APISERVER),
        (&layout.controller_manager, Parts::CONTROLLER_MANAGER),
        (&layout.scheduler, Parts::SCHEDULER),
    ];
    let pods =
        components.map(|(component, part)| (component.as_ref().and_then(|component| component.pod.as_ref()), part));
    let mut pods = pods.into_iter().chain([(layout.etcd.pod.as_ref(), Parts::ETCD_HEALTH)]);
    pods.find(|(pod, _)| pod.is_some_and(|pod| pod.name == name)).map(|(_, part)| part)
}

pub fn is_deciding_manifest(view: &View<'_>, manifest: &Manifest) -> bool {
    component_part(view, &manifest.name).is_some()
        || is_service_proxy(&manifest.namespace, &manifest.name)
        || view.config.matches(&keys::PODS_REQUIRE, &full_name(manifest))
}

fn static_pod(view: &View<'_>, sources: &Sources<'_>, manifest: &Manifest) -> Option<Finding> {
    let name = full_name(manifest);
    let sandbox = sources
        .sandboxes
        .and_then(|all| all.iter().find(|it| it.namespace == manifest.namespace && it.name == manifest.name));
    let is_its_mirror = |pod: &&Pod| {
        pod.full_name() == name
            && pod.mirror_of.as_ref().is_some_and(|uid| sandbox.is_none_or(|sandbox| sandbox.uid == *uid))
    };
    let mirror = sources.listed.iter().find(is_its_mirror).filter(|_| sources.api_is_current);
    if mirror.is_none() && sources.sandboxes.is_none() {
        return None;
    }
    let told = mirror.filter(|_| sandbox.is_some() || sources.sandboxes.is_none());
    // Whoever may make pods in its namespace can put a mirror of their own in the place of the kubelet's.
    let told = told.filter(|pod| {
        pod.containers
            .iter()
            .all(|it| manifest.containers.contains(&it.name) || it.waiting.is_some() || !it.runs.is_empty())
    });
    let mut containers = declared(told, sandbox);
    if containers.is_empty() {
        containers = manifest.containers.iter().map(|name| Container::new(name, false, None, sandbox)).collect();
    }
    let finding =
        most_telling(containers.iter().filter_map(|container| container.judge(view, &name, Some(&manifest.path))));
    match component_part(view, &manifest.name) {
        // Its own check asks it directly, which is sooner than the kubelet's probe.
        Some(part) => finding.map(|finding| finding.suspects(part).breaks(Parts::NONE)),
        None => {
            let finding = finding.or_else(|| not_ready(view, mirror?))?;
            let needs_network = finding.reason == Some(Reason::NotRunning) && !manifest.host_network;
            let finding = finding.suspects_if(needs_network, Parts::POD_NETWORK);
            let decides = is_deciding_manifest(view, manifest) || mirror.is_some_and(|pod| pod.mounts_cni);
            Some(if decides { finding } else { finding.lowered().symptom_if(true) })
        }
    }
}

fn listed_pod(view: &View<'_>, sources: &Sources<'_>, pod: &Pod) -> Option<Finding> {
    let is_required = is_required(view, pod);
    if !is_required && (!sources.api_is_current || (pod.namespace != SYSTEM_NAMESPACE && !pod.node_critical)) {
        return None;
    }
    let uid = pod.mirror_of.as_ref().unwrap_or(&pod.uid);
    let sandbox = sources.sandboxes.and_then(|all| all.iter().find(|sandbox| sandbox.uid == *uid));
    // A status that the runtime knows nothing of is left over from before a reboot.
    let is_gone = is_required && sources.sandboxes.is_some() && sandbox.is_none() && pod.ready;
    let container = |it| as_container(it, Some(pod).filter(|_| !is_gone), sandbox);
    let troubles = pod.containers.iter().map(container).filter_map(|it| it.judge(view, &pod.full_name(), None));
    let finding = most_telling(troubles).or_else(|| not_ready(view, pod).filter(|_| sources.api_is_current));
    let is_new = pod.created.is_none_or(|created| !view.clock.has_lasted(created, GRACE));
    let decides = pod.decides(view.config.patterns(&keys::PODS_REQUIRE));
    let is_added = is_new && is_addition(view, pod);
    let Some(finding) = finding else {
        // Kubernetes calls a container ready from its first moment, and a reboot has wiped the crashes that would warn us.
        let is_first_start = decides && !view.kubelet_is_older_than(GRACE) && !is_replacement(view, pod) && !is_added;
        return (is_first_start && pod.containers.iter().map(container).any(|it| it.has_just_started(view))).then(
            || {
                Finding::fail(Reason::Starting, format!("pod {} has only just started", pod.full_name()))
                    .fix("Wait a few seconds, to see that it stays up")
            },
        );
    };
    let shows_no_error = matches!(finding.reason, Some(Reason::NotRunning | Reason::PodNotReady));
    let finding = finding.suspects_if(shows_no_error, Parts::API.and(Parts::REGISTRATION));
    let finding = finding.suspects_if(shows_no_error && !pod.host_network, Parts::POD_NETWORK);
    let finding = if pod.mounts_cni { finding.breaks(Parts::SYSTEM_PODS.and(Parts::NETWORK_AGENT)) } else { finding };
    match is_required {
        false if shows_no_error && is_new => None,
        false => Some(finding.lowered()),
        true if shows_no_error && (is_added || (is_new && is_replacement(view, pod))) => Some(finding.lowered()),
        true if !decides => Some(finding.lowered().symptom_if(!(shows_no_error && is_new))),
        // What its predecessor has set up goes on working while it pulls its image.
        true => Some(finding.symptom_if(shows_no_error && has_never_run(view, pod))),
    }
}

fn has_never_run(view: &View<'_>, pod: &Pod) -> bool {
    let has_predecessor = daemon_set_past(view, pod).is_some_and(|past| past.ready.is_some());
    let is_waiting = pod.request.is_some() && pod.containers.iter().all(|it| it.runs.is_empty());
    is_waiting && pod.daemon_set.is_some() && (has_predecessor || came_to_ready_node(view, pod))
}

fn as_container<'a>(
    it: &'a crate::facts::cluster::Container,
    pod: Option<&'a Pod>,
    sandbox: Option<&'a Sandbox>,
) -> Container<'a> {
    Container::new(&it.name, it.finishes, pod, sandbox)
}

fn declared<'a>(pod: Option<&'a Pod>, sandbox: Option<&'a Sandbox>) -> Vec<Container<'a>> {
    pod.iter().flat_map(|pod| &pod.containers).map(|it| as_container(it, pod, sandbox)).collect()
}

/// A container that has crashed says more than those that wait for it.
fn most_telling(findings: impl Iterator<Item = Finding>) -> Option<Finding> {
    findings.min_by_key(|finding| finding.reason == Some(Reason::NotRunning))
}

fn not_ready(view: &View<'_>, pod: &Pod) -> Option<Finding> {
    if pod.ready {
        return None;
    }
    let describe =
        format!("{} -n {} describe pod {}", view.kubectl(), shell_word(&pod.namespace), shell_word(&pod.name));
    let finding = Finding::fail(Reason::PodNotReady, format!("pod {} runs but is not ready", pod.full_name()))
        .quoting(crate::check::network::agent::complaints_of(view, pod))
        .fix_with("See which probe fails", &describe)
        // The control plane marks every pod of a silent node not ready.
        .suspects_if(!node::is_reported(view), Parts::NODE_READY)
        .suspects(Parts::KUBELET.and(Parts::RUNTIME).and(Parts::API).and(Parts::REGISTRATION));
    Some(finding)
}

fn daemon_set_past<'a>(view: &View<'a>, pod: &Pod) -> Option<&'a DaemonSetPast> {
    view.history.daemon_sets.get(&pod.required_daemon_set()?)
}

/// It takes over from a pod that worked, as opposed to being the first on a new node.
fn is_replacement(view: &View<'_>, pod: &Pod) -> bool {
    if let Some(past) = daemon_set_past(view, pod)
        && let Some((when, uid)) = &past.ready
    {
        // The API server may call it ready a moment before the runtime's list has it.
        let handover = if *uid == pod.uid { past.predecessor_ready } else { Some(*when) };
        return handover.is_some_and(|when| !view.clock.has_lasted(when, GRACE));
    }
    came_to_ready_node(view, pod)
}

/// It is the first pod of a DaemonSet that the node has worked without.
fn is_addition(view: &View<'_>, pod: &Pod) -> bool {
    let is_first = daemon_set_past(view, pod).is_some_and(|past| {
        past.predecessor_ready.is_none() && past.ready.as_ref().is_none_or(|(_, uid)| *uid == pod.uid)
    });
    is_first && came_to_ready_node(view, pod)
}

fn came_to_ready_node(view: &View<'_>, pod: &Pod) -> bool {
    let ready_since = view
        .last_node()
        .and_then(|node| node.ready.as_ref())
        .filter(|ready| ready.status == "True")
        .and_then(|ready| ready.since);
    let head_start = ready_since.zip(pod.created).and_then(|(since, created)| between(since, created));
    head_start.is_some_and(|head_start| head_start >= GRACE)
}

fn missing(view: &View<'_>, sources: &Sources<'_>) -> Vec<Finding> {
    let ignores = |set: &str| view.config.matches(&keys::PODS_IGNORE, &format!("{set}-"));
    let gone = view.history.daemon_sets.iter().filter(|(name, past)| !past.is_present && !ignores(name));
    let vanished = gone.map(|(name, past)| {
        let (namespace, set) = name.split_once('/').unwrap_or_default();
        let was_well = past.ready.as_ref().is_some_and(|(when, _)| !view.clock.has_lasted(*when, GRACE));
        let finding = Finding::fail(
            Reason::PodMissing,
            format!("the critical DaemonSet {name} no longer has a pod on this node"),
        )
        .since(view.clock.date_of(past.seen))
        .fix_with(
            "See why",
            format!("{} -n {} describe daemonset {}", view.kubectl(), shell_word(namespace), shell_word(set)),
        )
        .fix("If it was removed on purpose, restart nodeready");
        // Beside another plugin it may be a chained one that was uninstalled.
        let is_plugin = |(name, past): (&String, &DaemonSetPast)| {
            past.serves_network
                && !name.split_once('/').is_some_and(|(namespace, set)| is_service_proxy(namespace, set))
        };
        let has_other =
            is_plugin((name, past)) && view.history.daemon_sets.iter().filter(|(_, it)| it.is_present).any(is_plugin);
        let finding =
            finding.breaks(Parts::SYSTEM_PODS.and(if has_other { Parts::NETWORK_AGENT } else { Parts::NONE }));
        if was_well || !past.serves_network { finding.lowered() } else { finding.symptom_if(has_other) }
    });
    let unfinished: Vec<String> = sources.listed.iter().filter(|pod| !pod.has_finished()).map(Pod::full_name).collect();
    let is_met = |pattern: &&Pattern| unfinished.iter().any(|name| pattern.matches(name));
    let unmet = view.config.patterns(&keys::PODS_REQUIRE).iter().filter(|pattern| !is_met(pattern)).map(|pattern| {
        Finding::fail(Reason::PodMissing, format!("no unfinished pod on this node matches {}", pattern.text))
            .fix("Deploy it, or change pods.require in nodeready's config")
    });
    vanished.chain(unmet).map(|finding| finding.in_cluster().suspects(SCHEDULING)).collect()
}
