use super::*;
use crate::check::tests::parts::usage;
use crate::check::tests::*;
use crate::facts::ErrorKind;

fn decision(subject: Subject, change: fn(&mut World)) -> String {
    let mut world = World::healthy();
    world.stop(KUBELET, "activating", "start-pre");
    change(&mut world);
    match decide(&Gate::new("u", subject, None, None).unwrap(), &world.facts, &world.config, world.now) {
        Decision::Hold(cause) => cause.id,
        other => format!("{other:?}"),
    }
}

fn swap(world: &mut World) {
    value(&mut world.facts.resources).swaps.push(Default::default());
}

#[test]
#[rustfmt::skip]
fn a_unit_is_held_only_by_what_would_stop_it() {
    use Subject::*;
    type Row = (Subject, fn(&mut World), &'static str);
    let rows: &[Row] = &[
        (Kubelet, |_| {}, "Open"),
        (Kubelet, swap, "host.swap"),
        (Bundle, swap, "host.swap"),
        (Runtime, swap, "Open"),
        (Bundle, |w| w.cgroups().root.controllers.retain(|it| it != "memory"), "cgroup.controllers"),
        (Bundle, |w| w.cgroups().root.controllers.retain(|it| it != "cpuset"), "Open"),
        (Kubelet, |w| w.cgroups().root.controllers.retain(|it| it != "memory"), "Open"),
        (Kubelet, |w| { swap(w); w.layout().kubelet.on_disk.settings.values.insert("failSwapOn".into(), false.into()); }, "Open"),
        (Kubelet, |w| { swap(w); w.set("checks.host.swap", "warn".into()) }, "Open"),
        (Kubelet, |w| usage(w, 0).bytes.free = 0, "Open"),
        (Kubelet, |w| value(&mut w.facts.resources).memory.as_mut().unwrap().available = 1, "Open"),
        (Kubelet, |w| usage(w, 0).read_only = true, "host.filesystem"),
        (Runtime, |w| usage(w, 0).read_only = true, "Open"),
        (Runtime, |w| usage(w, 1).read_only = true, "host.filesystem"),
        (Kubelet, |w| { w.stop(CONTAINERD, "inactive", "dead"); }, "runtime.unit"),
        (Bundle, |w| { w.stop(CONTAINERD, "inactive", "dead"); }, "Open"),
        (Kubelet, |w| w.die(KUBELET, "inotify_init: too many open files"), "Open"),
        (Kubelet, |w| { swap(w); lose(&mut w.facts.resources, ErrorKind::Timeout) }, "Open"),
        (Kubelet, |w| w.facts.resources = Default::default(), "Undecided"),
    ];
    for (row, (subject, change, expected)) in rows.iter().enumerate() {
        assert_eq!(decision(*subject, *change), *expected, "row {row}");
    }
}

#[test]
fn a_stage_that_needs_the_unit_is_refused() {
    let allowed =
        |subject| Stage::ALL.into_iter().filter(|&stage| Gate::new("u", subject, Some(stage), None).is_ok()).count();
    assert_eq!(
        [Subject::Runtime, Subject::Bundle, Subject::Datastore, Subject::Kubelet, Subject::Workload].map(allowed),
        [1, 1, 1, 2, 5]
    );
}

#[test]
fn the_drop_in_reads_back_and_leaves_the_unit_time_to_wait() {
    let seconds = |count| Some(Duration::from_secs(count));
    for (opens_after, own_limit, limit) in [
        (seconds(300), seconds(90), "330"),
        (seconds(10), seconds(90), "90"),
        (seconds(10), None, "infinity"),
        (None, seconds(90), "infinity"),
    ] {
        let gate = Gate { subject: Subject::Kubelet, stage: Stage::Runtime, opens_after };
        let text = drop_in::render(&gate, &["/my 100%/nodeready".into()], own_limit);
        assert!(text.contains("ExecStartPre=-+/my\\x20100%%/nodeready gate hold %n "), "{text}");
        assert!(text.ends_with(&format!("TimeoutStartSec={limit}\n")), "{text}");
        assert_eq!(drop_in::parse(&text), Some(gate));
    }
}
