//! Each probe against the server that it is meant for.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::{self, Authority, COMPONENTS, Directory, Node, POD_CGROUP};
use crate::program::eventually;

/// The fake node has nothing for these to look at.
const OF_SOME_NODES: [&str; 8] = [
    "volumes.",
    "devices.",
    "kernel.gpu",
    "network.agent",
    "runtime.handlers",
    "runtime.exec",
    "kubelet.port",
    "host.starvation",
];

#[test]
fn a_healthy_node_passes_every_check_with_no_configuration() {
    let node = Node::healthy();
    let report = node.host.check();
    assert!(
        report.checks().iter().all(|check| check["status"] == "pass"
            || (check["status"] == "skipped"
                && OF_SOME_NODES.iter().any(|id| check["id"].as_str().unwrap().starts_with(id)))
            || ["node.services", "network.pod-traffic"].iter().any(|id| check["id"] == *id)
            || check["summary"] == "nodeready is not in the host's network namespace"
            || check["summary"] == "turned off in nodeready's config"),
        "{}",
        report.0
    );
    assert_eq!(
        (&report.0["node"], &report.0["layout"], &report.0["role"]),
        (&json!("n1"), &json!("kubeadm"), &json!("control-plane"))
    );
    assert_eq!(report.check("kubelet.config")["summary"], "read from configz");
    assert!(
        node.scheduler.requests().iter().all(|(_, certificate)| certificate.is_empty()),
        "an unverified server got credentials"
    );
}

#[test]
fn a_host_without_kubernetes_or_systemd_says_so() {
    let host = Directory::bare();
    host.check().says("runtime.unit fail NotInstalled, kubelet.unit fail NotInstalled", "Kubernetes is not installed");
    assert_eq!(host.run(&["check"]).code, 1);
    assert_eq!(host.run(&["check", "--stage", "host"]).code, 0);
}

#[test]
fn a_failed_unit_comes_with_its_exit_message_and_the_file_to_edit() {
    let node = Node::healthy();
    let flags = std::fs::read_to_string(node.host.path("/etc/default/kubelet")).unwrap();
    node.host.write("/etc/default/kubelet", &flags.replace("--config", "--gone=1 --config"));
    node.kill_kubelet("\"command failed\" err=\"unknown flag: --gone\"");
    let report = node.host.check();
    report.says("kubelet.unit fail UnknownFlag", "Remove --gone from /etc/default/kubelet");
    assert!(report.check("kubelet.unit")["quotes"][0].as_str().unwrap().contains("command failed"));
}

#[test]
fn units_are_followed_by_signal_across_a_restart_of_the_bus() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    node.bus.restart();
    eventually("it subscribes again", || *node.bus.subscriptions.lock().unwrap() == 2);
    assert_eq!(daemon.get("/ready?fresh").code, 200);
    let history = daemon.get("/v1/history").body;
    assert!(!history.contains(r#""from": "pass""#), "the lost bus changed a verdict: {history}");

    let stopped = Instant::now();
    node.bus.set("kubelet", "inactive", "dead");
    eventually("the stop is seen", || daemon.get("/ready/kubelet.unit").code == 503);
    assert!(stopped.elapsed() < Duration::from_secs(10), "only the 15 s poll saw it");
}

#[test]
fn healthz_falls_back_on_the_secure_port_when_its_own_is_off() {
    let node = Node::healthy();
    node.configure_kubelet(0, "");
    node.kubelet.answer("/healthz", 500, "[+]ping ok\n[-]syncloop failed: reason withheld\n");
    node.host.check().says("kubelet.healthz fail Unhealthy", "[-]syncloop failed");
    assert_eq!(node.healthz.count("/"), 0);
}

#[test]
fn configz_is_read_only_from_a_verified_server_and_files_stand_in() {
    let node = Node::healthy();
    node.kubelet.answer("/configz", 403, "Forbidden");
    node.host.check().says("", "read from the kubelet's flags and /var/lib/kubelet/config.yaml");
    let asked = node.kubelet.count("/configz");
    node.host.write("/var/lib/kubelet/pki/kubelet.crt", &Authority::new().pem());
    node.host.check().says("", "invalid peer certificate");
    assert_eq!(node.kubelet.count("/configz"), asked);
}

#[test]
fn configz_that_fails_at_first_is_soon_asked_again_but_a_refusal_is_not() {
    let (slow, closed) = (Node::healthy(), Node::healthy());
    closed.kubelet.answer("/configz", 403, "Forbidden");
    let _refused = closed.host.serve_until_ready();
    eventually("the refusal", || closed.kubelet.count("/configz") > 0);
    slow.kubelet.answer("/configz", 500, "Authorization error");
    let daemon = slow.host.serve_until_ready();
    eventually("the error", || slow.kubelet.count("/configz") > 0);
    let asked = closed.kubelet.count("/configz");
    slow.kubelet.answer("/configz", 200, json!({"kubeletconfig": {"cgroupDriver": "systemd"}}));
    eventually("a second try", || daemon.report("").check("kubelet.config")["summary"] == "read from configz");
    assert_eq!(closed.kubelet.count("/configz"), asked);
}

#[test]
fn an_edit_that_the_kubelet_has_not_loaded_warns_and_moves_no_port() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    node.configure_kubelet(node.etcd.port, "evictionHard: {memory.available: 1Gi}");
    daemon.report("?fresh").says("kubelet.config warn ConfigDrift", "evictionHard and healthzPort");
}

