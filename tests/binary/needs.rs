//! What the config says that a node needs, and the ways to make a warning fail.

use serde_json::json;

use crate::fake::{Node, list};

const HOSTS: &str = "/etc/containerd/certs.d/r.example/hosts.toml";

/// The scheduler's server stands in for the registry.
fn with_registry() -> Node {
    let node = Node::healthy();
    let config =
        "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = '/etc/containerd/certs.d'\n";
    node.host.write("/etc/containerd/config.toml", config);
    node.host.write(HOSTS, &format!("server = 'https://127.0.0.1:{}'\nca = 'ca.pem'", node.scheduler.port));
    node.host.write("/etc/containerd/certs.d/r.example/ca.pem", &node.authority.pem());
    node.scheduler.answer("/v2/", 401, "");
    node
}

#[test]
fn a_needed_registry_is_tried_step_by_step() {
    let node = with_registry();
    node.host.configure("needs.registries = ['r.example']");
    node.host.check().says("", "no image pull fails");
    assert!(node.scheduler.count("/v2/") > 0);
    node.scheduler.answer("/v2/", 503, "");
    node.host.check().says("pods.pulls fail PullsFailing", "answers 503");
    node.host.write("/etc/containerd/certs.d/r.example/ca.pem", &crate::fake::Authority::new().pem());
    node.host.check().says("pods.pulls fail PullsFailing", &format!("the registry's CA in {HOSTS}"));
    node.host.remove("/etc/containerd/certs.d/r.example/ca.pem");
    node.host.check().says("pods.pulls fail PullsFailing", "Put the CA file back");
}

#[test]
fn a_registry_that_only_a_tenant_names_is_not_contacted() {
    let node = with_registry();
    node.host.write(
        "/etc/containerd/certs.d/_default/hosts.toml",
        &format!("server = 'http://127.0.0.1:{}'", node.healthz.port),
    );
    let pod = |name: &str, image: &str| {
        let status =
            json!({"name": "c", "state": {"waiting": {"reason": "ErrImagePull", "message": "failed: refused"}}});
        json!({"metadata": {"namespace": "shop", "name": name, "uid": name}, "spec": {"containers": [{"name": "c", "image": image}]},
            "status": {"phase": "Pending", "containerStatuses": [status]}})
    };
    node.api.answer("/api/v1/pods", 200, list(&[pod("a", "theirs.example/app"), pod("b", "r.example/app")]));
    node.host.check().says("", "no image pull fails");
    assert_eq!((node.healthz.count("/v2/"), node.scheduler.count("/v2/") > 0), (0, true));
}

#[test]
fn a_warning_fails_by_the_config_a_pattern_or_all() {
    let node = with_registry();
    node.host.write(HOSTS, "[host");
    let code = |more: &[&str]| node.host.run(&[&["check"], more].concat()).code;
    assert_eq!(
        [code(&[]), code(&["--strict", "volumes.*"]), code(&["--strict", "pods.*"]), code(&["--strict", "all"])],
        [0, 0, 1, 1]
    );
    assert_eq!(code(&["--strict", "all", "--exclude", "pods.pulls"]), 0);
    assert!(node.host.run(&["check", "--strict", "volume.*"]).err.contains("no check fits"));
    node.host.configure("checks.'pods.pulls/MirrorsIgnored' = 'fail'");
    node.host.check().says("pods.pulls fail MirrorsIgnored", "not valid TOML at line 1");
}

#[test]
fn a_wrong_need_is_refused_with_its_form() {
    let node = Node::healthy();
    for (line, words) in [
        ("needs.registries = ['https://r.example']", "no scheme"),
        ("needs.devices = { gpu = 1 }", "nvidia.com/gpu"),
        ("needs.devices = { 'nvidia.com/gpu' = 0 }", "their counts"),
        ("needs.directories = ['data']", "absolute paths"),
    ] {
        node.host.configure(line);
        node.host.run(&["config", "--quiet"]).is_one_error(words);
    }
    node.host.configure("[needs.devices]\n'nvidia.com/gpu' = 8");
    let printed = node.host.run(&["config"]).out;
    node.host.write("/config.toml", &printed);
    node.host.check().says("devices.plugins fail DevicesMissing", "it needs 8");
}

#[test]
fn a_check_with_an_interval_is_not_run_again_for_a_caller_and_has_its_own_remedy() {
    let node = Node::healthy();
    let runs = node.host.path("/runs");
    node.host.program("/smart", &format!("echo >>{}; exit 1", runs.display()));
    node.host.configure(
        "[[check]]\nname = 'smart'\ncommand = ['/smart']\ninterval = '1h'\ntimeout = '2m'\nremedy = 'replace'",
    );
    let daemon = node.host.serve();
    crate::program::eventually("it fails", || daemon.report("?fresh").check("custom.smart")["remedy"] == "replace");
    node.host.run(&["wait", "--timeout", "3s"]);
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "\n");
}
