//! `explain` and `inspect`.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use crate::fake::{COMPONENTS, Node};
use crate::program::run;

#[test]
fn the_manuals_page_of_checks_comes_from_the_table() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/checks.md")).unwrap();
    assert!(run(&["explain", "--markdown"]).out == page, "run: cargo run -- explain --markdown > docs/checks.md");
}

#[test]
fn explain_takes_a_check_or_a_reason() {
    assert!(run(&["explain"]).out.contains("host.swap"));
    let check = run(&["explain", "runtime.cri"]).out;
    assert!(
        check.starts_with("runtime.cri: ") && check.contains("CriPluginDisabled: ") && check.contains("  fix: "),
        "{check}"
    );
    let reason = run(&["explain", "readonly"]).out;
    assert!(
        reason.starts_with("ReadOnly: ")
            && reason.contains("cgroup.writable: ")
            && reason.contains("host.filesystem: "),
        "{reason}"
    );
    run(&["explain", "host.swp"]).is_one_error("the nearest is `host.swap`");
}

fn inspect(node: &Node) -> BTreeMap<String, String> {
    let file = node.host.path("/bundle.tar.gz");
    let outcome = node.host.run(&["inspect", file.to_str().unwrap()]);
    assert_eq!(outcome.code, 0, "{}", outcome.err);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(&file).unwrap()));
    let mut files = BTreeMap::from([("output".to_owned(), outcome.out)]);
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        let name = entry.path().unwrap().strip_prefix("nodeready").unwrap().display().to_string();
        entry.read_to_string(files.entry(name).or_default()).unwrap();
    }
    assert_eq!(run(&["check", "--from", file.to_str().unwrap(), "--output", "json"]).out, files["report.json"]);
    files
}

#[test]
fn a_bundle_holds_bounded_logs_of_what_fails_and_no_secret_from_any_source() {
    let node = Node::healthy();
    let key = ["-----BEGIN RSA PRIVATE KEY-----", &"s3cret".repeat(11), "s3cret==", "-----END RSA PRIVATE KEY-----"];
    let mut log = vec!["filler"; 500];
    log.extend([
        "dial http://bob:s3cret-proxy@proxy:3128",
        "Authorization: Bearer s3cret-bearer",
        "join --token s3cret.0123456789abcdef",
    ]);
    log.extend(key);
    node.host.write("/var/log/pods/0.log", &log.iter().map(|line| format!("t stderr F {line}\n")).collect::<String>());
    node.cri.run_static_pods(&COMPONENTS, Some(1));
    node.host.write("/proc/4242/environ", "HTTPS_PROXY=http://bob:s3cret-environment@proxy\0");
    node.configure_kubelet(node.healthz.port, "staticPodURLHeader: {Authorization: [s3cret-file]}");
    node.host.write("/etc/containerd/config.toml", "[plugins.cri.registry.configs.x.auth]\npassword = 's3cret-toml'");
    node.host.write("/etc/cni/net.d/10-a.conf", r#"{"type": "ptp", "policy": {"k8s_auth_token": "s3cret-cni"}}"#);
    node.etcd.answer("/health", 503, r#"{"health": "false", "reason": "password=s3cret-etcd"}"#);
    node.api.answer("/readyz", 500, "[-]webhook failed: https://a:s3cret-readyz@hook\n");
    node.kill_kubelet(&format!("Error: token=s3cret-journal {}", key.join("\n")));

    let files = inspect(&node);
    let scheduler = &files["pods/kube-system_kube-scheduler-n1_kube-scheduler.0.log"];
    let kept = scheduler.strip_prefix("(these are the last 200 lines)\n").unwrap();
    assert!(kept.contains("proxy:3128") && kept.lines().count() == 200, "{scheduler}");
    assert!(files["journal/kubelet.service.log"].starts_with("Error: token="));
    assert!(files["config.toml"].contains("node.name = \"n1\"") && files["report.txt"].starts_with("not ready: "));
    for (name, text) in &files {
        assert!(!text.contains("s3cret") && !text.contains("BEGIN"), "{name}: {text}");
    }
}

#[test]
fn inspect_finishes_with_the_runtime_and_the_journal_hung() {
    let node = Node::healthy();
    node.cri.replies.lock().unwrap().values_mut().for_each(|reply| *reply = None);
    node.host.program("/usr/bin/journalctl", "exec /bin/sleep 15");
    assert!(inspect(&node)["output"].starts_with("not ready: runtime.cri: "));
}

#[test]
fn a_damaged_bundle_is_one_error() {
    let node = Node::healthy();
    assert_eq!(
        inspect(&node).into_keys().collect::<Vec<_>>().join(" "),
        "addresses.txt config.toml history.txt journal/containerd.service.log journal/etcd.service.log \
         journal/kubelet.service.log kernel.log links.txt mounts.txt output pods.txt recording.json report.json \
         report.txt routes.txt rules.txt"
    );
    let file = node.host.path("/bundle.tar.gz");
    let whole = std::fs::read(&file).unwrap();
    std::fs::write(&file, &whole[..whole.len() - 9]).unwrap();
    run(&["check", "--from", file.to_str().unwrap()]).is_one_error("damaged");
}
