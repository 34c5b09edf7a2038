//! What pods' pulls show that no try can. These only warn, and a name that a tenant has made up gives none of them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::text::{mentions, shell_word};
use crate::check::advice::restart;
use crate::check::pods::start::errors::unwrapped;
use crate::check::{Finding, FixStep, Reason, Scope, View};
use crate::facts::kubelet::SERIAL_PULLS;
use crate::facts::needs::Need;
use crate::facts::registries::{Registries, failed_pulls, registry_of};
use crate::facts::slots;

/// The runtime itself gives up after five minutes with no progress.
const STALL: Duration = Duration::from_secs(120);
const UNRESOLVED: &[&str] = &["dial tcp: lookup", "no such host"];
const UNREACHED: &[&str] = &["dial tcp"];
const REGISTRY_LIMIT: usize = 8;

/// By registry, one image with its error. An older kubelet's note of a back-off leaves the error out.
fn errors<'a>(view: &View<'a>) -> BTreeMap<&'a str, (&'a str, &'a str)> {
    let failed =
        failed_pulls(view.last(&slots::PODS).map_or(&[], Vec::as_slice)).filter(|(.., error)| error.contains(": "));
    failed.map(|(_, it, error)| (registry_of(&it.image), (it.image.as_str(), error))).collect()
}

pub fn of_errors(view: &View<'_>, registries: Option<&Registries>) -> Vec<Finding> {
    let (runtime, warn) = (&view.layout.runtime, |name: &str, why: &str| {
        Finding::warn(Reason::PullsFailing, format!("pulls from {name} fail: {why}"))
    });
    let judge = |(name, (image, error)): (&str, (&str, &str))| {
        let is_untrusted = mentions(error, &["x509: certificate signed by unknown authority", "x509: failed to load"]);
        let finding = match registries.and_then(|all| all.tried.iter().find(|it| it.name == name)) {
            Some(tried) if tried.failure().is_none() && is_untrusted => {
                let started = view.clock.date_of(view.last_unit(&runtime.unit)?.started);
                (tried.bundle_changed? > started).then_some(())?;
                warn(name, "the runtime was started before the host got that registry's CA").run(restart(&runtime.unit))
            }
            Some(_) => return None,
            None if is_untrusted => warn(name, "the runtime does not trust its certificate")
                .fix_with("Add its CA to the host's bundle, and run", restart(&runtime.unit)),
            None if error.contains("proxyconnect tcp: ") => {
                let place = runtime.proxy_file.as_deref().map_or("the runtime's environment".to_owned(), shell_word);
                warn(name, "the runtime's proxy does not answer")
                    .fix(format!("Correct HTTPS_PROXY in {place}, or fix the proxy"))
            }
            None if registries?.pulled.contains(name) && mentions(error, UNREACHED) => Finding {
                scope: Scope::Cluster,
                ..warn(name, "the runtime does not reach it")
                    .fix("See if other nodes reach it. If they do, fix this host's DNS, route or firewall")
            },
            None => return None,
        };
        let again = FixStep::with("Then try again", format!("{} pull {}", view.crictl(), shell_word(image)));
        Some(finding.quoting([unwrapped(error)]).fix(again).lacking(Need::Registry(name.to_owned())))
    };
    errors(view).into_iter().filter_map(judge).take(REGISTRY_LIMIT).collect()
}

pub fn of_providers(view: &View<'_>) -> Vec<Finding> {
    let Some(lines) = view.last(&slots::PROVIDER_ERRORS) else { return Vec::new() };
    let existing = errors(view).into_iter().filter(|(_, (_, error))| !mentions(error, UNRESOLVED));
    let judge = |(name, _): (&str, _)| {
        let summary = format!("the kubelet's credential provider fails, so it pulls from {name} with no login");
        let finding = Finding::warn(Reason::CredentialProviderFailing, summary).quoting([lines.get(name)?]);
        let fix = "Fix the provider, which the file of --image-credential-provider-config names. This shows its error";
        Some(finding.fix_with(fix, view.search_kubelet_log("credential")).lacking(Need::Registry(name.to_owned())))
    };
    existing.filter_map(judge).collect()
}

pub fn hanging_pull(view: &View<'_>) -> Option<Finding> {
    let queue = view.last(&slots::PULL_QUEUE)?;
    let is_serial =
        view.kubelet_settings().switch(&SERIAL_PULLS).unwrap_or(!view.layout.kubelet.sets("maxParallelImagePulls"));
    let has_stalled = is_serial && view.was_seen(&slots::PULL_QUEUE, |at| at.since(queue.moved) >= STALL);
    let (pod, image) = queue.pods.first().filter(|_| has_stalled)?;
    let (namespace, name) = pod.split_once('/')?;
    let delete = format!("{} -n {} delete pod {}", view.kubectl(), shell_word(namespace), shell_word(name));
    let finding = Finding::warn(
        Reason::PullHanging,
        "an image pull hangs and holds up all others, since the kubelet pulls one at a time",
    )
    .evidence(format!("pod {pod} has waited longest, for {image}"))
    .evidence_from(queue.pods[1..].iter().take(3).map(|(pod, image)| format!("pod {pod} waits for {image}")))
    .since(view.clock.date_of(queue.moved))
    .fix(FixStep::destructive(
        "If that pod's registry hangs, delete the pod",
        "it is not made again unless a controller owns it",
        delete,
    ))
    .fix(format!("Or set {} to false in {}", view.kubelet_setting(&SERIAL_PULLS), view.kubelet_settings_place()))
    .fix_with("The pull itself ends within five minutes, or at once with", restart(&view.layout.kubelet.unit));
    Some(finding.lacking(Need::PullQueue))
}
