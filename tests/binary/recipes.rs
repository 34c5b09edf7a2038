//! The recipes of docs/integrations.md, as they stand there.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use serde_json::Value;

use crate::fake::{Directory, Node};
use crate::program::{eventually, finish, tool};

fn recipe(heading: &str) -> &'static str {
    let (_, section) = include_str!("../../docs/integrations.md").split_once(&format!("\n## {heading}\n")).unwrap();
    section.split("```").nth(1).unwrap().split_once('\n').unwrap().1
}

#[test]
fn juju_and_node_problem_detector_get_one_line_and_the_right_code() {
    let node = Node::healthy();
    node.host.program("/bin/status-set", "echo \"$1: $2\"");
    node.host.program(
        "/bin/nodeready",
        &format!("exec {} --config {} \"$@\"", env!("CARGO_BIN_EXE_nodeready"), node.host.config),
    );
    let monitor: Value = serde_json::from_str(recipe("node-problem-detector")).unwrap();
    let arguments: Vec<&str> =
        monitor["rules"][0]["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let says = |code: i32, status: &str| {
        let plugin = node.host.run(&arguments);
        assert!(
            plugin.code == code && plugin.out.lines().count() <= 1 && plugin.out.trim_end().len() <= 80,
            "{}",
            plugin.out
        );
        let hook = finish(Command::new("/bin/sh").args(["-c", recipe("Juju")]).env("PATH", node.host.path("/bin")));
        assert!(hook.out.starts_with(status) && hook.out.lines().count() == 1, "{}", hook.out);
    };
    says(3, "waiting: ");
    let daemon = node.host.serve_until_ready();
    says(0, "active: ready");
    node.bus.set("containerd", "inactive", "dead");
    eventually("it is broken", || daemon.get("/ready").code == 503);
    says(1, "blocked: not ready: runtime.unit: containerd.service is stopped");
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs tests/tools"]
fn haproxy_drops_a_broken_node_and_keeps_one_whose_api_server_is_away() {
    let node = Node::healthy();
    let (daemon, socket) = (node.host.serve(), node.host.path("/haproxy.sock"));
    let backend = recipe("HAProxy")
        .replace("192.0.2.11:443", &daemon.address)
        .replace("9440", daemon.address.rsplit(':').next().unwrap());
    let frame = "defaults\n timeout connect 5s\n timeout client 5s\n timeout server 5s";
    let front = format!(
        "frontend all\n bind unix@{0}.in\n default_backend ingress\nglobal\n stats socket {0}",
        socket.display()
    );
    node.host.write("/haproxy.cfg", &format!("{frame}\n{front}\n{backend}"));
    let _haproxy =
        Running(tool("haproxy", &["-db", "-f", node.host.path("/haproxy.cfg").to_str().unwrap()]).spawn().unwrap());
    let is = |state: &str, code: &str| {
        let Ok(mut stream) = UnixStream::connect(&socket) else { return false };
        let mut stats = String::new();
        stream.write_all(b"show stat\n").and_then(|()| stream.read_to_string(&mut stats)).unwrap();
        stats.lines().any(|line| line.starts_with("ingress,node1,") && line.contains(state) && line.contains(code))
    };
    eventually("it is up", || is(",UP,", "L7OK,200"));
    node.bus.set("kubelet", "inactive", "dead");
    eventually("it is down", || is(",DOWN,", "L7STS,503"));
    node.api.answer("/api/v1/nodes/n1", 500, "");
    assert!(daemon.get("/ready?fresh").body.contains("node.api"));
    node.bus.set("kubelet", "active", "running");
    eventually("it is up while the API server is away", || is(",UP,", "L7OK,200"));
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
    assert!(is_valid(recipe("cloud-init")));
    assert!(!is_valid(&recipe("cloud-init").replace("permissions:", "mode:")));
}
