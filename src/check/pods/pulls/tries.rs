//! What a failed try of a registry means, and whether its cause is on this host.

use crate::base::text::shell_word;
use crate::check::advice::restart;
use crate::check::{Confirm, Finding, FixStep, Parts, Reason, Scope, Status, View};
use crate::facts::needs::Need;
use crate::facts::registries::{Failure, PullStep, Pulled, Registries, Registry, Route};

pub fn judge(view: &View<'_>, all: &Registries, registry: &Registry) -> Option<Finding> {
    let (route, failure) = registry.failure()?;
    let ((why, fix), others) = (words(view, route, failure), registry.routes.iter().filter(|it| it.url != route.url));
    let finding = Finding::warn(Reason::PullsFailing, format!("this node cannot pull from {}: {why}", registry.name))
        .with_error(&failure.error)
        .evidence_from(route.set_in.iter().map(|file| format!("{file} names {}", route.url)))
        .evidence_from(others.filter_map(|it| Some(format!("also tried: {}", it.failure.as_ref()?.error.detail))))
        .suspects(Parts::UPLINK.and(Parts::CLOCK))
        .confirm(Confirm::LASTING);
    let finding = fix.into_iter().fold(finding, Finding::fix);
    let finding = match cause_on_host(view, registry, failure) {
        Some(cause) if registry.is_of_system && registry.pulled > Pulled::Never => finding
            .raised()
            .evidence(cause)
            .evidence("the node's system pods come from there, and it has pulled from there before"),
        Some(cause) => finding.evidence(cause),
        None => Finding { scope: Scope::Cluster, ..finding }.evidence("nothing shows that the cause is on this host"),
    };
    let finding = view.lacking(Need::Registry(registry.name.clone()), finding);
    let is_for_canary = all.is_cut_off(&registry.name) && view.canary_registries().any(|name| *name == registry.name);
    Some(if is_for_canary && finding.status == Status::Warn { finding.raised().symptom_if(true) } else { finding })
}

/// An outage looks the same from here. So it takes a change on this host, at the step that fails, since a pull has worked.
fn cause_on_host(view: &View<'_>, registry: &Registry, failure: &Failure) -> Option<String> {
    let since_last_pull = |changed| registry.last_pull.is_some() && changed > registry.last_pull;
    let edited = || {
        Some(format!(
            "{} has changed since the last pull",
            failure.file.as_ref().filter(|_| since_last_pull(failure.changed))?
        ))
    };
    // The runtime reads the bundle only once.
    let started = view.last_unit(&view.layout.runtime.unit).map(|unit| view.clock.date_of(unit.started));
    let has_new_bundle = since_last_pull(registry.bundle_changed) && registry.bundle_changed <= started;
    // An air-gapped node fails at the first two all the time.
    let is_connected = registry.pulled == Pulled::SinceJoin;
    match failure.step {
        PullStep::Resolver if is_connected && registry.has_new_resolver => {
            Some("/etc/resolv.conf or /etc/hosts has changed since the registry last worked".to_owned())
        }
        PullStep::Routing if is_connected => Some("this host's own routing table decides that".to_owned()),
        PullStep::Config => Some("the file is this host's".to_owned()),
        PullStep::Proxy => edited(),
        PullStep::Authority => {
            edited().or(has_new_bundle.then(|| "the host's bundle of CAs has changed since the last pull".to_owned()))
        }
        _ => None,
    }
}

fn words(view: &View<'_>, route: &Route, failure: &Failure) -> (&'static str, Vec<FixStep>) {
    let (unit, url) = (&view.layout.runtime.unit, shell_word(&route.url));
    let (file, mirror) = (failure.file.as_deref().map(shell_word), route.set_in.as_deref().map(shell_word));
    let or_address = mirror.map(|file| FixStep::from(format!("Or correct its address in {file}")));
    let (why, steps): (_, Vec<FixStep>) = match failure.step {
        PullStep::Config => {
            let fix = format!(
                "Put the CA file back, or correct its path in {}",
                file.unwrap_or_else(|| view.runtime_settings_place())
            );
            return ("a CA file that its config names cannot be read", vec![fix.into()]);
        }
        PullStep::Proxy => {
            let place = file.unwrap_or_else(|| format!("the environment of {}", shell_word(unit)));
            let fix = format!("Fix the proxy, or correct HTTPS_PROXY and NO_PROXY in {place} and run");
            let steps = vec![FixStep::with(fix, format!("systemctl daemon-reload && {}", restart(unit)))];
            return ("the runtime's proxy does not let it through", steps);
        }
        PullStep::Authority => {
            let own = file.map(|file| format!("Give the runtime the registry's CA in {file}"));
            let lead = if own.is_some() { "Or add" } else { "Add" };
            let bundle = FixStep::with(format!("{lead} the CA to the host's bundle, and run"), restart(unit));
            return (
                "no CA on this host vouches for its certificate",
                own.map(Into::into).into_iter().chain([bundle]).collect(),
            );
        }
        PullStep::Resolver => (
            "its name does not resolve",
            vec!["Fix the name servers in /etc/resolv.conf, or its line in /etc/hosts".into()],
        ),
        PullStep::Routing => {
            ("this host has no route to it", vec![FixStep::with("Add the route that is missing here", "ip route")])
        }
        PullStep::Connection => (
            "it does not take a connection",
            vec![format!("See if other nodes reach {url}. If they do, fix this host's firewall or route").into()],
        ),
        PullStep::Certificate => (
            "its certificate has expired, or is for another name",
            vec![format!("Renew the certificate of {url}").into()],
        ),
        PullStep::Answer => ("it answers with an error", vec![format!("Fix the server at {url}").into()]),
    };
    (why, steps.into_iter().chain(or_address).collect())
}

/// For a registry that works, though one of its mirrors does not.
pub fn detour(registry: &Registry) -> Option<String> {
    let failure = registry.routes.first()?.failure.as_ref().filter(|_| registry.failure().is_none())?;
    Some(format!("{} works, but not through its first mirror: {}", registry.name, failure.error.detail))
}
