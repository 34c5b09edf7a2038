//! The resolver that the kubelet passes on to pods.

use std::net::IpAddr;

use crate::base::Stage;
use crate::check::container::Container;
use crate::check::network::network;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::cluster::{Pod, SYSTEM_NAMESPACE};
use crate::facts::kubelet::RESOLV_CONF;
use crate::facts::{ErrorKind, slots};

pub const RESOLVER: Check = Check {
    id: "kubelet.resolv-conf",
    title: "The kubelet's resolvConf exists, and its name servers work in a pod",
    why: "Without the file no sandbox starts, and with a loopback resolver the cluster's DNS asks itself.",
    stage: Stage::Kubelet,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::ResolvConfMissing, Reason::LoopbackResolver],
    judge: resolv_conf,
};

fn resolv_conf(view: &View<'_>) -> Findings {
    if !view.layout.kubelet.joined {
        return Finding::unknown("the kubelet has no resolvConf yet").suspects(Parts::KUBELET_UNIT).into();
    }
    if let Some(error) = view.unread_kubelet_config() {
        // A kubelet that runs is not harmed by a file that was broken after its start, and `kubelet.config` warns of that.
        let finding = match error.kind {
            ErrorKind::Invalid | ErrorKind::Missing => {
                Finding::nothing_to_probe("the kubelet's configuration does not tell its resolvConf").with_error(error)
            }
            _ => Finding::unavailable("the kubelet's resolvConf", error),
        };
        return finding.suspects(Parts::KUBELET_UNIT).into();
    }
    let finding = match &network(view)?.resolver {
        None => Finding::skip("the kubelet passes no resolver on to pods"),
        Some((path, Err(error))) if error.kind.is_ours() => Finding::unavailable(path, error),
        Some((path, Err(error))) => {
            let summary = format!("no pod can start, since the kubelet's resolvConf {path} cannot be read");
            let finding = Finding::fail(Reason::ResolvConfMissing, summary).with_error(error);
            view.fix_by_setting(finding, &RESOLV_CONF, "a file that exists, or start the service that writes this one")
        }
        Some((path, Ok(servers))) => of_servers(view, path, servers),
    };
    finding.into()
}

fn of_servers(view: &View<'_>, path: &str, servers: &[String]) -> Finding {
    let is_loopback = |server: &String| server.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let Some(first) = servers.iter().find(|server| is_loopback(server)) else {
        return Finding::pass(format!("{path} names no loopback resolver"));
    };
    let summary = format!("{path} names the resolver {first}, which in a pod is the pod itself");
    let better = "a file with the real name servers. With systemd-resolved, that is /run/systemd/resolve/resolv.conf";
    let finding = view.fix_by_setting(Finding::fail(Reason::LoopbackResolver, summary), &RESOLV_CONF, better);
    let victim = view.last(&slots::PODS).into_iter().flatten().find(|pod| suffers(view, pod));
    match victim.filter(|_| servers.iter().all(is_loopback)) {
        Some(pod) => finding.evidence(format!("pod {} uses it, and crashes", pod.full_name())).breaks(Parts::NONE),
        None => finding.lowered(),
    }
}

/// Other pods get only the cluster's DNS.
fn suffers(view: &View<'_>, pod: &Pod) -> bool {
    pod.uses_host_resolver
&& pod.namespace == SYSTEM_NAMESPACE
&& !pod.is_over()
&& pod.containers.iter().flat_map(|it| &it.runs).any(|run| run.exit_code != 0)
// A crash loop is ready for a moment at each start.
&& (!pod.ready || Container::all_of(pod).any(|it| it.is_troubled(view)))
}
