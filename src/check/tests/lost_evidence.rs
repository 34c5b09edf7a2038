//! Losing evidence never improves a verdict.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::*;
use crate::base::Stage;
use crate::facts::{ErrorKind, ProbeError};
use crate::report::{Recording, Report};

/// All but those that mean absent, unsupported or closed to the caller.
const ERRORS: &[&str] =
    &["timeout", "closed", "refused", "tls", "forbidden", "throttled", "invalid", "failed", "internal"];

static RECORDINGS: LazyLock<Vec<(String, Value, Report)>> = LazyLock::new(|| {
    let load = |file: std::path::PathBuf| {
        let whole: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let report = replay(&whole);
        (file.display().to_string(), whole, report)
    };
    crate::fuzz::tests::recordings().into_iter().map(load).filter(|(_, _, report)| !report.ready).collect()
});

fn replay(whole: &Value) -> Report {
    <Recording as serde::Deserialize>::deserialize(whole).unwrap().replay()
}

/// Each of the operator's checks has a fact of its own, as `custom_checks/NAME`.
fn fact_names(whole: &Value) -> Vec<String> {
    let facts = &whole["rounds"][0]["facts"];
    let own = facts["custom_checks"].as_object().into_iter().flatten().map(|(name, _)| format!("custom_checks/{name}"));
    facts
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, it)| it.get("tried").is_some() || it.get("gap").is_some())
        .map(|(name, _)| name.clone())
        .chain(own)
        .collect()
}

/// Without `keeps_value`, the probe has never answered.
fn lose_in(whole: &mut Value, name: &str, kind: &str, keeps_value: bool) {
    for round in whole["rounds"].as_array_mut().unwrap() {
        let now = round["now"]["tick"].clone();
        let fact = name.split('/').fold(&mut round["facts"], |holder, key| &mut holder[key]);
        let last = if keeps_value { fact["last"].take() } else { Value::Null };
        *fact = json!({"last": last, "gap": {"kind": kind, "detail": ""}, "misses": 2, "tried": now});
    }
}

fn improved(before: &Report, after: &Report) -> Vec<Stage> {
    Stage::ALL.into_iter().filter(|stage| !before.stages[stage] && after.stages[stage]).collect()
}

#[test]
fn no_timeout_of_any_one_fact_makes_any_recording_ready() {
    assert!(RECORDINGS.len() > 30);
    for (file, whole, before) in RECORDINGS.iter() {
        for name in fact_names(whole) {
            let mut whole = whole.clone();
            lose_in(&mut whole, &name, "timeout", true);
            assert_eq!(improved(before, &replay(&whole)), [], "{file} without {name}");
        }
    }
}

proptest! {
    #![proptest_config(crate::fuzz::tests::seeded())]

    #[test]
    fn no_errors_of_any_facts_make_a_recording_ready(
        recording: Index,
        losses in proptest::collection::vec((any::<Index>(), select(ERRORS), any::<bool>()), 1..6),
    ) {
        let (file, whole, _) = recording.get(&RECORDINGS);
        let (mut whole, names) = (whole.clone(), fact_names(whole));
        for (name, kind, keeps_value) in &losses {
            lose_in(&mut whole, name.get::<String>(&names), kind, *keeps_value);
        }
        let after = replay(&whole);
        let lost: Vec<&String> = losses.iter().map(|(name, ..)| name.get(&names)).collect();
        prop_assert!(!after.ready, "{file} without {lost:?}");
    }
}

fn refuse_pod_list(world: &mut World, seconds: u64) {
    lose(&mut world.facts.pods, ErrorKind::Forbidden);
    world.pass(seconds);
}

fn await_missing_image(world: &mut World) {
    *value(&mut world.facts.has_sandbox_image) = false;
    let since = world.ago(35);
    super::stuck::wait(world, 35).awaits_sandbox = since;
}

