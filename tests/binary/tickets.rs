//! What a support engineer works with: dates, versions, history, `diff` and many recordings at once.

use serde_json::{Value, json};

use crate::fake::Node;
use crate::program::{eventually, run};

fn record(node: &Node, name: &str) -> String {
    let file = node.host.path(name).to_str().unwrap().to_owned();
    node.host.run(&["check", "--record", &file]);
    file
}

fn recording(name: &str) -> String {
    format!("tests/recordings/{name}.json")
}

#[test]
fn a_report_says_when_it_was_taken_and_on_what() {
    let node = Node::healthy();
    node.host.write("/etc/os-release", "NAME=x\r\nPRETTY_NAME=\"Some Linux 9 (\\\"a\\\")\"\r\n");
    node.host.write("/proc/sys/kernel/osrelease", "6.1.0\n");
    node.etcd.answer("/v3/maintenance/status", 200, json!({"version": "3.5.9", "dbSize": "20", "dbSizeInUse": "10"}));
    let (began, file) = (jiff::Timestamp::now().as_second(), record(&node, "/a.json"));
    let report = run(&["check", "--from", &file, "--output", "json"]).report().0;
    let system = &report["system"];
    assert!(report["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second() >= began);
    let versions = ["os", "kernel", "etcd", "nodeready"].map(|name| system[name].as_str());
    assert_eq!(versions, ["Some Linux 9 (\"a\")", "6.1.0", "3.5.9", env!("CARGO_PKG_VERSION")].map(Some));
    assert!(
        system["kubelet"].is_string() && system["runtime"].is_string() && system["uptime_seconds"].is_u64(),
        "{system}"
    );
}

#[test]
fn history_and_a_recording_have_the_onset_that_the_daemon_saw() {
    let node = Node::healthy();
    assert_eq!(node.host.run(&["history"]).code, 3);
    let daemon = node.host.serve_until_ready();
    node.host.remove("/opt/cni/bin/ptp");
    let seen = daemon.report("?fresh").check("network.cni").clone();
    eventually("the clock has moved on", || {
        jiff::Timestamp::now().as_second()
            > seen["since"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
    });

    let replayed = run(&["check", "--from", &record(&node, "/a.json"), "--output", "json"]).report();
    assert_eq!(
        (&replayed.check("network.cni")["since"], &replayed.check("network.cni")["since_known"]),
        (&seen["since"], &json!(true))
    );
    let history = node.host.run(&["history"]).out;
    assert!(
        history
            .lines()
            .rfind(|line| !line.contains("to see this moment"))
            .unwrap()
            .contains(" UTC  not ready  network.cni (pass -> fail): "),
        "{history}"
    );
    assert!(!history.contains("unknown -> pass"), "{history}");
    drop(daemon);
    assert!(node.host.run(&["check"]).out.contains("  when: start unknown\n"));
}

#[test]
fn diff_shows_what_changed_and_nothing_else() {
    let node = Node::healthy();
    let (good, same) = (record(&node, "/a.json"), record(&node, "/b.json"));
    let outcome = run(&["diff", &good, &same]);
    assert_eq!((outcome.code, outcome.out.as_str()), (0, ""));

    node.configure_kubelet(
        node.healthz.port,
        "maxPods: 20\nstaticPodURLHeader: {Authorization: [s3cret]}\nproviderID: s3cret",
    );
    node.host.remove("/opt/cni/bin/ptp");
    let outcome = run(&["diff", &good, &record(&node, "/c.json")]);
    assert!(outcome.code == 1 && !outcome.out.contains("s3cret"));
    for words in [
        "network.cni\n    - pass\n    + fail (CniPluginMissing)",
        "kubelet maxPods\n    - 110\n    + 20\n",
        "providerID\n    - not set\n    + set\n",
    ] {
        assert!(outcome.out.contains(words), "{}", outcome.out);
    }
    run(&["diff", &good, "Cargo.toml"]).is_one_error("Cargo.toml: not a recording");
}

#[test]
fn among_many_recordings_the_odd_setting_is_the_first_line() {
    let node = Node::healthy();
    let (sysctl, mirror) = ("/proc/sys/vm/max_map_count", "/etc/containerd/certs.d/docker.io/hosts.toml");
    let change = |limit: &str, host: &str, memory: &str| {
        node.host.write(sysctl, limit);
        node.host.write(mirror, &format!("[host.'https://{host}']"));
        node.configure_kubelet(node.healthz.port, &format!("kubeReserved: {{memory: {memory}}}"));
    };
    change("1", "a", "1Mi");
    let usual = record(&node, "/usual.json");
    for (limit, host, memory, first) in [
        ("2", "a", "1Mi", "sysctl vm.max_map_count: 3 have 1; n1 has 2"),
        ("1", "b", "1Mi", "mirror docker.io: 3 have https://a:443; n1 has https://b:443"),
        ("1", "a", "2Mi", r#"kubelet kubeReserved: 3 have {"memory":"1Mi"}; n1 has {"memory":"2Mi"}"#),
    ] {
        change(limit, host, memory);
        let outcome = run(&["diff", &record(&node, "/odd.json"), &usual, &usual, &usual]);
        assert_eq!((outcome.code, outcome.out.lines().next(), outcome.out.lines().count()), (1, Some(first), 2));
    }
    assert_eq!(run(&["diff", &usual, &usual, &usual]).code, 0);
    let outcome = run(&["diff", &usual, "Cargo.toml", &usual]);
    assert!(outcome.code == 2 && outcome.err.contains("Cargo.toml") && outcome.out.contains(": 2 control-plane"));
}

#[test]
fn a_baseline_that_is_none_is_one_error() {
    run(&["wait", "--baseline", "Cargo.toml"]).is_one_error("Cargo.toml: not a recording");
}

#[test]
fn two_healthy_recordings_of_the_real_node_do_not_differ() {
    let outcome = run(&["diff", &recording("healthy-worker"), &recording("runtime-config-edited-harmlessly")]);
    assert_eq!((outcome.code, outcome.out.as_str()), (0, ""));
}

#[test]
fn several_recordings_are_grouped_by_cause() {
    let files = ["healthy-worker", "two-faults", "kubelet-removed-flag"].map(recording);
    let arguments = [&["check", "--from"][..], &files.each_ref().map(String::as_str)].concat();
    let outcome = run(&arguments);
    let heads: Vec<&str> = outcome.out.lines().filter(|line| line.ends_with(" files")).collect();
    let expected = [
        "not ready: kubelet.unit (UnknownFlag): 2 of 3 files",
        "not ready: network.forwarding (ForwardingOff): 1 of 3 files",
        "ready: 1 of 3 files",
    ];
    assert_eq!((outcome.code, heads), (1, expected.to_vec()));

    let with_damaged = run(&[&arguments[..], &["Cargo.toml", "--output", "json"]].concat());
    let grouped: Value = serde_json::from_str(&with_damaged.out).unwrap();
    with_damaged.is_one_error("Cargo.toml");
    assert_eq!(
        (&grouped["groups"][0]["files"], &grouped["reports"][0]["report"]["ready"]),
        (&json!(files[1..]), &json!(true))
    );
}

#[test]
fn an_edit_of_containerds_config_warns_before_its_restart() {
    let node = Node::healthy();
    node.bus.containerd_started.store(1, std::sync::atomic::Ordering::Relaxed);
    let runc = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]\n";
    for (config, troubles, words) in [
        (format!("{runc}systemdCgroup = true"), "", "no edit that would break"),
        (format!("{runc}SystemdCgroup = false"), "runtime.config warn NextStartFails", "cgroupfs"),
        (
            format!("{runc}SystemdCgroup = true\nBinaryName = '/opt/crun'"),
            "runtime.config warn NextStartFails",
            "/opt/crun does not exist",
        ),
        (
            format!("imports = ['gone.toml']\n{runc}SystemdCgroup = true"),
            "runtime.config warn NextStartFails",
            "/etc/containerd/gone.toml",
        ),
        (format!("{runc}SystemdCgroup = yes"), "runtime.config warn NextStartFails", "not valid TOML at line 3"),
    ] {
        node.host.write("/etc/containerd/config.toml", &config);
        node.host.check().says(troubles, words);
    }
}
