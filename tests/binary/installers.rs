//! What an installer builds on: the JSON, `--fail-fast`, the catalogue, and two releases at once.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fake::{Directory, Node};
use crate::program::{command, run};

const JSON: &str = "Accept: application/json\r\n";

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

#[test]
fn the_json_has_the_verdict_the_message_and_the_question() {
    let ask = |name: &str, more: &[&str]| {
        run(&[&["check", "--from", &format!("tests/recordings/{name}.json"), "-o", "json"], more].concat()).report().0
    };
    let broken = ask("kubelet-removed-flag", &["--scope", "host", "--exclude", "node.taints"]);
    assert_eq!([&broken["verdict"], &broken["all_transient"]], [&json!("not ready"), &json!(false)]);
    assert!(broken["message"].as_str().unwrap().starts_with("not ready: kubelet.unit: "));
    assert_eq!(broken["question"], json!({"stage": "node", "scope": "host", "exclude": ["node.taints"], "strict": []}));
    assert_eq!(ask("healthy-worker", &[])["verdict"], "ready");
    assert_eq!(ask("healthy-worker", &["--stage", "control-plane"])["verdict"], "does not apply");
}

#[test]
fn errors_are_json_when_json_was_asked_for() {
    let host = Directory::bare();
    let code = |arguments: &[&str]| {
        let outcome = host.run(arguments);
        (outcome.code, parse(&outcome.out)["error"]["code"].as_str().unwrap().to_owned())
    };
    assert_eq!(code(&["status", "-o", "json"]), (3, "no-daemon".into()));
    assert_eq!(code(&["wait", "--output=jsonl", "--stage", "nod"]), (2, "bad-request".into()));
    assert_eq!(code(&["check", "--from", "Cargo.toml", "-ojson"]), (2, "bad-file".into()));
    assert_eq!(code(&["explain", "nothing", "--output", "json"]), (2, "not-found".into()));

    let daemon = host.serve();
    for (method, path, status, code) in [
        ("GET", "/ready?scope=rack", 400, "bad-request"),
        ("GET", "/ready/kublet", 404, "not-found"),
        ("GET", "/nowhere", 404, "not-found"),
        ("PUT", "/ready", 405, "method-not-allowed"),
    ] {
        let answer = daemon.request(method, path, JSON);
        assert_eq!((answer.code, &parse(&answer.body)["error"]["code"]), (status, &json!(code)));
    }
    host.configure("nonsense = 1");
    assert_eq!(code(&["check", "-o", "json"]), (2, "bad-config".into()));
}

#[test]
fn fail_fast_gives_up_only_on_what_will_last() {
    let node = Node::healthy();
    node.bus.set("containerd", "activating", "start");
    let outcome = node.host.run(&["wait", "--fail-fast", "--timeout", "8s"]);
    assert!(outcome.code == 1 && outcome.err.contains("timed out"), "{}", outcome.err);

    node.bus.set("containerd", "active", "running");
    node.kill_kubelet("Error: unknown flag: --gone");
    let (began, outcome) = (Instant::now(), node.host.run(&["wait", "--fail-fast", "--timeout", "60s", "-o", "jsonl"]));
    let last = parse(outcome.out.lines().last().unwrap());
    assert_eq!((outcome.code, &last["event"], &last["causes"]), (1, &json!("gave-up"), &json!(["kubelet.unit"])));
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
fn jsonl_has_a_line_for_each_change_and_a_last_one() {
    let node = Node::healthy();
    node.bus.set("containerd", "inactive", "dead");
    let timed_out = node.host.run(&["wait", "--timeout", "4s", "-o", "jsonl"]).out;
    assert_eq!(timed_out.lines().map(|line| parse(line)["event"].clone()).collect::<Vec<_>>(), ["change", "timeout"]);

    let mut wait = command(&["wait", "--stable-for", "1m", "-o", "jsonl", "--config", &node.host.config])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(wait.stdout.take().unwrap()).lines().map(|line| parse(&line.unwrap()));
    assert_eq!(lines.next().unwrap()["causes"], json!(["runtime.unit"]));
    node.bus.set("containerd", "active", "running");
    assert_eq!(lines.find(|line| line["verdict"] == "ready").unwrap()["event"], "change");
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(wait.id() as i32), nix::sys::signal::SIGTERM).unwrap();
    assert_eq!((&lines.last().unwrap()["event"], wait.wait().unwrap().code()), (&json!("interrupted"), Some(3)));
}

#[test]
fn the_catalogue_has_every_check_of_the_report() {
    let host = Directory::bare();
    host.configure("[[check]]\nname = 'mine'\nfile = '/a'");
    let daemon = host.serve();
    let ids =
        |json: &Value| json["checks"].as_array().unwrap().iter().map(|check| check["id"].clone()).collect::<Vec<_>>();
    let (served, printed) = (parse(&daemon.get("/v1/checks").body), parse(&run(&["explain", "-o", "json"]).out));
    assert_eq!(ids(&served), ids(&daemon.report("").0));
    assert_eq!([ids(&printed), vec![json!("custom.mine")]].concat(), ids(&served));
    assert_eq!((&served["version"], &served["reasons"]), (&json!(env!("CARGO_PKG_VERSION")), &printed["reasons"]));
    assert_eq!(ids(&parse(&run(&["explain", "SwapOn", "-o", "json"]).out)), ["host.swap"]);
}

#[test]
fn an_id_of_another_release_is_a_notice_and_a_typo_an_error() {
    let node = Node::healthy();
    node.host.configure("checks.'gpu.driver' = 'off'");
    let outcome = node.host.run(&["check", "--exclude", "storage.raid", "-o", "json"]);
    assert_eq!((outcome.code, outcome.report().0["notices"].as_array().unwrap().len()), (0, 2));
    assert!(
        outcome.err.contains("no check gpu.driver") && outcome.err.contains("no check storage.raid"),
        "{}",
        outcome.err
    );
    let daemon = node.host.serve_until_ready();
    let codes = ["exclude=storage.raid", "exclude=node.taint", "strict=storage.raid"]
        .map(|query| daemon.get(&format!("/ready?{query}")).code);
    assert_eq!(codes, [200, 400, 400]);
}

#[test]
fn a_recording_of_a_later_release_is_never_plainly_ready() {
    let (host, whole) = (Directory::bare(), include_str!("../recordings/healthy-worker.json"));
    host.write("/later.json", &whole.replacen("\"checks\":[", "\"checks\":[\"gpu.driver\",", 1));
    let replay =
        |more: &[&str]| run(&[&["check", "--from", host.path("/later.json").to_str().unwrap()], more].concat());
    let outcome = replay(&[]);
    assert!(outcome.code == 3 && outcome.out.starts_with("cannot tell: gpu.driver: "), "{}", outcome.out);
    let excluded = replay(&["--exclude", "gpu.driver"]);
    assert!(excluded.code == 0 && excluded.err.contains("this version lacks: gpu.driver"), "{}", excluded.err);
}
