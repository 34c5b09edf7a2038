//! `kubectl nodeready`, with a script in kubectl's place.

use std::io::Write;
use std::process::Command;

use base64::Engine;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::fake::Directory;
use crate::program::{Outcome, finish, run};

/// It answers a request at once with the file `answer`. A file `deny-WORD` makes it refuse what has that word.
const KUBECTL: &str = r#"cd "$(dirname "$0")"; echo "$*" >>calls
case $* in
*can-i*) ls deny-* >/dev/null 2>&1 && echo no; exit 1 ;;
*whoami*) echo ann; exit ;;
esac
for file in deny-*; do case $* in *"${file#deny-}"*) exit 1 ;; esac; done
case $* in
*proxy/logs*) cat file ;;
*--raw*) cat nodes ;;
*patch*) echo "$*" | grep -oE -m1 '[0-9a-f]{16}' | head -1 >id ;;
*"get pods"*) cat pod ;;
*"get nodes n1"*) printf '{"metadata":{"annotations":{"answer.nodeready/%s":"%s"}}}' "$(cat id 2>/dev/null)" "$(cat answer)" ;;
esac"#;

pub struct Laptop(pub Directory);

impl Laptop {
    pub fn new() -> Laptop {
        let directory = Directory::bare();
        directory.program("/bin/kubectl", KUBECTL);
        Laptop(directory)
    }

    pub fn run(&self, line: &str) -> Outcome {
        let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-nodeready"));
        plugin.env_clear().env("PATH", format!("{}:/usr/bin:/bin", self.0.path("/bin").display()));
        finish(plugin.args(line.split_whitespace()).current_dir(self.0.path("/bin")))
    }

    pub fn answer(&self, body: Value, left_out: Option<&str>) {
        let answer = json!({"format": 1, "exit": "ready", "messages": "", "body": body, "left_out": left_out});
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packer.write_all(answer.to_string().as_bytes()).unwrap();
        self.0.write("/bin/answer", &base64::prelude::BASE64_STANDARD.encode(packer.finish().unwrap()));
    }

    fn calls(&self) -> String {
        std::fs::read_to_string(self.0.path("/bin/calls")).unwrap()
    }
}

fn node(name: &str, status: &str, reason: &str, minutes: i64, mut details: Value) -> Value {
    let heard = Timestamp::now() - SignedDuration::from_mins(minutes);
    let ours = json!({"type": "NodeReadyChecks", "status": status, "reason": reason, "message": "a: b", "lastHeartbeatTime": heard});
    details["format"] = 1.into();
    json!({"metadata": {"name": name, "annotations": {"nodeready/status": details.to_string()}}, "status": {"conditions": [ours]}})
}

fn trouble(check: &str, summary: &str) -> Value {
    json!({"check": check, "reason": "Why", "scope": "host", "summary": summary, "fix": ["Look:", "sudo nodeready status"]})
}

#[test]
fn the_overview_is_one_list_with_the_commonest_cause_first() {
    let laptop = Laptop::new();
    let broken = |name: &str, causes: Value| node(name, "False", "Why", 0, json!({"causes": causes}));
    let mut dead = node("dead", "True", "ChecksPassed", 1, json!({}));
    dead["status"]["conditions"].as_array_mut().unwrap().push(json!({"type": "Ready", "status": "Unknown"}));
    let silence = json!({"covers": "host.swap", "by": "ann", "why": "soon", "until": "2999-01-01T00:00:00Z"});
    let nodes = [
        broken("a", json!([trouble("host.disk", "full\u{1b}[2J\nready: forged")])),
        broken("b", json!([trouble("kubelet.unit", "stopped"), trouble("host.disk", "full")])),
        node("old", "False", "Why", 16, json!({"causes": [trouble("host.disk", "full")]})),
        dead,
        json!({"metadata": {"name": "bare"}}),
        node("c", "True", "ChecksPassed", 9, json!({"warnings": [trouble("host.time", "off")], "silences": [silence]})),
    ];
    laptop.0.write("/bin/nodes", &json!({"items": nodes}).to_string());
    let outcome = laptop.run("-l zone=a --context east");
    let heads: Vec<&str> = outcome.out.lines().filter(|line| !line.starts_with(' ') && !line.is_empty()).collect();
    let expected = [
        "not ready: host.disk (Why): 2 of 6 nodes",
        "not ready: kubelet.unit (Why): 1 of 6 nodes",
        "gone quiet: 2 of 6 nodes",
        "no word from nodeready: 1 of 6 nodes",
        "warning: host.time (Why): 1 of 6 nodes",
        "silenced: host.swap: 1 of 6 nodes",
        "ready: 1 of 6 nodes",
    ];
    assert_eq!((outcome.code, &heads[..]), (1, &expected[..]), "{}", outcome.err);
    assert!(
        outcome.out.contains("    kubectl nodeready status a\n") && !outcome.out.contains('\u{1b}'),
        "{}",
        outcome.out
    );
    assert_eq!(laptop.calls(), "--request-timeout=2m --context=east get --raw=/api/v1/nodes?labelSelector=zone%3Da\n");
    assert_eq!(laptop.run("-o json").report().0["groups"][0]["nodes"][1], json!({"name": "b", "summary": "full"}));

    for (range, code) in [(5..6, 0), (3..6, 3), (0..0, 3)] {
        laptop.0.write("/bin/nodes", &json!({"items": nodes[range]}).to_string());
        assert_eq!(laptop.run("").code, code);
    }
}

