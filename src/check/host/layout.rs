//! Which distribution this is.

use crate::base::Stage;
use crate::base::text::list;
use crate::check::{Check, Finding, Importance, Parts, Reason, Unknown, View, applies, runtime, unseen};
use crate::facts::layout::UNKNOWN_DISTRIBUTION;

pub const LAYOUT: Check = Check {
    id: "host.layout",
    title: "The host has one installation, of a known distribution, and nodeready can see all of it",
    why: "Only one installation is checked. For an unknown distribution, nodeready uses the kubelet's flags and its own config. It ignores a key or a process that another user could have made.",
    stage: Stage::Host,
    importance: Importance::OnlyWarns,
    applies: applies::always,
    breaks: Parts::NONE,
    reasons: &[
        Reason::TwoInstallations,
        Reason::SettingsUnknown,
        Reason::UnknownDistribution,
        Reason::Untrusted,
        Reason::PermissionDenied,
    ],
    judge: |view| Ok(unseen::findings(view).chain([layout(view).unwrap_or_else(Unknown::finding)]).collect()),
};

fn layout(view: &View<'_>) -> Result<Finding, Unknown> {
    let (name, rivals) = (&view.layout.distribution, &view.layout.rivals);
    let unparsed =
        view.layout.unparsed.iter().filter(|(file, error)| !runtime::config::stops_next_start(view, file, error));
    let finding = if !rivals.is_empty() {
        let names: Vec<&str> = rivals.iter().map(|(name, _)| name.as_str()).collect();
        Finding::warn(
            Reason::TwoInstallations,
            format!("this host has {} beside {name}, and only {name} is checked", list(&names)),
        )
        .evidence_from(rivals.iter().map(|(name, unit)| format!("{name}: {unit} is enabled or running")))
        .fix("Disable the installation that is not meant to run")
        .fix("Or say which to check, with node.distribution in nodeready's config")
    } else if let Some((file, error)) = unparsed.clone().min_by_key(|(_, error)| error.kind.is_ours()) {
        if error.kind.is_ours() {
            return Err(Unknown::new(file, error));
        }
        Finding::warn(Reason::SettingsUnknown, format!("{file} cannot be read or parsed, so its settings are unknown"))
            .evidence_from(unparsed.map(|(_, error)| &error.detail))
            .fix("Fix the file before the program that reads it restarts")
    } else if name == UNKNOWN_DISTRIBUTION {
        Finding::warn(
            Reason::UnknownDistribution,
            "nodeready does not know this distribution, so it uses only the kubelet's flags",
        )
        .evidence(format!("the kubelet's kubeconfig is {}", view.layout.kubelet.kubeconfig))
        .fix_with(
            "Check what was detected, and set what is wrong, such as the control plane's units",
            "nodeready config",
        )
        .fix("Then set node.distribution = \"custom\"")
    } else if view.layout.role.runs_pods() && !view.layout.kubelet.installed {
        Finding::pass("no distribution is installed yet")
    } else {
        Finding::pass(format!("{name} is the installation that is checked"))
    };
    Ok(finding)
}
