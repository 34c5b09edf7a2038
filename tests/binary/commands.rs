//! The commands, their output and their exit codes.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::fake::{Directory, Node};
use crate::program::{Daemon, command, on_a_terminal};

#[test]
fn serve_tells_systemd_that_it_runs_while_the_node_is_not_ready() {
    let host = Directory::bare();
    let path = host.path("/notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let mut daemon = Daemon::start(&host.config, Some(&path));
    let mut told = String::new();
    while !["READY=1", "WATCHDOG=1", "STATUS=not ready: runtime.unit: no container runtime"]
        .iter()
        .all(|word| told.contains(word))
    {
        let mut buffer = [0; 4096];
        let count = systemd.recv(&mut buffer).unwrap_or_else(|_| panic!("only told: {told}"));
        told += std::str::from_utf8(&buffer[..count]).unwrap();
    }
    kill(Pid::from_raw(daemon.process.id() as i32), Signal::SIGTERM).unwrap();
    assert!(daemon.process.wait().unwrap().success());
    assert!(!host.path("/control.sock").exists());
}

#[test]
fn serve_starts_again_after_it_was_killed_and_refuses_a_taken_port() {
    let host = Directory::bare();
    drop(host.serve());
    let daemon = host.serve();
    host.run(&["serve", "--listen", &daemon.address]).is_one_error("in use");
    assert_eq!(daemon.get("/ready?fresh").code, 503);
    assert_eq!(host.run(&["status"]).code, 1);
    assert_eq!(host.run(&["status", "--stage", "host", "--listen", &daemon.address]).code, 0);
}

#[test]
fn status_without_a_daemon_cannot_tell() {
    let outcome = Directory::bare().run(&["status"]);
    assert!(outcome.code == 3 && outcome.err.contains("nodeready check"), "{}", outcome.err);
}

#[test]
fn check_cannot_tell_when_it_could_not_probe() {
    let node = Node::healthy();
    node.host.remove("/run/dbus/system_bus_socket");
    let outcome = node.host.run(&["check"]);
    assert!(
        outcome.code == 3 && outcome.out.starts_with("cannot tell: runtime.unit: could not probe"),
        "{}",
        outcome.out
    );
}

#[test]
fn bad_config_is_one_error_for_every_command() {
    let host = Directory::bare();
    host.write("/conf.d/site.toml", "\n[runtime]\nsockt = '/a'\n");
    for name in ["serve", "check", "status", "wait", "config"] {
        host.run(&[name]).is_one_error("site.toml:3: unknown key `runtime.sockt`; the nearest is `runtime.socket`");
    }
    let outcome = host.run(&["check", "--stage", "nod"]);
    assert!(outcome.code == 2 && outcome.err.contains("stages: host runtime"), "{}", outcome.err);
}

#[test]
fn config_shows_each_value_with_its_origin_and_reads_back() {
    let node = Node::healthy();
    node.host.write("/conf.d/site.toml", "checks.node.taints = 'warn'\n");
    let shown = node.host.run(&["config", "--listen", "127.0.0.1:0"]).out;
    let origin = |key: &str| shown.lines().find(|line| line.starts_with(key)).unwrap().split_once("# ").unwrap().1;
    assert_eq!(origin("http.listen"), "--listen");
    assert!(origin("checks.node.taints = \"warn\"").ends_with("conf.d/site.toml:1"));
    assert_eq!(origin("node.name = \"n1\""), "detected: the kubelet's client certificate");
    assert_eq!(origin("pods.require = []"), "default");
    node.host.write("/config.toml", &shown);
    node.host.check().says("", "read from configz");
}

#[test]
fn config_names_a_file_for_which_it_shows_defaults() {
    let node = Node::healthy();
    assert_eq!(node.host.run(&["config"]).err, "");
    node.host.write("/var/lib/kubelet/config.yaml", "evictionHard:\n\tmemory.available: 1Gi\n");
    node.host.write("/etc/containerd/config.toml", "version 2\n");
    let shown = node.host.run(&["config"]);
    assert_eq!(shown.code, 0);
    for words in ["config.yaml: not valid YAML: a tab indents line 2", "config.toml: not valid TOML at line 1"] {
        assert!(shown.err.contains(words), "{}", shown.err);
    }
}

#[test]
fn wait_shows_what_it_waits_for_and_returns_when_that_is_fixed() {
    for with_daemon in [false, true] {
        let node = Node::healthy();
        node.bus.set("containerd", "inactive", "dead");
        let daemon = with_daemon.then(|| node.host.serve());
        let mut wait = command(&["wait", "--timeout", "60s", "--stable-for", "1s", "--config", &node.host.config]);
        let mut wait = wait.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let first = BufReader::new(wait.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(first, "waiting: not ready: runtime.unit: containerd.service is stopped");
        assert_eq!(*node.bus.subscriptions.lock().unwrap(), 1, "both the daemon and wait probe");
        drop(daemon);
        node.bus.set("containerd", "active", "running");
        assert!(wait.wait().unwrap().success());
    }
}

#[test]
fn wait_that_times_out_gives_the_causes() {
    let outcome = Directory::bare().run(&["wait", "--timeout", "3s"]);
    assert!(outcome.code == 1 && outcome.err.contains("timed out after 3s"), "{}", outcome.err);
    assert!(outcome.out.starts_with("not ready: runtime.unit: "), "{}", outcome.out);
}

#[test]
fn a_recording_gives_the_same_report_and_is_private() {
    let node = Node::healthy();
    node.kill_kubelet("Error: last words");
    let file = node.host.path("/recording.json");
    let live = node.host.run(&["check", "--output", "json", "--record", file.to_str().unwrap()]);
    let replayed = crate::program::run(&["check", "--output", "json", "--from", file.to_str().unwrap()]);
    assert_eq!((live.code, live.out), (replayed.code, replayed.out));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    node.host
        .run(&["check", "--record", "/nonexistent/directory/file"])
        .is_one_error("cannot write /nonexistent/directory/file");
}

#[test]
fn colour_and_live_progress_are_for_terminals_only() {
    let host = Directory::bare();
    let wait = ["wait", "--timeout", "3s", "--config", &host.config];
    let live = on_a_terminal(&wait, &[]);
    assert!(live.contains("\x1b[31mnot ready") && live.contains("\x1b[2K") && !live.contains("waiting: "), "{live:?}");
    let plain = on_a_terminal(&wait, &[("NO_COLOR", "1")]);
    assert!(!plain.contains('\x1b') && plain.contains("waiting: not ready"), "{plain:?}");
    assert!(!host.run(&["check"]).out.contains('\x1b'));
}
