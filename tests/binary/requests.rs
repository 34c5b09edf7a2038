//! The daemon's side of `kubectl nodeready`: requests and answers on the Node.

use std::io::Read;

use base64::Engine;
use serde_json::{Value, json};

use crate::fake::{Node, node_object};
use crate::program::{Daemon, eventually};

const STATUS: &str = "/api/v1/nodes/n1/status";

struct Asked {
    node: Node,
    daemon: Daemon,
}

fn id(number: u64) -> String {
    format!("{number:016x}")
}

fn request(line: &str) -> Value {
    json!({"format": 1, "time": jiff::Timestamp::now(), "by": "ann", "arguments": line.split(' ').collect::<Vec<_>>()})
}

fn newest_node() -> Value {
    node_object(jiff::Timestamp::now().as_microsecond() as u64, json!([]))
}

impl Asked {
    fn start(node: Node) -> Asked {
        node.api.echo(STATUS, |patch| {
            let mut object = newest_node();
            object["metadata"]["annotations"] = patch["metadata"]["annotations"].clone();
            object
        });
        let daemon = Daemon::start(&node.host.config, Some(&node.host.path("/notify")));
        let asked = Asked { node, daemon };
        asked.await_watch(1);
        asked
    }

    fn await_watch(&self, count: usize) {
        eventually("it watches its Node", || {
            self.node.api.requests().iter().filter(|it| it.0.contains("/nodes?") && it.0.contains("watch=true")).count()
                >= count
        });
        self.daemon.get("/ready?fresh");
    }

    fn announce(&self, annotations: Value) {
        let mut object = newest_node();
        object["metadata"]["annotations"] = annotations;
        self.node.api.announce("/api/v1/nodes", json!({"type": "MODIFIED", "object": object}));
    }

    fn answers(&self, number: u64) -> Vec<Value> {
        let name = format!("answer.nodeready/{}", id(number));
        let unpack = |(_, patch): (String, Value)| {
            let packed =
                base64::prelude::BASE64_STANDARD.decode(patch["metadata"]["annotations"][&name].as_str()?).unwrap();
            let mut json = Vec::new();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut json).unwrap();
            serde_json::from_slice(&json).ok()
        };
        self.node.api.writes().into_iter().filter_map(unpack).collect()
    }

    fn ask(&self, number: u64, request: Value) -> Value {
        let before = self.answers(number).len();
        self.announce(json!({format!("request.nodeready/{}", id(number)): request.to_string()}));
        eventually("it answers", || self.answers(number).len() > before);
        self.answers(number).pop().unwrap()
    }
}

#[test]
fn a_log_line_is_only_in_the_file_which_goes_with_the_answer() {
    let node = Node::healthy();
    node.kill_kubelet(r#""command failed" err="plums are out""#);
    let asked = Asked::start(node);
    eventually("it has the cause", || asked.daemon.get("/ready?fresh").body.starts_with("kubelet.unit"));
    let (answer, file) =
        (asked.ask(1, request("status")), asked.node.host.path(&format!("/var/log/nodeready/{}", id(1))));
    assert_eq!(
        (&answer["body"]["report"]["causes"], &answer["left_out"]),
        (&json!(["kubelet.unit"]), &json!("other programs' log lines"))
    );
    assert!(!answer.to_string().contains("plums") && std::fs::read_to_string(&file).unwrap().contains("plums"));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    asked.announce(json!({}));
    eventually("the file goes", || !file.exists());
}

#[test]
fn a_request_is_carried_out_once_also_after_a_restart() {
    let (mut asked, maintenance) = (Asked::start(Node::healthy()), request("maintenance --for=1h --reason=disk"));
    let answer = asked.ask(1, maintenance.clone());
    assert!(answer["body"]["text"].as_str().unwrap().contains("by ann through kubectl: disk"), "{answer}");
    let (head, claim) = asked.node.api.writes().remove(0);
    assert!(head.contains("json-patch") && claim[0]["op"] == "remove", "{head} {claim}");

    assert_eq!(asked.node.host.run(&["maintenance", "--end"]).code, 0);
    asked.daemon.stop();
    asked.daemon = Daemon::start(&asked.node.host.config, Some(&asked.node.host.path("/notify")));
    asked.await_watch(2);
    assert!(asked.ask(1, maintenance)["messages"].as_str().unwrap().contains("carried out already"));
    assert!(asked.node.host.run(&["maintenance"]).out.contains("in no maintenance"));
}

#[test]
fn what_is_too_large_too_old_or_not_listed_is_refused() {
    let (asked, mut old) = (Asked::start(Node::healthy()), request("maintenance --for=1h --reason=a"));
    old["time"] = "2020-01-01T00:00:00Z".into();
    let cases = [
        (old, "Set your clock"),
        (request(&format!("maintenance --for=1h --reason={}", "a".repeat(5000))), "larger than 4096 bytes"),
        (request("gate add kubelet"), "unrecognized subcommand"),
        (json!("text"), "not understood"),
    ];
    for (number, (request, words)) in (1..).zip(cases) {
        let answer = asked.ask(number, request);
        assert!(answer["exit"] == "usage" && answer["messages"].as_str().unwrap().contains(words), "{answer}");
    }
    assert!(asked.node.host.run(&["maintenance"]).out.contains("in no maintenance"));
}

#[test]
fn a_wait_gives_its_exit_and_report_and_inspect_writes_a_bundle() {
    let asked = Asked::start(Node::healthy());
    let answer = asked.ask(1, request("wait --timeout=30s"));
    assert_eq!((&answer["exit"], &answer["body"]["report"]["ready"]), (&json!("ready"), &json!(true)), "{answer}");
    asked.node.bus.set("containerd", "inactive", "dead");
    let answer = asked.ask(2, request("wait --timeout=4s"));
    assert_eq!(
        (&answer["exit"], &answer["body"]["timed-out"]["causes"][0]),
        (&json!("not-ready"), &json!("runtime.unit")),
        "{answer}"
    );
    assert_eq!(asked.ask(3, request("inspect --since=1h"))["body"], "bundle");
    let bundle = asked.node.host.path(&format!("/var/log/nodeready/{}", id(3)));
    assert_eq!(crate::program::run(&["check", "--from", bundle.to_str().unwrap()]).code, 1);
}

#[test]
fn with_the_key_off_no_request_is_taken() {
    let node = Node::healthy();
    node.host.configure("kubectl.requests = false");
    let asked = Asked::start(node);
    asked.announce(json!({format!("request.nodeready/{}", id(1)): request("status").to_string()}));
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(asked.node.api.writes().is_empty());
    asked.node.host.configure("");
    asked.daemon.reload();
    eventually("it answers", || asked.answers(1).len() == 1);
}
