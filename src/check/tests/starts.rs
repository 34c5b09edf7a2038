use super::stuck::*;
use super::*;
use crate::check::{CanaryNeed, Symptom};
use crate::facts::starts::*;
use crate::facts::{ErrorKind, ProbeError};

const FAILS: &str = "pods.start fail SandboxFailing";
const WARNS: &str = "pods.start warn SandboxFailing";
const UNPROVEN: &str = "pods.start warn StartsUnproven";
const WELL: &str = "no pod is stuck";
const STARTED: &str = "a canary pod has started";

fn burst(world: &mut World, seconds: i64, cpu_stalled: f32) {
    for _ in 0..3 {
        wait(world, seconds);
    }
    value(&mut world.facts.resources).cpu_stalled = Some(cpu_stalled);
}

fn hang(world: &mut World, name: &str, seconds: u64, is_kubelets: bool) {
    let call = Call { name: name.into(), pid: 99, began: world.tick_ago(seconds), is_kubelets };
    let fact = serde_json::json!({"tried": world.now.tick, "last": {"at": world.now.tick, "value": [call]}});
    world.facts.calls = serde_json::from_value(fact).unwrap();
}

fn refuse(world: &mut World, pods: usize) {
    for _ in 0..pods {
        wait(world, 5).phase = "Failed".into();
        request(world).refusal = Some(("UnexpectedAdmissionError".into(), "no healthy devices".into()));
        value(&mut world.facts.starts).pods.clear();
    }
}

#[test]
#[rustfmt::skip]
fn a_stuck_pod_only_warns_and_the_canary_decides() {
    fn stuck(world: &mut World) {
        allow_canary(world);
        fail_sandbox(world, 600, NO_ADDRESS);
    }
    expect(&[
        (stuck, WARNS, "it looks as if the CNI plugin has no address left"),
        (|w| { allow_canary(w); wait(w, 600); }, WARNS, "not yet known"),
        (|w| { stuck(w); start_canary(w); }, "", STARTED),
        (|w| { stuck(w); request(w).sandbox = SandboxSpec::Special; fail_canary(w, Step::Sandbox, "something new") }, FAILS, "pod shop/web-1 has waited"),
        (|w| { stuck(w); fail_canary(w, Step::Sandbox, "x"); succeed(w, -1); w.pass(1) }, "", WELL),
        (|w| { stuck(w); fail_canary(w, Step::Sandbox, "x"); start_canary(w); }, "", STARTED),
        (|w| { allow_canary(w); fail_container(w, 9, NO_COMMAND); fail_canary(w, Step::Container, NO_PARSER) }, "pods.start fail ContainerFailing", "AppArmor"),
        (|w| { run_canary(w, Step::Sandbox, CanaryOutcome::TimedOut); hang(w, "runc", 0, false) }, FAILS, "waits for the program runc"),
        (|w| { run_canary(w, Step::Sandbox, CanaryOutcome::TimedOut); hang(w, "runc", 60, false) }, FAILS, "hangs, and nodeready does not know"),
        (|w| { run_canary(w, Step::Volumes, CanaryOutcome::TimedOut); hang(w, "mount", 0, true) }, "pods.start fail VolumesFailing", "mount (pid 99)"),
        // Other pods start with empty volumes too.
        (|w| { fail_canary(w, Step::Volumes, EMPTY_VOLUME); succeed(w, -1); w.pass(1) }, "pods.start fail VolumesFailing", "tokens are empty"),
        (|w| { run_canary(w, Step::Sandbox, CanaryOutcome::NotMade("it was refused".into())); }, "", WELL),
        (|w| { stuck(w); run_canary(w, Step::Sandbox, CanaryOutcome::NotMade("it was refused".into())); }, FAILS, "no canary can decide, since it was refused"),
    ]);
}

