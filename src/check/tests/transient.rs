//! Starting is not broken.

use super::*;

fn is_transient(world: &mut World, id: &str) -> bool {
    let report = world.report();
    assert!(report.causes.contains(&id.to_owned()), "{}", troubles(&report));
    report.entry(id).unwrap().transient
}

#[test]
fn a_removed_flag_is_never_transient_and_nor_is_what_it_blocks() {
    let mut world = World::healthy();
    world.die(KUBELET, "Error: unknown flag: --gone");
    assert!(!is_transient(&mut world, "kubelet.unit") && !world.report().entry("kubelet.healthz").unwrap().transient);
}

#[test]
fn a_stopped_unit_is_transient_for_a_minute_and_at_boot() {
    let mut world = World::healthy();
    world.stop(KUBELET, "inactive", "dead").changed = world.now.tick;
    assert!(is_transient(&mut world, "kubelet.unit"));
    world.pass(61);
    assert!(!is_transient(&mut world, "kubelet.unit"));

    world.now.tick = crate::base::clock::Tick(100_000_000);
    world.unit(KUBELET).started = Default::default();
    world.pass(100);
    assert!(is_transient(&mut world, "kubelet.unit"));
}

#[test]
fn a_missing_plugin_is_transient_only_while_the_network_agent_starts() {
    let mut world = World::healthy();
    value(&mut world.facts.network).cni.plugins[0].found = None;
    assert!(!is_transient(&mut world, "network.cni"));
    (world.pods()[0].ready, world.pods()[0].created) = (false, world.ago(20));
    assert!(is_transient(&mut world, "network.cni"));
    world.pass(600);
    assert!(!is_transient(&mut world, "network.cni"));
}

#[test]
fn a_host_may_be_joined_at_any_time() {
    let mut world = World::healthy();
    world.layout().kubelet.joined = false;
    world.pass(86_400);
    assert!(is_transient(&mut world, "kubelet.unit"));
}

#[test]
fn a_clock_that_is_set_at_boot_makes_no_fault_older() {
    let mut world = World::healthy();
    let now = world.now.tick;
    world.stop(CONTAINERD, "activating", "start").changed = now;
    world.pass(5);
    world.now.wall += std::time::Duration::from_secs(7200);
    let report = world.report();
    assert!(report.causes == ["runtime.unit"] && report.entry("runtime.unit").unwrap().transient);
    assert_eq!(report.entry("runtime.cri").map(|entry| entry.since), world.ago(5));
}
