//! The recipes of docs/examples.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::Value;

use crate::fake::{Directory, Node};
use crate::program::{Running, eventually, finish, tool};

fn recipe(file: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/examples/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn juju_and_node_problem_detector_get_one_line_and_the_right_code() {
    let node = Node::healthy();
    node.host.program("/bin/status-set", "echo \"$1: $2\"");
    node.host.program(
        "/bin/nodeready",
        &format!("exec {} --config {} \"$@\"", env!("CARGO_BIN_EXE_nodeready"), node.host.config),
    );
    let monitor: Value = serde_json::from_str(&recipe("node-problem-detector.json")).unwrap();
    let arguments: Vec<&str> =
        monitor["rules"][0]["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let address = std::cell::OnceCell::new();
    let says = |code: i32, status: &str| {
        let address = address.get().map_or("127.0.0.1:0", String::as_str);
        let plugin = node.host.run(
            &arguments.iter().map(|word| if word.ends_with(":9440") { address } else { word }).collect::<Vec<_>>(),
        );
        assert!(
            plugin.code == code && plugin.out.lines().count() <= 1 && plugin.out.trim_end().len() <= 80,
            "{}",
            plugin.out
        );
        let hook = finish(
            Command::new("/bin/sh").args(["-c", &recipe("juju-update-status")]).env("PATH", node.host.path("/bin")),
        );
        assert!(hook.out.starts_with(status) && hook.out.lines().count() == 1, "{}", hook.out);
    };
    says(3, "waiting: ");
    let daemon = node.host.serve_until_ready();
    address.set(daemon.address.clone()).unwrap();
    says(0, "active: ready");
    node.bus.set("containerd", "activating", "start");
    eventually("it starts", || daemon.get("/ready").code == 503);
    says(1, "waiting: not ready: runtime.unit: containerd.service is still starting");
    node.bus.set("containerd", "active", "running");
    node.kill_kubelet("Error: unknown flag: --gone");
    eventually("it is broken", || daemon.get("/ready").body.contains("has no flag"));
    says(1, "blocked: not ready: kubelet.unit: ");
}

#[test]
#[ignore = "needs tests/tools"]
fn haproxy_drops_an_api_server_that_is_not_ready_and_keeps_one_whose_kubelet_is_down() {
    let node = Node::healthy();
    let (daemon, socket) = (node.host.serve(), node.host.path("/haproxy.sock"));
    let backend = recipe("haproxy.cfg")
        .replace("192.0.2.11:6443", &daemon.address)
        .replace("9440", daemon.address.rsplit(':').next().unwrap());
    let frame = "defaults\n timeout connect 5s\n timeout client 5s\n timeout server 5s";
    let front = format!(
        "frontend all\n bind unix@{0}.in\n default_backend apiservers\nglobal\n stats socket {0}",
        socket.display()
    );
    node.host.write("/haproxy.cfg", &format!("{frame}\n{front}\n{backend}"));
    let _haproxy =
        Running(tool("haproxy", &["-db", "-f", node.host.path("/haproxy.cfg").to_str().unwrap()]).spawn().unwrap());
    let is = |state: &str, code: &str| {
        let Ok(mut stream) = UnixStream::connect(&socket) else { return false };
        let mut stats = String::new();
        stream.write_all(b"show stat\n").and_then(|()| stream.read_to_string(&mut stats)).unwrap();
        stats.lines().any(|line| line.starts_with("apiservers,node1,") && line.contains(state) && line.contains(code))
    };
    eventually("it is up", || is(",UP,", "L7OK,200"));
    node.api.answer("/readyz", 500, "[-]shutdown failed");
    eventually("it is down", || is(",DOWN,", "L7STS,503"));
    node.bus.set("kubelet", "inactive", "dead");
    node.api.answer("/readyz", 200, "ok");
    eventually("it is up while the kubelet is down", || is(",UP,", "L7OK,200"));
    assert_eq!(daemon.get("/ready").code, 503);
}

#[test]
#[ignore = "needs tests/tools"]
fn cloud_init_accepts_its_recipe() {
    let host = Directory::bare();
    let is_valid = |text: &str| {
        host.write("/user-data", text);
        tool("cloud-init", &["schema", "--config-file", host.path("/user-data").to_str().unwrap()])
            .status()
            .unwrap()
            .success()
    };
    assert!(is_valid(&recipe("cloud-init.yaml")));
    assert!(!is_valid(&recipe("cloud-init.yaml").replace("permissions:", "mode:")));
}
