use serde_json::{Value, json};

use super::stuck::{request, wait};
use super::*;
use crate::facts::starts::Unstarted;

const FAILS: &str = "pods.pulls fail PullsFailing";
const WARNS: &str = "pods.pulls warn PullsFailing";
const IGNORED: &str = "pods.pulls warn MirrorsIgnored";
const OF_CLUSTER: &str = r#""reason":"PullsFailing","scope":"cluster""#;
const NO_DNS: &str = "failed to do request: dial tcp: lookup x: no such host";
const NO_CA: &str = "failed to do request: tls: x509: certificate signed by unknown authority";

fn pull(world: &mut World, failures: &[(&str, &str)]) {
    wait(world, 1);
    let unstarted = |(image, error): &(&str, &str)| Unstarted {
        image: (*image).into(),
        pull_error: Some((*error).into()),
        ..Unstarted::default()
    };
    request(world).containers = failures.iter().map(unstarted).collect();
}

/// The system's registry, last pulled from 100 s ago, fails at `step`, whose file changed so many seconds ago.
pub fn tried(world: &mut World, step: &str, changed: i64, more: Value) {
    let failure = json!({"step": step, "error": {"kind": "failed", "detail": "no"}, "file": "/etc/its.conf", "changed": world.ago(changed)});
    let mut registry = json!({"name": "r.example", "is_of_system": true, "pulled": "since-join", "last_pull": world.ago(100),
        "routes": [{"url": "https://r.example:443", "failure": failure}]});
    registry.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    world.observe("registries", json!({"tried": [registry]}));
}

