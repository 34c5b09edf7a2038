use nix::libc;
use serde_json::json;

use super::parts::{IMAGES, KUBELET_DIR, resources, usage};
use super::*;
use crate::facts::host::{Amount, Swap, TaskLimit, User};
use crate::facts::{ErrorKind, ProbeError};

const GIB: u64 = 1 << 30;
const RUN: usize = 2;

fn hog(amount: u64) -> Option<User> {
    Some(User { name: "hog".into(), pid: 9, amount })
}

fn swap_on(world: &mut World) -> &mut Swap {
    resources(world).swaps.push(Swap { device: "/dev/sdb".into(), ..Swap::default() });
    &mut resources(world).swaps[0]
}

fn limit_tasks(world: &mut World, file: &str, limit: u64, used: u64) {
    resources(world).task_limits.push(TaskLimit { file: file.into(), limit, used, biggest: hog(used) });
}

#[test]
#[rustfmt::skip]
fn swap() {
    expect(&[
        (|w| swap_on(w).fstab = Some((4, "/dev/sdb none swap".into())), "host.swap warn SwapOn", " noauto/' /etc/fstab"),
        (|w| *swap_on(w) = Swap { device: "/swapfile".into(), fstab: Some((4, String::new())), unit: None }, "host.swap warn SwapOn", "s/^/#/' /etc/fstab"),
        (|w| swap_on(w).unit = Some("dev-sdb.swap".into()), "host.swap warn SwapOn", "systemctl mask dev-sdb.swap"),
        (|w| { swap_on(w); w.configure_kubelet("failSwapOn", json!(false)) }, "", "accepts it"),
        (|w| { swap_on(w); lose(&mut w.facts.healthz, ErrorKind::Timeout) }, "host.swap warn SwapOn, kubelet.healthz fail NotResponding", "next start"),
        (|w| { swap_on(w); w.die(KUBELET, "running with swap on is not supported") },
         "host.swap fail SwapOn, kubelet.unit < host.swap, kubelet.healthz < host.swap, node.ready < host.swap", "swapoff /dev/sdb"),
        (|w| { swap_on(w); w.die(KUBELET, "unknown flag: --x") },
         "host.swap fail SwapOn, kubelet.unit fail UnknownFlag, kubelet.healthz < host.swap, node.ready < kubelet.unit", "--x"),
    ]);
}

#[test]
fn what_depends_on_a_kubelet_config_that_does_not_exist_yet_only_warns() {
    let mut world = World::healthy();
    world.stop(KUBELET, "inactive", "dead");
    world.layout().kubelet.joined = false;
    swap_on(&mut world);
    usage(&mut world, IMAGES).bytes.free = 12 * GIB;
    let report = world.report();
    assert!(troubles(&report).starts_with("host.disk warn DiskLow, host.swap warn SwapOn, "));
    assert!(report.stages[&crate::base::Stage::Runtime]);
}

#[test]
#[rustfmt::skip]
fn memory() {
    fn leave(world: &mut World, bytes: u64) {
        let memory = resources(world).memory.as_mut().unwrap();
        (memory.available, memory.biggest) = (bytes, hog(7 * GIB));
    }
    fn taint() -> crate::facts::cluster::Taint {
        serde_json::from_value(json!({"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"})).unwrap()
    }
    expect(&[
        (|w| { leave(w, 99 << 20); w.node().taints.push(taint()) }, "host.memory fail MemoryLow, node.taints < host.memory", "hog (pid 9), with 7.0 GiB"),
        (|w| leave(w, 99 << 20), "host.memory warn MemoryLow", "the kubelet reports no memory pressure"),
        (|w| leave(w, 100 << 20), "host.memory warn MemoryLow", "is low"),
        (|w| { w.pass(1); leave(w, 99 << 20); w.pass(5) }, "host.memory warn MemoryLow", "below"),
        (|w| { leave(w, 105 << 20); w.node().taints.push(taint()) }, "host.memory fail MemoryLow, node.taints < host.memory", "below"),
        (|w| { leave(w, GIB); w.configure_kubelet("evictionSoft", json!({"memory.available": "20%"})) }, "host.memory warn MemoryLow", "memory.available<20%"),
        (|w| resources(w).memory.as_mut().unwrap().stalled = Some(25.0), "host.memory warn MemoryPressure", "25% of the last minute"),
    ]);
}

