//! Pods that do not start, the programs that start them, and the canary.

use std::process::Stdio;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::fake::{Node, list};
use crate::program::{command, eventually};

const MANIFESTS: &str = "/etc/kubernetes/manifests";

/// A pod has waited for a minute, and the kubelet's JSON log has two of its errors before `noise` other lines.
fn fail_a_pod(node: &Node, noise: usize) {
    let then = Timestamp::now() - SignedDuration::from_secs(60);
    let pod = json!({"metadata": {"namespace": "shop", "name": "web", "uid": "u1", "creationTimestamp": then},
        "spec": {"containers": [{"name": "c", "image": "x"}]}, "status": {"phase": "Pending"}});
    node.api.answer("/api/v1/pods", 200, list(&[pod]));
    let error = r#"failed to "CreatePodSandbox" for "web_shop(u1)" with CreatePodSandboxError: "rpc error: code = Unknown desc = a new fault, token=s3cret""#;
    let message = json!({"msg": "Error syncing pod, skipping", "err": error, "pod": {"namespace": "shop", "name": "web"}, "podUID": "u1"});
    let entry = |message: &str, seconds: u64| {
        let then = then + std::time::Duration::from_secs(seconds);
        format!(
            "{}\n",
            json!({"__REALTIME_TIMESTAMP": then.as_microsecond().to_string(), "_SYSTEMD_INVOCATION_ID": "abcd", "MESSAGE": message})
        )
    };
    node.host.write(
        "/journal",
        &([0, 12].map(|at| entry(&message.to_string(), at)).concat() + &entry("noise", 13).repeat(noise)),
    );
    node.host.program("/usr/bin/journalctl", &format!("exec /bin/cat {}", node.host.path("/journal").display()));
}

fn canaries(node: &Node) -> Vec<String> {
    let names = std::fs::read_dir(node.host.path(MANIFESTS))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("nodeready-canary-")).collect()
}

#[test]
fn check_finds_a_stuck_pod_in_a_flooded_log_and_its_recording_does_too() {
    let node = Node::healthy();
    fail_a_pod(&node, 200_000);
    let file = node.host.path("/recording.json").display().to_string();
    for arguments in [["check", "--record", &file, "-o", "json"], ["check", "--from", &file, "-o", "json"]] {
        let outcome = node.host.run(&arguments);
        outcome.report().says("pods.start fail SandboxFailing", "\"a new fault, token=");
        assert!(!outcome.out.contains("s3cret"));
    }
}

#[test]
fn a_failure_outlasts_its_pod_and_a_restart_of_the_daemon_but_not_a_reboot() {
    let node = Node::healthy();
    fail_a_pod(&node, 0);
    let mut daemon = node.host.serve();
    eventually("it is stored", || node.host.path("/state.json").exists());
    daemon.stop();
    node.api.answer("/api/v1/pods", 200, list(&[]));
    node.host.serve_until_ready().report("").says("pods.start warn StartsUnproven", "get no sandbox");
    node.host.check().says("pods.start warn StartsUnproven", "a new fault");

    let mut stored: serde_json::Value =
        serde_json::from_str(&std::fs::read_to_string(node.host.path("/state.json")).unwrap()).unwrap();
    assert!(stored["format"] == 1 && !stored.to_string().contains("s3cret"));
    stored["boot"] = "another".into();
    node.host.write("/state.json", &stored.to_string());
    node.host.check().says("", "no pod is stuck");
}

