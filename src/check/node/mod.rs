//! The way to the API server, and the Node that it holds.

pub mod services;
pub mod taints;

use std::time::Duration;

use crate::base::Stage;
use crate::base::text::{mentions, shell_word};
use crate::check::advice::{read_journal, restart};
use crate::check::view::KUBELET_START;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, Unknown, View, applies};
use crate::facts::cluster::{Condition, Node};
use crate::facts::kubelet::REGISTER_NODE;
use crate::facts::{ErrorKind, ProbeError, slots};

/// Early kubelets of this minor version write no status after a restart until it changes.
const QUIET_AFTER_RESTART: u32 = 32;
/// By then the control plane would have marked a silent kubelet's Node Unknown.
const MONITOR_GRACE: Duration = Duration::from_secs(60);

pub const API: Check = Check {
    id: "node.api",
    title: "The API server accepts the kubelet's credentials",
    why: "A kubelet that cannot reach the cluster is given no pods.",
    stage: Stage::Node,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::API_ACCESS,
    reasons: &[
        Reason::KubeconfigInvalid,
        Reason::CredentialsRejected,
        Reason::TlsFailed,
        Reason::ApiUnreachable,
        Reason::WatchFailing,
    ],
    judge: api,
};

fn api(view: &View<'_>) -> Findings {
    let kubelet = &view.layout.kubelet;
    let answer = match view.node() {
        Err(error) if error.kind == ErrorKind::Denied => return unusable(view, &error).into(),
        answer => Unknown::if_ours("the API server", answer),
    };
    let answer = answer.map_err(|it| it.in_cluster().suspects(Parts::ETCD.and(Parts::APISERVER)))?;
    let finding = match (&view.layout.api, answer) {
        (Some(Ok(endpoint)), Ok(_)) => match watch_error(view) {
            Some(error) => Finding::warn(
                Reason::WatchFailing,
                format!("{} answers, but the watch of the Node fails, so changes show late", endpoint.url),
            )
            .with_error(error)
            .fix("Allow long-lived requests in the load balancer or proxy in front of the API server, and read the API server's log")
            .in_cluster(),
            None => Finding::pass(format!("{} answers to the kubelet's credentials", endpoint.url)),
        },
        (Some(Ok(endpoint)), Err(error)) => refused(view, &endpoint.url, &error),
        (_, Err(error)) if error.kind == ErrorKind::Missing => Finding::fail(
            Reason::KubeconfigInvalid,
            format!("the kubelet has not got its credentials: {} does not exist", kubelet.kubeconfig),
        )
        .fix_with("If it is not joining just now, see why", read_journal(&kubelet.unit))
        .suspects(Parts::KUBELET),
        (_, error) => unusable(view, &error.err().unwrap_or_else(|| ProbeError::new(ErrorKind::Failed, ""))),
    };
    finding.into()
}

fn watch_error<'a>(view: &View<'a>) -> Option<&'a ProbeError> {
    // An outage that has just ended leaves two: the end of the watch, and one refusal.
    let has_lasted = view.failures(&slots::NODES) >= crate::facts::COUNTED_FAILURES;
    view.last_error(&slots::NODES)
        .filter(|error| has_lasted && error.kind != ErrorKind::Throttled && !error.kind.is_ours())
}

fn unusable(view: &View<'_>, error: &ProbeError) -> Finding {
    let kubeconfig = &view.layout.kubelet.kubeconfig;
    let unknown = Finding::unavailable("the API server with the kubelet's credentials", error);
    match error.kind {
ErrorKind::Denied => unknown,
ErrorKind::Unimplemented => unknown
            .fix("Fix that error. Or set kubelet.kubeconfig in nodeready's config to another kubeconfig, which has a CA and may read this Node and its pods")
            .in_cluster(),
        _ => Finding::fail(Reason::KubeconfigInvalid, format!("the kubelet's credentials in {kubeconfig} cannot be used"))
            .with_error(error)
            .fix(format!("Restore {} and the files that it names", shell_word(kubeconfig))),
    }
}

