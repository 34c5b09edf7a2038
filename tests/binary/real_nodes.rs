//! Exec plugins, hosts with no bus, and images that are being built.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fake::{Directory, Node};
use crate::program::eventually;

const V1: &str = "client.authentication.k8s.io/v1";
const CANNOT_TELL: &str = "node.api unknown NothingToProbe";

pub fn write_kubeconfig(node: &Node, server: &str, user: Value) {
    let cluster = json!({"server": server, "tls-server-name": "kubernetes", "certificate-authority": "pki/ca.crt"});
    node.host.write(
        "/etc/kubernetes/kubelet.conf",
        &json!({"clusters": [{"cluster": cluster}], "users": [{"user": user}]}).to_string(),
    );
}

/// Each run of the plugin adds what it was given to `/runs`.
fn use_plugin(node: &Node, version: &str, status: Value) {
    let exec = json!({"apiVersion": version, "command": "sign-in", "args": ["--cluster", "a b"], "env": [{"name": "OWN", "value": "own"}], "provideClusterInfo": true});
    write_kubeconfig(node, &format!("https://127.0.0.1:{}", node.api.port), json!({"exec": exec}));
    node.host.write("/proc/4242/environ", "PATH=/opt/tools\0REGION=north\0");
    node.host.write("/reply", &json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string());
    let [runs, reply] = ["/runs", "/reply"].map(|file| node.host.path(file).display().to_string());
    node.host.program(
        "/opt/tools/sign-in",
        &format!("echo \"$2 $OWN $REGION $KUBERNETES_EXEC_INFO\" >>{runs}; exec /bin/cat {reply}"),
    );
}

