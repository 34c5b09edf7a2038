//! `since` is the real onset wherever that is known, and says when it is not.

use super::parts::stop_forwarding;
use super::*;

fn since(world: &mut World, id: &str) -> (Option<jiff::Timestamp>, bool) {
    let report = world.report();
    report.entry(id).map(|entry| (Some(entry.since), entry.since_known)).unwrap()
}

#[test]
fn the_facts_date_a_stopped_unit_and_what_it_blocks() {
    let mut world = World::healthy();
    world.stop(KUBELET, "inactive", "dead").changed = world.tick_ago(600);
    assert_eq!(since(&mut world, "kubelet.unit"), (world.ago(600), true));
    assert_eq!(since(&mut world, "kubelet.healthz"), (world.ago(600), true));
}

#[test]
fn a_fault_that_was_there_at_the_first_probe_has_no_known_onset() {
    let mut world = World::healthy();
    stop_forwarding(&mut world);
    world.pass(30);
    assert_eq!(since(&mut world, "network.forwarding"), (world.ago(30), false));
}

#[test]
fn a_change_that_was_watched_has_one() {
    let mut world = World::healthy();
    world.pass(5);
    stop_forwarding(&mut world);
    world.pass(30);
    assert_eq!(since(&mut world, "network.forwarding"), (world.ago(30), true));
}
