use std::time::Duration;

use serde_json::json;

use super::*;
use crate::facts::silence::Silence;
use crate::report::{Selection, Target};

const HOUR: Duration = Duration::from_secs(3600);

fn silence(world: &mut World, covers: Option<&str>) {
    let silence = Silence {
        covers: covers.map(String::from),
        by: "root".into(),
        why: "a test".into(),
        until: world.now.wall + HOUR,
        ends: world.now.tick.after(HOUR),
    };
    value(&mut world.facts.silences).push(silence);
}

fn stop_forwarding(world: &mut World) {
    value(&mut world.facts.network).sysctls[0].value = Some("0".into());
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
fn a_silence_covers_neither_another_reason_nor_what_its_fault_breaks() {
    let mut world = World::healthy();
    stop_forwarding(&mut world);
    silence(&mut world, Some("network.forwarding/ForwardingOff"));
    assert!(world.report().ready);
    value(&mut world.facts.network).sysctls[2].value = None;
    assert_eq!(troubles(&world.report()), "network.forwarding fail BridgeFilterOff");
    assert!(!world.report().ready);

    let mut world = World::healthy();
    world.stop(KUBELET, "inactive", "dead");
    silence(&mut world, Some("kubelet.unit"));
    assert_eq!(world.report().causes, ["kubelet.healthz"]);
}

#[test]
fn maintenance_changes_the_condition_and_not_the_verdict() {
    let mut world = World::healthy();
    silence(&mut world, None);
    assert_eq!(crate::render::condition(&world.report()).status, "True");
    stop_forwarding(&mut world);
    let (report, rules) = (world.report(), "[[condition]]\ntype='A'\nchecks=['network.forwarding']");
    crate::config::merge(&mut world.config, "c.toml", rules, &crate::check::names()).unwrap();
    let condition = crate::render::condition(&report);
    assert_eq!((report.ready, &*condition.status, &*condition.reason), (false, "Unknown", "Maintenance"));
    assert_eq!(crate::render::repair_cause(&world.config.conditions()[0], &report), None);
    world.pass(3600);
    assert!(crate::render::repair_cause(&world.config.conditions()[0], &world.report()).is_some());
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
