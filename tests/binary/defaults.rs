//! With default settings no tenant fails a node, no stranger passes one, and no question is swapped for another.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::fake::{Directory, Node, list};
use crate::program::{Daemon, eventually, run};

fn crashing_daemon(namespace: &str, more: Value) -> Value {
    let ended = json!({"name": "c", "state": {"terminated": {"exitCode": 1}}});
    json!({"metadata": {"name": "set-x", "namespace": namespace, "ownerReferences": [{"kind": "DaemonSet", "name": "set"}], "z": more},
        "spec": {"priorityClassName": "system-node-critical", "containers": [{"name": "c"}]},
        "status": {"phase": "Running", "containerStatuses": [ended]}})
}

fn crashing_proxy() -> Value {
    let mut pod = crashing_daemon("kube-system", Value::Null);
    pod["metadata"]["name"] = "kube-proxy-x".into();
    pod["metadata"]["ownerReferences"][0]["name"] = "kube-proxy".into();
    pod
}

#[test]
fn a_tenants_critical_pod_warns_and_the_clusters_own_fails_no_host() {
    let node = Node::healthy();
    node.api.answer("/api/v1/pods", 200, list(&[crashing_daemon("shop", Value::Null)]));
    node.host.check().says("pods.system warn CrashLoop", "shop/set-x");
    node.api.answer("/api/v1/pods", 200, list(&[crashing_proxy()]));
    assert_eq!([node.host.run(&["check"]).code, node.host.run(&["check", "--scope", "host"]).code], [1, 0]);
}

#[test]
fn a_tenants_huge_deep_or_countless_pods_cost_no_other() {
    let node = Node::healthy();
    let deep = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    let named = |index: usize| json!({"metadata": {"name": index.to_string(), "namespace": "shop"}, "spec": {"priority": 2_000_001_000}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    for mut pods in [
        vec![crashing_daemon("shop", deep)],
        vec![crashing_daemon("shop", "x".repeat(5 << 20).into())],
        (0..10_001).map(named).collect(),
    ] {
        pods.push(crashing_proxy());
        node.api.answer("/api/v1/pods", 200, list(&pods));
        node.host.check().says("pods.system fail CrashLoop", "kube-system/kube-proxy-x");
    }
}

/// Answers every request with the report of a healthy node.
fn squatter() -> TcpListener {
    let (listener, report) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        run(&["check", "--from", "tests/recordings/healthy.json", "--output", "json"]).out,
    );
    let serving = listener.try_clone().unwrap();
    std::thread::spawn(move || {
        for mut stream in serving.incoming().map_while(Result::ok) {
            let _ = stream.read(&mut [0; 1024]);
            let _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{report}", report.len());
        }
    });
    listener
}

#[test]
fn root_does_not_ask_whoever_holds_the_port() {
    let (host, squatter) = (Directory::bare(), squatter());
    host.configure_on(&format!("'{}'", squatter.local_addr().unwrap()), "");
    let codes = [host.run(&["wait", "--timeout", "3s"]).code, host.run(&["status"]).code];
    assert_eq!(codes, if nix::unistd::geteuid().is_root() { [1, 3] } else { [0, 0] });
}

#[test]
fn the_service_outlasts_a_taken_port_and_names_its_holder() {
    let (host, holder) = (Directory::bare(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = holder.local_addr().unwrap();
    host.configure_on(&format!("'127.0.0.1:0', '{address}'"), "");
    let mut daemon = Daemon::start(&host.config, Some(&host.path("/notify")));
    eventually("it says so", || daemon.has_logged(&format!("(pid {})", std::process::id())));
    assert_eq!(host.run(&["status"]).code, 1);
    drop(holder);
    eventually("it takes the port", || daemon.has_logged(&format!("listening on {address}")));
    daemon.address = address.to_string();
    assert_eq!(daemon.get("/livez").code, 200);
}

#[test]
fn a_key_that_is_nearly_right_is_refused() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    for (query, code) in [
        ("scop=host", 400),
        ("Scope=host", 400),
        ("excludes=node.taints", 400),
        ("frsh", 400),
        ("_=1&t=2&nonce=3", 200),
    ] {
        assert_eq!(daemon.get(&format!("/ready?{query}")).code, code, "{query}");
    }
}

#[test]
fn a_config_other_than_the_daemons_is_applied_by_wait_and_refused_by_status() {
    let node = Node::healthy();
    let _daemon = node.host.serve_until_ready();
    node.host.configure("[[check]]\nname = 'mark'\nfile = '/run/mark'");
    let outcome = node.host.run(&["wait", "--timeout", "5s"]);
    assert!(outcome.code == 1 && outcome.out.contains("/run/mark does not exist"), "{}", outcome.out);
    node.host.run(&["status"]).is_one_error("another config");
}

#[test]
fn a_reload_moves_the_port_or_fails_and_leaves_it() {
    let host = Directory::bare();
    let (mut daemon, holder) = (host.serve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = holder.local_addr().unwrap();
    host.configure_on(&format!("'127.0.0.1:0', '{address}'"), "");
    host.run(&["reload"]).is_one_error("it is in use");
    assert!(daemon.get("/metrics").body.contains("nodeready_config_reload_successful 0"));
    drop(holder);
    host.configure_on(&format!("'{address}'"), "");
    // A process that another test is starting has a copy of the socket for a moment.
    eventually("it has moved", || host.run(&["reload"]).code == 0);
    assert!(std::net::TcpStream::connect(&daemon.address).is_err());
    daemon.address = address.to_string();
    assert_eq!([daemon.get("/livez").code, daemon.request("POST", "/v1/reload", "").code], [200, 404]);
}

#[test]
fn what_a_server_wrote_is_for_root_only() {
    let node = Node::healthy();
    node.api.answer("/readyz", 500, "[-]its own words");
    node.api.answer("/api/v1/nodes/n1", 403, json!({"message": "its own words"}));
    let daemon = node.host.serve();
    assert!(!daemon.report("?fresh").0.to_string().contains("own words"));
    let report = node.host.run(&["status", "--output", "json"]).report();
    assert!(
        ["control-plane.apiserver", "node.api"]
            .iter()
            .all(|id| report.check(id)["quotes"].to_string().contains("own words"))
    );
}
