//! The kubelet's checks.

pub mod certificates;
mod death;
pub mod resolv_conf;
pub mod static_pods;

use super::advice::restart;
use super::{Check, Finding, Findings, Importance, Parts, Reason, Status, Unknown, View, applies, joined, unit};
use crate::base::Stage;
use crate::base::text::{list, mentions, quoted_list};
use crate::facts::kubelet::{self as field, FIELDS, Settings};
use crate::facts::{ErrorKind, ProbeError, Reply, slots};

/// The kubelet fills these in, or takes them from the runtime, so configz differs from an unchanged file.
const DERIVED_FIELDS: &[&str] = &[
    field::TLS_CERT_FILE.name,
    field::CGROUP_DRIVER.name,
    field::CGROUP_ROOT.name,
    field::EVICTION_HARD.name,
    field::READ_ONLY_PORT.name,
    field::RESOLV_CONF.name,
];

pub const UNIT: Check = Check {
    id: "kubelet.unit",
    title: "The kubelet is installed, joined and running",
    why: "The Node stays Ready for most of a minute after its kubelet has gone.",
    stage: Stage::Kubelet,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::KUBELET_UNIT,
    reasons: &joined::<16>(&[
        &[Reason::NotInstalled, Reason::NotJoined],
        unit::DOWN,
        death::REASONS,
        &[Reason::NotEnabled],
    ]),
    judge: unit,
};

fn unit(view: &View<'_>) -> Findings {
    let kubelet = &view.layout.kubelet;
    if !kubelet.installed {
        return view
            .not_installed("Kubernetes is not installed on this host", view.advice().install)
            .evidence(format!("found no {}, no kubelet program and no {}", kubelet.unit, kubelet.kubeconfig))
            .into();
    }
    if !kubelet.joined {
        let finding = Finding::fail(Reason::NotJoined, "this host has not joined a cluster")
            .evidence(format!("{} does not exist", kubelet.kubeconfig))
            .fix(view.advice().join);
        return unit::with_contents(view, &kubelet.unit, finding).into();
    }
    let finding = match unit::judge(view, &kubelet.unit) {
        finding if unit::tells_of_death(&finding) => death::explain(view, finding),
        finding if finding.reason == Some(Reason::UnitMissing) && kubelet.running.is_some() => finding.lowered(),
        finding if finding.reason == Some(Reason::Starting) => finding.suspects(Parts::RUNTIME),
        finding => finding,
    };
    unit::with_contents(view, &kubelet.unit, finding).into()
}

pub const HEALTHZ: Check = Check {
    id: "kubelet.healthz",
    title: "The kubelet says that it is healthy",
    why: "A kubelet can hang while its unit stays active.",
    breaks: Parts::KUBELET_HEALTH,
    reasons: &[Reason::NotListening, Reason::NotResponding, Reason::Unhealthy],
    judge: healthz,
    ..UNIT
};

fn healthz(view: &View<'_>) -> Findings {
    let kubelet = &view.layout.kubelet;
    if !kubelet.installed {
        return Err(Unknown::because("there is no kubelet to ask").suspects(Parts::KUBELET_UNIT));
    }
    let answer = view.answer(&slots::HEALTHZ, "the kubelet's health").map_err(|it| it.suspects(Parts::KUBELET_UNIT))?;
    let finding = answer.map_or_else(|error| silent(view, &error), |reply| answered(view, reply));
    finding.suspects(Parts::KUBELET_UNIT).into()
}

fn answered(view: &View<'_>, reply: &Reply) -> Finding {
    match reply.code {
        200 => Finding::pass(format!("{} answers ok", reply.url)),
        // Its secure port turns away a caller without rights, which still shows that it serves.
        401 | 403 if reply.url.starts_with("https:") => Finding::pass(format!(
            "the kubelet answers at {}, but this host's credentials may not read its health",
            reply.url
        )),
        code => Finding::fail(Reason::Unhealthy, format!("the kubelet answers {code} at {}", reply.url))
            .quoting(&reply.complaints)
            .fix_with("See why", view.read_kubelet_log())
            .suspects_if(mentions(&reply.complaints.concat(), &["syncloop", "pleg"]), Parts::RUNTIME),
    }
}

fn silent(view: &View<'_>, error: &ProbeError) -> Finding {
    let kubelet = &view.layout.kubelet;
    let url = kubelet.healthz.as_ref().or(kubelet.server.as_ref()).map_or("its health port", |endpoint| &endpoint.url);
    let hidden = view.unread_kubelet_config().filter(|it| it.kind == ErrorKind::Denied);
    if let Some(hidden) = hidden.filter(|_| error.kind == ErrorKind::Refused) {
        return Finding::unavailable("which port the kubelet answers on", hidden);
    }
    match error.kind {
        ErrorKind::Timeout | ErrorKind::Closed => {
            Finding::fail(Reason::NotResponding, format!("the kubelet does not answer at {url}"))
                .with_error(error)
                .run(restart(&kubelet.unit))
                .suspects(Parts::FILESYSTEM.and(Parts::MEMORY))
        }
        // It opens its ports only once it has reached the runtime.
        ErrorKind::Refused => Finding::fail(Reason::NotListening, format!("the kubelet does not listen at {url}"))
            .with_error(error)
            .fix_with("If it has not just started, see what it waits for", view.read_kubelet_log())
            .suspects(Parts::RUNTIME.and(Parts::HOST).and(Parts::KUBELET_IDENTITY))
            .suspects_if(kubelet.awaits_api, Parts::API),
        ErrorKind::Unimplemented => Finding::skip(&error.detail),
        _ => Finding::unavailable("the kubelet's health", error),
    }
}

