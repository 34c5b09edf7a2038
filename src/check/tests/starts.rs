use super::*;
use crate::facts::ErrorKind;
use crate::facts::cluster::Pod;
use crate::facts::starts::*;

const NO_ADDRESS: &str = "rpc error: code = Unknown desc = failed to setup network for sandbox \"ab\": no IP addresses available in range set";
const NO_PARSER: &str = "failed to create containerd container: get apparmor_parser version: exec: \"apparmor_parser\": executable file not found in $PATH";
const DEAD_SANDBOX: &str = "runc create failed: unable to create new parent process: namespace path: lstat /proc/0/ns/ipc: no such file or directory";
const NO_COMMAND: &str = "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"get apparmor_parser version\": executable file not found in $PATH";

/// A plain pod has been asking for a sandbox for so long.
pub fn wait(world: &mut World, seconds: i64) -> &mut Pod {
    let (asked, bound) = (world.ago(seconds), world.tick_ago(seconds as u64));
    let progress = Progress {
        pod: "shop/web".into(),
        uid: "u".into(),
        has_directory: true,
        sandbox_asked: asked,
        ..Progress::default()
    };
    value(&mut world.facts.starts).pods.push(progress);
    let request = Some(Request { bound, demands: Demands::Plain, ..Request::default() });
    world.pods().push(Pod { namespace: "shop".into(), name: "web".into(), uid: "u".into(), request, ..Pod::default() });
    world.pods().last_mut().unwrap()
}

fn request(world: &mut World) -> &mut Request {
    world.pods()[1].request.as_mut().unwrap()
}

fn progress(world: &mut World) -> &mut Progress {
    &mut value(&mut world.facts.starts).pods[0]
}

fn log(world: &mut World, step: Step, seconds: i64, text: &str) {
    let (first, last) = (world.ago(seconds).unwrap(), world.ago(2).unwrap());
    value(&mut world.facts.pod_errors).push(PodError {
        uid: "u".into(),
        pod: "shop/web".into(),
        step,
        text: text.into(),
        previous: None,
        first,
        last,
    });
}

fn fail_sandbox(world: &mut World, seconds: i64, text: &str) {
    wait(world, seconds);
    log(world, Step::Sandbox, seconds, text);
}

fn fail_container(world: &mut World, seconds: i64, text: &str) {
    wait(world, seconds);
    let asked = world.ago(seconds).unwrap();
    progress(world).has_sandbox = true;
    progress(world).containers.push(Creation { name: "c".into(), asked, is_under_way: false, image_runs: true });
    request(world).containers.push(Unstarted { name: "c".into(), is_plain: true, ..Unstarted::default() });
    log(world, Step::Container("c".into()), seconds, text);
}

fn fail_container_after(world: &mut World, previous: &str, text: &str) {
    fail_container(world, 600, text);
    value(&mut world.facts.pod_errors)[0].previous = Some(previous.into());
}

fn succeed(world: &mut World, ago: i64) {
    value(&mut world.facts.starts).successes.pod_network = world.ago(ago);
}

fn burst(world: &mut World, seconds: i64, cpu_stalled: f32) {
    for _ in 0..3 {
        wait(world, seconds);
    }
    value(&mut world.facts.resources).cpu_stalled = Some(cpu_stalled);
}

fn drain(world: &mut World) {
    world.pass(1);
    world.pods().truncate(1);
    value(&mut world.facts.starts).pods.clear();
}

fn run_canary(world: &mut World, reached: Kind, outcome: CanaryOutcome) {
    world.pass(1);
    world.facts.canary = Some(Canary { began: world.now.wall, ended: world.now.tick, reached, outcome, traffic: None });
}

const FAILS: &str = "pods.start fail SandboxFailing";
const WARNS: &str = "pods.start warn SandboxFailing";
const UNPROVEN: &str = "pods.start warn StartsUnproven";
const WELL: &str = "no pod is stuck";

