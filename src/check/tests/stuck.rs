//! Ways to give a world pods that do not start, and canaries.

use super::*;
use crate::facts::cluster::Pod;
use crate::facts::starts::*;

pub const NO_ADDRESS: &str = "rpc error: code = Unknown desc = failed to setup network for sandbox \"ab\": no IP addresses available in range set";
pub const NO_PARSER: &str = "failed to create containerd container: get apparmor_parser version: exec: \"apparmor_parser\": executable file not found in $PATH";
pub const NO_COMMAND: &str = "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"get apparmor_parser version\": executable file not found in $PATH";

/// Without this no canary can run, so the pods stand in.
pub fn allow_canary(world: &mut World) {
    world.facts.has_root_daemon = true;
    world.layout().kubelet.manifest_directory = Some("/manifests".into());
}

/// One more plain pod has been asking for a sandbox for so long. The functions below change the last such pod.
pub fn wait(world: &mut World, seconds: i64) -> &mut Pod {
    let (asked, bound, number) = (world.ago(seconds), world.tick_ago(seconds as u64), world.pods().len());
    let (name, uid) = (format!("web-{number}"), format!("u{number}"));
    let full_name = format!("shop/{name}");
    let progress =
        Progress { pod: full_name, uid: uid.clone(), has_directory: true, sandbox_asked: asked, ..Progress::default() };
    value(&mut world.facts.starts).pods.push(progress);
    let request = Some(Request { bound, sandbox: SandboxSpec::Plain, ..Request::default() });
    world.pods().push(Pod { namespace: "shop".into(), name, uid, request, ..Pod::default() });
    pod(world)
}

pub fn pod(world: &mut World) -> &mut Pod {
    world.pods().last_mut().unwrap()
}

pub fn request(world: &mut World) -> &mut Request {
    pod(world).request.as_mut().unwrap()
}

pub fn progress(world: &mut World) -> &mut Progress {
    value(&mut world.facts.starts).pods.last_mut().unwrap()
}

/// It has failed `seconds` ago and 2 s ago, which is once if those are the same.
pub fn log(world: &mut World, action: Action, seconds: i64, text: &str) {
    let (first, last, uid) = (world.ago(seconds).unwrap(), world.ago(2).unwrap(), pod(world).uid.clone());
    let error = PodError { uid, pod: pod(world).full_name(), action, text: text.into(), first, last };
    value(&mut world.facts.pod_errors).push(error);
}

pub fn fail_sandbox(world: &mut World, seconds: i64, text: &str) {
    wait(world, seconds);
    log(world, Action::Sandbox, seconds, text);
}

pub fn fail_volume(world: &mut World, action: Action, text: &str) {
    wait(world, 20);
    progress(world).sandbox_asked = None;
    log(world, action, 20, text);
}

pub fn fail_container(world: &mut World, seconds: i64, text: &str) {
    await_image(world, seconds);
    let asked = world.ago(seconds).unwrap();
    progress(world).containers.push(Creation { name: "c".into(), asked, is_under_way: false });
    log(world, Action::Container("c".into()), seconds, text);
}

pub fn await_image(world: &mut World, seconds: i64) {
    wait(world, seconds);
    progress(world).has_sandbox = true;
    request(world).containers.push(Unstarted { name: "c".into(), ..Unstarted::default() });
}

/// The pod's status gives that reason and message for its container.
pub fn tell(world: &mut World, reason: &str, message: &str) {
    await_image(world, 20);
    let container = serde_json::json!({"name": "c", "waiting": [reason, message]});
    pod(world).containers.push(serde_json::from_value(container).unwrap());
}

pub fn succeed(world: &mut World, ago: i64) {
    value(&mut world.facts.starts).successes.pod_network = world.ago(ago);
}

pub fn drain(world: &mut World) {
    world.pass(1);
    world.pods().truncate(1);
    value(&mut world.facts.starts).pods.clear();
}

pub fn run_canary(world: &mut World, step: Step, outcome: CanaryOutcome) -> &mut Canary {
    world.pass(1);
    let (began, ended, reached) = (world.now.wall, world.now.tick, step.kind(false));
    world.facts.canary.insert(Canary { began, ended, reached, step: Some(step), outcome, traffic: None })
}

pub fn start_canary(world: &mut World) -> &mut Canary {
    run_canary(world, Step::Container, CanaryOutcome::Started)
}

pub fn fail_canary(world: &mut World, step: Step, error: &str) {
    run_canary(world, step, CanaryOutcome::Failed(error.into()));
}
