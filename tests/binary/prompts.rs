//! What makes a ready node's probes run before their long periods are over, and what does not.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::Node;
use crate::program::{Daemon, eventually};

fn fails_soon(daemon: &Daemon, check: &str) {
    let began = Instant::now();
    eventually("the fault is seen", || daemon.report("").check(check)["status"] != "pass");
    assert!(began.elapsed() < Duration::from_secs(3), "only a period saw it");
}

#[test]
fn a_server_that_hangs_up_is_asked_again_at_once() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    sleep(Duration::from_secs(6));
    for (server, path, check) in
        [(&node.scheduler, "/healthz", "control-plane.scheduler"), (&node.etcd, "/health", "etcd.health")]
    {
        server.answer(path, 500, "");
        server.hang_up();
        fails_soon(&daemon, check);
        server.answer(path, 200, json!({"health": "true"}));
        assert_eq!(daemon.report("?fresh").troubles(), "");
    }
}

#[test]
fn a_server_that_keeps_no_connection_is_not_asked_more_often() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    let asked = node.scheduler.count("/healthz");
    for _ in 0..30 {
        node.scheduler.hang_up();
        sleep(Duration::from_millis(100));
    }
    assert!(node.scheduler.count("/healthz") <= asked + 4);
    assert_eq!(daemon.get("/ready").code, 200);
}

#[test]
fn a_pod_that_awaits_its_sandbox_brings_a_probe_of_the_network() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    eventually("the pods are watched", || node.api.count("watch=true") == 2);
    let start = |name: &str| {
        let waits = json!({"type": "PodReadyToStartContainers", "status": "False", "lastTransitionTime": jiff::Timestamp::now()});
        let pod = json!({"metadata": {"namespace": "shop", "name": name}, "status": {"phase": "Pending", "conditions": [waits]}});
        node.api.announce("/api/v1/pods", json!({"type": "ADDED", "object": pod}));
    };
    start("stuck");
    sleep(Duration::from_secs(2));
    node.host.remove("/opt/cni/bin/ptp");
    start("web");
    fails_soon(&daemon, "network.cni");
}

#[test]
fn check_opens_no_watch_and_asks_for_no_signals() {
    let node = Node::healthy();
    assert_eq!(node.host.check().troubles(), "");
    assert_eq!((node.api.count("/api/v1/pods"), node.api.count("watch=true")), (1, 0));
    assert_eq!(*node.bus.subscriptions.lock().unwrap(), 0);
}

#[test]
fn a_refused_reload_shows_in_the_status_line_at_once() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    // Twice, since a routine round could fall just after one of them.
    for refusals in 1..=2 {
        sleep(Duration::from_secs(4));
        node.host.configure("no-such-key = 1");
        daemon.reload();
        let began = Instant::now();
        eventually("it is told", || daemon.log.lock().unwrap().matches("(with the old config").count() == refusals);
        assert!(began.elapsed() < Duration::from_secs(3), "only a period told it");
        node.host.configure("");
        daemon.reload();
    }
}
