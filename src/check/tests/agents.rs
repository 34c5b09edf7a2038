use serde_json::{Value, json};

use super::*;

const UNHEALTHY: &str = "network.agent warn Unhealthy";

fn answers(world: &mut World, answer: Value) {
    world.observe("agents", json!([{"name": "Cilium", "pod": "kube-system/cni-a", "answer": answer}]));
}

fn complains(world: &mut World) {
    answers(world, json!({"Ok": {"url": "http://a/healthz", "code": 503, "complaints": ["the kvstore is not ready"]}}));
}

#[test]
#[rustfmt::skip]
fn an_agents_own_word_is_a_symptom_and_is_quoted() {
    expect(&[
        (|w| answers(w, json!({"Ok": {"code": 204}})), "", "Cilium says that it is healthy"),
        (complains, UNHEALTHY, r#""quotes":["the kvstore is not ready"]"#),
        (|w| { complains(w); traffic::lose_traffic(w) }, "network.agent fail Unhealthy, network.pod-traffic < network.agent", "delete pod cni-a"),
        (|w| { complains(w); w.pods()[0].containers[0].runs[0].started = w.ago(59) }, "", "Cilium is starting"),
        (|w| answers(w, json!({"Err": {"kind": "timeout", "detail": "silence"}})), "network.agent warn NotResponding", "silence"),
        (|w| answers(w, json!({"Err": {"kind": "untrusted", "detail": "is ignored"}})), "", "is ignored"),
    ]);
}

#[test]
fn the_reason_is_with_the_pod_that_is_not_ready() {
    let mut world = World::healthy();
    complains(&mut world);
    world.pods()[0].ready = false;
    let report = world.report();
    assert_eq!(report.causes, ["pods.system"]);
    assert_eq!(json!(report.entry("pods.system").unwrap().quotes), json!(["the kvstore is not ready"]));
}
