//! The chart's two pods.

use serde_json::json;

use super::pulls::tried;
use super::stuck::{fail_canary, fail_sandbox, pod};
use super::*;
use crate::facts::cluster::{ChartPod, Pod};
use crate::facts::starts::Step;

fn add_daemon(world: &mut World, namespace: &str) {
    let (name, daemon_set, of_chart) = ("nodeready-a".into(), Some("nodeready".into()), Some(ChartPod::Daemon));
    world.pods().push(Pod {
        namespace: namespace.into(),
        name,
        daemon_set,
        of_chart,
        node_critical: true,
        ..Pod::default()
    });
}

fn add_canary(world: &mut World, namespace: &str) {
    let (name, of_chart) = ("nodeready-canary-a".into(), Some(ChartPod::Canary { revision: "1".into() }));
    let registries = ["r.example".to_owned()].into();
    world.pods().push(Pod { namespace: namespace.into(), name, of_chart, registries, ready: true, ..Pod::default() });
    world.facts.has_root_daemon = true;
}

fn cut_off(world: &mut World, step: &str) {
    add_canary(world, "kube-system");
    tried(world, step, 500, json!({}));
}

#[test]
#[rustfmt::skip]
fn only_an_administrators_pod_is_the_canary_and_spares_the_others_from_standing_in() {
    const WARNS: &str = "pods.start warn SandboxFailing";
    const FAILS: &str = "pods.start fail SandboxFailing";
    expect(&[
        (|w| { add_canary(w, "kube-system"); fail_sandbox(w, 15, "x") }, WARNS, "not yet known"),
        (|w| { add_daemon(w, "tools"); add_canary(w, "tools"); fail_sandbox(w, 15, "x") }, WARNS, "not yet known"),
        (|w| { add_daemon(w, "tools"); add_canary(w, "shop"); fail_sandbox(w, 15, "x") }, FAILS, "no canary can decide"),
        (|w| { add_canary(w, "shop"); fail_sandbox(w, 15, "x") }, FAILS, "no canary can decide"),
    ]);
}

#[test]
#[rustfmt::skip]
fn neither_pod_decides_readiness() {
    expect(&[
        (|w| { w.set("pods.require", json!(["*/nodeready*"])); add_daemon(w, "kube-system"); add_canary(w, "kube-system"); pod(w).ready = false }, "", "every static"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_failing_pull_fails_the_node_only_when_it_is_cut_off_and_the_canary_agrees() {
    const WARNS: &str = "pods.pulls warn PullsFailing";
    expect(&[
        (|w| cut_off(w, "connection"), WARNS, "does not take a connection"),
        (|w| { cut_off(w, "connection"); fail_canary(w, Step::Image, "x") }, "pods.start < pods.pulls, pods.pulls fail PullsFailing", r#""reason":"PullsFailing","scope":"cluster""#),
    ]);
    let needs_canary = |change: fn(&mut World)| {
        let mut world = World::healthy();
        change(&mut world);
        world.report().canary.is_some()
    };
    assert!(needs_canary(|w| cut_off(w, "connection")));
    assert!(!needs_canary(|w| cut_off(w, "answer")) && !needs_canary(|w| cut_off(w, "certificate")));
    assert!(!needs_canary(|w| { cut_off(w, "connection"); value(&mut w.facts.registries).tried.push(Default::default()) }));
}

#[test]
fn a_startup_taint_asks_for_a_canary_and_the_controllers_own_taint_only_warns() {
    let tainted = |key: &str| {
        let mut world = World::healthy();
        add_canary(&mut world, "kube-system");
        world.node().taints.push(serde_json::from_value(json!({"key": key, "effect": "NoSchedule"})).unwrap());
        let report = world.report();
        (report.ready, report.canary.is_some(), report.has_first_canary)
    };
    assert_eq!(["nodeready/startup", "nodeready/not-ready"].map(tainted), [(false, true, false), (true, false, false)]);
}