#[test]
#[rustfmt::skip]
fn disk() {
    expect(&[
        (|w| usage(w, IMAGES).bytes.free = 12 * GIB, "host.disk fail DiskLow", "imagefs.available<15%"),
        (|w| usage(w, KUBELET_DIR).bytes.free = 12 * GIB, "host.disk warn DiskLow", "is low on free space"),
        (|w| usage(w, KUBELET_DIR).inodes.free = 400, "host.disk fail InodesLow", "nodefs.inodesFree<5%"),
        (|w| usage(w, KUBELET_DIR).inodes = Amount::default(), "", "has free space"),
        (|w| { usage(w, IMAGES).bytes.free = 2 * GIB; w.configure_kubelet("evictionHard", json!({"memory.available": "1Mi"})) }, "host.disk warn DiskLow", "is low on free space"),
        (|w| { usage(w, IMAGES).bytes.free = 2 * GIB; w.configure_kubelet("evictionHard", json!({"imagefs.available": "15%"})) },
         "host.disk fail DiskLow", "15%"),
        (|w| w.configure_kubelet("evictionHard", json!({"nodefs.available": "60Gi"})), "host.disk fail DiskLow", "nodefs.available<60Gi"),
        (|w| usage(w, RUN).bytes.free = GIB, "host.disk warn DiskLow", "/run is below"),
        (|w| usage(w, IMAGES).write_errno = Some(libc::EDQUOT), "host.disk fail DiskLow", "or quota"),
        (|w| usage(w, RUN).bytes.free = 0, "host.disk fail DiskLow", "/run is out of space"),
        (|w| { usage(w, IMAGES).bytes.free = 0; w.end("cni", 1, [1, 1], "write: no space left on device"); }, "host.disk fail DiskLow, pods.system < host.disk", "out of space"),
    ]);
}

#[test]
#[rustfmt::skip]
fn filesystem() {
    fn hang(world: &mut World) {
        value(&mut world.facts.storage)[KUBELET_DIR].usage = Err(ProbeError::new(ErrorKind::Timeout, ""));
    }
    expect(&[
        (|w| usage(w, KUBELET_DIR).read_only = true, "host.filesystem fail ReadOnly", "/var/lib/kubelet is read-only"),
        (|w| usage(w, IMAGES).write_errno = Some(libc::EROFS), "host.filesystem fail ReadOnly", "/var/lib/containerd is read-only"),
        (|w| usage(w, IMAGES).write_errno = Some(libc::EIO), "host.filesystem fail IoError", "gives errors"),
        (|w| usage(w, IMAGES).write_errno = Some(libc::EOPNOTSUPP), "", "no write was tried"),
        (hang, "host.filesystem fail FilesystemHung, host.disk < host.filesystem", "fsfreeze"),
        (|w| { hang(w); lose(&mut w.facts.layout, ErrorKind::Timeout) }, "host.filesystem fail FilesystemHung, host.disk < host.filesystem", "/var/lib/kubelet"),
    ]);
}

#[test]
#[rustfmt::skip]
fn pids_and_inotify_fail_only_when_used_up() {
    fn die_of_inotify(world: &mut World, limit: u64) {
        world.die(KUBELET, "Failed to start cAdvisor: inotify_init: too many open files");
        let instances = &mut resources(world).inotify.instances;
        (instances.limit, instances.used) = (limit, Some(124));
    }
    expect(&[
        (|w| limit_tasks(w, "/sys/fs/cgroup/kubepods.slice/pids.max", 100, 50), "", "new processes can start"),
        (|w| limit_tasks(w, "/sys/fs/cgroup/kubepods.slice/pids.max", 100, 99), "host.pids fail PidsExhausted", "set-property kubepods.slice TasksMax"),
        (|w| limit_tasks(w, "/sys/fs/cgroup/kubepods/pids.max", 1000, 950), "host.pids warn PidsExhausted", "hog (pid 9), with 950 tasks"),
        (|w| limit_tasks(w, "/proc/sys/kernel/threads-max", 900, 900), "host.pids fail PidsExhausted", "sysctl -w kernel.threads-max"),
        (|w| w.configure_kubelet("evictionHard", json!({"pid.available": "32700"})), "host.pids fail PidsExhausted", "pid.available<32700"),
        (|w| resources(w).inotify.instances.limit = 8, "", "another inotify instance"),
        (|w| { let watches = &mut resources(w).inotify.watches; (watches.refused, watches.biggest) = (true, hog(8000)) }, "host.inotify fail InotifyExhausted", "with 8000 watches"),
        (|w| die_of_inotify(w, 8192), "kubelet.unit fail RestartLoop, kubelet.healthz < kubelet.unit, node.ready < kubelet.unit", "inotify_init"),
        (|w| die_of_inotify(w, 128),
         "host.inotify fail InotifyExhausted, kubelet.unit < host.inotify, kubelet.healthz < host.inotify, node.ready < host.inotify", "max_user_instances"),
        (|w| resources(w).inotify.tried_as_root = false, "host.inotify unknown PermissionDenied", "as root"),
    ]);
}
