//! Each check against a table of changes to a healthy node.

mod causes;
mod certificates;
mod cgroup;
mod cluster;
mod distributions;
mod early_warnings;
mod firewall;
mod host;
mod kernel;
mod kubelet;
mod links;
mod lost_evidence;
mod network;
mod onset;
mod outside_text;
mod pods;
mod real_nodes;
mod safe_fixes;
mod services;
mod silences;
mod starts;
mod traffic;
mod transient;
mod world;

pub use world::*;

use super::Status;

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
    }
}
