//! nodeready's own errors are never the host's.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::fake::Node;
use crate::program::{command, eventually, finish};

#[test]
fn a_helper_that_is_stopped_or_killed_is_replaced_and_nothing_is_blamed() {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let node = Node::healthy();
        let daemon = node.host.serve_until_ready();
        let helper = daemon.pids().remove(1);
        let pid = Pid::from_raw(helper.parse().unwrap());
        kill(pid, signal).unwrap();
        // A new connection needs the helper, for its credentials or its socket.
        [&node.api.saboteur, &node.etcd.saboteur, &node.cri.saboteur].iter().for_each(|peer| peer.misbehave(None));
        let (began, mut troubles) = (Instant::now(), String::new());
        while began.elapsed() < Duration::from_secs(25) && troubles.is_empty() {
            troubles = daemon.report("?fresh").troubles();
        }
        let is_replaced = !daemon.pids().contains(&helper);
        if !is_replaced {
            kill(pid, Signal::SIGKILL).unwrap();
        }
        assert_eq!((troubles.as_str(), is_replaced), ("", true), "{signal}");
        assert!(daemon.has_logged("starting another"));
    }
}

#[test]
fn a_program_that_we_cannot_start_is_our_own_error() {
    let node = Node::healthy();
    name_the_api_server(&node);
    node.host.write("/usr/bin/getent", "not executable");
    let daemon = node.host.serve();
    let check = daemon.report("?fresh").check("node.api").clone();
    assert_eq!([&check["status"], &check["reason"]], ["unknown", "CannotProbe"], "{check}");
    assert!(check["summary"].as_str().unwrap().starts_with("nodeready could not"), "{check}");
    eventually("it is logged", || daemon.has_logged("the node probe failed: nodeready cannot start /usr/bin/getent"));
}

fn name_the_api_server(node: &Node) {
    let kubeconfig = std::fs::read_to_string(node.host.path("/etc/kubernetes/kubelet.conf")).unwrap();
    node.host.write("/etc/kubernetes/kubelet.conf", &kubeconfig.replace("127.0.0.1", "kubernetes"));
}

#[test]
fn a_job_that_hangs_for_one_probe_holds_up_no_other() {
    let node = Node::healthy();
    name_the_api_server(&node);
    node.host.program("/usr/bin/getent", "test $3 = kubernetes || exec sleep 60; echo 127.0.0.1");
    node.host.configure(
        "control-plane.scheduler-url = 'https://slow:1'\ncontrol-plane.controller-manager-url = 'https://slow:2'",
    );
    let troubles = "control-plane.controller-manager fail NotResponding, control-plane.scheduler fail NotResponding";
    let report = node.host.check();
    report.says(troubles, "slow");
    assert_eq!(report.check("node.api")["status"], "pass");
}

#[test]
fn each_check_that_applies_is_probed_in_each_role() {
    let node = Node::healthy();
    for role in ["worker", "control-plane", "controller", "etcd"] {
        node.host.configure(&format!("node.role = '{role}'"));
        let report = node.host.check();
        assert!(
            report.0["role"] == role && !report.0.to_string().contains("NotProbedYet"),
            "{role}: {}",
            report.troubles()
        );
    }
}

#[test]
fn rust_log_shows_each_run_of_a_probe() {
    let node = Node::healthy();
    node.host.spoil("/proc/swaps");
    let log = finish(command(&["check", "--config", &node.host.config]).env("RUST_LOG", "debug")).err;
    let line = log.lines().find(|line| line.contains("probe=\"resources\"")).unwrap();
    assert!(["trigger=", "took=", "/proc/swaps"].iter().all(|words| line.contains(words)), "{line}");
    assert_eq!(node.host.run(&["check"]).err, "");
}