#[test]
#[rustfmt::skip]
fn a_check_that_loses_one_source_does_not_pass_on_the_rest() {
    expect(&[
        (|w| refuse_pod_list(w, 150), "", "running and ready"),
        (|w| { w.pods()[0].ready = false; refuse_pod_list(w, 150) }, "pods.system fail PodNotReady", "cni-a"),
        (|w| refuse_pod_list(w, 151), "pods.start unknown CannotProbe, pods.system unknown CannotProbe", r#""reason":"CannotProbe","scope":"cluster""#),
        (|w| { await_missing_image(w); refuse_pod_list(w, 151) }, "runtime.sandbox-image unknown CannotProbe, pods.start unknown CannotProbe, pods.system unknown CannotProbe", "list of this node's pods"),
        (|w| lose(&mut w.facts.sandboxes, ErrorKind::Failed), "kubelet.static-pods unknown CannotProbe, pods.system unknown CannotProbe", "the probe's detail"),
        (|w| value(&mut w.facts.certificates)[0].dates = Err(ProbeError::new(ErrorKind::Failed, "I/O error")), "host.clock unknown CannotProbe, kubelet.certificates unknown CannotProbe", "I/O error"),
        (|w| value(&mut w.facts.network).cni.pools[0].error = Some(ProbeError::new(ErrorKind::Failed, "I/O error")), "network.addresses unknown CannotProbe", "I/O error"),
    ]);
}

#[test]
fn what_is_absent_unsupported_or_closed_to_the_caller_stays_ready() {
    let changes: [fn(&mut World); 6] = [
        |w| lose(&mut w.facts.has_sandbox_image, ErrorKind::Unimplemented),
        |w| lose(&mut w.facts.certificates, ErrorKind::Denied),
        |w| lose(&mut w.facts.etcd_voters, ErrorKind::Timeout),
        |w| value(&mut w.facts.network).sysctls[0].value = None,
        |w| value(&mut w.facts.resources).memory = None,
        |w| {
            w.facts.configz = Default::default();
            w.layout().kubelet.running.as_mut().unwrap().config.problem = Some(ProbeError::new(ErrorKind::Invalid, ""));
        },
    ];
    for (row, change) in changes.iter().enumerate() {
        let mut world = World::healthy();
        change(&mut world);
        let report = world.report();
        assert!(report.ready && troubles(&report).contains("unknown"), "row {row}: {}", troubles(&report));
    }
}

#[test]
fn our_own_error_in_any_fact_fails_no_check() {
    let healthy = World::healthy();
    let mut whole = json!({"format": 1, "checks": crate::check::ids(), "config": {}, "rounds": [{"now": healthy.now, "facts": healthy.facts}]});
    let ours = json!({"Err": {"kind": "internal", "detail": ""}});
    let mut cases: Vec<Value> = Vec::new();
    for name in fact_names(&whole) {
        cases.push(whole.clone());
        lose_in(cases.last_mut().unwrap(), &name, "internal", true);
    }
    whole["rounds"][0]["facts"]["storage"]["last"]["value"][0]["usage"] = ours.clone();
    whole["rounds"][0]["facts"]["etcd"]["last"]["value"][0]["health"] = ours;
    for report in cases.iter().chain([&whole]).map(replay) {
        for entry in report.checks.iter().filter(|entry| entry.status > Status::Pass) {
            assert!(entry.status == Status::Unknown && entry.summary.starts_with("nodeready could not"), "{entry:?}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn no_failure_rests_on_the_defaults_of_a_config_that_cannot_be_read() {
    fn spoil_config(world: &mut World) {
        let error = ProbeError::new(ErrorKind::Invalid, "/config.yaml: not valid YAML");
        world.layout().unparsed.insert("/config.yaml".into(), error.clone());
        world.layout().distribution_error = Some(error);
    }
    expect(&[
        (spoil_config, "host.layout warn SettingsUnknown", "not valid YAML"),
        (|w| { spoil_config(w); lose(&mut w.facts.healthz, ErrorKind::Refused) }, "host.layout warn SettingsUnknown, kubelet.healthz unknown CannotProbe", "with the default settings"),
        (|w| { spoil_config(w); w.die(KUBELET, "bad config") }, "host.layout warn SettingsUnknown, kubelet.unit fail RestartLoop, kubelet.healthz < kubelet.unit, node.ready < kubelet.unit", "bad config"),
    ]);
}

#[test]
fn one_slow_answer_to_any_probe_leaves_the_node_ready() {
    let facts = serde_json::to_value(World::healthy().facts).unwrap();
    for name in facts.as_object().unwrap().keys() {
        let mut world = World::healthy();
        // The longest pause between two runs, and the time that a busy host adds to it.
        world.pass(50);
        let mut late = serde_json::to_value(&world.facts).unwrap();
        late[name]["last"] = facts[name]["last"].clone();
        late[name]["error"] = serde_json::to_value(crate::facts::ProbeError::new(ErrorKind::Timeout, "late")).unwrap();
        late[name]["failures"] = 1.into();
        world.facts = serde_json::from_value(late).unwrap();
        let report = world.report();
        assert!(report.ready, "{name}: {}", troubles(&report));
    }
}

#[test]
fn a_busy_host_that_is_late_twice_with_a_long_list_stays_ready() {
    let mut world = World::healthy();
    let facts = &mut world.facts;
    lose(&mut facts.has_sandbox_image, ErrorKind::Timeout);
    lose(&mut facts.sandboxes, ErrorKind::Timeout);
    lose(&mut facts.lost_layers, ErrorKind::Timeout);
    lose(&mut facts.kernel_limits, ErrorKind::Timeout);
    lose(&mut facts.firewall, ErrorKind::Timeout);
    assert_eq!(troubles(&world.report()), "");
    world.stall(61);
    assert!(!world.report().ready);
}

#[test]
fn a_host_that_is_short_of_cpu_has_longer_to_answer() {
    for (stalled, seconds, is_ready) in [(80.0, 29, true), (80.0, 30, false), (79.0, 9, false)] {
        let mut world = World::healthy();
        value(&mut world.facts.resources).cpu_stalled = Some(stalled);
        world.stall(seconds);
        lose(&mut world.facts.runtime, ErrorKind::Timeout);
        assert_eq!(world.report().ready, is_ready, "{stalled} {seconds}");
        value(&mut world.facts.resources).cpu_stalled = Some(99.0);
        assert_eq!(world.report().ready, is_ready, "more load, after {stalled} {seconds}");
    }
}