#[test]
#[rustfmt::skip]
fn only_a_cause_on_this_host_fails_a_registry_that_it_has_used() {
    expect(&[
        (|w| tried(w, "authority", 50, json!({})), FAILS, "/etc/its.conf has changed since the last pull"),
        (|w| tried(w, "authority", 500, json!({})), WARNS, OF_CLUSTER),
        (|w| tried(w, "authority", 50, json!({"is_of_system": false})), WARNS, r#""scope":"host""#),
        (|w| tried(w, "authority", 50, json!({"pulled": "never", "last_pull": null})), WARNS, "no CA on this host"),
        (|w| { let at = w.ago(50); tried(w, "authority", 500, json!({"bundle_changed": at})) }, WARNS, OF_CLUSTER),
        (|w| { let at = w.ago(50); w.unit(CONTAINERD).started = w.tick_ago(40); tried(w, "authority", 500, json!({"bundle_changed": at})) }, FAILS, "bundle"),
        (|w| tried(w, "proxy", 50, json!({})), FAILS, "NO_PROXY in /etc/its.conf"),
        (|w| tried(w, "proxy", 500, json!({})), WARNS, OF_CLUSTER),
        (|w| tried(w, "config", 500, json!({})), FAILS, "cannot be read"),
        (|w| tried(w, "resolver", 50, json!({"has_new_resolver": true})), FAILS, "does not resolve"),
        (|w| tried(w, "resolver", 50, json!({})), WARNS, OF_CLUSTER),
        (|w| tried(w, "resolver", 50, json!({"has_new_resolver": true, "pulled": "perhaps"})), WARNS, OF_CLUSTER),
        (|w| tried(w, "routing", 50, json!({})), FAILS, "no route"),
        (|w| tried(w, "routing", 50, json!({"pulled": "perhaps"})), WARNS, OF_CLUSTER),
        (|w| tried(w, "connection", 50, json!({})), WARNS, OF_CLUSTER),
        (|w| tried(w, "certificate", 50, json!({})), WARNS, OF_CLUSTER),
        (|w| { w.set("needs.registries", json!(["r.example"])); tried(w, "answer", 50, json!({})) }, FAILS, OF_CLUSTER),
        (|w| { w.set("checks.pods.pulls/PullsFailing", json!("fail")); tried(w, "answer", 50, json!({})) }, FAILS, "with an error"),
        (|w| { tried(w, "proxy", 50, json!({})); let routes = &mut value(&mut w.facts.registries).tried[0].routes; routes.push(routes[0].clone()); routes[1].failure = None }, "", "not through its first mirror"),
        (|w| { tried(w, "config", 50, json!({})); let routes = &mut value(&mut w.facts.registries).tried[0].routes; routes.push(routes[0].clone()); routes[0].failure = None }, FAILS, "cannot be read"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_name_that_a_tenant_made_up_gives_no_warning() {
    expect(&[
        (|w| pull(w, &[("a.io/x", NO_DNS), ("b.io/y", NO_DNS), ("x", NO_DNS)]), "", "no image pull fails"),
        (|w| pull(w, &[("a.io/x", NO_CA)]), WARNS, "does not trust its certificate"),
        (|w| pull(w, &[("a.io/x", "Head: proxyconnect tcp: refused")]), WARNS, "proxy does not answer"),
        (|w| { pull(w, &[("a.io/x", NO_DNS)]); w.observe("registries", json!({"pulled": ["a.io"]})) }, WARNS, OF_CLUSTER),
        (|w| { pull(w, &[("a.io/x", "failed: 401")]); w.observe("provider_errors", json!({"a.io": "exit status 1"})) }, "pods.pulls warn CredentialProviderFailing", "exit status 1"),
        (|w| { pull(w, &[("a.io/x", NO_DNS)]); w.observe("provider_errors", json!({"a.io": "exit status 1"})) }, "", "no image pull fails"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_hosts_file_that_containerd_passes_over_warns() {
    fn mirror(world: &mut World, version: &str, path: Option<&str>, file: Value) {
        (world.runtime().version, world.layout().runtime.registries.config_path) = (version.into(), path.map(String::from));
        world.observe("mirrors", json!([{"registry": "docker.io", "path": "/etc/containerd/certs.d/docker.io", "hosts_file": file}]));
    }
    const USUAL: Option<&str> = Some("/etc/containerd/certs.d");
    const TWO: Option<&str> = Some("/etc/containerd/certs.d:/etc/docker/certs.d");
    expect(&[
        (|w| mirror(w, "1.7.1", None, json!({"Ok": null})), IGNORED, "config_path is not set"),
        (|w| mirror(w, "1.7.1", None, Value::Null), "", "no image pull fails"),
        (|w| mirror(w, "1.7.1", USUAL, json!({"Ok": null})), "", "no image pull fails"),
        (|w| { mirror(w, "1.7.1", USUAL, json!({"Ok": null})); w.runtime().registry_path = Some(String::new()) }, IGNORED, "started before"),
        (|w| mirror(w, "1.7.1", USUAL, json!({"Err": {"kind": "invalid", "detail": "at line 2"}})), IGNORED, "at line 2"),
        (|w| mirror(w, "v2.0.5", TWO, json!({"Ok": null})), "", "no image pull fails"),
        (|w| mirror(w, "v2.1.0", TWO, json!({"Ok": null})), IGNORED, "colon"),
        (|w| mirror(w, "v2.2.0", None, json!({"Ok": null})), IGNORED, "colon"),
        (|w| { mirror(w, "v2.2.0", TWO, json!({"Ok": null})); w.layout().runtime.registries.pulls_locally = true }, "", "no image pull fails"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pull_hangs_only_with_no_progress_and_one_queue() {
    fn queue(world: &mut World, seconds: u64) {
        world.observe("pull_queue", json!({"pods": [["ml/model", "a.io/big"], ["shop/web", "a.io/web"]], "moved": world.tick_ago(seconds)}));
    }
    expect(&[
        (|w| queue(w, 120), "pods.pulls warn PullHanging", "-n ml delete pod model"),
        (|w| queue(w, 119), "", "no image pull fails"),
        (|w| { queue(w, 300); w.configure_kubelet("serializeImagePulls", false.into()) }, "", "no image pull fails"),
    ]);
}