#[test]
#[rustfmt::skip]
fn one_plain_pod_without_a_sandbox_fails_the_node_in_time() {
    expect(&[
        (|w| fail_sandbox(w, 15, NO_ADDRESS), FAILS, r#""quotes":["no IP addresses available in range set"]"#),
        (|w| fail_sandbox(w, 45, "something new"), FAILS, "does not know the cause"),
        (|w| { wait(w, 70); }, FAILS, "a call to the runtime hangs"),
        (|w| { wait(w, 70); lose(&mut w.facts.pod_errors, ErrorKind::Timeout) }, FAILS, "the kubelet's log could not be read"),
        (|w| { wait(w, 70); *progress(w) = Progress { uid: "u".into(), ..Progress::default() } }, "pods.start fail PodsNotTakenUp", "the kubelet does not start new pods"),
        (|w| { fail_sandbox(w, 45, "x"); value(&mut w.facts.network).cni.plugins[0].found = None }, "network.cni fail CniPluginMissing, pods.start < network.cni", "Install bridge"),
        (|w| { fail_sandbox(w, 45, "x"); value(&mut w.facts.starts).successes.host_network = w.ago(1) }, FAILS, "on the pod network"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_that_had_a_say_or_is_alone_never_fails_the_node() {
    expect(&[
        (|w| { fail_sandbox(w, 600, "x"); request(w).demands = Demands::Special }, "", WELL),
        (|w| { fail_sandbox(w, 600, NO_ADDRESS); request(w).demands = Demands::Special }, "", WELL),
        (|w| { fail_sandbox(w, 600, "x"); request(w).demands = Demands::Unknown }, WARNS, "some pods"),
        (|w| { fail_sandbox(w, 600, "x"); succeed(w, 100) }, WARNS, "some pods"),
        (|w| { fail_sandbox(w, 600, NO_ADDRESS); succeed(w, 1) }, "", WELL),
        // It waits for a volume, or for its image.
        (|w| { wait(w, 600); progress(w).sandbox_asked = None }, "", WELL),
        (|w| { wait(w, 600); progress(w).has_sandbox = true; request(w).containers.push(Unstarted::default()) }, "", WELL),
        // One that began before it has only just finished.
        (|w| { w.pass(1); wait(w, 100); succeed(w, 101) }, "", WELL),
        (|w| { w.pass(1); wait(w, 100); succeed(w, 101); w.pass(70) }, FAILS, "hangs"),
        (|w| burst(w, 240, 90.0), FAILS, "hangs"),
        (|w| burst(w, 70, 10.0), FAILS, "hangs"),
        (|w| { wait(w, 5); lose(&mut w.facts.starts, ErrorKind::Timeout) }, "", WELL),
        (|w| { wait(w, 600); w.unit(CONTAINERD).started = w.tick_ago(20) }, "", WELL),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_containers_error_counts_only_at_a_step_of_the_nodes() {
    expect(&[
        (|w| fail_container(w, 5, NO_PARSER), "pods.start fail ContainerFailing", "AppArmor"),
        (|w| { fail_container(w, 600, DEAD_SANDBOX); request(w).containers[0].is_plain = false }, "pods.start warn ContainerFailing", "some pods"),
        (|w| fail_container(w, 600, NO_COMMAND), "", WELL),
        (|w| fail_container_after(w, NO_COMMAND, DEAD_SANDBOX), "", WELL),
        (|w| fail_container_after(w, NO_COMMAND, "unable to apply cgroup configuration: timeout"), "", WELL),
        (|w| fail_container_after(w, DEAD_SANDBOX, DEAD_SANDBOX), "pods.start fail ContainerFailing", "pause program ends"),
        (|w| fail_container(w, 600, "OCI runtime create failed: the path `/etc/hosts` exists but it is not executable: Operation not permitted"), "", WELL),
        (|w| fail_container(w, 600, "OCI runtime create failed: open executable: Permission denied"), "", WELL),
        (|w| fail_container(w, 600, "OCI runtime create failed: the path `/bin` is not a regular file: Operation not permitted"), "", WELL),
        (|w| fail_container(w, 600, "OCI runtime create failed: cannot find `` in $PATH: No such file or directory"), "", WELL),
        (|w| fail_container(w, 600, "OCI runtime create failed: open `/root/app`: Permission denied: unknown"), "", WELL),
        (|w| fail_container(w, 600, "OCI runtime create failed: cannot open `/loop`: Too many levels of symbolic links"), "", WELL),
        (|w| { fail_container(w, 600, "error mounting x: apparmor_parser"); request(w).containers[0].is_plain = false }, "pods.start warn ContainerFailing", "some pods"),
        (|w| { fail_container(w, 600, "bad layer"); progress(w).containers[0].image_runs = false }, "pods.start warn ContainerFailing", "some pods"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_failure_outlasts_its_pod_until_something_starts() {
    expect(&[
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w) }, UNPROVEN, "no IP addresses"),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); succeed(w, 0) }, "", WELL),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); w.pass(86_400) }, "", WELL),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); run_canary(w, Kind::Container, CanaryOutcome::Started) }, "", "a canary pod has started"),
        (|w| { fail_sandbox(w, 15, NO_ADDRESS); drain(w); run_canary(w, Kind::HostNetworkSandbox, CanaryOutcome::Started) }, UNPROVEN, "no IP addresses"),
        (|w| { w.stop(KUBELET, "inactive", "dead"); run_canary(w, Kind::HostNetworkSandbox, CanaryOutcome::Failed("no runc".into())) },
         "kubelet.unit fail Stopped, kubelet.healthz < kubelet.unit, pods.start fail SandboxFailing, node.ready < kubelet.unit", "no runc"),
        (|w| run_canary(w, Kind::PodNetworkSandbox, CanaryOutcome::TimedOut), FAILS, "a canary has failed"),
        (|w| { run_canary(w, Kind::PodNetworkSandbox, CanaryOutcome::TimedOut); w.pass(600) }, UNPROVEN, "check --canary"),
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
fn a_stuck_teardown_and_the_nodes_own_pull_errors_warn() {
    fn pull(world: &mut World, failures: &[(&str, &str)]) {
        wait(world, 1);
        let unstarted = |(image, error): &(&str, &str)| Unstarted { image: (*image).into(), pull_error: Some((*error).into()), ..Unstarted::default() };
        request(world).containers = failures.iter().map(unstarted).collect();
    }
    const NO_DNS: &str = "failed to do request: dial tcp: lookup x: no such host";
    expect(&[
        (|w| { let due = w.tick_ago(44); wait(w, 1).stop_by = Some(due) }, "", "no pod is stuck terminating"),
        (|w| { let due = w.tick_ago(45); wait(w, 1).stop_by = Some(due); log(w, Step::Teardown, 9, "busy") }, "pods.teardown warn StuckTerminating", "busy"),
        (|w| pull(w, &[("a.io/x", NO_DNS), ("x", NO_DNS)]), "pods.pulls warn PullsFailing", "cannot resolve DNS names"),
        (|w| pull(w, &[("a.io/x", NO_DNS), ("a.io/y", NO_DNS)]), "", "one registry only"),
        (|w| pull(w, &[("a.io/x", NO_DNS), ("x", "failed to pull: not found")]), "", "no image pull fails"),
    ]);
}
