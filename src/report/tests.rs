use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::base::Stage;
use crate::check::tests::parts::silence_for;
use crate::check::tests::{CONTAINERD, ETCD, KUBELET, World, lose, troubles, value};
use crate::facts::Facts;
use crate::facts::layout::{EtcdMode, Role};

fn ask(report: &Report, name: &str, change: impl FnOnce(&mut Selection)) -> (Readiness, Vec<String>) {
    let mut selection = Selection { target: Target::named(name).unwrap(), ..Selection::default() };
    change(&mut selection);
    let verdict = selection.apply(report);
    (verdict.state, verdict.report.causes)
}

#[test]
fn nothing_is_ready_before_the_first_probe_or_once_facts_are_stale() {
    let mut world = World::healthy();
    assert!(world.report().stages.values().all(|ready| *ready));
    assert!(!world.report().stale().ready);
    world.stall(61);
    assert_eq!(ask(&world.report(), "node", |_| {}), (Readiness::CannotTell, vec![]));
    world.facts = Facts::default();
    assert!(world.report().stages.values().all(|ready| !ready));
}

#[test]
fn a_stage_holds_only_its_own_checks() {
    let mut world = World::healthy();
    world.stop(KUBELET, "inactive", "dead");
    let ready: Vec<Stage> =
        world.report().stages.into_iter().filter(|(_, ready)| *ready).map(|(stage, _)| stage).collect();
    assert_eq!(ready, [Stage::Host, Stage::Runtime, Stage::ControlPlane]);
}

#[test]
fn what_was_asked_for_by_name_and_is_skipped_is_not_ready() {
    let mut world = World::healthy();
    (world.layout().role, world.layout().etcd.mode) = (Role::Worker, EtcdMode::None);
    let report = world.report();
    assert_eq!(ask(&report, "node", |_| {}).0, Readiness::Ready);
    assert_eq!(ask(&report, "control-plane", |_| {}).0, Readiness::Inapplicable);
    assert_eq!(ask(&report, "etcd.health", |it| it.strict.push("node.taints".into())).0, Readiness::Inapplicable);
}

#[test]
fn host_scope_ignores_cluster_causes_and_what_they_block_but_no_fault_of_the_host() {
    let mut world = World::healthy();
    lose(&mut world.facts.api, ErrorKind::Timeout);
    assert_eq!(ask(&world.report(), "node", |_| {}), (Readiness::NotReady, vec!["node.api".into()]));
    assert_eq!(ask(&world.report(), "node", |it| it.host_only = true), (Readiness::Ready, vec![]));
    assert_eq!(ask(&world.report(), "node.api", |it| it.host_only = true).0, Readiness::NotReady);
    world.end("cni", 1, [1, 1], "no space left on device");
    assert_eq!(ask(&world.report(), "node", |it| it.host_only = true), (Readiness::Ready, vec![]));
    value(&mut world.facts.storage)[0].usage.as_mut().unwrap().bytes.free = 0;
    assert_eq!(ask(&world.report(), "node", |it| it.host_only = true), (Readiness::NotReady, vec!["host.disk".into()]));
}

#[test]
fn exclude_strict_and_config_change_what_counts() {
    let mut world = World::healthy();
    world.node().cordoned = true;
    assert_eq!(ask(&world.report(), "node.taints", |_| {}).0, Readiness::Ready);
    assert_eq!(
        ask(&world.report(), "node", |it| it.strict.push("node.taints".into())),
        (Readiness::NotReady, vec!["node.taints".into()])
    );
    value(&mut world.facts.scheduler).code = 500;
    assert_eq!(
        ask(&world.report(), "node", |it| it.exclude.push("control-plane.scheduler".into())).0,
        Readiness::Ready
    );
    world.set("checks.control-plane.scheduler", json!("warn"));
    world.set("checks.node.taints", json!("off"));
    assert_eq!(troubles(&world.report()), "control-plane.scheduler warn Unhealthy");
}

#[test]
fn a_cause_outside_the_stage_is_still_named() {
    let mut world = World::healthy();
    world.stop(CONTAINERD, "inactive", "dead");
    lose(&mut world.facts.scheduler, ErrorKind::Refused);
    assert_eq!(ask(&world.report(), "control-plane", |_| {}), (Readiness::NotReady, vec!["runtime.unit".into()]));
}

