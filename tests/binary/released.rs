//! What users stored with a release opens whole in every later one. The samples in `tests/released` never change.

use std::process::Command;

use crate::fake::Directory;
use crate::program::{Report, run};

const FIRST: &str = "tests/released/12ca86e";

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{}/{FIRST}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn replay(name: &str) -> Report {
    run(&["check", "--from", &format!("{FIRST}/{name}"), "--output", "json"]).report()
}

#[test]
fn recordings_give_the_verdicts_that_they_gave() {
    for (name, troubles, words) in [
        ("healthy", "", "etcd at https://"),
        (
            "two-faults",
            "kubelet.unit fail UnknownFlag, network.forwarding fail ForwardingOff",
            "kubelet.service exits because the kubelet has no f",
        ),
        ("etcd-no-quorum", "etcd.health fail NoQuorum", "etcd at https://127.0.0.1:2379 has no leader or ca"),
        ("log-filesystem-frozen", "host.filesystem fail FilesystemHung", "/var/log/pods does not answer"),
        ("pod-addresses-leaked", "network.addresses fail AddressesExhausted", "/var/lib/cni/networks/"),
    ] {
        replay(&format!("{name}.json")).says(troubles, words);
    }
}

#[test]
fn a_bundle_replays_to_the_report_in_it() {
    let mut tar = Command::new("tar");
    tar.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "-xzOf",
        &format!("{FIRST}/bundle.tar.gz"),
        "nodeready/report.json",
    ]);
    let (then, now) = (Report(serde_json::from_slice(&tar.output().unwrap().stdout).unwrap()), replay("bundle.tar.gz"));
    assert_eq!(now.0["causes"], serde_json::json!(["pods.system"]));
    for old in then.checks() {
        let new = now.check(old["id"].as_str().unwrap());
        assert!(["status", "reason", "quotes"].iter().all(|field| old[field] == new[field]), "{old} is now {new}");
    }
}

#[test]
fn a_config_keeps_each_of_its_values() {
    let host = Directory::bare();
    host.write("/conf.d/released.toml", &read("config.toml"));
    let (outcome, stored) = (host.run(&["config"]), read("config.toml").parse::<toml::Table>().unwrap());
    let effective: toml::Table = outcome.out.parse().unwrap_or_else(|_| panic!("{}", outcome.err));
    for (table, key) in
        [("http", "listen"), ("http", "remote-detail"), ("pods", "require"), ("pods", "ignore"), ("taints", "fail")]
    {
        assert_eq!(effective[table][key], stored[table][key]);
    }
    assert_eq!(effective["checks"]["host"]["swap"], stored["checks"]["host.swap"]);
    let [effective, stored] = [&effective, &stored].map(|config| config["check"].as_array().unwrap());
    assert!(stored.len() == 4 && stored.iter().all(|check| effective.contains(check)), "{effective:?}");
}

#[test]
fn a_gates_drop_in_is_listed_and_its_line_runs() {
    let (host, drop_in) = (Directory::bare(), read("zz-nodeready-gate.conf"));
    host.write("/etc/systemd/system/kubelet.service.d/zz-nodeready-gate.conf", &drop_in);
    let listed = "kubelet.service waits while the runtime stage has a fault that would stop it, for 420 s at most\n";
    assert_eq!(host.run(&["gate", "list"]).out, listed);
    let line = drop_in.lines().find_map(|line| line.strip_prefix("ExecStartPre=-+/usr/bin/nodeready ")).unwrap();
    host.configure("checks.runtime.cri = 'off'");
    let outcome = host.run(&line.replace("%n", "kubelet.service").split(' ').collect::<Vec<_>>());
    assert_eq!((outcome.code, outcome.out.as_str()), (0, "kubelet.service may start: nothing is in its way\n"));
}

#[test]
fn the_operators_checks_in_a_recording_keep_their_outcomes() {
    let report = replay("own-checks.json");
    let own = ["gone", "here", "slow"].map(|name| report.check(&format!("custom.{name}")));
    assert_eq!(own.map(|check| check["reason"].as_str()), [Some("CheckFailed"), None, Some("CheckTimedOut")]);
}

/// dpkg stops an upgrade with a question if both the operator and the package have changed the file.
#[test]
fn the_packaged_config_never_changes() {
    assert_eq!(include_str!("../../packaging/config.toml"), read("conffile.toml"));
}
