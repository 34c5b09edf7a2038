use serde_json::json;

use super::*;
use crate::facts::ErrorKind;
use crate::facts::cluster::{Container, Pod};
use crate::facts::runtime::{Run, RunState};

fn add_crashing<'a>(world: &'a mut World, phase: &str) -> &'a mut Pod {
    let run = Run { container: "job".into(), state: RunState::Exited, exit_code: 1, ..Run::default() };
    let containers = vec![Container { name: "job".into(), runs: vec![run], ..Container::default() }];
    let pod = Pod {
        namespace: "kube-system".into(),
        name: "extra".into(),
        phase: phase.into(),
        containers,
        ..Pod::default()
    };
    world.pods().push(pod);
    world.pods().last_mut().unwrap()
}

fn add_daemon<'a>(world: &'a mut World, namespace: &str) -> &'a mut Pod {
    let pod = add_crashing(world, "Running");
    (pod.namespace, pod.daemon_set) = (namespace.into(), Some("set".into()));
    pod
}

fn replace(world: &mut World) {
    let created = world.ago(0);
    let pod = &mut world.pods()[0];
    (pod.name, pod.uid, pod.created, pod.ready) = ("cni-b".into(), "cni-b".into(), created, false);
    pod.containers[0].runs.clear();
}

#[test]
#[rustfmt::skip]
fn only_the_pods_that_the_node_needs_decide() {
    expect(&[
        (|w| add_crashing(w, "Succeeded").node_critical = true, "", "running and ready"),
        (|w| add_crashing(w, "Failed").node_critical = true, "", "running and ready"),
        (|w| add_crashing(w, "Running").deleting = true, "", "running and ready"),
        (|w| { add_crashing(w, "Running"); }, "pods.system warn CrashLoop", "kube-system/extra"),
        (|w| add_crashing(w, "Running").node_critical = true, "pods.system warn CrashLoop", "kube-system/extra"),
        (|w| add_daemon(w, "kube-system").node_critical = true, "pods.system warn CrashLoop", r#""reason":"CrashLoop","scope":"cluster""#),
        (|w| add_daemon(w, "calico-system").mounts_cni = true, "pods.system fail CrashLoop", "calico-system/extra"),
        (|w| add_daemon(w, "shop").node_critical = true, "pods.system warn CrashLoop", "shop/extra"),
        (|w| { add_daemon(w, "shop").node_critical = true; w.pass(1); w.pods().pop(); w.pass(200) }, "", "running and ready"),
        (|w| add_daemon(w, "shop").mirror_of = Some("kube-scheduler-n1".into()), "", "running and ready"),
        (|w| { add_crashing(w, "Running"); w.set("pods.require", json!(["kube-system/ex*"])) }, "pods.system fail CrashLoop", "kube-system/extra"),
        (|w| { w.end("cni", 1, [1, 1], ""); w.set("pods.ignore", json!(["kube-system/cni-*"])) }, "", "running and ready"),
        (|w| { add_crashing(w, "Failed"); w.set("pods.require", json!(["kube-system/ex*"])) }, "pods.system fail PodMissing", "kube-system/ex*"),
        (|w| w.set("pods.require", json!(["storage/csi-*"])), "pods.system fail PodMissing", "storage/csi-*"),
        (|w| { w.pods()[0].ready = false; w.node().ready.as_mut().unwrap().status = "Unknown".into() }, "pods.system < node.ready, node.ready fail NotReported", "not ready"),
        (|w| w.pods()[0].ready = false, "pods.system fail PodNotReady", "describe pod cni-a"),
        (|w| { w.end("cni", 0, [0, 0], ""); w.pods()[0].containers[0].waiting = Some(("ImagePullBackOff".into(), "not found".into())) }, "pods.system fail CannotStart", "ImagePullBackOff"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_crash_loop_stays_failed_through_its_moments_of_running() {
    expect(&[
        (|w| { w.end("cni", 1, [3, 5], "no bpf"); }, "pods.system fail CrashLoop", r#""quotes":["no bpf"]"#),
        (|w| { w.end("cni", 1, [3, 70], "no bpf"); w.start_again("cni", 59) }, "pods.system fail CrashLoop", "no bpf"),
        (|w| { w.end("cni", 1, [3, 70], "no bpf"); w.start_again("cni", 60) }, "", "running and ready"),
        (|w| { w.end("cni", 1, [200, 40], "").attempt = 3; w.start_again("cni", 30) }, "pods.system fail CrashLoop", "keeps crashing"),
        (|w| { w.end("cni", 1, [9000, 15], "").attempt = 40; w.start_again("cni", 12) }, "", "running and ready"),
        (|w| { w.end("cni", 143, [9000, 2], ""); w.start_again("cni", 1) }, "", "running and ready"),
        (|w| { w.end("cni", 255, [30, 9], "").torn_down = true; w.start_again("cni", 1) }, "", "running and ready"),
        (|w| { w.end("cni", 137, [30, 2], "").attempt = 4; w.start_again("cni", 1) }, "pods.system fail CrashLoop", "keeps crashing"),
        (|w| w.end("cni", 137, [30, 2], "").reason = "OOMKilled".into(), "pods.system fail CrashLoop", "lack of memory"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_rollout_pages_nobody_and_a_vanished_pod_is_missed() {
    expect(&[
        (replace, "pods.system warn NotRunning", "cni-b"),
        (|w| { w.pass(1); replace(w); w.pass(121) }, "pods.system fail NotRunning", "cni-b"),
        (|w| { replace(w); w.node().ready.as_mut().unwrap().since = w.ago(5) }, "pods.system fail NotRunning", "cni-b"),
        (|w| { w.pass(1); replace(w); w.pods()[0].containers[0].waiting = Some(("ErrImagePull".into(), String::new())) }, "pods.system fail CannotStart", "cni-b"),
        (|w| { w.pass(1); w.pods().clear() }, "pods.system warn PodMissing", "kube-system/cni"),
        (|w| { w.pass(1); w.pods().clear(); w.pass(120) }, "pods.system fail PodMissing", "describe daemonset cni"),
        (|w| { w.pass(1); w.pods().clear(); w.pass(3600) }, "", "running and ready"),
    ]);
}

#[test]
fn the_runtime_stands_in_for_the_api_server_and_checks_its_word() {
    let pods_system = |change: fn(&mut World)| {
        let mut world = World::healthy();
        change(&mut world);
        let entry = world.report().entry("pods.system").unwrap().clone();
        (entry.status, entry.blocked_by)
    };
    fn away(world: &mut World) {
        lose(&mut world.facts.api, ErrorKind::Refused);
        lose(&mut world.facts.pods, ErrorKind::Refused);
    }
    assert_eq!(pods_system(away), (Status::Pass, None));
    let crashed_meanwhile = |world: &mut World| {
        away(world);
        world.end("cni", 1, [1, 1], "no bpf");
    };
    assert_eq!(pods_system(crashed_meanwhile), (Status::Fail, None));
    let never_listed = |world: &mut World| {
        away(world);
        world.facts.pods.last = None;
    };
    assert_eq!(pods_system(never_listed), (Status::Blocked, Some("node.api".into())));
    assert_eq!(pods_system(|world| drop(value(&mut world.facts.sandboxes).remove(0))), (Status::Fail, None));
}

#[test]
#[rustfmt::skip]
fn a_cgroup_fault_explains_a_killed_pod_and_not_one_that_failed_by_itself() {
    expect(&[
        (|w| { w.level(0).max_depth = Some(1); w.end("cni", 137, [900, 1], "").torn_down = true }, "cgroup.kubepods fail DepthLimit, pods.system < cgroup.kubepods", "max.depth"),
        (|w| { w.level(0).max_depth = Some(1); w.end("cni", 2, [1, 1], "bad config"); }, "cgroup.kubepods fail DepthLimit, pods.system fail CrashLoop", "bad config"),
    ]);
}

fn start_fresh(world: &mut World, kubelet_age: u64, agent_age: i64) {
    world.unit(KUBELET).started = world.tick_ago(kubelet_age);
    world.sandbox("cni").runs[0].started = world.ago(agent_age);
}

#[test]
#[rustfmt::skip]
fn an_agent_that_has_only_just_started_after_a_boot_is_not_believed_yet() {
    expect(&[
        (|w| start_fresh(w, 30, 1), "pods.system fail Starting", "cni-a has only just started"),
        (|w| start_fresh(w, 30, 10), "", "running and ready"),
        (|w| start_fresh(w, 600, 1), "", "running and ready"),
        (|w| { start_fresh(w, 30, 1); create_on_node_ready_for(w, 5, 600) }, "", "running and ready"),
        (|w| { start_fresh(w, 30, 1); create_on_node_ready_for(w, 5, 20) }, "pods.system fail Starting", "only just started"),
        (|w| { start_fresh(w, 30, 1); create_on_node_ready_for(w, 300, 600) }, "pods.system fail Starting", "only just started"),
    ]);
}

fn replace_agent(world: &mut World) {
    world.pass(5);
    (world.pods()[0].uid, world.pods()[0].created) = ("second".into(), world.ago(3));
}

#[test]
#[rustfmt::skip]
fn a_replacement_that_is_ready_before_the_runtime_lists_it_fails_nothing() {
    expect(&[
        (replace_agent, "pods.system warn NotRunning", "is not running"),
        (|w| { replace_agent(w); w.pass(120) }, "pods.system fail NotRunning", "is not running"),
        (|w| { replace_agent(w); w.sandbox("cni").uid = "second".into(); start_fresh(w, 30, 1) }, "", "running and ready"),
    ]);
}

fn create_on_node_ready_for(world: &mut World, pod_age: i64, ready_seconds: i64) {
    world.pods()[0].created = world.ago(pod_age);
    world.node().ready.as_mut().unwrap().since = world.ago(ready_seconds);
    world.pass(1);
}

fn add_daemon_set(world: &mut World) {
    let mut pod = world.pods()[0].clone();
    (pod.name, pod.uid, pod.daemon_set, pod.created) = ("lb-a".into(), "lb-a".into(), Some("lb".into()), world.ago(3));
    world.pods().push(pod);
    world.pass(1);
}

#[test]
#[rustfmt::skip]
fn a_new_daemon_set_that_is_ready_before_the_runtime_lists_it_fails_only_a_new_node() {
    expect(&[
        (add_daemon_set, "pods.system warn NotRunning", "lb-a"),
        (|w| { add_daemon_set(w); w.pass(120) }, "pods.system fail NotRunning", "lb-a"),
        (|w| { add_daemon_set(w); w.node().ready.as_mut().unwrap().since = w.ago(5) }, "pods.system fail NotRunning", "lb-a"),
    ]);
}
