//! `nodeready controller`, before a fake API server.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::fake::{Node, list};
use crate::program::{Daemon, command, eventually, run};

const NODES: &str = "/api/v1/nodes";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";

/// One that has been broken for two minutes if it has a `cause`.
fn object(name: &str, version: u64, cause: Option<&str>, taints: &[&str]) -> Value {
    let since = Timestamp::now() - SignedDuration::from_mins(2);
    let causes =
        cause.map(|check| json!({"check": check, "reason": "Why", "scope": "host", "summary": "", "since": since}));
    let status = json!({"format": 1, "causes": Vec::from_iter(causes)}).to_string();
    let ours = json!({"type": "NodeReadyChecks", "status": if cause.is_some() { "False" } else { "True" },
        "lastHeartbeatTime": since, "lastTransitionTime": since});
    let taints = Vec::from_iter(taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})));
    json!({"metadata": {"name": name, "resourceVersion": version.to_string(), "annotations": {"nodeready/status": status}},
        "spec": {"taints": taints}, "status": {"conditions": [ours]}})
}

/// Gives the kubeconfig.
fn cluster(node: &Node, nodes: &[Value], holder: &str) -> String {
    node.api.answer(NODES, 200, list(nodes));
    node.api.answer(LEASE, 200, json!({"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": holder}}));
    node.api.answer("/api/v1/namespaces/default/events", 201, "{}");
    let (file, key) = (node.host.path("/kubeconfig"), node.host.path("/var/lib/kubelet/pki/client.pem"));
    let server = json!({"server": format!("https://127.0.0.1:{}", node.api.port), "certificate-authority": "etc/kubernetes/pki/ca.crt"});
    let user = json!({"client-certificate": key, "client-key": key});
    node.host.write("/kubeconfig", &json!({"clusters": [{"cluster": server}], "users": [{"user": user}]}).to_string());
    file.to_str().unwrap().to_owned()
}

fn start(kubeconfig: &str) -> Daemon {
    Daemon::of(&mut command(&["controller", "--lease=a/b", "--listen=127.0.0.1:0", "--kubeconfig", kubeconfig]))
}

fn writes(node: &Node, part: &str) -> Vec<Value> {
    node.api.writes().into_iter().filter(|(head, _)| head.contains(part)).map(|(_, body)| body).collect()
}

#[test]
fn it_taints_and_lifts_once_each_and_then_asks_nothing() {
    let node = Node::healthy();
    let kubeconfig = cluster(&node, &[object("a", 1, Some("x.y"), &["other"]), object("b", 1, None, &[])], "");
    node.api.answer("/api/v1/nodes/a", 200, object("a", 5, Some("x.y"), &["other", "nodeready/not-ready"]));
    let mut controller = start(&kubeconfig);
    eventually("it has the taint", || controller.get("/metrics").body.contains("nodeready_controller_tainted_nodes 1"));
    eventually("it watches", || node.api.count("watch=true") == 1);

    node.api.answer("/api/v1/nodes/a", 200, object("a", 7, None, &["other"]));
    for (version, cause, taints) in [(3, Some("x.y"), &["other"][..]), (6, None, &["other", "nodeready/not-ready"])] {
        node.api.announce(NODES, json!({"type": "MODIFIED", "object": object("a", version, cause, taints)}));
    }
    eventually("both have an Event", || writes(&node, "events").len() == 2);
    let sent = writes(&node, "/nodes/");
    let gist = |it: &Value| (it["metadata"]["resourceVersion"].clone(), it["spec"]["taints"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(sent.iter().map(gist)), [(json!("1"), 2), (json!("6"), 1)]);
    assert_eq!(node.api.count("/nodes"), 4);
    controller.stop();
    assert_eq!(writes(&node, "leases").last().unwrap()["spec"], json!({"holderIdentity": null}));
}

#[test]
fn a_cause_of_the_fleet_taints_nothing_and_has_an_event_and_a_metric() {
    let node = Node::healthy();
    let controller = start(&cluster(&node, &["a", "b", "c"].map(|name| object(name, 1, Some("x\"} 1"), &[])), ""));
    eventually("it has an Event", || !writes(&node, "events").is_empty());
    let metrics = controller.get("/metrics").body;
    assert!(metrics.contains("nodeready_controller_fleet_cause_nodes{check=\"x___1\",reason=\"Why\"} 3"), "{metrics}");
    assert_eq!((&writes(&node, "events")[0]["reason"], writes(&node, "/nodes/").len()), (&json!("FleetFault"), 0));
    let name = regex_lite::Regex::new("nodeready_[a-z_]+").unwrap();
    let texts =
        [include_str!("../../packaging/chart/files/controller-alerts.yml"), include_str!("../../docs/controller.md")];
    assert_eq!(texts.iter().flat_map(|text| name.find_iter(text)).find(|it| !metrics.contains(it.as_str())), None);
}

#[test]
fn a_second_copy_touches_nothing() {
    let node = Node::healthy();
    let controller = start(&cluster(&node, &[object("a", 1, Some("x.y"), &[])], "another"));
    eventually("it has looked twice", || node.api.count("leases") == 2);
    assert_eq!((node.api.writes().len(), node.api.count("/nodes")), (0, 0));
    assert!(controller.get("/metrics").body.contains("nodeready_controller_leader 0"));
}

#[test]
fn lift_removes_only_its_own_taint_and_fails_when_it_may_not() {
    let node = Node::healthy();
    let nodes =
        [object("a", 1, Some("x.y"), &["nodeready/not-ready", "nodeready/startup"]), object("b", 1, None, &["other"])];
    let arguments = ["controller", "--lift", "--kubeconfig", &cluster(&node, &nodes, "")];
    node.api.answer("/api/v1/nodes/a", 200, object("a", 2, Some("x.y"), &["nodeready/startup"]));
    assert_eq!(run(&arguments).code, 0);
    let kept = json!([{"key": "nodeready/startup", "value": "", "effect": "NoSchedule"}]);
    assert_eq!(Vec::from_iter(writes(&node, "/nodes/").iter().map(|it| &it["spec"]["taints"])), [&kept]);
    node.api.answer("/api/v1/nodes/a", 403, json!({"message": "may not patch"}));
    let outcome = run(&arguments);
    assert!(outcome.code == 2 && outcome.err.contains("cannot lift the taints"), "{}", outcome.err);
}
