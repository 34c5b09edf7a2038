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
