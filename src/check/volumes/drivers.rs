//! The CSI drivers that pods here need, or that were here.

use std::collections::BTreeSet;

use crate::base::Stage;
use crate::base::text::{join, shell_word};
use crate::check::needs::AFTER_ROLLOUT;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::config::keys;
use crate::facts::needs::Need;
use crate::facts::volumes::Plugin;
use crate::facts::{ErrorKind, slots};

pub const DRIVERS: Check = Check {
    id: "volumes.drivers",
    title: "The CSI drivers of this node are registered and healthy",
    why: "The kubelet never asks a driver again once it is registered, and the Node stays Ready without it. A driver counts if a pod here waits for it, a volume of it is staged, or it was here in the last day and the cluster still has its CSIDriver. A fault counts after 30 s.",
    stage: Stage::Node,
    importance: Importance::IfNeeded(keys::NEEDS_CSI_DRIVERS.name),
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::CsiNotRegistered, Reason::CsiDriverDead, Reason::CsiDriverUnhealthy],
    judge: drivers,
};

fn drivers(view: &View<'_>) -> Findings {
    let (needed, none) =
        (view.config.list(&keys::NEEDS_CSI_DRIVERS), Finding::skip("no CSI driver is here or wanted here"));
    let csi = view
        .if_probed(&slots::CSI, "the CSI drivers", !needed.is_empty())
        .map_err(|it| it.suspects(Parts::FILESYSTEM))?;
    let Some(csi) = csi else { return none.into() };
    let registered = view.last_node().map(|node| &node.csi_drivers);
    let is_registered = |name: &String| registered.is_none_or(|all| all.contains(name));
    // An uninstall removes the CSIDriver, and may leave the rest.
    let is_installed = |name: &&String| view.last(&slots::LOOKUPS).is_some_and(|it| it.csi_drivers.contains(*name));
    let former = csi.gone.iter().chain(registered.into_iter().flatten()).filter(is_installed);
    let offered = csi.plugins.iter().filter(|it| it.is_ready.is_ok() || is_registered(&it.driver)).map(|it| &it.driver);
    let staged = view.last(&slots::MOUNTS).into_iter().flat_map(|it| &it.staged);
    let awaited = view
        .needs_of_stuck_pods()
        .into_iter()
        .filter_map(|it| if let Need::CsiDriver(name) = it { Some(name) } else { None });
    let names: BTreeSet<String> =
        needed.iter().chain(former).chain(offered).chain(staged).cloned().chain(awaited).collect();
    let judge = |name: &String| {
        // While its pod is replaced, a driver may have two sockets.
        let plugin = csi.plugins.iter().filter(|it| it.driver == *name).max_by_key(|it| it.is_ready == Ok(true));
        let finding = match plugin.map(|it| ailing(view, it)) {
            None => without_socket(view, name),
            Some(Some(finding)) => finding,
            Some(None) if is_registered(name) => return None,
            Some(None) => refused(view, name),
        };
        let finding = finding.confirm(AFTER_ROLLOUT).suspects(Parts::CONTAINERS.and(Parts::API));
        Some(view.lacking(Need::CsiDriver(name.clone()), finding))
    };
    let all_well = if names.is_empty() { none } else { Finding::pass("each CSI driver is registered and answers") };
    Ok(names.iter().filter_map(judge).chain([all_well]).collect())
}

fn find_pod(view: &View<'_>, text: &str) -> FixStep {
    let selector = shell_word(&format!("spec.nodeName={}", view.layout.node));
    FixStep::with(
        format!("{text}. This lists the node's pods"),
        format!("{} get pods -A --field-selector {selector}", view.kubectl()),
    )
}

fn without_socket(view: &View<'_>, name: &str) -> Finding {
    let directory = join(&view.layout.kubelet.root_directory, "plugins_registry");
    Finding::warn(
        Reason::CsiNotRegistered,
        format!("the CSI driver {name} is not registered, so none of its volumes mounts"),
    )
    .evidence(format!("it has no socket in {directory}"))
    .fix(find_pod(
        view,
        &format!("Make the driver's pod run here, with its registrar's socket in {}", shell_word(&directory)),
    ))
}

fn refused(view: &View<'_>, name: &str) -> Finding {
    Finding::warn(
        Reason::CsiNotRegistered,
        format!("the CSI driver {name} runs, and the kubelet has not registered it"),
    )
    .fix_with(
        "Fix the error that the kubelet logs, and restart the driver's pod",
        view.search_kubelet_log("RegisterPlugin"),
    )
}

fn ailing(view: &View<'_>, Plugin { driver, endpoint, is_ready }: &Plugin) -> Option<Finding> {
    let warn = |reason, state: &str| Finding::warn(reason, format!("the CSI driver {driver} {state}"));
    let read_log = || find_pod(view, "Fix what the log of the driver's pod names");
    Some(match is_ready {
        Ok(true) => return None,
        Ok(false) => warn(Reason::CsiDriverUnhealthy, "says that it is not ready")
            .evidence(format!("asked at {endpoint}"))
            .fix(read_log()),
        Err(error) if error.kind.is_ours() || error.kind == ErrorKind::Unimplemented => return None,
        Err(error) if error.kind == ErrorKind::Failed => {
            warn(Reason::CsiDriverUnhealthy, "says that it is unhealthy").with_error(error).fix(read_log())
        }
        Err(error) => warn(Reason::CsiDriverDead, "does not answer, so none of its volumes mounts")
            .with_error(error)
            .fix(find_pod(view, "Restart the driver's pod")),
    })
}