fn refused(view: &View<'_>, url: &str, error: &ProbeError) -> Finding {
    let [kubeconfig, node] = [&view.layout.kubelet.kubeconfig, &view.layout.node].map(|it| shell_word(it));
    let fail = |reason, summary: String| Finding::fail(reason, summary).with_error(error);
    let rejected = || {
        fail(Reason::CredentialsRejected, format!("{url} rejects the kubelet's credentials")).fix(format!(
            "Check that the certificate in {kubeconfig} is in date, from this cluster's CA, and for system:node:{node}"
        ))
    };
    let finding = match error.kind {
        ErrorKind::Throttled => Finding::unavailable("the API server", error),
        ErrorKind::Unimplemented | ErrorKind::Credentials => return unusable(view, error),
        ErrorKind::Unauthorized => return rejected().suspects(Parts::KUBELET_IDENTITY.and(Parts::CLOCK)),
        // An API server that has just started forbids much for a moment, on every node at once.
        ErrorKind::Forbidden => rejected(),
        ErrorKind::Tls => fail(Reason::TlsFailed, format!("the TLS handshake with {url} fails"))
            .fix(format!("Check this host's clock, the server's certificate, and the CA in {kubeconfig}"))
            .suspects(Parts::KUBELET_IDENTITY),
        _ => fail(Reason::ApiUnreachable, format!("the API server at {url} does not answer"))
            .fix(FixStep::on_other_host(
                "Check a control-plane node. If it is ready, fix the network or load balancer in between",
                "nodeready status",
            ))
            .suspects(Parts::UPLINK),
    };
    finding.in_cluster().suspects(Parts::ETCD.and(Parts::APISERVER))
}

/// The Node, or why there is none to judge.
pub fn existing<'a>(view: &View<'a>) -> Result<&'a Node, Unknown> {
    let node = view.node().map_err(|error| Unknown::new("the Node", &error).in_cluster().suspects(Parts::API))?;
    node.ok_or_else(|| Unknown::because("there is no Node to check").suspects(Parts::REGISTRATION))
}

pub const REGISTERED: Check = Check {
    id: "node.registered",
    title: "The cluster has a Node for this host",
    why: "Every service can run on a host that the cluster does not know.",
    breaks: Parts::REGISTRATION,
    reasons: &[Reason::NotRegistered, Reason::ProxyInTheWay],
    judge: registered,
    ..API
};

fn registered(view: &View<'_>) -> Findings {
    let (name, unit) = (&view.layout.node, &view.layout.kubelet.unit);
    if !matches!(view.node(), Ok(None)) {
        existing(view)?;
        return Finding::pass(format!("the cluster has the Node {name}")).into();
    }
    let finding = Finding::fail(Reason::NotRegistered, format!("the cluster has no Node named {name}"));
    let finding = match view.kubelet_settings().switch(&REGISTER_NODE) {
        Some(false) => finding
            .fix("Create the Node")
            .fix_with(format!("Or set {} to true, and run", view.kubelet_setting(&REGISTER_NODE)), restart(unit)),
        _ => finding
            .fix_with("The kubelet registers only when it starts", restart(unit))
            .fix_with("If that does not help, see why", view.read_kubelet_log()),
    };
    proxied(view).unwrap_or(finding).suspects(Parts::KUBELET.and(Parts::ETCD).and(Parts::KUBELET_IDENTITY)).into()
}

pub const READY: Check = Check {
    id: "node.ready",
    title: "The running kubelet reports the Node Ready",
    why: "The Ready condition stays True for a while after the kubelet has stopped or restarted. After a restart it waits for that kubelet's own status; on 1.32, for 60 s at most.",
    breaks: Parts::NODE_READY,
    reasons: &[Reason::NodeNotReady, Reason::NotReported, Reason::ProxyInTheWay],
    judge: ready,
    ..API
};