pub const CONFIG: Check = Check {
    id: "kubelet.config",
    title: "The kubelet runs with the configuration that is on disk",
    why: "An edit that was never loaded takes effect at some later restart. It is read from configz where allowed, and else from flags and files.",
    importance: Importance::OnlyWarns,
    breaks: Parts::NONE,
    reasons: &[Reason::ConfigUnreadable, Reason::ConfigDrift],
    judge: config,
    ..UNIT
};

fn config(view: &View<'_>) -> Findings {
    let kubelet = &view.layout.kubelet;
    if !kubelet.installed || !kubelet.joined {
        return Finding::unknown("the kubelet has no configuration yet").suspects(Parts::KUBELET_UNIT).into();
    }
    let doomed = |why: &str| Finding::warn(Reason::ConfigUnreadable, format!("{why}, so its next start will fail"));
    let files = quoted_list(&kubelet.on_disk.files);
    let finding = match &kubelet.on_disk.problem {
        Some(error) if error.kind == ErrorKind::Denied => Finding::unavailable("the kubelet's configuration", error),
        Some(error) => doomed("the kubelet's configuration on disk cannot be read")
            .with_error(error)
            .fix(format!("Fix or restore {files}")),
        None if !kubelet.on_disk.flaws.is_empty() && !kubelet.generated => {
            doomed("the kubelet would refuse its configuration on disk")
                .evidence_from(&kubelet.on_disk.flaws)
                .fix(format!("Fix {files}"))
        }
        None => drift(view).unwrap_or_else(|| Finding::pass(format!("read from {}", source(view)))),
    };
    let source = (finding.status != Status::Pass).then(|| format!("read from {}", source(view)));
    let no_configz = view.last_error(&slots::CONFIGZ).filter(|_| view.configz().is_none());
    let odd = view.configz().into_iter().chain([&kubelet.on_disk.settings]).flat_map(|settings| &settings.odd);
    finding
        .evidence_from(source)
        .evidence_from(no_configz.map(|error| format!("configz was not used: {}", error.detail)))
        .evidence_from(odd.map(|name| format!("{name} has an unexpected type and was left out")))
        .into()
}

fn source(view: &View<'_>) -> String {
    let files = view.layout.kubelet.on_disk.files.iter().map(String::as_str);
    match view.configz() {
        Some(_) => "configz".to_owned(),
        None => list(&["the kubelet's flags"].into_iter().chain(files).collect::<Vec<_>>()),
    }
}

fn drift(view: &View<'_>) -> Option<Finding> {
    let kubelet = &view.layout.kubelet;
    let running = kubelet.running.as_ref()?;
    let (loaded, stored) = (&running.config.digests, &kubelet.on_disk.digests);
    let edited = loaded.keys().chain(stored.keys()).filter(|name| loaded.get(*name) != stored.get(*name));
    let served = view
        .configz()
        .filter(|_| !kubelet.generated)
        .map(|configz| differences(configz, &kubelet.on_disk.settings))
        .unwrap_or_default();
    let mut names: Vec<&str> = edited.map(String::as_str).chain(served.iter().map(|(name, _)| *name)).collect();
    names.sort_unstable();
    names.dedup();
    let summary = match &running.rewritten {
        _ if !names.is_empty() => {
            format!("the running kubelet differs from its configuration on disk in {}", list(&names))
        }
        Some((file, _)) if view.configz().is_none() => format!("{file} was written after the kubelet started"),
        _ => return None,
    };
    let finding = Finding::warn(Reason::ConfigDrift, summary)
        .since(running.rewritten.as_ref().map(|(_, time)| *time))
        .evidence_from(served.iter().map(|(_, line)| line));
    Some(finding.fix_with("Undo the edit, or apply it", restart(&kubelet.unit)))
}

fn differences(configz: &Settings, on_disk: &Settings) -> Vec<(&'static str, String)> {
    let comparable = FIELDS
        .iter()
        .filter(|field| !DERIVED_FIELDS.contains(&field.name) && !on_disk.odd.iter().any(|odd| odd == field.name));
    let differing = comparable.filter_map(|field| {
        let (served, stored) = (configz.values.get(field.name)?, on_disk.get(field)?);
        (*served != stored).then(|| (field.name, format!("{}: {served} running, {stored} on disk", field.name)))
    });
    differing.collect()
}
