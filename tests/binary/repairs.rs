//! The conditions that repairers act on.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::fake::{Directory, Node, list, node_object};
use crate::kernel::log;
use crate::program::{Daemon, eventually};

const REBOOT: &str = "NodeNeedsReboot";
const REPLACEMENT: &str = "NodeNeedsReplacement";
const GPU_FAULT: &str = "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.";

fn with_conditions(version: u64, conditions: &[Value]) -> Value {
    let mut node = node_object(version, json!([]));
    node["status"]["conditions"].as_array_mut().unwrap().extend_from_slice(conditions);
    node
}

/// With the shipped conditions, less their delays.
fn node_with(conditions: &[Value]) -> Node {
    let (node, shipped) = (Node::healthy(), include_str!("../../packaging/repair/conditions.toml"));
    node.host.write("/conf.d/repair.toml", &shipped.replace("\"10m\"", "\"0s\"").replace("\"5m\"", "\"0s\""));
    node.api.answer("/api/v1/nodes/n1", 200, with_conditions(2, conditions));
    node.api.answer("/api/v1/nodes", 200, list(&[with_conditions(2, conditions)]));
    node.api
        .echo("/api/v1/nodes/n1/status", |patch| with_conditions(5, patch["status"]["conditions"].as_array().unwrap()));
    node
}

/// Oldest first.
fn written(node: &Node, kind: &str) -> Vec<Value> {
    let patches =
        node.api.writes().into_iter().filter_map(|(_, body)| body["status"]["conditions"].as_array().cloned());
    patches.flatten().filter(|condition| condition["type"] == kind).collect()
}

fn first_written(node: &Node, kind: &str) -> Value {
    eventually("it is written", || !written(node, kind).is_empty());
    written(node, kind).remove(0)
}

/// What a daemon writes for a failed GPU.
fn raised() -> Value {
    let node = node_with(&[]);
    log(&node.host, 4, 1, GPU_FAULT);
    let _daemon = node.host.serve();
    let condition = first_written(&node, REBOOT);
    assert_eq!([&condition["status"], &condition["reason"]], ["True", "GpuFailed"]);
    assert_eq!(first_written(&node, REPLACEMENT)["status"], "False");
    condition
}

#[test]
fn after_a_reboot_it_stays_raised_and_escalates_if_the_fault_is_back() {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let before: Value = serde_json::from_str(&raised().to_string().replace(&boot[..8], "another")).unwrap();
    for (is_back, reason, replacement) in [(false, "Verifying", "False"), (true, "GpuFailed", "True")] {
        let node = node_with(std::slice::from_ref(&before));
        log(&node.host, 4, 1, if is_back { GPU_FAULT } else { "all is well" });
        let _daemon = node.host.serve();
        let after = first_written(&node, REBOOT);
        assert_eq!([&after["status"], &after["reason"]], ["True", reason]);
        assert_eq!(after["lastTransitionTime"], before["lastTransitionTime"]);
        assert_eq!(first_written(&node, REPLACEMENT)["status"], replacement);
    }
}

#[test]
fn a_shutdown_leaves_it_raised_and_a_stop_keeps_what_it_was_raised_for() {
    let before = raised();
    let memory = before["message"].as_str().unwrap().rsplit_once(" [").unwrap().1;
    for is_shutdown in [true, false] {
        let node = node_with(std::slice::from_ref(&before));
        log(&node.host, 4, 1, GPU_FAULT);
        let mut daemon = Daemon::start(&node.host.config, Some(&node.host.path("/notify")));
        first_written(&node, REPLACEMENT);
        node.bus.is_shutting_down.store(is_shutdown, Ordering::Relaxed);
        daemon.stop();
        assert_eq!(written(&node, REPLACEMENT).pop().unwrap()["status"], "Unknown");
        match written(&node, REBOOT).pop() {
            Some(last) if last["status"] == "Unknown" => {
                assert!(!is_shutdown && last["message"].as_str().unwrap().ends_with(memory), "{last}");
            }
            last => assert!(is_shutdown && last.is_none(), "{last:?}"),
        }
    }
}

#[test]
fn every_date_on_the_node_is_by_the_servers_clock() {
    let node = node_with(&[]);
    node.host.configure("publish.node-condition = true");
    node.api.set_date("Tue, 01 Jan 2030 10:00:00 GMT");
    let mut daemon = node.host.serve();
    let kinds = [REBOOT, "NodeReadyChecks"];
    kinds.iter().for_each(|kind| _ = first_written(&node, kind));
    daemon.stop();
    for condition in kinds.iter().flat_map(|kind| written(&node, kind)) {
        for date in ["lastTransitionTime", "lastHeartbeatTime"] {
            assert!(condition[date].as_str().unwrap().starts_with("2030-01-01T10:0"), "{condition}");
        }
    }
}

#[test]
fn a_condition_that_can_never_fire_is_a_config_error_whichever_file_has_the_check() {
    let host = Directory::bare();
    host.write("/conf.d/9.toml", "[[check]]\nname='flag'\nfile='/ok'");
    host.configure("[[condition]]\ntype='A'\nchecks=['custom.flag']");
    assert_eq!(host.run(&["config", "--quiet"]).code, 0);
    host.configure("[[condition]]\ntype='A'\nchecks=['custom.flg']");
    host.run(&["config", "--quiet"])
        .is_one_error(":6: no check or reason is called `custom.flg`; the nearest is `custom.flag`");
    host.configure("[[condition]]\ntype='A'\nchecks=['host.disk']");
    host.run(&["config", "--quiet"])
        .is_one_error("the condition `A` can never fire, since all that it covers is turned off");
}
