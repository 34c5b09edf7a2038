//! Whether Services answer to the host, which only warns.

use super::{delete_pod, require_links};
use crate::base::Stage;
use crate::base::clock::date;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, Unknown, View, applies};
use crate::facts::cluster::Pod;
use crate::facts::services::{ApiService, Proxy, kube_proxy_among};
use crate::facts::{ErrorKind, Slot, slots};

pub const SERVICES: Check = Check {
    id: "network.services",
    title: "kube-proxy is healthy, and the kubernetes Service answers",
    why: "A proxy that has stopped leaves pods with old rules or none. This is the host's way to a Service, and not a pod's. The fault is this node's if the API server answers directly, and not at its Service's address. It is skipped if there is no kube-proxy and the address has never answered, since Services may be served only to pods.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::ProxyUnhealthy, Reason::ServiceUnreachable],
    judge: services,
};

/// The fact of a probe that needs the cluster, or the finding that takes its place.
pub(super) fn in_cluster<'a, T>(view: &View<'a>, slot: &Slot<T>, subject: &str) -> Result<&'a T, Unknown> {
    let outcome = view.answer(slot, subject);
    if !matches!(view.node(), Ok(Some(_))) || view.last(&slots::LINKS).is_none() {
        return Err(Finding::skip("the node is not in a cluster that answers").into());
    }
    match outcome? {
        Ok(value) => Ok(value),
        Err(error) if error.kind == ErrorKind::Forbidden => {
            Err(Finding::nothing_to_probe("the kubelet's credentials may not list Services").with_error(&error).into())
        }
        Err(error) => Err(Finding::unavailable(subject, &error).in_cluster().into()),
    }
}

fn services(view: &View<'_>) -> Findings {
    require_links(view)?;
    let ApiService { service, handshake, proxy, .. } = in_cluster(view, &slots::SERVICES, "the kubernetes Service")?;
    let (address, sick) = (service.address, proxy.as_ref().and_then(unhealthy));
    let silent = |error, summary: String| Finding::warn(Reason::ServiceUnreachable, summary).with_error(error);
    let finding = match (handshake, &service.endpoints) {
        (Ok(()), _) if sick.is_none() => {
            return Finding::pass(format!("the kubernetes Service answers at {address}")).into();
        }
        (Ok(()), _) => None,
        (Err(_), _) if !view.host_has_proxy() => {
            return Finding::skip("no proxy is known to serve Services to the host itself").into();
        }
        (Err(error), Some(Ok(_))) if service.has_endpoints() => {
            Some(silent(error, format!("the API server answers directly, but not at its Service's address {address}")))
        }
        (Err(error), Some(endpoints)) => {
            let why =
                endpoints.as_ref().map_or("the API server does not answer directly either", |_| "it has no endpoints");
            let finding = silent(error, format!("the kubernetes Service does not answer, and {why}"));
            let fix = FixStep::on_other_host("Check a control-plane node", "nodeready status");
            return finding.fix(fix).in_cluster().into();
        }
        (Err(error), None) => Some(silent(error, format!("the kubernetes Service does not answer at {address}"))),
    };
    let details = proxy.iter().flat_map(|it| {
        let mode = it.mode.iter().map(|mode| format!("kube-proxy's mode is {mode}"));
        mode.chain(it.last_sync.map(|at| format!("kube-proxy last wrote its rules at {}", date(at))))
    });
    Ok(sick
        .into_iter()
        .chain(finding.map(|it| it.symptom_if(true)))
        .map(|it| restart_proxy(view, it.evidence_from(details.clone())))
        .collect())
}

fn unhealthy(proxy: &Proxy) -> Option<Finding> {
    let finding = |what: &str| {
        Finding::warn(
            Reason::ProxyUnhealthy,
            format!("kube-proxy {what}, so changes of Services do not reach this node"),
        )
    };
    match &proxy.health {
        Ok(reply) if reply.code == 200 => None,
        Ok(reply) => Some(finding("is late with its rules").evidence(format!("{} answers {}", reply.url, reply.code))),
        Err(error) if error.kind.is_ours() => None,
        Err(error) => Some(finding("does not answer").with_error(error)),
    }
}

/// Only a pod that its DaemonSet makes again is deleted.
fn proxy_pod<'a>(view: &View<'a>) -> Option<&'a Pod> {
    kube_proxy_among(view.last(&slots::PODS)?).filter(|pod| pod.daemon_set.is_some())
}

pub(super) fn restart_proxy(view: &View<'_>, finding: Finding) -> Finding {
    let Some(pod) = proxy_pod(view) else {
        return finding.fix("Read the log of kube-proxy, or of what serves Services on this node, and restart it");
    };
    let mut finding =
        finding.fix_with("Read kube-proxy's log", view.read_container_log(&pod.full_name(), "kube-proxy"));
    let services = view.last(&slots::SERVICES);
    if services.and_then(|it| it.proxy.as_ref()?.mode.as_deref()).is_none_or(|mode| mode == "nftables") {
        let family = if services.is_some_and(|it| it.service.address.is_ipv6()) { "ip6" } else { "ip" };
        finding = finding.fix(FixStep::destructive(
            "In nftables mode, remove its table, since a restart keeps chains that were emptied",
            "no Service works here until it has restarted",
            format!("nft delete table {family} kube-proxy"),
        ));
    }
    finding.fix(delete_pod(view, pod, "Restart it"))
}

/// For a fault that its log does not show.
pub(super) fn replace_proxy(view: &View<'_>, finding: Finding) -> Finding {
    let text = "Then restart kube-proxy";
    finding.fix(proxy_pod(view).map_or(text.into(), |pod| delete_pod(view, pod, text)))
}
