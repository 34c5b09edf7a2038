//! The history that outlasts the daemon.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::fake::{Directory, Node};
use crate::program::{eventually, run};

const FILE: &str = "/var/lib/nodeready/history.jsonl";

fn history(host: &Directory, more: &[&str]) -> Value {
    let outcome = host.run(&[&["history", "-o", "json"], more].concat());
    serde_json::from_str(&outcome.out).unwrap_or_else(|_| panic!("{}", outcome.err))
}

fn has_failure(history: &Value) -> bool {
    history["changes"].as_array().into_iter().flatten().any(|it| it["check"] == "kubelet.unit" && it["to"] == "fail")
}

#[test]
fn a_fault_is_named_and_replays_after_its_fix_and_a_restart() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    node.kill_kubelet("Error: unknown flag: --gone password=hunter2hunter2");
    let last_recording = || {
        history(&node.host, &[])["recordings"]
            .as_array()
            .unwrap()
            .last()
            .map(|it| node.host.path(it["file"].as_str().unwrap()))
    };
    let replay = |file: &std::path::Path| run(&["check", "--from", file.to_str().unwrap(), "-o", "json"]);
    eventually("it is recorded", || last_recording().is_some_and(|file| replay(&file).out.contains("UnknownFlag")));
    node.bus.set("kubelet", "active", "running");
    drop(daemon);

    let _daemon = node.host.serve();
    let text = node.host.run(&["history", "--since", "1h"]).out;
    assert!(
        text.contains("not ready  kubelet.unit (")
            && text.contains("nodeready check --from /var/lib/nodeready/failures/"),
        "{text}"
    );
    assert!(
        has_failure(&history(&node.host, &["--since", "2020-01-01 03:10"]))
            && !has_failure(&history(&node.host, &["--since", "2999-01-01T00:00Z"]))
    );
    let replayed = replay(&last_recording().unwrap());
    assert!(replayed.report().0["causes"][0] == "kubelet.unit" && !replayed.out.contains("hunter2"));

    let bundle = node.host.path("/bundle.tar.gz");
    node.host.run(&["inspect", bundle.to_str().unwrap()]);
    let content = String::from_utf8(
        Command::new("tar")
            .arg("-xzvOf")
            .arg(&bundle)
            .args(["--wildcards", "*/history.txt", "*/failures/*"])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    assert!(
        content.contains("not ready  kubelet.unit") && content.contains("\"rounds\"") && !content.contains("hunter2")
    );
}

#[test]
fn a_torn_line_costs_only_itself_and_the_files_keep_their_size() {
    let node = Node::healthy();
    let old = r#"{"format":1,"run":1,"time":"2026-01-01T03:10:00Z","started":9}"#;
    node.host.write(FILE, &format!("{old}\n{}\n{{\"format\":1,\"ru", "\0".repeat(200 << 10)));
    drop(node.host.serve_until_ready());
    let _daemon = node.host.serve_until_ready();
    eventually("all three starts are there", || history(&node.host, &[])["starts"].as_array().unwrap().len() == 3);
    assert!(node.host.run(&["history"]).err.contains("2 lines"));

    node.host.write(FILE, &format!("{old}\n{}", "\n".repeat(256 << 10)));
    node.kill_kubelet("Error: a");
    eventually("a new file is begun", || node.host.path(FILE).metadata().is_ok_and(|meta| meta.len() < 64 << 10));
    assert_eq!(history(&node.host, &[])["starts"][0]["time"], "2026-01-01T03:10:00Z");
}

#[test]
fn a_directory_that_takes_nothing_delays_no_verdict_and_gets_all_later() {
    let node = Node::healthy();
    node.host.spoil(FILE);
    let daemon = node.host.serve_until_ready();
    node.kill_kubelet("Error: a");
    eventually("the verdict and the daemon's own history have it", || {
        daemon.get("/ready").code == 503 && has_failure(&history(&node.host, &[]))
    });
    node.host.restore(FILE, "");
    eventually("it is written", || std::fs::read_to_string(node.host.path(FILE)).unwrap().contains("kubelet.unit"));
}

#[test]
fn a_hundred_kills_during_writes_leave_a_history_that_opens() {
    let host = Directory::bare();
    let run_of = |entry: &Value| entry["run"].as_u64().unwrap();
    let (mut written, mut read) = (BTreeSet::new(), BTreeSet::new());
    for kill in 1..=100 {
        let daemon = host.serve();
        // The first entry is followed by those of the first verdicts, and by a recording.
        eventually("it writes", || {
            let text = String::from_utf8_lossy(&std::fs::read(host.path(FILE)).unwrap_or_default()).into_owned();
            let last = text.lines().rev().find_map(|line| serde_json::from_str(line).ok());
            last.is_some_and(|entry| written.insert(run_of(&entry)))
        });
        let pids = daemon.pids();
        std::thread::sleep(Duration::from_millis(kill % 25 * 4));
        for pid in pids.iter().rev() {
            let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.parse().unwrap()), nix::sys::signal::SIGKILL);
        }
        // The files do not hold all hundred runs.
        if kill % 5 == 0 {
            read.extend(history(&host, &[])["starts"].as_array().unwrap().iter().map(run_of));
        }
    }
    assert_eq!(read, written);
    let stored = history(&host, &[]);
    assert!(!stored["changes"].as_array().unwrap().is_empty());
    for recording in stored["recordings"].as_array().unwrap() {
        assert_eq!(run(&["check", "--from", host.path(recording["file"].as_str().unwrap()).to_str().unwrap()]).code, 1);
    }
    assert!(std::fs::read_dir(host.path("/var/lib/nodeready/failures")).into_iter().flatten().count() <= 10);
}

