//! The values that a pod was given reach no output.

use std::io::Read;
use std::os::unix::fs::symlink;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::fake::{Node, list};
use crate::program::eventually;

const VOLUMES: &str = "/var/lib/kubelet/pods/uid/volumes";
const KEYS: &str = "kubernetes.io~secret/keys";
const ACCESS: &str = "kubernetes.io~projected/access";
/// Each secret begins with it, and has no form that a rule knows.
const SECRET: &str = "plum";
const HARMLESS: &str = "kube-system true 5432 from-literal from-map from-projected-map 10.96.0.1";
const WITHHELD: &str = "withheld, since it may show a Secret";

fn spec() -> Value {
    let from = |kind: &str| json!({kind: {"name": "a", "key": "b"}});
    let env = json!([
        {"name": "ONE", "valueFrom": from("secretKeyRef")},
        {"name": "LITERAL", "value": "from-literal"},
        {"name": "MAPPED", "valueFrom": from("configMapKeyRef")},
    ]);
    let sources = json!([
        {"serviceAccountToken": {"path": "token"}},
        {"secret": {"name": "a", "items": [{"key": "b", "path": "deep/b"}]}},
        {"configMap": {"name": "a"}},
    ]);
    json!({
        "containers": [{"name": "agent", "env": env, "envFrom": [{"secretRef": {"name": "a"}}, {"configMapRef": {"name": "m"}}]}],
        "volumes": [{"name": "keys", "secret": {}}, {"name": "access", "projected": {"sources": sources}}],
    })
}

fn info() -> Value {
    let env = "PATH=/bin KUBERNETES_SERVICE_HOST=10.96.0.1 LITERAL=from-literal MAPPED=from-map WHOLE=from-whole-map \
               ONE=plum-one ALL=plum-all TLS=true DB=5432";
    json!({"runtimeSpec": {"process": {"env": env.split(' ').collect::<Vec<_>>()}}})
}

fn fill(node: &Node, volume: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(name, value)| node.host.write(&format!("{VOLUMES}/{volume}/..2027/{name}"), value));
    symlink("..2027", node.host.path(&format!("{VOLUMES}/{volume}/..data"))).unwrap();
}

/// A node on which a pod that it needs has printed all that it was given, and crashed.
fn crashed(source: &str, info: &Value) -> Node {
    let node = Node::healthy();
    node.host.configure("pods.require = ['kube-system/agent-*']\npods.ignore = ['kube-system/kube-*']");
    fill(&node, KEYS, &[("a", "plum-file\n"), ("lines", "plum first\nplum second\n"), ("space", "kube-system")]);
    fill(&node, ACCESS, &[("token", "plum-token"), ("deep/b", "plum-deep"), ("map", "from-projected-map")]);
    let log = [
        "P plum-f".to_owned(),
        "F ile plum-one plum-all plum-token plum-deep plum first".to_owned(),
        format!("F plum second {}", STANDARD.encode("bob:plum-one")),
        format!("F cannot attach: {HARMLESS} from-whole-map"),
    ];
    node.host.write("/var/log/pods/0.log", &log.map(|line| format!("t stderr {line}\n")).concat());
    let mounts = [KEYS, ACCESS].map(|volume| format!("{VOLUMES}/{volume}"));
    node.cri.crash_agent(source, &mounts, info, "cannot run plum-one");
    let metadata = json!({"namespace": "kube-system", "name": "agent-n1", "uid": "uid"});
    let pod = json!({"metadata": metadata, "spec": spec(), "status": {"phase": "Running"}});
    node.api.answer("/api/v1/pods", 200, list(&[pod]));
    node
}

fn bundle(node: &Node) -> String {
    let file = node.host.path("/bundle");
    node.host.run(&["inspect", file.to_str().unwrap()]);
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()).read_to_string(&mut unpacked).unwrap();
    unpacked
}

/// The bundle has the report, the recording and the log's excerpt.
#[track_caller]
fn assert_tells(node: &Node, words: &str) -> String {
    let bundle = bundle(node);
    let has_secret = |line: &&str| line.contains(SECRET) || line.contains(&STANDARD.encode("bob:plum-one"));
    assert_eq!(bundle.lines().find(has_secret), None);
    let (report, excerpt) = bundle.split_once("nodeready/pods/kube-system_agent-n1_agent").expect("an excerpt");
    let (_, report) = report.split_once("nodeready/report.txt").unwrap();
    assert!(report.contains(words) && excerpt.contains(words), "{excerpt}");
    bundle
}

#[test]
fn a_pods_secrets_go_and_its_other_values_stay() {
    let node = crashed("api", &info());
    let daemon = node.host.serve();
    eventually("its log is read", || node.host.run(&["status", "-o", "json"]).out.contains(HARMLESS));
    let status = node.host.run(&["status", "-o", "json"]).out;
    assert!(status.contains("cannot run [redacted]") && !status.contains(SECRET), "{status}");
    assert_tells(&node, HARMLESS);
    assert!(!daemon.log.lock().unwrap().contains(SECRET));
}