#[test]
fn pods_says_whose_fault_it_is_with_a_daemon_and_without() {
    let node = Node::healthy();
    let none = node.host.run(&["pods"]);
    assert_eq!((none.code, none.out.as_str()), (0, "no pod waits to start on n1\n"));
    fail_a_pod(&node, 0);
    let says_so = || {
        let (text, json) = (node.host.run(&["pods"]), node.host.run(&["pods", "shop/web", "-o", "json"]));
        assert!(text.code == 1 && text.out.starts_with("shop/web: the node's fault (pods.start): "), "{}", text.out);
        let pod = &json.report().0["pods"][0];
        assert_eq!([&pod["pod"], &pod["step"], &pod["fault"]], ["shop/web", "sandbox", "node"]);
        assert!(!(text.out + &json.out).contains("s3cret"));
        let other = node.host.run(&["pods", "shop/other"]);
        assert!(other.code == 0 && other.out.contains("does not wait"), "{}", other.out);
    };
    says_so();
    let daemon = node.host.serve();
    eventually("it is listed", || daemon.get("/v1/pods").body.contains(r#""fault": "node""#));
    says_so();
    let one = daemon.get("/v1/pods/shop/web").body;
    assert!(one.contains("shop/web") && !one.contains("a new fault"), "{one}");
    assert_eq!(daemon.get("/v1/pods/shop/a%20b").code, 400);
    assert_eq!(node.host.run(&["pods", "a/b/c"]).code, 2);
}

#[test]
fn pods_that_cannot_be_listed_are_no_empty_list() {
    let node = Node::healthy();
    node.api.answer("/api/v1/pods", 403, "forbidden");
    let outcome = node.host.run(&["pods"]);
    assert_eq!((outcome.code, outcome.out.as_str()), (3, ""), "{}", outcome.err);
    assert_eq!(node.host.serve().get("/v1/pods").code, 503);
}

#[test]
fn only_a_loaders_error_or_a_clear_refusal_makes_a_program_broken() {
    let node = Node::healthy();
    node.host.program("/usr/bin/runc", "echo 'runc: error while loading shared libraries: libx.so.3: cannot open shared object file: No such file' >&2; exit 127");
    node.host.check().says("runtime.programs fail ProgramBroken", "libx.so.3");
    node.host.program("/usr/bin/runc", "echo 'operation not permitted' >&2; exit 1");
    node.host.check().says("", "/usr/bin/runc is unverified");

    node.host.write("/etc/cni/net.d/10-a.conf", r#"{"cniVersion": "1.1.0", "type": "ptp"}"#);
    let knows =
        |version: &str| format!(r#"[ "$CNI_COMMAND" = VERSION ] && echo '{{"supportedVersions": ["{version}"]}}'"#);
    node.host.program("/opt/cni/bin/ptp", &knows("1.0.0"));
    node.host.check().says("network.plugins fail CniVersionUnsupported", "Set cniVersion to 1.0.0");
    node.host.program("/opt/cni/bin/ptp", &knows("1.1.0"));
    node.host.check().says("", "the CNI plugins start");
    for endless in ["exec /bin/sleep 60", "exec /usr/bin/yes"] {
        node.host.program("/opt/cni/bin/ptp", endless);
        node.host.check().says("", "ptp is unverified");
    }
    std::fs::write(node.host.path("/opt/cni/bin/ptp"), "<html>404</html>").unwrap();
    node.host.check().says("network.plugins fail ProgramBroken", "neither a program nor a script");
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn the_daemon_starts_a_canary_for_a_stuck_pod_and_removes_it() {
        let node = Node::healthy();
        node.host.remove("/conf.d/00-canary.toml");
        fail_a_pod(&node, 0);
        let daemon = node.host.serve();
        eventually("it has a manifest", || !canaries(&node).is_empty());
        // A pod that is slow starts a canary even before its error has been read.
        eventually("it has the error", || daemon.report("").troubles() == "pods.start warn SandboxFailing");
        daemon.report("").says("pods.start warn SandboxFailing", "not yet known");
        node.cri.run_pod(&canaries(&node)[0].replace(".json", "-n1"));
        eventually("it is removed", || canaries(&node).is_empty());
        eventually("the pod is blamed", || daemon.get("/v1/pods").body.contains(r#""fault": "pod""#));
        daemon.report("").says("", "a canary pod has started");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_daemon_that_stops_takes_its_canary_along() {
        let node = Node::healthy();
        node.host.remove("/conf.d/00-canary.toml");
        fail_a_pod(&node, 0);
        let mut daemon = node.host.serve();
        eventually("it has a manifest", || !canaries(&node).is_empty());
        daemon.stop();
        assert_eq!(canaries(&node), [""; 0]);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_canary_leaves_no_manifest_however_it_ends() {
        let node = Node::healthy();
        let start = || {
            let child =
                command(&["check", "--canary", "--config", &node.host.config]).stdout(Stdio::piped()).spawn().unwrap();
            eventually("it has a manifest", || !canaries(&node).is_empty());
            child
        };
        let mut interrupted = start();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(interrupted.id() as i32), nix::sys::signal::SIGINT).unwrap();
        assert_eq!((interrupted.wait().unwrap().code(), canaries(&node).len()), (Some(3), 0));

        let late = node.host.run(&["wait", "--canary", "--timeout", "6s"]);
        assert!(
            late.code == 1 && !late.out.starts_with("ready") && canaries(&node).is_empty(),
            "{}{}",
            late.out,
            late.err
        );

        let mut killed = start();
        killed.kill().and_then(|()| killed.wait()).unwrap();
        let daemon = node.host.serve_until_ready();
        eventually("the daemon removes what is left", || canaries(&node).is_empty());

        let passing = start();
        node.cri.run_pod(&canaries(&node)[0].replace(".json", "-n1"));
        assert!(passing.wait_with_output().unwrap().status.success() && canaries(&node).is_empty());
        daemon.report("?fresh").says("", "a canary pod has started");

        node.configure_kubelet(node.healthz.port, "maxPods: 4");
        let refused = node.host.run(&["check", "--canary"]);
        assert!(refused.code == 3 && refused.err.contains("could evict"), "{}", refused.err);
    }
}
