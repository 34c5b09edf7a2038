//! What is said before a node fails, and the numbers of a healthy one.

use serde_json::json;

use super::parts::{KUBELET_DIR, cni, resources, usage};
use super::*;
use crate::facts::host::{DeletedFile, Usage, User};
use crate::facts::kubelet::Driver;
use crate::facts::layout::{Layout, NextStart};
use crate::facts::{ErrorKind, ProbeError};

fn disk(world: &mut World) -> &mut Usage {
    usage(world, KUBELET_DIR)
}

fn leave_memory(world: &mut World, mebibytes: u64) {
    resources(world).memory.as_mut().unwrap().available = mebibytes << 20;
}

fn keep_open(world: &mut World, gibibytes: u64) {
    let holder = User { name: "a b;$(x)".into(), pid: 42, amount: gibibytes << 30 };
    let file = DeletedFile {
        device: disk(world).device,
        path: "/var/log/a.log".into(),
        holder,
        unit: Some("a.service".into()),
    };
    disk(world).bytes.free = 5 << 30;
    world.facts.deleted_files.record(world.now.tick, Ok(vec![file]));
}

#[test]
fn each_quantity_warns_before_it_fails() {
    expect(&[
        (|w| disk(w).bytes.free = 16 << 30, "", "/var/lib/kubelet 84% used, eviction at 90%"),
        (
            |w| disk(w).bytes.free = 14 << 30,
            "host.disk warn DiskLow",
            "near the kubelet's eviction threshold nodefs.available<10%",
        ),
        (|w| disk(w).bytes.free = (10 << 30) + 1, "host.disk warn DiskLow", "is low on free space"),
        (|w| disk(w).inodes.free = 900, "host.disk warn InodesLow", "is low on free inodes"),
        (|w| leave_memory(w, 400), "host.memory warn MemoryLow", "400 MiB of 8.0 GiB"),
        (|w| leave_memory(w, 600), "", "eviction below 100 MiB"),
        (
            |w| {
                w.configure_kubelet("evictionHard", json!({"pid.available": "20%"}));
                resources(w).task_limits[0].used = 24_000;
            },
            "host.pids warn PidsExhausted",
            "is nearly reached",
        ),
        (|w| cni(w).pools[0].reserved = 37, "", "37 of 253 addresses"),
        (|w| cni(w).pools[0].reserved = 240, "network.addresses warn AddressesExhausted", "few pod addresses"),
        (|_| {}, "", "the first expires in 333 days"),
    ]);
}

#[test]
fn a_warning_does_not_flap_at_its_level() {
    let mut world = World::healthy();
    let seen = [155, 149, 155, 149, 161, 155].map(|tenths: u64| {
        disk(&mut world).bytes.free = (tenths << 30) / 10;
        world.pass(1);
        troubles(&world.report()).len()
    });
    assert_eq!(seen.map(|length| length > 0), [false, true, true, true, false, false]);
}

#[test]
fn numbers_are_in_no_summary_or_fix() {
    let mut world = World::healthy();
    let words = |world: &mut World| {
        world.report().checks.into_iter().map(|it| (it.summary, it.fix, it.since)).collect::<Vec<_>>()
    };
    let (before, measured) = (words(&mut world), world.report().entry("host.disk").unwrap().measurements.clone());
    disk(&mut world).bytes.free = 30 << 30;
    value(&mut world.facts.network).conntrack = Some((500, 1000));
    world.pass(86_400);
    assert_eq!(words(&mut world), before);
    assert_ne!(world.report().entry("host.disk").unwrap().measurements, measured);
}

#[test]
fn a_deleted_file_that_fills_the_disk_is_named_with_its_process() {
    expect(&[(
        |w| keep_open(w, 40),
        "host.disk fail DiskLow",
        r#"Restart the process 'a b;$(x)' (caution: what the file holds is then lost):","systemctl restart a.service""#,
    )]);
    let mut world = World::healthy();
    keep_open(&mut world, 0);
    assert!(!world.report().entry("host.disk").unwrap().fix.concat().contains("deleted"));
}

fn edit(world: &mut World) -> &mut NextStart {
    let next = NextStart {
        files: vec!["/c.toml".into()],
        edited: world.ago(5),
        driver: Some(Driver::Systemd),
        ..NextStart::default()
    };
    world.layout().runtime.next_start.insert(next)
}

fn after_edit(world: &mut World) -> &mut Layout {
    edit(world);
    world.layout()
}

fn make_unparsable(world: &mut World) {
    let error = ProbeError::new(ErrorKind::Invalid, "/c.toml: not valid TOML at line 2");
    after_edit(world).unparsed.insert("/c.toml".into(), error);
}

#[test]
fn an_edit_that_will_break_the_runtime_warns() {
    const WARNS: &str = "runtime.config warn NextStartFails";
    expect(&[
        (|w| _ = edit(w), "", "no edit that would break containerd"),
        (|w| edit(w).driver = Some(Driver::Cgroupfs), WARNS, "will use the cgroupfs cgroup driver"),
        (|w| *edit(w) = NextStart { driver: Some(Driver::Cgroupfs), ..NextStart::default() }, "", "no edit"),
        (|w| edit(w).missing_program = Some("/opt/crun".into()), WARNS, "BinaryName /opt/crun does not exist"),
        (|w| edit(w).missing_handler = Some("nvidia".into()), WARNS, "default_runtime_name is nvidia"),
        (|w| edit(w).missing_import = Some("/more.toml".into()), WARNS, "imports /more.toml"),
        (|w| after_edit(w).runtime.config_version = Some(3), WARNS, "version = 3"),
        (make_unparsable, WARNS, "will not start, because /c.toml cannot be read or parsed"),
    ]);
}