#[test]
fn the_runtime_is_judged_by_what_it_runs_with() {
    let node = Node::healthy();
    node.cri.use_systemd_cgroup(false);
    node.host.remove("/usr/bin/runc");
    node.host
        .check()
        .says("runtime.cri fail OciRuntimeMissing, runtime.cgroup-driver fail DriverMismatch", "SystemdCgroup = true");

    node.host.write("/etc/containerd/config.toml", "imports = ['more/*.toml']");
    node.host.write("/etc/containerd/more/a.toml", "disabled_plugins = ['cri']");
    node.cri.replies.lock().unwrap().clear();
    node.host.check().says("runtime.cri fail CriPluginDisabled", "/etc/containerd/more/a.toml");
}

#[test]
fn a_crashed_component_comes_with_its_log_and_commands_for_its_container() {
    let node = Node::healthy();
    node.cri.run_static_pods(&COMPONENTS, Some(1));
    node.host.write("/var/log/pods/0.log", "2026-01-01T00:00:00Z stderr F cannot read policy\n");
    let report = node.host.check();
    let scheduler = report.check("control-plane.scheduler");
    assert_eq!((&scheduler["reason"], &scheduler["quotes"]), (&json!("CrashLoop"), &json!(["cannot read policy"])));
    assert!(scheduler["evidence"][0].as_str().unwrap().starts_with("container idkubeschedul exited"));
}

#[test]
fn etcd_is_asked_with_mutual_tls_and_its_alarms_count() {
    let node = Node::healthy();
    node.etcd.answer("/health", 503, json!({"health": "false", "reason": "ALARM NOSPACE"}));
    node.host.check().says("etcd.health fail NoSpace", "--cert=/etc/kubernetes/pki/etcd-client.crt");
    let stranger = Authority::new().issue("stranger");
    node.host.write("/etc/kubernetes/pki/etcd-client.crt", &stranger.certificate.pem());
    node.host.write("/etc/kubernetes/pki/etcd-client.key", &stranger.key.serialize_pem());
    assert_eq!(node.host.check().0["causes"], json!(["etcd.health"]));
    assert_eq!(node.etcd.count("/health"), 1);
}

#[test]
fn a_controller_that_stops_above_a_pod_is_seen_twice_within_one_check() {
    let node = Node::healthy();
    node.host.cgroup(POD_CGROUP, "cpu memory pids");
    node.host.check().says("cgroup.kubepods fail ControllerMissing", "kubepods-burstable.slice does not pass cpuset");
}

#[test]
fn the_node_and_its_pods_are_watched_and_not_polled() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    eventually("both watches are open", || node.api.count("watch=true") == 2);
    let asked = node.api.count("/api/v1");

    let tainted = fake::node_object(2, json!([{"key": "readiness.k8s.io/x", "effect": "NoSchedule"}]));
    node.api.announce("/api/v1/nodes", json!({"type": "MODIFIED", "object": tainted}));
    let status = json!({"name": "agent", "state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}});
    let pod = json!({"metadata": {"namespace": "kube-system", "name": "cni-x", "ownerReferences": [{"kind": "DaemonSet", "name": "cni"}]}, "status": {"containerStatuses": [status]},
        "spec": {"priorityClassName": "system-node-critical", "containers": [{"name": "agent"}]}});
    node.api.announce("/api/v1/pods", json!({"type": "ADDED", "object": pod}));
    eventually("the pod is seen", || daemon.report("").check("pods.system")["reason"] == "CannotStart");
    node.api.announce("/api/v1/pods", json!({"type": "DELETED", "object": pod}));
    let left = "pods.system warn PodMissing, node.taints fail Tainted";
    eventually("the taint remains", || daemon.report("").troubles() == left);
    assert_eq!(node.api.count("/api/v1"), asked);

    node.api.announce("/api/v1/nodes", json!({"type": "ERROR", "object": {"code": 410}}));
    eventually("an expired watch brings a new list", || daemon.get("/ready").code == 200);
}

#[test]
fn a_rotated_client_certificate_is_used_without_a_restart() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    let rotated = node.rotate_client_certificate();
    assert_eq!(daemon.get("/ready?fresh").code, 200);
    assert!(node.api.requests().contains(&("/api/v1/nodes/n1".to_owned(), rotated)));
}

#[test]
fn no_secret_reaches_a_report_or_a_recording() {
    let node = Node::healthy();
    node.kill_kubelet("Error: proxy http://user:s3cret-proxy@proxy:3128 token=s3cret-token");
    let file = node.host.path("/recording.json");
    let outcome = node.host.run(&["check", "--record", file.to_str().unwrap()]);
    let all = outcome.out + &std::fs::read_to_string(file).unwrap();
    assert!(all.contains("proxy:3128"));
    assert!(!all.contains("s3cret") && !all.contains("PRIVATE KEY"), "{all}");
}

