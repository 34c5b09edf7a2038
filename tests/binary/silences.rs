//! Silences, maintenance, and the conditions for repairers.

use serde_json::{Value, json};

use crate::fake::{Directory, Node, node_object};
use crate::program::{command, eventually, finish, run};

fn reboot(host: &Directory) {
    host.remove("/silences.json");
    let path = host.path("/var/lib/nodeready/silences.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    stored["boot"] = "another".into();
    // This machine has been up for longer than a silence lasts.
    stored["silences"][0][1]["secs"] = u32::MAX.into();
    host.write("/var/lib/nodeready/silences.json", &stored.to_string());
}

#[test]
fn a_silence_shows_everywhere_outlasts_a_reboot_and_ends() {
    let node = Node::healthy();
    node.host.write("/proc/sys/net/ipv4/ip_forward", "0\n");
    let daemon = node.host.serve();
    assert_eq!(daemon.get("/ready?fresh").code, 503);
    let made =
        node.host.run(&["silence", "network.forwarding/ForwardingOff", "--for", "2h", "--reason", "ticket 12\x1b[2J"]);
    assert!(made.code == 0 && made.err.is_empty() && made.out.ends_with(": ticket 12\n"), "{}{}", made.out, made.err);
    assert_eq!([daemon.get("/ready").code, daemon.get("/ready/network.forwarding").code], [200, 503]);
    assert_eq!(daemon.report("").check("network.forwarding")["silenced"]["why"], "ticket 12");
    assert!(daemon.get("/metrics").body.contains("nodeready_check_silenced{check=\"network.forwarding\"} 1"));
    for output in ["text", "summary"] {
        assert!(node.host.run(&["status", "-o", output]).out.contains("ForwardingOff is silenced until"), "{output}");
    }
    assert_eq!(daemon.request("POST", "/v1/silences", "").code, 404);
    drop(daemon);

    reboot(&node.host);
    let recording = node.host.path("/recording.json").display().to_string();
    assert_eq!(
        [node.host.run(&["check", "--record", &recording]).code, run(&["check", "--from", &recording]).code],
        [0, 0]
    );
    let daemon = node.host.serve_until_ready();
    assert_eq!(node.host.run(&["silence"]).out, made.out);
    node.host.run(&["silence", "network.forwarding/ForwardingOff", "--end"]);
    assert_eq!(daemon.get("/ready").code, 503);
    node.host.run(&["silence", "network.forwarding", "--for", "8s", "--reason", "short"]);
    assert_eq!(daemon.get("/ready").code, 200);
    eventually("it expires", || daemon.get("/ready").code == 503);
    eventually("and is removed", || {
        !std::fs::read_to_string(node.host.path("/var/lib/nodeready/silences.json")).unwrap().contains("short")
    });
}

#[test]
fn a_wrong_silence_is_refused_and_one_that_cannot_be_stored_still_counts() {
    let host = Directory::bare();
    let silence = |name: &str, time: &str| host.run(&["silence", name, "--for", time, "--reason", "a"]);
    silence("host.swop", "1h").is_one_error("the nearest is `host.swap`");
    silence("host.swap/DiskLow", "1h").is_one_error("no check or reason");
    silence("host.swap", "721h").is_one_error("to 720h");
    assert_eq!(host.run(&["silence", "host.swap", "--for", "1h"]).code, 2);
    host.write("/var/lib/nodeready", "no directory");
    let made = silence("host.swap", "1h");
    assert!(made.code == 0 && made.err.contains("a reboot would undo it"), "{}", made.err);
    assert_eq!(host.check().0["silences"][0]["covers"], "host.swap");
    host.write("/silences.json", "{");
    assert!(host.check().0["notices"][0].as_str().unwrap().contains("is damaged"));
}

#[test]
fn in_maintenance_a_fault_gives_no_event_and_no_repair_and_afterwards_both() {
    let node = Node::healthy();
    node.host.configure(
        "publish.node-condition = true\n[[condition]]\ntype = 'NeedsRestart'\nremedies = ['restart']\nafter = '0s'",
    );
    node.api.answer("/api/v1/namespaces/default/events", 201, "{}");
    node.api.echo("/api/v1/nodes/n1/status", |patch| {
        let mut node = node_object(5, json!([]));
        node["status"]["conditions"]
            .as_array_mut()
            .unwrap()
            .extend(patch["status"]["conditions"].as_array().unwrap().clone());
        node
    });
    let written = || {
        let shown = |(_, body): (String, Value)| match &body["status"]["conditions"][0] {
            Value::Null => format!("{} Event", body["type"].as_str().unwrap()),
            it => ["type", "status", "reason"].map(|field| it[field].as_str().unwrap_or("-")).join(" "),
        };
        node.api
            .writes()
            .into_iter()
            .map(shown)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(", ")
    };
    node.host.run(&["maintenance", "--for", "1h", "--reason", "an upgrade"]);
    node.bus.set("containerd", "inactive", "dead");
    let daemon = node.host.serve();
    eventually("both are written", || {
        written() == "NeedsRestart False Maintenance, NodeReadyChecks Unknown Maintenance"
    });
    assert_eq!((daemon.get("/ready").code, node.host.run(&["wait", "--timeout", "1s"]).code), (503, 1));
    assert_eq!(daemon.report("").0["maintenance"]["why"], "an upgrade");

    node.host.run(&["maintenance", "--end"]);
    eventually("all is told", || {
        ["NeedsRestart True Stopped", "NodeReadyChecks False Stopped", "Warning Event"]
            .iter()
            .all(|it| written().contains(it))
    });
    node.host.configure("publish.node-condition = true");
    daemon.reload();
    eventually("one that is no longer configured is removed", || written().contains("NeedsRestart - -"));
}

#[test]
fn each_example_publishes_the_conditions_that_its_repairer_reads() {
    let host = Directory::bare();
    for (config, manifests) in [("conditions.toml", &["cluster-api.yaml", "medik8s.yaml"][..]), ("karpenter.toml", &[])]
    {
        let read = |name: &str| {
            std::fs::read_to_string(format!("{}/packaging/repair/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        host.write("/conf.d/repair.toml", &read(config));
        let effective: toml::Table = host.run(&["config"]).out.parse().unwrap();
        let types: Vec<&str> =
            effective["condition"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap()).collect();
        assert!(
            types.len() >= 2 && manifests.iter().all(|name| types.iter().any(|it| read(name).contains(it))),
            "{types:?}"
        );
    }
}

/// Gives the reasons of those that are left, and what it said on stderr.
fn maintain(host: &Directory, user: &str, arguments: &str) -> (String, String) {
    let arguments =
        [&["maintenance", "--config", &host.config], &arguments.split(' ').collect::<Vec<_>>()[..]].concat();
    let outcome = finish(command(&arguments).env("SUDO_USER", user));
    assert_eq!(outcome.code, 0, "{}", outcome.err);
    let reasons = outcome.out.lines().filter_map(|line| Some(line.rsplit_once(": ")?.1));
    (reasons.collect::<Vec<_>>().join(" "), outcome.err)
}

#[test]
fn a_short_maintenance_and_its_end_leave_somebody_elses_longer_one() {
    let host = Directory::bare();
    let daemon = host.serve();
    assert_eq!(maintain(&host, "root", "--for 8h --reason disk"), ("disk".into(), String::new()));
    for end in ["--end", "--end --reason upgrade"] {
        let (left, said) = maintain(&host, "root", "--for 1h --reason upgrade");
        assert!(left == "disk upgrade" && said.contains("another one stays in force"), "{left}: {said}");
        assert_eq!(daemon.report("").0["maintenance"]["why"], "disk");
        assert_eq!(maintain(&host, "root", end).0, "disk");
    }
    let (left, said) = maintain(&host, "root", "--end --reason upgrade");
    assert!(left == "disk" && said.contains("nothing has ended"), "{left}: {said}");

    maintain(&host, "alice", "--for 9h --reason firmware");
    assert_eq!(maintain(&host, "alice", "--end").0, "disk");
    let (left, said) = maintain(&host, "root", "--for 1h --reason disk");
    assert!(left == "disk" && said.contains("replaces a longer one"), "{left}: {said}");
    assert_eq!(maintain(&host, "alice", "--end").0, "");
    assert_eq!(daemon.report("").0["maintenance"], Value::Null);
}

#[test]
fn writers_at_once_neither_stall_nor_warn() {
    let host = Directory::bare();
    let daemon = host.serve();
    daemon.get("/ready?fresh");
    let checks = ["host.swap", "host.memory", "kubelet.unit", "runtime.unit", "runtime.cri", "node.ready"];
    let silence = |check| host.run(&["silence", check, "--for", "1h", "--reason", "a"]);
    let said: String = std::thread::scope(|threads| {
        checks.map(|check| threads.spawn(move || silence(check).err)).map(|it| it.join().unwrap()).concat()
    });
    assert_eq!((said.as_str(), daemon.report("").0["silences"].as_array().unwrap().len()), ("", checks.len()));
    let [in_force, stored] =
        ["/silences.json", "/var/lib/nodeready/silences.json"].map(|file| std::fs::read(host.path(file)).unwrap());
    assert_eq!(in_force, stored);
}

#[test]
fn the_stored_copy_stands_in_for_a_truncated_file_and_never_for_a_newer_one() {
    let host = Directory::bare();
    maintain(&host, "root", "--for 1h --reason disk");
    host.write("/silences.json", "{\"format\":1,\"bo");
    let daemon = host.serve();
    eventually("it says so", || daemon.has_logged("was damaged"));
    eventually("it is in force", || daemon.report("").0["maintenance"]["why"] == "disk");
    drop(daemon);
    host.write("/silences.json", "");
    let (left, said) = maintain(&host, "root", "--for 1m --reason more");
    assert!(left == "disk more" && said.contains("was damaged"), "{left}: {said}");
    host.write("/silences.json", "{\"format\":2}");
    host.run(&["maintenance", "--end"]).is_one_error("from a newer nodeready");
}

#[test]
fn a_change_removes_a_killed_writers_drafts_and_an_end_that_cannot_be_stored_says_that_it_has_ended() {
    let host = Directory::bare();
    let files =
        ["/silences.json.0badcafe.tmp", "/var/lib/nodeready/silences.json.0badcafe.tmp", "/silences.json.mine.tmp"];
    files.iter().for_each(|file| host.write(file, ""));
    maintain(&host, "root", "--for 1h --reason disk");
    assert_eq!(files.map(|file| host.path(file).exists()), [false, false, true]);
    host.spoil("/var/lib/nodeready/silences.json");
    let (left, said) = maintain(&host, "root", "--end");
    assert!(left.is_empty() && said.contains("it has ended, but a reboot would bring it back"), "{left}: {said}");
}

#[test]
fn a_check_whose_own_config_has_a_typo_can_be_silenced() {
    let host = Directory::bare();
    let silence = || host.run(&["silence", "custom.mine", "--for", "1h", "--reason", "a"]);
    silence().is_one_error("no check or reason");
    host.write("/conf.d/mine.toml", "[[check]]\nname = 'mine'\nfiel = '/a'");
    assert!(silence().out.starts_with("custom.mine is silenced"));
}

#[test]
fn a_condition_with_passed_is_true_only_while_its_checks_pass() {
    let node = Node::healthy();
    node.api.answer("/api/v1/nodes/n1/status", 200, crate::fake::node_object(1, json!([])));
    node.host.write("/conf.d/a.toml", include_str!("../../packaging/kubernetes/node-readiness-conditions.toml"));
    node.host.write("/conf.d/b.toml", "[[condition]]\ntype = 'Skipped'\npassed = ['host.swap', 'devices.nvidia']");
    let _daemon = node.host.serve_until_ready();
    let last = || {
        let all = node.api.writes().pop().map(|(_, patch)| patch["status"]["conditions"].clone()).unwrap_or_default();
        let words =
            |it: &serde_json::Value| format!("{} {}", it["type"].as_str().unwrap(), it["status"].as_str().unwrap());
        Vec::from_iter(all.as_array().into_iter().flatten().map(words)).join(", ")
    };
    eventually("it has passed", || last() == "NodeHostHealthy True, NodeNetworkPassed True, Skipped Unknown");
    node.host.remove("/opt/cni/bin/ptp");
    eventually("it fails", || last().contains("NodeNetworkPassed False"));
}