#[test]
fn since_moves_only_with_the_verdict() {
    let mut world = World::healthy();
    let dawn = world.now.wall;
    world.pass(5);
    world.stop(ETCD, "inactive", "dead").changed = world.now.tick;
    let report = world.report();
    assert_eq!(
        (report.entry("node.api").unwrap().since, report.entry("etcd.unit").unwrap().since),
        (dawn, world.now.wall)
    );
}

const FAULTS: &[fn(&mut World)] = &[
    |world| world.level(0).max_depth = Some(1),
    |world| world.cgroups().trees[0].exists = false,
    |world| world.die(CONTAINERD, "cgroup"),
    |world| world.die(KUBELET, "container runtime is down"),
    |world| world.die(ETCD, ""),
    |world| lose(&mut world.facts.apiserver, ErrorKind::Refused),
    |world| lose(&mut world.facts.scheduler, ErrorKind::Timeout),
    |world| lose(&mut world.facts.api, ErrorKind::Timeout),
    |world| value(&mut world.facts.nodes).clear(),
    |world| world.end("cni", 137, [1, 1], "").torn_down = true,
    |world| world.end("kube-apiserver", 1, [1, 1], "").attempt = 2,
    |world| world.end("kube-controller-manager", 1, [1, 1], ":6443").attempt = 2,
];

proptest! {
    #![proptest_config(crate::fuzz::tests::seeded())]

    #[test]
    fn any_set_of_faults_is_not_ready_and_every_blocked_check_leads_to_a_cause(
        faults in proptest::sample::subsequence(FAULTS, 1..FAULTS.len())
    ) {
        let mut world = World::healthy();
        faults.iter().for_each(|fault| fault(&mut world));
        let report = world.report();
        prop_assert!(!report.ready);
        let failed: Vec<String> = report.checks.iter().filter(|it| it.status == Status::Fail).map(|it| it.id.clone()).collect();
        prop_assert!(!failed.is_empty());
        prop_assert_eq!(&report.causes, &failed);
        for entry in report.checks.iter().filter(|entry| entry.status == Status::Blocked) {
            prop_assert!(failed.contains(entry.blocked_by.as_ref().unwrap()), "{}", troubles(&report));
        }
    }

    #[test]
    fn no_silence_gives_a_repairer_a_new_reason_to_act(
        faults in proptest::sample::subsequence(FAULTS, 1..FAULTS.len())
    ) {
        let mut world = World::healthy();
        faults.iter().for_each(|fault| fault(&mut world));
        let before = world.report();
        for entry in before.checks.iter().filter(|entry| entry.status > Status::Pass) {
            value(&mut world.facts.silences).clear();
            silence_for(&mut world, Some(&entry.id), 60);
            let after = world.report();
            prop_assert!(after.problems.iter().all(|it| before.problems.contains(it)), "{}", entry.id);
            prop_assert!(after.causes.iter().all(|it| before.causes.contains(it)), "{}", entry.id);
        }
    }
}

#[test]
fn a_recording_with_its_state_replays_to_the_verdict_that_rests_on_the_past() {
    let mut world = World::healthy();
    world.pass(1);
    world.pods().clear();
    world.pass(120);
    let mut recording = Recording::new(world.config.clone());
    recording.rounds.push(Round { now: world.now, facts: world.facts.clone() });
    assert!(recording.replay().ready);
    recording.state = world.state.clone();
    let replayed = Recording::parse(&serde_json::to_vec(&recording).unwrap()).unwrap().replay();
    assert_eq!((troubles(&replayed).as_str(), &replayed), ("pods.system fail PodMissing", &world.report()));
}

#[test]
fn a_fact_that_a_recording_lacks_skips_its_checks() {
    let mut world = World::healthy();
    let mut facts = serde_json::to_value(&world.facts).unwrap();
    facts.as_object_mut().unwrap().remove("network").unwrap();
    world.facts = serde_json::from_value(facts).unwrap();
    let report = world.report();
    assert_eq!((report.ready, report.entry("network.cni").unwrap().status), (true, Status::Skipped));
}
