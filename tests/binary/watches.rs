//! What a watch has told counts as current only while the watch is open.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::{Node, list, node_object};
use crate::program::{Daemon, eventually};

const PODS: &str = "/api/v1/pods";

fn watching(node: &Node) -> Daemon {
    let daemon = node.host.serve();
    eventually("both watches are open", || node.api.count("watch=true") == 2);
    daemon
}

#[test]
fn a_watch_that_is_cut_again_and_again_opens_again_at_once_and_from_its_version() {
    let node = Node::healthy();
    let _daemon = watching(&node);
    for cut in 1..=5 {
        std::thread::sleep(Duration::from_secs(4));
        let began = Instant::now();
        if cut % 2 == 0 {
            node.api.end_watches()
        } else {
            node.api.hang_up()
        }
        eventually("they are open again", || node.api.count("watch=true") == 2 + 2 * cut);
        // The daemon pauses for up to 3 s, at random, before it connects.
        assert!(began.elapsed() < Duration::from_secs(4), "cut {cut} took {:?}", began.elapsed());
    }
    assert_eq!(node.api.count("resourceVersion=0"), 2, "a cut costs no list");
}

#[test]
fn a_caller_who_wants_fresh_facts_opens_a_closed_watch() {
    let node = Node::healthy();
    let daemon = watching(&node);
    node.api.answer(PODS, 500, "");
    node.api.end_watches();
    eventually("the pauses have grown", || node.api.count(PODS) >= 5);
    let stuck = json!({"metadata": {"namespace": "kube-system", "name": "cni-x", "ownerReferences": [{"kind": "DaemonSet", "name": "cni"}]}, "spec": {"volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]}});
    node.api.answer(PODS, 200, list(&[stuck]));
    assert!(daemon.get("/ready?fresh").body.contains("cni-x"));
}

#[test]
fn a_pod_list_that_fails_clears_no_failure() {
    let node = Node::healthy();
    node.host.configure("pods.require = ['storage/csi-*']");
    let daemon = watching(&node);
    node.api.answer(PODS, 403, "");
    node.api.end_watches();
    eventually("it has been refused twice", || node.api.count(PODS) >= 4);
    daemon.report("?fresh").says("pods.system fail PodMissing", "storage/csi-*");
}

#[test]
fn without_its_watch_the_node_is_polled_and_that_is_said() {
    let node = Node::healthy();
    let daemon = watching(&node);
    node.api.answer("/api/v1/nodes", 403, "");
    node.api.end_watches();
    eventually("it is said", || daemon.report("").troubles() == "node.api warn WatchFailing");
    let taint = json!([{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]);
    node.api.answer("/api/v1/nodes/n1", 200, node_object(2, taint));
    eventually("the taint is seen", || daemon.get("/ready").body.starts_with("node.taints"));
}