#[test]
fn a_canary_is_wanted_for_a_symptom_that_no_known_cause_explains() {
    let of = |symptom| Some(CanaryNeed::For([symptom].into()));
    let (sandbox, of_host) = (of(Symptom::Stuck(Step::Sandbox)), of(Symptom::OfHost));
    #[rustfmt::skip]
    let cases: &[(fn(&mut World), _)] = &[
        (|_| {}, None),
        (|w| _ = wait(w, 29), None),
        (|w| _ = wait(w, 30), sandbox.clone()),
        (|w| { fail_sandbox(w, 2, "x"); request(w).sandbox = SandboxSpec::Special }, sandbox),
        (|w| fail_volume(w, Action::Tmpfs, "x"), of(Symptom::Stuck(Step::Volumes))),
        (|w| fail_container(w, 2, "x"), of(Symptom::Stuck(Step::Container))),
        (|w| fail_container(w, 2, NO_COMMAND), of(Symptom::OwnFault)),
        (|w| await_image(w, 600), None),
        (|w| { fail_sandbox(w, 2, "x"); start_canary(w); }, None),
        (|w| fail_canary(w, Step::Sandbox, "x"), Some(CanaryNeed::Again)),
        (|w| { fail_sandbox(w, 2, "x"); value(&mut w.facts.network).cni.plugins[0].found = None }, None),
        (|w| { fail_canary(w, Step::Sandbox, "x"); run_canary(w, Step::Sandbox, CanaryOutcome::NotMade("x".into())); }, None),
        (|w| { fail_sandbox(w, 100, "x"); w.unit(KUBELET).started = w.tick_ago(119) }, None),
        (|w| { fail_sandbox(w, 2, "x"); w.unit(KUBELET).started = w.tick_ago(119) }, of(Symptom::Stuck(Step::Sandbox))),
        (|w| { fail_sandbox(w, 2, "x"); w.set("canary.automatic", false.into()) }, None),
        (|w| { fail_sandbox(w, 2, "x"); value(&mut w.facts.starts).ready_sandboxes = 109 }, None),
        (|w| value(&mut w.facts.programs).changed = w.ago(5), of_host.clone()),
        (|w| { value(&mut w.facts.programs).changed = w.ago(5); start_canary(w); }, None),
        (|w| { w.facts.has_root_daemon = false; fail_sandbox(w, 15, "x"); drain(w); allow_canary(w) }, of_host.clone()),
        (|w| { value(&mut w.facts.services).handshake = Err(ProbeError::new(ErrorKind::Timeout, "x")) }, of_host),
    ];
    for (row, (change, need)) in cases.iter().enumerate() {
        let mut world = World::healthy();
        allow_canary(&mut world);
        change(&mut world);
        assert_eq!(world.report().canary, *need, "row {row}");
    }
}

