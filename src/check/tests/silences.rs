use serde_json::json;

use super::parts::{silence_for, stop_forwarding};
use super::*;
use crate::report::{Selection, Target};

fn silence(world: &mut World, covers: Option<&str>) {
    silence_for(world, covers, 3600);
}

#[test]
fn a_silenced_check_shows_and_does_not_count_until_either_clock_says_so() {
    for jump in [0, -86_400, 86_400] {
        let mut world = World::healthy();
        stop_forwarding(&mut world);
        silence(&mut world, Some("network.forwarding"));
        world.pass(3599);
        let report = world.report();
        assert!(report.ready && troubles(&report) == "network.forwarding fail ForwardingOff");
        assert!(
            !Selection { target: Target::Check("network.forwarding".into()), ..Selection::default() }
                .apply(&report)
                .report
                .ready
        );
        world.now.wall += jiff::SignedDuration::from_secs(jump);
        world.pass(1);
        assert!(world.report().causes.contains(&"network.forwarding".to_owned()), "{jump}");
    }
}

#[test]
fn a_silence_covers_no_other_reason() {
    let mut world = World::healthy();
    stop_forwarding(&mut world);
    silence(&mut world, Some("network.forwarding/ForwardingOff"));
    assert!(world.report().ready);
    value(&mut world.facts.network).sysctls[2].value = None;
    traffic::canary(&mut world, None);
    traffic::lose_traffic(&mut world);
    assert!(troubles(&world.report()).starts_with("network.forwarding fail BridgeFilterOff"));
    assert!(!world.report().ready);
}

#[test]
fn a_silenced_cause_goes_on_blocking_and_asks_for_no_repair_event_or_alert() {
    let mut world = World::healthy();
    world.die(KUBELET, "unknown flag: --gone");
    let before = troubles(&world.report());
    silence(&mut world, Some("kubelet.unit/UnknownFlag"));
    let report = world.report();
    assert_eq!((troubles(&report), report.ready, &report.problems[..]), (before, false, &[][..]));
    assert_eq!(report.causes, ["kubelet.unit"]);
    let symptom = report.entry("kubelet.healthz").unwrap();
    assert_eq!((symptom.status, symptom.remedy), (Status::Blocked, None));
    assert_eq!(symptom.silenced.as_ref().unwrap().covers.as_deref(), Some("kubelet.unit/UnknownFlag"));
    let condition = crate::render::condition(&report);
    assert_eq!((&*condition.status, &*condition.reason), ("False", "Silenced"));
    assert!(condition.message.contains("--gone") && crate::render::event(&report).is_none());
    assert!(crate::render::metrics::metrics(&report, None).contains("nodeready_only_silenced{scope=\"host\"} 1"));

    stop_forwarding(&mut world);
    let report = world.report();
    assert_eq!(crate::render::event(&report).unwrap().reason, "ForwardingOff");
    assert!(crate::render::metrics::metrics(&report, None).contains("nodeready_only_silenced{scope=\"host\"} 0"));
}

#[test]
fn a_blocked_check_that_has_its_own_silence_does_not_count() {
    let mut world = World::healthy();
    world.stop(KUBELET, "inactive", "dead");
    for entry in world.report().checks.iter().filter(|entry| entry.status > Status::Pass) {
        assert!(!world.report().ready);
        silence(&mut world, Some(&entry.id));
    }
    assert!(world.report().ready);
}

#[test]
fn a_silence_does_not_cover_what_a_second_cause_explains_too() {
    for (silenced, other) in [("runtime.unit", "etcd.unit"), ("etcd.unit", "runtime.unit")] {
        let mut world = World::healthy();
        world.stop(CONTAINERD, "inactive", "dead");
        world.stop(ETCD, "inactive", "dead");
        lose(&mut world.facts.apiserver, crate::facts::ErrorKind::Refused);
        silence(&mut world, Some(silenced));
        let report = world.report();
        let server = report.entry("control-plane.apiserver").unwrap();
        assert_eq!((server.blocked_by.as_deref(), &server.silenced), (Some(other), &None));
    }
}

#[test]
fn the_nodes_condition_and_its_event_tell_of_a_silenced_fault_and_of_warnings() {
    let published = |world: &mut World| {
        let (condition, event) =
            (crate::render::condition(&world.report()), crate::render::event(&world.report()).unwrap());
        assert_eq!((&*condition.status, &*condition.message), ("True", &*event.message));
        (condition.reason, event.reason, event.is_warning, condition.message)
    };
    let mut world = World::healthy();
    world.node().cordoned = true;
    silence(&mut world, Some("network.forwarding"));
    let all_well = "nodeready finds nothing that keeps pods from running";
    assert_eq!(published(&mut world), ("ChecksPassed".into(), "ChecksPassed".into(), false, all_well.into()));

    stop_forwarding(&mut world);
    let (reason, of_event, _, message) = published(&mut world);
    assert_eq!([reason, of_event], ["Silenced"; 2]);
    assert!(message.starts_with("ready only because of a silence: network.forwarding: "), "{message}");

    let mut world = World::healthy();
    world.unit(KUBELET).file_state = "disabled".into();
    let (reason, of_event, is_warning, message) = published(&mut world);
    assert_eq!((&*reason, &*of_event, is_warning), ("ChecksPassed", "NotEnabled", true));
    assert!(message.starts_with(&format!("{all_well}. Warnings: kubelet.unit: ")), "{message}");
    silence(&mut world, Some("kubelet.unit"));
    let (_, _, is_warning, message) = published(&mut world);
    assert!(!is_warning && message.contains(". Warnings: kubelet.unit: "), "{message}");
}

#[test]
fn maintenance_changes_the_condition_and_not_the_verdict() {
    let mut world = World::healthy();
    silence(&mut world, None);
    assert_eq!(crate::render::condition(&world.report()).status, "True");
    stop_forwarding(&mut world);
    let report = world.report();
    let condition = crate::render::condition(&report);
    assert_eq!((report.ready, &*condition.status, &*condition.reason), (false, "Unknown", "Maintenance"));
}

#[test]
#[rustfmt::skip]
fn the_config_lowers_one_reason_and_moves_a_warning() {
    expect(&[
        (|w| { stop_forwarding(w); w.set("checks.network.forwarding/ForwardingOff", json!("warn")) }, "network.forwarding warn ForwardingOff", ""),
        (|w| { stop_forwarding(w); w.set("checks.network.forwarding/ForwardingOff", json!("off")) }, "", "forwards the pods"),
        (|w| { stop_forwarding(w); w.set("checks.network.forwarding/BridgeFilterOff", json!("off")) }, "network.forwarding fail ForwardingOff", r#""remedy":"manual""#),
        (|w| w.set("warn.memory-percent", json!(60)), "host.memory warn MemoryLow", ""),
        (|w| w.set("warn.disk-percent", json!(45)), "host.disk warn DiskLow", ""),
        (|w| { value(&mut w.facts.network).conntrack = Some((920, 1000)); w.set("warn.conntrack-percent", json!(5)) }, "", "has room"),
    ]);
}