#[test]
fn certificates_are_read_on_disk_and_on_the_wire() {
    let node = Node::healthy();
    let expired = node.authority.issue_expired("system:node:n1");
    node.host.write("/etc/kubernetes/pki/apiserver.crt", &expired.certificate.pem());
    node.host.check().says("control-plane.certificates warn Expired", "the one that it still serves is valid");
    node.host.write("/var/lib/kubelet/pki/client.pem", &(expired.certificate.pem() + &expired.key.serialize_pem()));
    let report = node.host.check();
    assert_eq!(
        report.check("kubelet.certificates")["summary"],
        "kubelet's client certificate /var/lib/kubelet/pki/client.pem has expired"
    );
    assert_eq!(report.0["causes"], json!(["kubelet.certificates"]));
}

#[test]
fn strict_redundancy_holds_an_upgrade_while_a_voter_is_out_of_touch() {
    let node = Node::healthy();
    let members = json!([{"ID": "1", "name": "a"}, {"ID": "255", "name": "b"}, {"ID": "256", "name": "c"}, {"ID": "4", "isLearner": true}]);
    node.etcd.answer("/v3/cluster/member/list", 200, json!({"header": {"member_id": "1"}, "members": members}));
    let link = |remote, up| format!("etcd_network_active_peers{{Local=\"1\",Remote=\"{remote}\"}} {up}\n");
    node.etcd.answer("/metrics", 200, link("ff", 1) + &link("100", 0));
    node.host.check().says("etcd.redundancy warn NoRedundancy", "because c cannot be reached");
    assert_eq!(node.host.run(&["check", "--strict", "etcd.redundancy"]).code, 1);
    node.etcd.answer("/metrics", 200, link("ff", 1) + &link("100", 1));
    assert_eq!(node.host.run(&["wait", "--strict", "etcd.redundancy", "--timeout", "30s"]).code, 0);
}

#[test]
fn a_real_filesystem_is_measured_against_the_kubelets_threshold() {
    let node = Node::healthy();
    node.host.write("/conf.d/disk.toml", "checks.host.disk = 'on'");
    node.configure_kubelet(node.healthz.port, "evictionHard: {nodefs.available: 1Ei}");
    node.host.check().says("host.disk fail DiskLow", "nodefs.available<1Ei");
}

#[test]
fn a_named_api_server_is_looked_up_by_the_hosts_own_getent() {
    let node = Node::healthy();
    let kubeconfig = std::fs::read_to_string(node.host.path("/etc/kubernetes/kubelet.conf")).unwrap();
    node.host.write("/etc/kubernetes/kubelet.conf", &kubeconfig.replace("127.0.0.1", "kubernetes"));
    node.host.program("/usr/bin/getent", "test $3 = kubernetes && echo '127.0.0.1  STREAM kubernetes'");
    node.host.check().says("", "https://kubernetes:");
    node.host.program("/usr/bin/getent", "exit 2");
    node.host.check().says("node.api fail ApiUnreachable", "kubernetes: the name does not resolve");
}

#[test]
fn many_pods_that_do_not_matter_change_nothing() {
    let node = Node::healthy();
    let uids: Vec<String> = (0..500).map(|index| index.to_string()).collect();
    node.cri.add_pods(&uids);
    let pod =
        |uid| json!({"metadata": {"namespace": "default", "name": uid, "annotations": {"a": "}]\"".repeat(500)}}});
    let critical = json!({"metadata": {"namespace": "kube-system", "name": "last", "ownerReferences": [{"kind": "DaemonSet", "name": "cni"}]}, "spec": {"priorityClassName": "system-node-critical"}});
    node.api.answer("/api/v1/pods", 200, fake::list(&uids.iter().map(pod).collect::<Vec<_>>()));
    node.host.check().says("", "running and ready");
    node.api.answer("/api/v1/pods", 200, fake::list(&uids.iter().map(pod).chain([critical]).collect::<Vec<_>>()));
    assert!(node.host.check().check("pods.system")["summary"].as_str().unwrap().contains("kube-system/last"));
}

#[test]
fn a_starting_daemon_never_takes_a_running_critical_pod_for_gone() {
    let node = Node::healthy();
    node.cri.add_pods(&["u".to_owned()]);
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [{"name": "app", "state": {"running": {}}}]});
    let pod = json!({"metadata": {"namespace": "default", "name": "app-u", "uid": "u"}, "status": status,
        "spec": {"priorityClassName": "system-node-critical", "containers": [{"name": "app"}]}});
    // The padding makes the list come after the runtime's answer.
    let padding = json!({"metadata": {"name": "other"}, "spec": "x".repeat(3 << 20)});
    node.api.answer("/api/v1/pods", 200, fake::list(&[padding, pod]));
    let daemon = node.host.serve_until_ready();
    let history = daemon.get("/v1/history").body;
    assert!(!history.contains("NotRunning"), "{history}");
}