#[test]
fn status_is_what_root_sees_and_without_the_proxy_lacks_only_log_lines() {
    let (laptop, recording) = (Laptop::new(), "tests/recordings/two-faults.json");
    let mut report = run(&["check", "--from", recording, "--output", "json"]).report().0;
    let whole = json!({"format": 1, "exit": "ready", "messages": "", "body": {"report": report}});
    laptop.0.write("/bin/file", &whole.to_string());
    report["checks"].as_array_mut().unwrap().iter_mut().for_each(|check| check["quotes"] = json!([]));
    laptop.answer(json!({"report": report}), Some("log lines"));
    let (remote, local) = (laptop.run("status node/n1"), run(&["check", "--from", recording]));
    assert_eq!((remote.code, remote.out, remote.err), (1, local.out, String::new()));
    assert!(laptop.calls().lines().last().unwrap().contains(r#"":null"#));

    laptop.0.write("/bin/deny-proxy", "");
    let outcome = laptop.run("status n1");
    assert!(
        outcome.code == 1 && outcome.out.contains("  fix: ") && !outcome.out.contains("  log: "),
        "{}",
        outcome.out
    );
    assert!(outcome.err.contains("lacks log lines, since this needs the right to get nodes/proxy"), "{}", outcome.err);
    laptop.0.write("/bin/deny-patch", "");
    laptop.run("status n1").is_one_error("right to patch nodes");
    laptop.run("status n2").is_one_error("the cluster has no node n2");
}

#[test]
fn only_typed_flags_travel_and_a_nodes_text_stays_text() {
    let laptop = Laptop::new();
    laptop.answer(json!({"text": "done\u{1b}]0;title\u{7}\n"}), None);
    assert_eq!(laptop.run("silence n1 host.swap --for 2h --reason=-x --as bob").out, "done\n");
    let sent = r#"\"arguments\":[\"silence\",\"--for=2h\",\"--reason=-x\",\"--\",\"host.swap\"],\"by\":\"ann\""#;
    assert!(
        laptop.calls().contains(sent) && laptop.calls().lines().all(|it| it.contains("--as=bob")),
        "{}",
        laptop.calls()
    );
    assert_eq!(laptop.run("status -- --server=x").code, 2);
    laptop.run("-l a=b status n1").is_one_error("--selector before a command");
}

#[test]
fn one_node_that_fails_costs_no_other_bundle() {
    let laptop = Laptop::new();
    laptop.answer("bundle".into(), None);
    laptop.0.write("/bin/file", "packed");
    let outcome = laptop.run("inspect n1 n2 --directory out");
    assert!(outcome.code == 2 && outcome.err.contains("n2: the cluster has no node n2"), "{}", outcome.err);
    let file = laptop.0.path(&format!("/bin/{}", outcome.out.trim().strip_prefix("wrote ").unwrap()));
    assert_eq!(std::fs::read_to_string(file).unwrap(), "packed");
}

#[test]
fn a_wait_for_a_node_that_never_joins_times_out() {
    let outcome = Laptop::new().run("wait n2 --timeout 1s");
    assert!(outcome.code == 1 && outcome.err.contains("waiting: the cluster has no node n2"), "{}", outcome.err);
}

#[test]
fn diff_names_a_node_that_gives_no_answer_and_a_baseline_travels_in_the_request() {
    let (laptop, node) = (Laptop::new(), crate::fake::Node::healthy());
    laptop.answer(json!({"text": node.host.run(&["profile"]).out}), None);
    let outcome = laptop.run("diff n1 n2");
    assert_eq!((outcome.code, &*outcome.out), (2, "compared within each role: 1 control-plane\n"), "{}", outcome.err);
    assert!(outcome.err.contains("no node n2"));

    let before = format!("{}/tests/recordings/swap-on-latent.json", env!("CARGO_MANIFEST_DIR"));
    laptop.answer(json!({"report": run(&["check", "--from", &before, "-o", "json"]).report().0}), None);
    assert_eq!(laptop.run(&format!("wait n1 --baseline {before}")).code, 0);
    assert!(
        laptop.calls().contains("--baseline-json=")
            && laptop.calls().contains("host.swap")
            && !laptop.calls().contains(&before)
    );
}
