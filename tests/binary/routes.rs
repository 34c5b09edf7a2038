//! The HTTP interface.

use std::time::Instant;

use serde_json::{Value, json};

use crate::fake::Node;

#[test]
fn every_route_answers_on_a_healthy_node() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    for path in [
        "/ready",
        "/readyz",
        "/ready/host",
        "/readyz/control-plane",
        "/ready/etcd.health",
        "/livez",
        "/ready?fresh&nonce=1",
    ] {
        let answer = daemon.get(path);
        assert_eq!((answer.code, answer.body.as_str()), (200, "ok"), "{path}");
    }
    let verbose = daemon.get("/ready/host?verbose").body;
    assert!(verbose.starts_with("[+]cgroup.version ok\n") && verbose.ends_with("readyz check passed\n"), "{verbose}");
    let head = daemon.request("HEAD", "/ready", "");
    assert_eq!((head.code, head.body.as_str()), (200, ""));
    assert!(daemon.request("OPTIONS", "/ready", "").head.contains("GET, HEAD, OPTIONS"));
    assert_eq!(daemon.request("POST", "/ready", "").code, 405);
}

#[test]
fn a_wrong_request_is_told_what_is_right() {
    let node = Node::healthy();
    let daemon = node.host.serve();
    for (path, code, words) in [
        ("/ready/kublet", 404, "kubelet.healthz"),
        ("/health", 404, "/ready"),
        ("/ready?exclude=node.taint", 400, "`node.taints`"),
        ("/ready?scope=rack", 400, "host or cluster"),
        ("/v1/report?wait=soon", 400, "30s"),
    ] {
        let answer = daemon.get(path);
        assert!(answer.code == code && answer.body.contains(words), "{path}: {} {}", answer.code, answer.body);
    }
}

#[test]
fn a_broken_node_answers_with_the_cause_and_its_fix() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    node.etcd.answer("/health", 503, json!({"health": "false", "reason": "RAFT NO LEADER"}));
    let answer = daemon.get("/ready?fresh");
    assert_eq!(answer.code, 503);
    assert!(
        answer.body.starts_with("etcd.health: ") && answer.body.contains("Fix: Start the members"),
        "{}",
        answer.body
    );
    assert!(daemon.get("/ready?verbose").body.contains("[-]etcd.health failed"));
    assert_eq!(daemon.get("/ready?wait=100ms").code, 503);
    for path in ["/ready/kubelet", "/ready?exclude=etcd.health", "/ready?scope=host", "/v1/report", "/livez"] {
        assert_eq!(daemon.get(path).code, 200, "{path}");
    }

    let answer = daemon.request("GET", "/ready", "Accept: application/json\r\n");
    let report: Value = serde_json::from_str(&answer.body).unwrap();
    assert_eq!((answer.code, &report["schema"], &report["causes"]), (503, &json!(1), &json!(["etcd.health"])));
    assert_eq!(
        report["stages"],
        json!({"host": true, "runtime": true, "kubelet": true, "control-plane": false, "node": false})
    );
    let history: Value = serde_json::from_str(&daemon.get("/v1/history").body).unwrap();
    let last = history["changes"].as_array().unwrap().last().unwrap();
    assert_eq!(
        [&last["check"], &last["from"], &last["to"], &last["reason"]],
        ["etcd.health", "pass", "fail", "NoQuorum"]
    );
}

#[test]
fn log_lines_go_only_through_the_control_socket() {
    let node = Node::healthy();
    node.kill_kubelet("Error: private words");
    let daemon = node.host.serve();
    daemon.report("?fresh").says("kubelet.unit fail Failed", "kubelet.service has failed");
    assert!(node.host.run(&["status"]).out.contains("private words"));
    for path in ["/ready?verbose", "/v1/report", "/v1/history"] {
        assert!(!daemon.get(path).body.contains("private words"), "{path}");
    }
}

#[test]
fn callers_who_want_fresh_facts_share_rounds() {
    let node = Node::healthy();
    let daemon = node.host.serve();
    assert_eq!(daemon.get("/ready?fresh").code, 200);
    let (before, began) = (node.healthz.count("/healthz"), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| assert_eq!(daemon.get("/ready?fresh").code, 200));
        }
    });
    let looks = node.healthz.count("/healthz") - before;
    assert!((1..=began.elapsed().as_secs() as usize + 2).contains(&looks), "{looks} looks");
}

#[test]
fn no_control_socket_is_made_where_others_could_replace_it() {
    let host = crate::fake::Directory::bare();
    let socket = host.path("/open/control.sock");
    std::fs::set_permissions(host.path("/open"), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    host.write("/conf.d/socket.toml", &format!("http.control-socket = '{}'", socket.display()));
    let refused = host.run(&["serve"]);
    assert!(refused.code == 2 && refused.err.contains("/open can be written by others"), "{}", refused.err);
    assert!(!socket.exists());
}