#[test]
fn a_config_map_that_is_taken_whole_beside_a_secret_keeps_its_values_if_it_can_be_read() {
    let node = crashed("api", &info());
    assert_tells(&node, &format!("{HARMLESS} [redacted]"));
    // Of two values for `ALL`, the container has the Secret's.
    let data = json!({"data": {"WHOLE": "from-whole-map", "ALL": "other"}});
    node.api.answer("/api/v1/namespaces/kube-system/configmaps/m", 200, data);
    assert_tells(&node, &format!("{HARMLESS} from-whole-map"));
}

#[test]
fn a_static_pods_manifest_tells_which_values_are_secret() {
    let node = crashed("file", &info());
    let pod = json!({"kind": "Pod", "metadata": {"name": "agent", "namespace": "kube-system"}, "spec": spec()});
    node.host.write("/etc/kubernetes/manifests/agent.yaml", &pod.to_string());
    node.api.answer("/api/v1/pods", 200, list(&[]));
    assert_tells(&node, HARMLESS);
}

#[test]
fn without_the_api_server_any_value_may_be_secret() {
    let node = crashed("api", &info());
    node.api.answer("/api/v1/pods", 503, "away");
    let file = node.host.path("/recording");
    node.host.run(&["check", "--record", file.to_str().unwrap()]);
    let recording = std::fs::read_to_string(file).unwrap();
    assert!(recording.contains("cannot attach: kube-system true 5432 [redacted]") && !recording.contains(SECRET));
}

#[test]
fn a_log_is_withheld_if_a_value_is_not_known() {
    assert_tells(&crashed("api", &json!({"pid": 0})), WITHHELD);
    let changes: [fn(&Node); 4] = [
        |node| std::fs::remove_dir_all(node.host.path(&format!("{VOLUMES}/{KEYS}"))).unwrap(),
        |node| node.host.remove(&format!("{VOLUMES}/{KEYS}/..data")),
        |node| node.host.write(&format!("{VOLUMES}/{KEYS}/..2027/large"), &"x".repeat(3 << 20)),
        |node| {
            // A file's date is coarser than the clock.
            std::thread::sleep(std::time::Duration::from_millis(50));
            node.host.write(&format!("{VOLUMES}/{KEYS}/..2027/a"), "the next value");
        },
    ];
    for change in changes {
        let node = crashed("api", &info());
        change(&node);
        assert!(assert_tells(&node, WITHHELD).contains("keeps crashing"));
    }
}

#[test]
fn a_renewed_token_withholds_nothing_and_no_link_or_pipe_is_read() {
    let node = crashed("api", &info());
    std::thread::sleep(std::time::Duration::from_millis(50));
    node.host.write(&format!("{VOLUMES}/{KEYS}/..2027/jwt"), "eyJhbGciOiJSUzI1.eyJhdWQiOlsi.c2ln");
    node.host.write("/elsewhere/file", "cannot attach");
    symlink(node.host.path("/elsewhere/file"), node.host.path(&format!("{VOLUMES}/{KEYS}/..2027/link"))).unwrap();
    symlink(node.host.path("/elsewhere"), node.host.path(&format!("{VOLUMES}/{KEYS}/..other"))).unwrap();
    nix::unistd::mkfifo(&node.host.path(&format!("{VOLUMES}/{KEYS}/..2027/pipe")), nix::sys::stat::Mode::S_IRWXU)
        .unwrap();
    assert_tells(&node, &format!("cannot attach: {HARMLESS}"));
}

#[test]
fn what_the_kubelet_logs_of_a_pods_probe_is_masked_or_withheld() {
    let node = crashed("api", &info());
    let lines = [
        r#"I0101 prober.go:1] "Probe failed" pod="kube-system/agent-n1" output=<"#,
        "\tplum-file is refused",
        " >",
        r#"I0101 prober.go:1] "Probe failed" pod="shop/gone" output="plum-other""#,
        r#"E0101 a.go:1] "Failed to create sandbox for pod" err="exec: \"runc\": executable file not found""#,
    ];
    let entries = lines.iter().rev().map(|line| json!({"_SYSTEMD_INVOCATION_ID": "abcd", "MESSAGE": line}).to_string());
    node.host.write("/journal", &entries.collect::<Vec<_>>().join("\n"));
    node.host.program("/usr/bin/journalctl", &format!("cat {}", node.host.path("/journal").display()));
    let bundle = assert_tells(&node, HARMLESS);
    for kept in ["[redacted] is refused", &format!("\"shop/gone\" output=[{WITHHELD}"), lines[4]] {
        assert!(bundle.contains(kept), "{kept}");
    }
}
