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

mod second {
    use serde_json::{Value, json};

    use crate::fake::{Directory, Node};
    use crate::program::run;

    const SECOND: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/dfee7b0");
    const FAILURE: &str = "20270101T072125Z-pods.start.json.gz";

    fn read(name: &str) -> String {
        std::fs::read_to_string(format!("{SECOND}/{name}")).unwrap()
    }

    /// The file as if it were from this boot, with each of `ticks` set to now.
    fn of_this_boot(name: &str, ticks: &[&str]) -> String {
        let mut stored: Value = serde_json::from_str(&read(name)).unwrap();
        stored["boot"] = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim().into();
        let now = std::time::Duration::from(nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC).unwrap());
        ticks.iter().for_each(|tick| *stored.pointer_mut(tick).unwrap() = json!(now.as_micros()));
        stored.to_string()
    }

    #[test]
    fn recordings_and_a_bundle_show_the_troubles_that_they_showed() {
        let replay = |name: &str| run(&["check", "--from", &format!("{SECOND}/{name}"), "--output", "json"]).report();
        replay("healthy.json").says("", "answers to the kubelet's credentials");
        // It has one pod's error, and no canary that would decide.
        let troubles = "pods.start warn ContainerFailing, custom.driver warn LogMatched";
        replay(&format!("failures/{FAILURE}")).says(troubles, "disk swap");
        replay("bundle.tar.gz").says("kubelet.unit fail Stopped", "kubelet.service is stopped");
    }

    #[test]
    fn the_history_keeps_each_entry_and_recording_when_more_are_added() {
        let (node, stored) = (Node::healthy(), read("history.jsonl"));
        node.host.write("/var/lib/nodeready/history.jsonl", &stored);
        let files = std::fs::read_dir(format!("{SECOND}/failures")).unwrap().map(|entry| entry.unwrap());
        for file in files {
            let copy = node.host.path(&format!("/var/lib/nodeready/failures/{}", file.file_name().display()));
            std::fs::copy(file.path(), copy).unwrap();
        }
        let history = || node.host.run(&["history", "--output", "json"]).report().0;
        let old = history();
        assert_eq!(["changes", "starts", "recordings"].map(|list| old[list].as_array().unwrap().len()), [36, 1, 5]);
        let text = node.host.run(&["history", "--all"]).out;
        assert!(["swap trial", "disk swap", "every check that counts"].iter().all(|it| text.contains(it)), "{text}");

        let mut daemon = node.host.serve_until_ready();
        node.bus.set("kubelet", "inactive", "dead");
        crate::program::eventually("a failure is recorded", || history()["recordings"] != old["recordings"]);
        daemon.stop();
        for list in ["changes", "recordings"] {
            let new = history();
            assert!(old[list].as_array().unwrap().iter().all(|it| new[list].as_array().unwrap().contains(it)), "{new}");
        }
        assert!(node.host.path(&format!("/var/lib/nodeready/failures/{FAILURE}")).exists());
    }

    #[test]
    fn silences_stay_in_force() {
        let host = Directory::bare();
        let tomorrow = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24)).to_string();
        host.write("/var/lib/nodeready/silences.json", &read("silences.json").replace("2027-01-31", &tomorrow[..10]));
        let report = host.check().0;
        assert_eq!(
            [&report["silences"][0]["covers"], &report["maintenance"]["why"]],
            ["host.swap/SwapOn", "disk swap"]
        );
    }

    #[test]
    fn what_outlasts_a_restart_outlasts_the_upgrade() {
        let node = Node::healthy();
        node.host.write("/conf.d/released.toml", &read("config.toml"));
        node.host.write("/state.json", &of_this_boot("state.json", &["/value/failure/seen"]));
        let event = ["/value/kernel/events/0/first", "/value/kernel/events/0/last"];
        node.host.write("/kernel.json", &of_this_boot("kernel.json", &event));
        node.host.write("/log-driver.json", &of_this_boot("log-driver.json", &["/value/matches/times/0"]));
        let report = node.host.check();
        report.says("pods.start warn StartsUnproven, custom.driver warn LogMatched", "/usr/local/bin/gpu-hook");
        assert!(report.0.to_string().contains("widget: reset"));
        assert!(node.host.run(&["check", "--record", "-"]).out.contains("critical medium error, dev sda, sector 4660"));
    }
}