fn runs(node: &Node) -> Vec<String> {
    std::fs::read_to_string(node.host.path("/runs")).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn an_exec_plugin_runs_once_with_the_kubelets_environment_and_its_secret_stays_in() {
    let node = Node::healthy();
    use_plugin(&node, V1, json!({"token": "plainword"}));
    let recording = node.host.run(&["check", "--record", "-"]);
    assert!(recording.code == 0 && node.api.has_seen_token("plainword"), "{}", recording.err);
    assert!(!recording.out.contains("plainword") && !recording.out.contains("north"));
    let [run] = &runs(&node)[..] else { panic!("{:?}", runs(&node)) };
    let request: Value = serde_json::from_str(run.strip_prefix("a b own north ").unwrap()).unwrap();
    assert!(
        request["apiVersion"] == V1
            && request["spec"]["interactive"] == false
            && request["spec"]["cluster"]["certificate-authority-data"].is_string()
    );

    let client = node.authority.issue("system:node:n1");
    use_plugin(
        &node,
        &format!("{V1}beta1"),
        json!({"clientCertificateData": client.certificate.pem(), "clientKeyData": client.key.serialize_pem()}),
    );
    node.host.check().says("", "answers to the kubelet's credentials");
    assert_eq!(
        node.api.requests().iter().rfind(|(target, _)| target.contains("/nodes/")).unwrap().1,
        client.certificate.der().to_vec()
    );
}

#[test]
fn an_expired_credential_is_renewed() {
    let node = Node::healthy();
    use_plugin(&node, V1, json!({"token": "first", "expirationTimestamp": jiff::Timestamp::now()}));
    let daemon = node.host.serve_until_ready();
    node.host.write(
        "/reply",
        &json!({"apiVersion": V1, "kind": "ExecCredential", "status": {"token": "second"}}).to_string(),
    );
    eventually("the new token is used", || daemon.get("/ready?fresh").code == 200 && node.api.has_seen_token("second"));
    assert_eq!(runs(&node).len(), 2);
}

#[test]
fn a_plugin_that_fails_is_turned_off_or_is_open_to_others_gives_no_verdict() {
    let node = Node::healthy();
    use_plugin(&node, V1, json!({"token": "t"}));
    let cannot_tell = |words: &str| {
        let outcome = node.host.run(&["check", "-o", "json"]);
        assert!(
            outcome.code == 3
                && outcome.report().troubles().contains(CANNOT_TELL)
                && outcome.out.contains(words)
                && !outcome.out.contains("plainword"),
            "{}",
            outcome.out
        );
    };
    node.host.configure("kubelet.exec-plugin = 'off'");
    cannot_tell("turned off");
    node.host.configure("");
    let chmod = |file, mode| std::fs::set_permissions(node.host.path(file), PermissionsExt::from_mode(mode)).unwrap();
    chmod("/opt/tools/sign-in", 0o757);
    cannot_tell("/opt/tools/sign-in can be written by others");
    chmod("/opt/tools/sign-in", 0o755);
    chmod("/etc/kubernetes/kubelet.conf", 0o757);
    assert!(node.host.check().troubles().contains("node.api unknown Untrusted"));
    chmod("/etc/kubernetes/kubelet.conf", 0o644);
    assert_eq!(runs(&node), [""; 0]);
    node.host.program("/opt/tools/sign-in", "echo plainword; echo plainword >&2; exit 1");
    cannot_tell("ends with exit status: 1");
    node.host.program("/opt/tools/sign-in", "exec /bin/sleep 60");
    cannot_tell("does not finish in 8 s");
    node.host.program("/opt/tools/sign-in", "exec /usr/bin/yes plainword");
    cannot_tell("prints too much");
}

#[test]
fn with_no_bus_systemd_is_asked_on_its_own_socket_and_an_alias_follows_its_unit() {
    let node = Node::healthy();
    std::fs::rename(node.host.path("/run/dbus/system_bus_socket"), node.host.path("/run/systemd/private")).unwrap();
    node.bus.set("ssh", "active", "running");
    node.host.configure("[[check]]\nname = 'ssh'\nunit = 'sshd.service'");
    let daemon = node.host.serve_until_ready();
    node.bus.set("ssh", "failed", "failed");
    eventually("it is noticed", || daemon.get("/ready").body.contains("sshd.service"));
}

#[test]
fn a_host_without_systemd_is_told_so() {
    assert!(
        Directory::bare()
            .run(&["check", "-o", "text"])
            .out
            .lines()
            .next()
            .unwrap()
            .contains("does not run systemd, which nodeready needs")
    );
}

#[test]
fn the_directory_that_the_runtime_names_for_images_is_measured() {
    let node = Node::healthy();
    node.cri.keep_images_in("/images/overlay");
    let recording: Value = serde_json::from_str(&node.host.run(&["check", "--record", "-"]).out).unwrap();
    let measured = recording["rounds"][0]["facts"]["storage"]["last"]["value"].as_array().unwrap();
    assert!(
        measured.iter().any(|it| it["store"] == json!({"holds": "images", "path": "/images/overlay"})),
        "{measured:?}"
    );
}

#[test]
fn in_an_image_a_gate_goes_by_the_units_files_and_shortens_no_start() {
    let host = Directory::bare();
    host.write("/etc/systemd/system/storage.service", "[Unit]\nBefore=a.target \\\n  mounts.target\n");
    host.write("/etc/systemd/system/kubelet.service.d/1.conf", "[Unit]\nAfter=mounts.target\n");
    for (unit, stage) in [("storage", "host"), ("app", "node"), ("rke2-server", "host")] {
        assert!(host.run(&["gate", "add", unit]).out.contains(&format!(" {stage} stage")), "{unit}");
    }
    let drop_in =
        std::fs::read_to_string(host.path("/etc/systemd/system/rke2-server.service.d/zz-nodeready-gate.conf")).unwrap();
    assert!(drop_in.ends_with("TimeoutStartSec=infinity\n"));
}

#[test]
fn the_unit_suits_an_old_systemd() {
    let unit = include_str!("../../systemd/nodeready.service");
    assert!(unit.contains("\nSystemCallErrorNumber=ENOSYS\n") && unit.contains("\nProtectSystem=full\n"));
}
