use serde_json::{Value, json};

use super::*;
use crate::facts::cluster::OWN_TAINT;

const POLICY: Policy = Policy { after: Duration::from_secs(60), max_nodes: 50, max_percent: 20 };

/// Tests begin at second 0.
fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn node(status: &str, mut details: Value) -> Value {
    details["format"] = 1.into();
    let ours =
        json!({"type": "NodeReadyChecks", "status": status, "lastHeartbeatTime": at(0), "lastTransitionTime": at(0)});
    json!({"metadata": {"annotations": {"nodeready/status": details.to_string()}}, "status": {"conditions": [ours]}})
}

fn cause(check: &str, scope: &str, since: Option<i64>) -> Value {
    json!({"causes": [{"check": check, "reason": "Why", "scope": scope, "summary": "", "since": since.map(at)}]})
}

fn well() -> Value {
    node("True", json!({}))
}

fn broken(check: &str) -> Value {
    node("False", cause(check, "host", Some(0)))
}

fn with_taint(mut node: Value, key: &str) -> Value {
    node["spec"] = json!({"taints": [{"key": "other", "effect": "NoExecute", "timeAdded": at(0)}, {"key": key, "effect": "NoSchedule"}]});
    node
}

fn with_condition(mut node: Value, condition: Value) -> Value {
    node["status"]["conditions"].as_array_mut().unwrap().push(condition);
    node
}

fn member(node: &Value) -> Member {
    Member::of(serde_json::from_value(node.clone()).unwrap())
}

fn plan(nodes: &[Value], now: i64) -> Plan {
    let members = nodes.iter().enumerate().map(|(index, node)| (index.to_string(), member(node))).collect();
    POLICY.plan(&members, at(-600), at(now))
}

fn change(node: Value, now: i64) -> String {
    plan(&[node], now)
        .next
        .map(|(_, change)| format!("{change:?}").split('(').next().unwrap().to_owned())
        .unwrap_or_default()
}

/// The brake once nothing is left to do.
fn settled(mut nodes: Vec<Value>) -> Brake {
    loop {
        let Plan { next, brake, .. } = plan(&nodes, 60);
        let Some((name, Change::Taint(_))) = next else { return brake };
        let node = &mut nodes[name.parse::<usize>().unwrap()];
        *node = with_taint(node.clone(), OWN_TAINT);
    }
}

#[test]
fn only_a_host_fault_that_has_lasted_adds_the_taint() {
    assert_eq!([59, 60].map(|now| change(broken("a"), now)), ["", "Taint"]);
    assert_eq!(plan(&[broken("a")], 1).due, Some(at(60)));
    assert_eq!([89, 90].map(|now| change(node("False", cause("a", "host", Some(30))), now)), ["", "Taint"]);
    assert_eq!(change(node("False", cause("a", "host", Some(-900))), 59), "");
    for harmless in [
        well(),
        json!({}),
        node("False", cause("a", "cluster", Some(0))),
        node("False", cause("a", "host", None)),
        node("False", json!({})),
        node("Unknown", cause("a", "host", Some(0))),
        with_taint(broken("a"), OWN_TAINT),
    ] {
        assert_eq!(change(harmless.clone(), 100), "", "{harmless}");
    }
}

#[test]
fn the_taint_goes_when_the_host_is_well_and_stays_while_that_is_not_known() {
    for (node, expected) in [
        (well(), "Lift"),
        (json!({}), "Lift"),
        (node("False", cause("a", "cluster", Some(0))), "Lift"),
        (node("False", cause("a", "host", None)), "Lift"),
        (node("False", json!({})), ""),
        (node("Unknown", json!({})), ""),
    ] {
        assert_eq!(change(with_taint(node.clone(), OWN_TAINT), 1), expected, "{node}");
    }
    assert_eq!(change(with_taint(well(), "others/not-ready"), 1), "");
}

#[test]
fn a_patch_keeps_every_other_taint_and_names_the_version_that_it_rests_on() {
    let other = json!({"key": "other", "value": "", "effect": "NoExecute", "timeAdded": at(0)});
    for (key, change, count) in [
        (OWN_TAINT, Change::Lift, 1),
        ("nodeready/startup", Change::Lift, 2),
        ("nodeready/startup", Change::LiftStartup, 1),
        ("a", Change::Taint(Cause { check: Default::default(), reason: Default::default() }), 3),
    ] {
        let mut node = with_taint(well(), key);
        node["metadata"]["resourceVersion"] = "7".into();
        let patch = member(&node).patch(&change, at(0));
        let taints = patch["spec"]["taints"].as_array().unwrap();
        assert_eq!((&taints[0], taints.len(), &patch["metadata"]["resourceVersion"]), (&other, count, &json!("7")));
    }
}