#[test]
#[rustfmt::skip]
fn where_no_canary_can_run_a_plain_pod_stands_in() {
    expect(&[
        (|w| fail_sandbox(w, 15, NO_ADDRESS), FAILS, r#""quotes":["no IP addresses available in range set"]"#),
        (|w| fail_sandbox(w, 15, "something new"), FAILS, "does not know the cause"),
        (|w| fail_sandbox(w, 2, NO_ADDRESS), WARNS, "no canary can decide"),
        (|w| fail_volume(w, Action::Tmpfs, "mount failed"), "pods.start fail VolumesFailing", "cannot mount a tmpfs"),
        (|w| { wait(w, 80); }, FAILS, "a call to the runtime hangs"),
        (|w| { wait(w, 80); lose(&mut w.facts.pod_errors, ErrorKind::Timeout) }, FAILS, "the kubelet's log could not be read"),
        (|w| { wait(w, 80); *progress(w) = Progress { uid: "u1".into(), ..Progress::default() } }, "pods.start fail PodsNotTakenUp", "the kubelet does not start new pods"),
        (|w| { fail_sandbox(w, 45, "x"); value(&mut w.facts.network).cni.plugins[0].found = None }, "network.cni fail CniPluginMissing, pods.start < network.cni", "Install bridge"),
        (|w| { fail_sandbox(w, 45, "x"); value(&mut w.facts.starts).successes.host_network = w.ago(1) }, FAILS, "on the pod network"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_that_had_a_say_or_is_alone_never_stands_in() {
    expect(&[
        (|w| { fail_sandbox(w, 600, NO_ADDRESS); request(w).sandbox = SandboxSpec::Special }, WARNS, "some pods"),
        (|w| { fail_sandbox(w, 600, "x"); succeed(w, 100) }, "", WELL),
        (|w| fail_volume(w, Action::Volume, "secret \"a\" not found"), "", WELL),
        (|w| fail_volume(w, Action::Volume, "x"), "pods.start warn VolumesFailing", "some pods"),
        (|w| await_image(w, 600), "", WELL),
        (|w| fail_container(w, 600, NO_COMMAND), "", WELL),
        (|w| { fail_container(w, 600, NO_PARSER); fail_container(w, 600, NO_PARSER) }, "pods.start warn ContainerFailing", "AppArmor"),
        // One that began before it has only just finished.
        (|w| { w.pass(1); wait(w, 100); succeed(w, 101) }, "", WELL),
        (|w| { w.pass(1); wait(w, 100); succeed(w, 101); w.pass(80) }, FAILS, "hangs"),
        (|w| burst(w, 239, 90.0), WARNS, "some pods"),
        (|w| burst(w, 240, 90.0), FAILS, "hangs"),
        (|w| burst(w, 80, 10.0), FAILS, "hangs"),
        (|w| { wait(w, 5); lose(&mut w.facts.starts, ErrorKind::Timeout) }, "", WELL),
        (|w| { wait(w, 600); w.unit(CONTAINERD).started = w.tick_ago(20) }, "", WELL),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_failure_outlasts_its_pod_until_something_starts() {
    expect(&[
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w) }, UNPROVEN, "no IP addresses"),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); succeed(w, 0) }, "", WELL),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); w.pass(86_400) }, "", WELL),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); start_canary(w); }, "", STARTED),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); start_canary(w).reached = Kind::HostNetworkSandbox }, UNPROVEN, "no IP addresses"),
        (|w| { w.stop(KUBELET, "inactive", "dead"); run_canary(w, Step::Sandbox, CanaryOutcome::Failed("no runc".into())).reached = Kind::HostNetworkSandbox },
         "kubelet.unit fail Stopped, kubelet.healthz < kubelet.unit, pods.start fail SandboxFailing, node.ready < kubelet.unit", "no runc"),
        (|w| _ = run_canary(w, Step::Sandbox, CanaryOutcome::TimedOut), FAILS, "a canary has failed"),
        (|w| { run_canary(w, Step::Sandbox, CanaryOutcome::TimedOut); w.pass(600) }, UNPROVEN, "check --canary"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_node_that_takes_no_workload_warns() {
    expect(&[
        (|w| w.node().pod_limit = Some(1), "pods.start warn NoPodSlots", "maxPods"),
        (|w| { w.node().pod_limit = Some(2); wait(w, 1); }, "", WELL),
        (|w| refuse(w, 3), "pods.start warn PodsRejected", "UnexpectedAdmissionError"),
        (|w| refuse(w, 2), "", WELL),
        (|w| { refuse(w, 3); succeed(w, 1) }, "", WELL),
        (|w| { (0..3).for_each(|_| tell(w, "CreateContainerConfigError", "services have not yet been read at least once")); start_canary(w); w.pass(160) },
         "pods.start warn ContainerFailing", r#""scope":"cluster""#),
    ]);
}

#[test]
fn with_the_api_server_away_a_logged_error_still_counts() {
    let mut world = World::healthy();
    fail_sandbox(&mut world, 15, NO_ADDRESS);
    lose(&mut world.facts.api, ErrorKind::Refused);
    assert!(troubles(&world.report()).contains(FAILS));
}

#[test]
#[rustfmt::skip]
fn a_stuck_teardown_warns() {
    expect(&[
        (|w| { let due = w.tick_ago(44); wait(w, 1).stop_by = Some(due) }, "", "no pod is stuck terminating"),
        (|w| { let due = w.tick_ago(45); wait(w, 1).stop_by = Some(due); log(w, Action::Teardown, 9, "busy") }, "pods.teardown warn StuckTerminating", "busy"),
    ]);
}

#[test]
fn a_dead_aws_node_is_known_by_its_port_and_by_its_socket() {
    for place in ["tcp 127.0.0.1:50051", "unix /var/run/aws-node/ipamd.sock"] {
        let error = format!(
            "plugin type=\"aws-cni\" failed (add): Error while dialing: dial {place}: connect: connection refused"
        );
        let known = crate::check::pods::start::errors::known(crate::facts::starts::Kind::PodNetworkSandbox, &error);
        assert_eq!(known.unwrap().cause, "the network plugin's agent has not prepared this node");
    }
}