fn ready(view: &View<'_>) -> Findings {
    let name = &view.layout.node;
    let node = existing(view)?;
    let unreported = |summary: String| {
        let finding = Finding::fail(Reason::NotReported, summary)
            .fix_with("If this lasts, see why it cannot post its status", view.read_kubelet_log())
            .in_cluster();
        proxied(view)
            .unwrap_or(finding)
            .suspects(Parts::KUBELET.and(Parts::RUNTIME).and(Parts::API).and(Parts::KUBELET_IDENTITY))
    };
    let finding = match &node.ready {
        Some(ready) if ready.status == "False" => not_ready(view, ready).since(ready.since),
        Some(ready) if ready.status == "True" && is_from_this_run(view, node, ready) => {
            Finding::pass(format!("the Node {name} is Ready")).since(ready.since)
        }
        Some(ready) if ready.status == "True" => {
            unreported(format!("the kubelet has not reported the status of the Node {name} since it restarted"))
        }
        ready => unreported(format!("the control plane gets no status from the kubelet of {name}"))
            .quoting(ready.iter().map(|ready| &ready.message)),
    };
    finding.into()
}

/// For a kubelet that is not heard although our own request works, which may have gone the direct way.
fn proxied(view: &View<'_>) -> Option<Finding> {
    let unit = &view.layout.kubelet.unit;
    let has_had_time = view.kubelet_is_older_than(KUBELET_START);
    let (variable, host) = view.layout.kubelet.proxy.as_ref().filter(|_| has_had_time)?;
    let file = view.layout.kubelet.proxy_file.as_ref();
    let place = file.map_or_else(|| format!("the environment of {}", shell_word(unit)), |file| shell_word(file));
    let finding = Finding::fail(
        Reason::ProxyInTheWay,
        format!(
            "the kubelet does not reach the API server, and {variable} sends its requests for {host} through a proxy"
        ),
    );
    Some(
        finding
            .evidence_from(file.map(|file| format!("{file} sets {variable}")))
            .fix(format!("Add {} to NO_PROXY in {place}", shell_word(host)))
            .run(format!("systemctl daemon-reload && {}", restart(unit)))
            .fix("Or, if the kubelet should use the proxy, fix the proxy"),
    )
}

/// Whether this run of the kubelet speaks for the Node.
pub fn is_reported(view: &View<'_>) -> bool {
    let Some(node) = view.last_node() else { return false };
    node.ready.as_ref().is_some_and(|ready| ready.status != "Unknown" && is_from_this_run(view, node, ready))
}

fn is_from_this_run(view: &View<'_>, node: &Node, ready: &Condition) -> bool {
    let Some(unit) = view.kubelet_unit() else { return true };
    // The clock may have been set since the start, so the earlier of its two datings counts.
    let dated = view.clock.date_of(unit.started);
    let started = unit.started_wall.map_or(dated, |wall| wall.min(dated));
    let wrote = ready.heartbeat.is_some_and(|heartbeat| heartbeat.as_second() >= started.as_second());
    let may_be_quiet = node.kubelet_minor() == Some(QUIET_AFTER_RESTART);
    unit.is_active() && (wrote || (may_be_quiet && view.clock.has_lasted(unit.started, MONITOR_GRACE)))
}

fn not_ready(view: &View<'_>, ready: &Condition) -> Finding {
    let name = &view.layout.node;
    let lacks_network =
        mentions(&ready.message, &["network"]) && !mentions(&ready.message, &["runtime is down", "pleg"]);
    let finding = if lacks_network {
        Finding::fail(Reason::NodeNotReady, format!("the Node {name} is NotReady, since it has no pod network"))
            .fix(format!(
                "Install a network plugin, or fix the one that should write {}",
                shell_word(&view.layout.runtime.cni.directory)
            ))
            .suspects(Parts::SYSTEM_PODS.and(Parts::POD_NETWORK))
    } else {
        Finding::fail(Reason::NodeNotReady, format!("the kubelet reports the Node {name} NotReady"))
            .fix_with("See why", view.read_kubelet_log())
    };
    finding.quoting([format!("{}: {}", ready.reason, ready.message)]).suspects(Parts::CONTAINERS)
}