#[test]
fn the_brake_works_for_three_nodes_as_for_many() {
    let fleet = |size: usize, faults: usize, is_alike: bool| {
        let check = |index: usize| if is_alike { "a".to_owned() } else { format!("a{index}") };
        let brake =
            settled((0..size).map(|index| if index < faults { broken(&check(index)) } else { well() }).collect());
        (brake.tainted, brake.held, brake.fleet_causes.len())
    };
    assert_eq!([fleet(1, 1, true), fleet(3, 1, true)], [(1, 0, 0); 2]);
    assert_eq!([fleet(3, 2, true), fleet(3, 2, false)], [(0, 2, 1), (1, 1, 0)]);
    assert_eq!([fleet(20, 4, true), fleet(20, 5, true)], [(4, 0, 0), (0, 5, 1)]);
    assert_eq!([fleet(300, 60, false), fleet(5000, 5000, true)], [(50, 10, 0), (0, 5000, 1)]);
}

#[test]
fn a_cause_of_the_fleet_stops_new_taints_and_no_lifting() {
    let nodes = [broken("a"), broken("a"), broken("b")];
    assert!(plan(&nodes, 60).next.is_none() && plan(&nodes, 59).brake.fleet_causes.is_empty());
    assert_eq!(
        plan(&[&nodes[..], &[with_taint(well(), OWN_TAINT)]].concat(), 60).next,
        Some(("3".into(), Change::Lift))
    );
}

#[test]
fn a_quiet_daemon_is_not_believed_and_is_marked_unless_the_server_was_away() {
    assert_eq!([899, 900].map(|now| change(well(), now)), ["", "MarkQuiet"]);
    assert_eq!(change(broken("a"), 900), "MarkQuiet");
    assert_eq!(change(node("Unknown", json!({})), 9000), "");
    let after_outage = |now| POLICY.plan(&[("a".into(), member(&broken("a")))].into(), at(2000), at(now));
    assert!(
        after_outage(2179).next.is_none()
            && after_outage(2179).due == Some(at(2180))
            && after_outage(2180).next.is_some()
    );

    let not_ready = |since| json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": at(since)});
    assert_eq!([129, 130].map(|now| change(with_condition(well(), not_ready(10)), now)), ["", "MarkQuiet"]);
    // Each of these has spoken of it.
    assert_eq!(change(with_condition(well(), not_ready(-10)), 500), "");
    assert_eq!(change(with_condition(with_taint(broken("a"), OWN_TAINT), not_ready(10)), 500), "");

    let own = |kind, reason| json!({"type": kind, "reason": reason, "message": "nodeready: a", "lastHeartbeatTime": "9999-12-31T23:59:59Z"});
    let node = with_condition(with_condition(well(), own("Gate", "NamedChecksPassed")), own("Repair", "ChecksPassed"));
    let patch = member(&node).patch(&Change::MarkQuiet, at(0));
    let marked = patch["status"]["conditions"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap());
    assert_eq!(Vec::from_iter(marked), ["Gate", "NodeReadyChecks"]);
}

#[test]
fn a_startup_taint_goes_only_with_a_fresh_pass_and_a_canary() {
    let new = |status, canary: bool| with_taint(node(status, json!({"canary_started": canary})), "nodeready/startup");
    assert_eq!(
        [new("True", true), new("True", false), new("Unknown", true)].map(|it| change(it, 1)),
        ["LiftStartup", "", ""]
    );
    assert_eq!(change(new("True", true), 900), "MarkQuiet");
}

#[test]
fn a_node_whose_change_is_refused_holds_up_no_other() {
    let mut members: Members =
        (0..10).map(|it| (it.to_string(), member(&if it < 2 { broken("a") } else { well() }))).collect();
    members.get_mut("0").unwrap().retry_at = Some(at(100));
    assert_eq!([60, 100].map(|now| POLICY.plan(&members, at(0), at(now)).next.unwrap().0), ["1", "0"]);
}
