//! The image from which the runtime makes each pod's sandbox.

use std::time::Duration;

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies, pods};
use crate::facts::cluster::Pod;
use crate::facts::slots;
use crate::facts::starts::{Kind, SandboxSpec};

/// It is under a megabyte, so a pull that works is done by then.
const PULL_GRACE: Duration = Duration::from_secs(30);

pub const SANDBOX_IMAGE: Check = Check {
    id: "runtime.sandbox-image",
    title: "The sandbox image is present, or no pod waits for it",
    why: "If garbage collection removes it from a host that cannot pull it, no new pod starts.",
    stage: Stage::Kubelet,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::SandboxImageMissing],
    judge: sandbox_image,
};

fn sandbox_image(view: &View<'_>) -> Findings {
    let (runtime, name) = (&view.layout.runtime, view.sandbox_image());
    let image = name.map_or("the sandbox image".to_owned(), |name| format!("the sandbox image {name}"));
    let is_present =
        view.recent(&slots::SANDBOX_IMAGE, "the runtime's images").map_err(|it| it.suspects(Parts::RUNTIME))?;
    let has_canary_failed =
        view.history.starts.failure.as_ref().is_some_and(|it| it.uid.is_none() && it.kind != Kind::Container);
    let plain = waiting_pod(view).map(|pod| format!("pod {pod}"));
    let is_symptom = plain.is_none();
    let finding = match (is_present, plain.or(has_canary_failed.then(|| "a canary".to_owned()))) {
        (true, _) => Finding::pass(format!("{image} is present")),
        (false, None) => match view.pods() {
            Err(error) if view.node().is_ok() => pods::unlisted(&error),
            _ => Finding::pass(format!("{image} is not pulled yet, and no pod waits for it")),
        },
        (false, Some(pod)) => {
            let pull = name.map_or("Pull or import it".into(), |name| {
                FixStep::with(
                    "Pull or import it. If the pull fails, this shows why",
                    format!("{} pull {}", view.crictl(), shell_word(name)),
                )
            });
            Finding::fail(
                Reason::SandboxImageMissing,
                format!("no pod can start, since {} lacks {image} and has not pulled it", runtime.name),
            )
            .evidence(format!("{pod} waits for a sandbox"))
            .symptom_if(is_symptom)
            .fix(pull)
            .fix(format!(
                "Or set an image that this host can pull in {}, and restart {}",
                view.runtime_settings_place(),
                shell_word(&runtime.unit)
            ))
            .suspects(Parts::KUBELET.and(Parts::DISK).and(Parts::FILESYSTEM))
        }
    };
    finding.into()
}

fn waiting_pod(view: &View<'_>) -> Option<String> {
    let is_old = |since| view.clock.has_lasted(since, PULL_GRACE);
    // Without a CNI config the kubelet asks for no sandbox on the pod network.
    let has_network = view.last(&slots::NETWORK).is_none_or(|network| !network.cni.files.is_empty());
    // While the API server is away, its last list still says who waits.
    let listed = if view.node().is_ok() { view.pods().ok() } else { view.last(&slots::PODS) };
    let listed = listed.into_iter().flatten().filter(|pod| !pod.is_over() && (pod.host_network || has_network));
    // A pod may also wait for a volume, or ask for a sandbox that no node could give it.
    let starts = view.last(&slots::STARTS);
    let has_asked = |pod: &Pod| {
        starts.is_none_or(|starts| {
            let is_plain = pod.request.as_ref().is_some_and(|request| request.sandbox == SandboxSpec::Plain);
            is_plain
                && starts
                    .pods
                    .iter()
                    .any(|it| it.uid == pod.uid && !it.has_sandbox && it.sandbox_asked.is_some_and(is_old))
        })
    };
    let listed =
        listed.filter(|pod| pod.awaits_sandbox.is_some_and(is_old) && has_asked(pod)).map(|pod| pod.full_name());

    let has_had_time = view.kubelet_answers() && view.kubelet_is_older_than(PULL_GRACE);
    let sandboxes = view.if_current(&slots::SANDBOXES).filter(|_| has_had_time);
    let manifests = view
        .layout
        .manifests
        .iter()
        .filter(|it| it.problem.is_none() && it.host_network && !it.finishes && it.modified.is_none_or(is_old));
    let unstarted = manifests.filter(|manifest| {
        sandboxes.is_some_and(|all| !all.iter().any(|sandbox| sandbox.ready && sandbox.name == manifest.name))
    });
    listed.chain(unstarted.map(|manifest| format!("{}/{}", manifest.namespace, manifest.name))).next()
}
