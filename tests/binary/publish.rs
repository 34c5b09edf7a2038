//! The Node's condition and its Events.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fake::{Node, node_object};
use crate::program::eventually;

const STATUS: &str = "/api/v1/nodes/n1/status";
const QUIET: Duration = Duration::from_secs(5);

fn with_condition(patch: Value) -> Value {
    let mut node = node_object(5, json!([{"key": "readiness.k8s.io/nodeready", "effect": "NoSchedule"}]));
    let ours = Some(patch["status"]["conditions"][0].clone()).filter(|it| it["$patch"] != "delete");
    node["status"]["conditions"].as_array_mut().unwrap().extend(ours);
    node["metadata"]["annotations"] = patch["metadata"]["annotations"].clone();
    node
}

pub fn accept_conditions(node: &Node) {
    node.host.configure("publish.node-condition = true");
    node.api.echo(STATUS, with_condition);
    node.api.answer("/api/v1/namespaces/default/events", 201, "{}");
}

#[test]
fn only_changes_are_written_and_a_taint_that_waits_for_the_condition_does_not_hold_it() {
    let node = Node::healthy();
    accept_conditions(&node);
    node.api.answer(
        "/api/v1/nodes/n1",
        200,
        node_object(2, json!([{"key": "readiness.k8s.io/nodeready", "effect": "NoSchedule"}])),
    );
    let daemon = node.host.serve();
    eventually("it is published", || node.api.writes().len() == 2);
    assert!(daemon.get("/ready").body.starts_with("node.taints"));
    node.bus.set("containerd", "inactive", "dead");
    eventually("the change is published", || node.api.writes().len() == 4);

    let writes = node.api.writes();
    for (pair, [status, reason, kind, words]) in writes.chunks(2).zip([
        ["True", "ChecksPassed", "Normal", "nothing"],
        ["False", "Stopped", "Warning", "systemctl start containerd.service"],
    ]) {
        let [(head, patch), (event_head, event)] = pair else { panic!() };
        assert!(head.starts_with(&format!("PATCH {STATUS}")) && head.contains("strategic-merge-patch"), "{head}");
        let condition = &patch["status"]["conditions"][0];
        let note = &patch["metadata"]["annotations"]["nodeready/status"];
        assert_eq!(
            *patch,
            json!({"status": {"conditions": [condition]}, "metadata": {"annotations": {"nodeready/status": note}}})
        );
        assert_eq!(note.as_str().unwrap().contains(r#""check":"runtime.unit""#), status == "False", "{note}");
        assert_eq!(
            [&condition["type"], &condition["status"], &condition["reason"]],
            ["NodeReadyChecks", status, reason]
        );
        assert!(condition["message"].as_str().unwrap().contains(words), "{condition}");
        assert!(event_head.starts_with("POST") && !event["message"].as_str().unwrap().contains("systemctl"), "{event}");
        assert_eq!([&event["type"], &event["reason"], &event["involvedObject"]["name"]], [kind, reason, "n1"]);
    }

    drop(daemon);
    node.api.answer("/api/v1/nodes/n1", 200, with_condition(writes[2].1.clone()));
    let daemon = node.host.serve();
    daemon.get("/ready?fresh");
    sleep(QUIET);
    assert_eq!(node.api.writes().len(), 4, "a new daemon with the same verdict writes nothing");

    node.api.announce("/api/v1/nodes", json!({"type": "MODIFIED", "object": node_object(6, json!([]))}));
    eventually("a condition that was wiped is put back", || node.api.writes().len() >= 6);
}

#[test]
fn nothing_is_written_until_asked_and_a_refusal_costs_no_verdict() {
    let node = Node::healthy();
    node.api.answer(STATUS, 403, json!({"message": "not this node"}));
    let daemon = node.host.serve_until_ready();
    sleep(QUIET);
    assert!(node.api.writes().is_empty());
    node.host.configure("publish.node-condition = true");
    daemon.reload();
    eventually("it says why", || daemon.has_logged("answers 403: not this node"));
    sleep(QUIET);
    assert_eq!((daemon.get("/ready").code, node.api.writes().len()), (200, 1));
}

#[test]
fn an_event_that_is_refused_is_sent_again_under_the_same_name() {
    const EVENTS: &str = "/api/v1/namespaces/default/events";
    let node = Node::healthy();
    accept_conditions(&node);
    node.api.answer(EVENTS, 500, "");
    let daemon = node.host.serve();
    eventually("it is refused", || node.api.count(EVENTS) == 1);
    node.api.answer(EVENTS, 201, "{}");
    eventually("it is sent again", || daemon.get("/ready?fresh").code == 200 && node.api.count(EVENTS) == 2);
    let writes = node.api.writes();
    assert_eq!((writes.len(), &writes[1]), (3, &writes[2]));
}

fn last_condition(node: &Node) -> Value {
    let mut patches = node.api.writes().into_iter().filter(|(head, _)| head.starts_with("PATCH"));
    patches.next_back().map(|(_, patch)| patch["status"]["conditions"][0].clone()).unwrap_or_default()
}

#[test]
fn a_stop_turns_the_condition_unknown_and_a_restart_does_not() {
    for (is_restart, status) in [(true, "True"), (false, "Unknown")] {
        let node = Node::healthy();
        accept_conditions(&node);
        let mut daemon = crate::program::Daemon::start(&node.host.config, Some(&node.host.path("/notify")));
        eventually("it is published", || last_condition(&node)["status"] == "True");
        node.bus.is_restarting.store(is_restart, std::sync::atomic::Ordering::Relaxed);
        daemon.stop();
        assert_eq!(last_condition(&node)["status"], status);
    }
}

#[test]
fn turning_it_off_or_uninstalling_removes_the_condition() {
    let (node, removal) = (Node::healthy(), json!({"type": "NodeReadyChecks", "$patch": "delete"}));
    accept_conditions(&node);
    let daemon = node.host.serve();
    eventually("it is published", || last_condition(&node)["status"] == "True");
    node.host.configure("");
    daemon.reload();
    eventually("it is removed", || last_condition(&node) == removal);

    let node = Node::healthy();
    accept_conditions(&node);
    assert_eq!((node.host.run(&["unpublish"]).code, last_condition(&node)), (0, removal));
}
