//! What a person sees: the summary, the brief line, the man pages and the completions.

use std::path::{Path, PathBuf};

use crate::fake::{Directory, Node};
use crate::program::{on_a_terminal, run};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn shown(recording: &str, output: &str) -> String {
    run(&["check", "--from", &format!("tests/recordings/{recording}.json"), "--output", output]).out
}

/// `UPDATE_SNAPSHOTS=1` writes them anew.
#[test]
fn the_terminal_shows_what_the_snapshots_hold() {
    for recording in ["healthy-worker", "cordoned", "net-agent-crashloop", "two-faults"] {
        for (ending, environment) in [("txt", &[("NO_COLOR", "1")][..]), ("ansi", &[])] {
            let seen = on_a_terminal(&["check", "--from", &format!("tests/recordings/{recording}.json")], environment)
                .replace("\r\n", "\n");
            let file = in_project(&format!("tests/snapshots/{recording}.{ending}"));
            if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
                std::fs::write(&file, &seen).unwrap();
            }
            assert_eq!(seen, std::fs::read_to_string(file).unwrap());
            assert_eq!(seen == shown(recording, "summary"), ending == "txt");
        }
    }
}

#[test]
fn a_healthy_node_takes_three_rows_and_one_cause_a_screen() {
    for file in std::fs::read_dir(in_project("tests/recordings")).unwrap().map(|file| file.unwrap().path()) {
        let report = run(&["check", "--from", file.to_str().unwrap(), "--output", "json"]).report();
        let summary = shown(file.file_stem().unwrap().to_str().unwrap(), "summary");
        let rows: usize = summary.lines().map(|line| line.chars().count().div_ceil(80).max(1)).sum();
        let limit = match report.0["causes"].as_array().unwrap().len() {
            0 if report.troubles().is_empty() => 3,
            1 => 24,
            _ => continue,
        };
        assert!(rows <= limit, "{rows} rows:\n{summary}");
        let causes = report.0["causes"].as_array().unwrap().iter().map(|id| report.check(id.as_str().unwrap()));
        for command in causes.flat_map(|cause| cause["commands"].as_array().unwrap()) {
            assert!(
                summary.lines().any(|line| line.trim_start() == command),
                "{command} is not alone on a line:\n{summary}"
            );
        }
    }
}

#[test]
fn brief_keeps_the_word_that_matters_and_tells_of_a_warning() {
    for (recording, line) in [
        ("healthy-worker", "ready"),
        ("cordoned", "ready with a warning: node.taints: Cordoned: node1"),
        ("kubelet-removed-flag", "not ready: kubelet.unit: UnknownFlag: --network-plugin"),
        ("two-faults", "not ready: kubelet.unit: UnknownFlag: --no-such-flag (and 1 more)"),
        ("kubelet-stopped", "not ready: kubelet.unit: kubelet.service is stopped"),
    ] {
        assert_eq!(shown(recording, "brief").trim_end(), line);
    }
}

#[test]
fn with_no_command_a_terminal_gets_the_status_and_a_script_the_help() {
    let node = Node::healthy();
    let bare = || on_a_terminal(&["--config", &node.host.config], &[("NO_COLOR", "1")]);
    assert!(bare().starts_with("ready\r\nn1, "), "{}", bare());
    let _daemon = node.host.serve_until_ready();
    let asked = node.api.count("/api/v1/pods");
    assert_eq!((bare().lines().count(), node.api.count("/api/v1/pods") - asked <= 1), (3, true));
    let piped = run(&[]);
    assert!(piped.code == 2 && piped.out.is_empty() && piped.err.contains("Usage:"), "{}", piped.err);
}

#[test]
fn the_man_pages_and_completions_name_what_users_type() {
    let host = Directory::bare();
    assert_eq!(run(&["manuals", host.path("/manuals").to_str().unwrap()]).code, 0);
    let read =
        |name: &str| std::fs::read_to_string(host.path(&format!("/manuals/{name}"))).unwrap().replace("\\-", "-");
    for file in
        std::fs::read_dir(host.path("/manuals")).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap())
    {
        if file.ends_with(".1") {
            assert!(read(&file).contains(".SH EXAMPLES\n.TP\n") && read(&file).contains("EXIT STATUS"), "{file}");
        }
    }
    let keys = host.run(&["config"]).out;
    let keys = keys
        .lines()
        .filter_map(|line| line.trim_start_matches("# ").split(' ').next())
        .filter(|key| !key.starts_with("checks."));
    keys.for_each(|key| assert!(read("nodeready.toml.5").contains(key), "{key}"));

    let offered = |words: &str| {
        let script = format!(
            "source nodeready.bash; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _nodeready nodeready \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        let bash = std::process::Command::new("bash").args(["-c", &script]).current_dir(host.path("/manuals")).output();
        String::from_utf8(bash.unwrap().stdout).unwrap()
    };
    assert_eq!(offered("nodeready wait --stage control-plane.s"), "control-plane.scheduler\n");
    assert!(offered("nodeready gate add --stage k") == "kubelet\n" && offered("nodeready explain SwapO") == "SwapOn\n");
    assert_eq!(offered("nodeready check --exclude node.t"), "node.taints\n");
}
