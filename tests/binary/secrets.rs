//! No form of a secret is in any output, and every diagnosis is.

use std::io::Read;

use crate::fake::{COMPONENTS, Node};
use crate::program::eventually;
use crate::publish::accept_conditions;

fn rows(table: &str) -> Vec<String> {
    table.lines().filter(|line| !line.starts_with('#')).map(|line| line.replace("~~", "")).collect()
}

/// Each line is a command's output, a check's fix, a file's name and a line of a container's log.
fn show_everywhere(node: &Node, lines: &[String], is_fix: bool) -> Vec<(&'static str, String)> {
    accept_conditions(node);
    let check = |(index, line): (usize, &String)| {
        node.host.write(&format!("/opt/{index}"), line);
        let fix = serde_json::json!(if is_fix { line } else { "none" });
        format!(
            "[[check]]\nname = 'c{index:02}'\ncommand = ['/opt/say', '{}']\nfix = {fix}\n",
            node.host.path(&format!("/opt/{index}")).display()
        )
    };
    node.host.program("/opt/say", "cat \"$1\"; exit 1");
    node.host.write("/conf.d/own.toml", &lines.iter().enumerate().map(check).collect::<String>());
    node.host
        .write("/var/log/pods/0.log", &lines.iter().map(|line| format!("t stderr F {line}\n")).collect::<String>());
    node.cri.run_static_pods(&COMPONENTS, Some(1));
    node.api.answer("/api/v1/namespaces/default/events", 403, serde_json::json!({"message": lines.join(" ; ")}));

    let daemon = node.host.serve();
    daemon.get("/ready?fresh");
    eventually("it is published", || daemon.has_logged("cannot post an Event"));
    let [bundle, recording] = ["/bundle", "/recording"].map(|name| node.host.path(name).display().to_string());
    node.host.run(&["inspect", &bundle]);
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(bundle).unwrap()).read_to_string(&mut unpacked).unwrap();
    vec![
        ("text", node.host.run(&["check", "--record", &recording]).out),
        ("bundle", unpacked),
        ("json", node.host.run(&["status", "--output", "json"]).out),
        ("config", node.host.run(&["config"]).out),
        (
            "http",
            ["/ready?verbose", "/v1/report", "/v1/history", "/metrics"].map(|path| daemon.get(path).body).concat(),
        ),
        ("journal", daemon.log.lock().unwrap().clone()),
        ("condition and Event", format!("{:?}", node.api.writes())),
        ("recording", std::fs::read_to_string(recording).unwrap()),
    ]
}

#[test]
fn no_form_of_a_secret_is_in_any_output() {
    for forms in rows(include_str!("../secrets/forms.txt")).chunks(48) {
        for (output, text) in show_everywhere(&Node::healthy(), forms, true) {
            let leaks =
                |line: &&str| ["s3cr3t", "S3CR3T", "Sunshine", "26282628"].iter().any(|secret| line.contains(secret));
            assert_eq!(text.lines().find(leaks), None, "{output}");
            assert!(text.contains("[redacted]") || output.starts_with("condition"), "{output} has none of them");
        }
    }
}

#[test]
fn real_errors_reach_root_unchanged_and_nobody_else() {
    for errors in rows(include_str!("../secrets/diagnoses.txt")).chunks(48) {
        let outputs = show_everywhere(&Node::healthy(), errors, false);
        for error in errors {
            assert!(outputs[0].1.contains(error) && outputs[1].1.contains(error), "{error}");
            assert!(!outputs[4].1.contains(error) && !outputs[6].1.contains(error), "{error}");
        }
    }
}

#[test]
fn a_line_that_does_not_fit_keeps_its_cause_and_shows_the_cut() {
    let node = Node::healthy();
    node.cri.run_static_pods(&COMPONENTS, Some(1));
    for links in [20, 400] {
        let chain = format!("cannot pull: {}tls: unknown-authority", "one step has failed: ".repeat(links));
        node.host.write("/var/log/pods/0.log", &format!("t stderr F {chain}\n"));
        let summary = node.host.run(&["check", "--output", "summary"]).out;
        let log = summary.split_once("log:  cannot pull: ").and_then(|(_, log)| log.split_once("unknown-authority"));
        assert!(log.is_some_and(|(between, _)| between.contains("...") && !between.contains("log:")), "{summary}");
    }
}
