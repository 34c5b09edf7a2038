//! Each check against a table of changes to a healthy node.

mod addresses;
mod agents;
mod blame;
mod causes;
mod certificates;
mod cgroup;
mod chart;
mod cluster;
mod distributions;
mod early_warnings;
mod firewall;
mod host;
mod kernel;
mod kubelet;
mod links;
mod lost_evidence;
mod nat;
mod needs;
mod network;
mod onset;
mod outside_text;
pub mod parts;
mod pods;
mod pulls;
mod real_nodes;
mod routing;
mod safe_fixes;
mod services;
mod silences;
mod starts;
mod stuck;
mod traffic;
mod transient;
mod tunnels;
mod world;

pub use world::*;

use super::Status;
use crate::facts::SlotSet;
use crate::report::{Recording, Report};

/// A change to a healthy node, every check that is then neither passed nor skipped, and words that they must say.
pub type Case = (fn(&mut World), &'static str, &'static str);

#[track_caller]
pub fn expect(cases: &[Case]) {
    for (row, (change, troubles, words)) in cases.iter().enumerate() {
        let mut world = World::healthy();
        change(&mut world);
        outside_text::stays_quoted_in_fixes(&outside_text::recording_of(&world));
        let report = world.report();
        outside_text::commands_parse(&report);
        safe_fixes::harm_is_named(&report);
        assert_eq!(world::troubles(&report), *troubles, "row {row}");
        let said = serde_json::to_string(&report).unwrap();
        assert!(said.contains(words), "row {row} does not say {words:?}: {said}");
        for entry in report.checks.iter().filter(|entry| matches!(entry.status, Status::Fail | Status::Warn)) {
            assert!(!entry.fix.is_empty(), "row {row}: {} offers no fix", entry.id);
            assert!(
                !format!("{} {:?}", entry.summary, entry.fix).contains(CONTAINER_ID),
                "row {row} names a container id"
            );
        }
        stays_until_its_recheck(world, row);
    }
}

/// Time alone changes nothing before `recheck_at`.
#[track_caller]
fn stays_until_its_recheck(mut world: World, row: usize) {
    let said = |report: &Report| {
        Vec::from_iter(report.checks.iter().map(|it| (it.status, it.reason.clone(), it.summary.clone(), it.transient)))
    };
    world.pass(2);
    world.pass(2);
    let report = world.report();
    // The last value of a probe that fails grows stale, which is the monitor's to watch.
    if report.awaits != SlotSet::NONE || serde_json::to_string(&world.facts).unwrap().contains(r#""gap""#) {
        return;
    }
    let left = report.recheck_at.map_or(1 << 30, |due| due.since(world.now.tick).as_secs());
    world.pass(left.saturating_sub(1));
    assert_eq!(said(&world.report()), said(&report), "row {row}, after {left} s");
}

#[test]
fn the_fixes_of_every_recording_are_safe_to_paste() {
    for file in crate::fuzz::tests::recordings() {
        let bytes = std::fs::read(file).unwrap();
        outside_text::stays_quoted_in_fixes(&serde_json::from_slice(&bytes).unwrap());
        let report = Recording::parse(&bytes).unwrap().replay();
        outside_text::commands_parse(&report);
        safe_fixes::harm_is_named(&report);
    }
}

#[test]
fn a_healthy_node_needs_no_round_for_months() {
    let mut world = World::healthy();
    world.pass(2);
    let report = world.report();
    assert_eq!(report.awaits, SlotSet::NONE);
    assert!(report.recheck_at.unwrap().since(world.now.tick).as_secs() > 300 * 86_400);
}
