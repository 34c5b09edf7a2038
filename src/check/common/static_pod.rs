//! A control-plane component's static pod, and its health endpoint's silence.

use crate::base::text::shell_word;
use crate::check::container::Container;
use crate::check::{Finding, FixStep, Parts, Reason, View};
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::layout::StaticPod;
use crate::facts::{ErrorKind, ProbeError, slots};

/// Those of `judge`, and then those of `silent`.
pub const REASONS: &[Reason] = &[
    Reason::ManifestMissing,
    Reason::ManifestInvalid,
    Reason::UnknownFlag,
    Reason::CrashLoop,
    Reason::CannotStart,
    Reason::NotRunning,
    Reason::NotListening,
    Reason::NotResponding,
    Reason::TlsFailed,
    Reason::Unhealthy,
];

/// What is wrong with the pod, if anything. `answers` says whether its health endpoint does.
pub fn judge(view: &View<'_>, pod: &StaticPod, answers: bool) -> Option<Finding> {
    let StaticPod { name, container, manifest, .. } = pod;
    let file = shell_word(manifest);
    match &pod.problem {
        Some(error) if error.kind.is_ours() => return None,
        Some(error) if error.kind == ErrorKind::Missing => {
            let finding =
                Finding::fail(Reason::ManifestMissing, format!("{container} has no manifest: {manifest} is gone"));
            return Some(finding.fix(format!("Put {file} back")).fix(view.advice().restore));
        }
        Some(error) => {
            let finding =
                Finding::fail(Reason::ManifestInvalid, format!("{container}'s manifest {manifest} cannot be used"));
            let finding = finding.with_error(error).fix(format!("Fix {file}")).suspects(Parts::STATIC_PODS);
            // The kubelet keeps the pod that it has until its own next start.
            return Some(if answers { finding.lowered() } else { finding });
        }
        None => {}
    }
    let sandbox = view.last(&slots::SANDBOXES)?.iter().find(|sandbox| sandbox.is_static && sandbox.name == *name);
    let namespace = sandbox.map_or(namespace_of(view, pod), |sandbox| &sandbox.namespace);
    let finding =
        Container::new(container, false, None, sandbox).judge(view, &format!("{namespace}/{name}"), Some(manifest));
    // The runtime's list may be a few seconds older than the answer.
    let finding = finding.filter(|finding| !answers || finding.reason != Some(Reason::NotRunning))?;
    Some(match view.value(&slots::SANDBOXES, &format!("{container}'s container")) {
        Ok(_) => finding,
        // A crash loop answers now and then, so only the runtime can show that one is over.
        Err(unknown) => unknown.suspects(Parts::RUNTIME).finding(),
    })
}

pub fn read_log(view: &View<'_>, pod: &StaticPod) -> String {
    view.read_container_log(&format!("{}/{}", namespace_of(view, pod), pod.name), &pod.container)
}

fn namespace_of<'a>(view: &View<'a>, pod: &StaticPod) -> &'a str {
    view.layout.manifests.iter().find(|it| it.name == pod.name).map_or(SYSTEM_NAMESPACE, |it| &it.namespace)
}

/// For a server called `name` that gave no answer at `url`. `log` is a step that shows its log.
pub fn silent(name: &str, url: &str, error: &ProbeError, log: &FixStep) -> Finding {
    let fail = |reason, what: &str| Finding::fail(reason, format!("{name} {what} {url}")).with_error(error);
    match error.kind {
        ErrorKind::Refused => fail(Reason::NotListening, "does not listen at").fix(log.clone()),
        ErrorKind::Timeout | ErrorKind::Closed | ErrorKind::Failed => {
            fail(Reason::NotResponding, "does not answer at").fix(log.clone())
        }
        ErrorKind::Tls => fail(Reason::TlsFailed, "fails the TLS handshake at")
            .fix("Check the dates, names and issuer of its certificate and of the client's, and this host's clock")
            .suspects(Parts::TRUST),
        ErrorKind::Invalid => fail(Reason::Unhealthy, "sends a malformed reply at").fix(log.clone()),
        _ => Finding::unavailable(&format!("{name}'s health"), error),
    }
}

/// A silent static pod may be the doing of whatever runs containers.
pub fn suspects_of(pod: Option<&StaticPod>) -> Parts {
    if pod.is_some() { Parts::CONTAINERS } else { Parts::NONE }
}