fn recorded(host: &Directory, check: &str) -> Vec<String> {
    let files = history(host, &[])["recordings"].as_array().unwrap().clone();
    files.iter().map(|it| it["file"].as_str().unwrap().to_owned()).filter(|file| file.contains(check)).collect()
}

#[test]
fn a_failure_survives_a_hundred_flaps_and_a_hundred_restarts() {
    let node = Node::healthy();
    let host = &node.host;
    host.write("/there", "");
    let configure = |failing: &str| {
        let file = |name| if name == failing { "/gone" } else { "/there" };
        host.configure(
            &["once", "flaps"].map(|name| format!("[[check]]\nname = '{name}'\nfile = '{}'\n", file(name))).concat(),
        );
    };
    configure("");
    let mut daemon = host.serve_until_ready();
    // A check runs at once after a reload, and for a caller only each second.
    for name in ["once"].into_iter().chain(["flaps"; 100]) {
        for (failing, answer) in [(name, "/gone does not exist"), ("", "ok")] {
            configure(failing);
            daemon.reload();
            eventually("the verdict follows", || daemon.get("/ready").body.contains(answer));
        }
    }
    host.write("/proc/1/mountinfo", "");
    daemon.get("/ready?fresh");
    eventually("the lasting fault is recorded", || recorded(host, "cgroup.version").len() == 1);
    let wanted = ["custom.once", "cgroup.version"].map(|check| recorded(host, check));

    for _ in 0..100 {
        daemon.stop();
        daemon = host.serve();
        eventually("it sees the fault", || daemon.get("/ready/cgroup.version").body.contains("Fix: "));
    }
    daemon.stop();
    let kept = ["custom.once", "cgroup.version"].map(|check| recorded(host, check));
    assert!(kept[0] == wanted[0] && kept[1][..1] == wanted[1] && kept[1].len() <= 2, "{kept:?}");
    let replayed = run(&["check", "--from", host.path(&kept[0][0]).to_str().unwrap(), "-o", "json"]).report();
    assert_eq!(replayed.0["causes"][0], "custom.once");
    let text = host.run(&["history", "--check", "custom.once"]).out;
    assert!(
        text.contains("-> fail): /gone does not exist") && text.contains(&kept[0][0]) && !text.contains("cgroup"),
        "{text}"
    );
    host.run(&["history", "--check", "custom.onse"]).is_one_error("the nearest is `custom.once`");
}

#[test]
fn a_stop_writes_what_the_disk_had_refused_with_the_first_faults_recording() {
    let node = Node::healthy();
    ["/first", "/second"].iter().for_each(|file| node.host.write(file, ""));
    node.host.configure("[[check]]\nname = 'first'\nfile = '/first'\n[[check]]\nname = 'second'\nfile = '/second'");
    node.host.write("/var/lib/nodeready", "no directory");
    let mut daemon = node.host.serve_until_ready();
    for file in ["/first", "/second"] {
        node.host.remove(file);
        daemon.get("/ready?fresh");
    }
    node.host.remove("/var/lib/nodeready");
    daemon.stop();
    let text = node.host.run(&["history"]).out;
    for check in ["custom.first", "custom.second"] {
        assert!(text.contains(&format!("{check} (pass -> fail)")) && recorded(&node.host, check).len() == 1, "{text}");
    }
}

#[test]
fn each_silence_is_in_the_history_once_with_a_daemon_or_without() {
    let node = Node::healthy();
    let told = || {
        let all = history(&node.host, &[])["silences"].as_array().cloned().unwrap_or_default();
        let shown = |it: &Value| ["began", "ended"].map(|event| it[event]["why"].as_str().unwrap_or("-")).join("");
        all.iter().map(shown).collect::<Vec<_>>().join(" ")
    };
    node.host.run(&["maintenance", "--for", "1h", "--reason", "a"]);
    node.host.run(&["maintenance", "--end"]);
    node.host.run(&["maintenance", "--for", "10m", "--reason", "b"]);
    let mut daemon = node.host.serve_until_ready();
    node.host.run(&["maintenance", "--for", "720h", "--reason", "b"]);
    node.host.run(&["silence", "host.swap", "--for", "3s", "--reason", "c"]);
    eventually("the silence runs out", || told().ends_with("-c"));
    daemon.stop();
    assert_eq!(told(), "a- -a b- -b b- c- -c");
}

#[test]
fn an_older_file_that_is_huge_or_unreadable_hides_nothing_else() {
    let (host, older) = (Directory::bare(), "/var/lib/nodeready/history.1.jsonl");
    host.write(FILE, r#"{"format":1,"run":1,"time":"2026-01-01T03:10:00Z","note":"the node is in maintenance"}"#);
    host.write(older, &"{}\n".repeat(2 << 20));
    for cause in ["all but its last 4 MiB", "not a regular file"] {
        let shown = host.run(&["history"]);
        assert!(shown.out.contains("in maintenance") && shown.err.contains(cause), "{}{}", shown.out, shown.err);
        if cause.contains("MiB") {
            host.spoil(older);
        }
    }
}
