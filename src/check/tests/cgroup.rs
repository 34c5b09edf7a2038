use nix::libc;
use serde_json::json;

use super::*;
use crate::facts::cgroup::{Rehearsal, RehearsalStep, V1Mount, Version};

fn legacy(world: &mut World, version: Version) {
    let mount = |name: &str| V1Mount {
        path: format!("/sys/fs/cgroup/{name}"),
        controllers: vec![name.into()],
        ..V1Mount::default()
    };
    world.cgroups().version = version;
    world.cgroups().v1_mounts = ["cpu", "cpuacct", "cpuset", "memory"].map(mount).into();
}

fn drop_from_root(world: &mut World, name: &str) {
    world.cgroups().root.controllers.retain(|controller| controller != name);
}

fn withhold_from(world: &mut World, index: usize) {
    (index..=POD_CGROUP).for_each(|index| world.level(index).controllers.retain(|controller| controller != "cpuset"));
}

fn rehearse(world: &mut World, step: RehearsalStep, errno: i32) {
    world.cgroups().rehearsal = Some(Rehearsal { path: "/own".into(), failure: Some((step, errno)) });
}

#[test]
#[rustfmt::skip]
fn version() {
    expect(&[
        (|_| {}, "", "cgroup v2"),
        (|w| w.cgroups().nested = true, "", "nested"),
        (|w| legacy(w, Version::V1), "cgroup.version warn CgroupV1", "unified_cgroup_hierarchy=1"),
        (|w| legacy(w, Version::Hybrid), "cgroup.version warn CgroupV1", "hybrid"),
        (|w| { legacy(w, Version::V1); w.die(KUBELET, "failed to validate kubelet configuration, error: kubelet is configured to not run on a host using cgroup v1") },
         "cgroup.version fail CgroupV1, kubelet.unit < cgroup.version, kubelet.healthz < cgroup.version, node.ready < cgroup.version", "failCgroupV1"),
        (|w| w.cgroups().version = Version::Unmounted,
         "cgroup.version fail NotMounted, cgroup.controllers < cgroup.version, cgroup.writable < cgroup.version, cgroup.kubepods < cgroup.version", "mount -t cgroup2"),
    ]);
}

#[test]
#[rustfmt::skip]
fn controllers() {
    expect(&[
        (|w| { drop_from_root(w, "memory"); w.cgroups().disabled_at_boot = vec!["memory".into()] }, "cgroup.controllers fail ControllerDisabled", "cgroup_disable=memory"),
        (|w| { drop_from_root(w, "memory"); w.cgroups().disabled_in_kernel = vec!["memory".into()] }, "cgroup.controllers fail ControllerDisabled", "cgroup_enable=memory"),
        (|w| { drop_from_root(w, "pids"); w.cgroups().nested = true }, "cgroup.controllers fail ControllerMissing", "outer host"),
        (|w| { legacy(w, Version::V2); drop_from_root(w, "cpu") }, "cgroup.controllers fail ControllerMissing", "held by a v1 hierarchy"),
        (|w| drop_from_root(w, "cpuset"), "cgroup.controllers warn ControllerMissing", "cpuset"),
        (|w| { drop_from_root(w, "cpuset"); w.configure_kubelet("cpuManagerPolicy", json!("static")) }, "cgroup.controllers fail ControllerMissing", "cpuset"),
        (|w| { legacy(w, Version::V1); w.cgroups().v1_mounts.pop(); }, "cgroup.version warn CgroupV1, cgroup.controllers fail ControllerMissing", "memory"),
    ]);
}

#[test]
#[rustfmt::skip]
fn writable() {
    expect(&[
        (|w| { let write = &mut w.cgroups().writes[0]; (write.errno, write.read_only_mount) = (Some(libc::EROFS), Some("/sys/fs/cgroup".into())) },
         "cgroup.writable fail ReadOnly", "remount,rw"),
        (|w| w.cgroups().writes[0].errno = Some(libc::EROFS), "cgroup.writable unknown CannotProbe", "own sandbox"),
        (|w| w.cgroups().writes[0].errno = Some(libc::EACCES), "cgroup.writable fail WriteRefused", "not delegated"),
        (|w| { w.cgroups().writes[0].errno = Some(libc::EACCES); w.cgroups().privileged = false }, "cgroup.writable unknown PermissionDenied", "as root"),
        (|w| w.cgroups().writes[0].errno = Some(libc::EBUSY), "cgroup.writable fail WriteRefused", "processes of its own"),
        (|w| w.cgroups().writes[0].errno = Some(libc::EOPNOTSUPP), "cgroup.writable fail WriteRefused", "threaded"),
        (|w| w.cgroups().writes[0].errno = Some(libc::ENOENT), "", "are writable"),
        (|w| rehearse(w, RehearsalStep::Make, libc::ENOSPC), "cgroup.writable fail RehearsalFailed", "dying cgroups"),
        (|w| rehearse(w, RehearsalStep::Make, libc::EAGAIN), "cgroup.writable warn RehearsalFailed", "cgroup.max.descendants"),
        (|w| rehearse(w, RehearsalStep::Enable, libc::ENOENT), "cgroup.writable warn RehearsalFailed", "does not pass the controller"),
        (|w| { legacy(w, Version::V1); w.cgroups().v1_mounts[3].read_only = true }, "cgroup.version warn CgroupV1, cgroup.writable fail ReadOnly", "mount -o remount,bind,rw /sys/fs/cgroup/memory"),
    ]);
}

#[test]
#[rustfmt::skip]
fn kubepods() {
    expect(&[
        (|w| { withhold_from(w, POD_CGROUP); w.pass(1) }, "cgroup.kubepods unknown NotProbedYet", r#""ready":false"#),
        (|w| { w.pass(5); withhold_from(w, POD_CGROUP); w.pass(1) }, "", "reach every pod"),
        (|w| { withhold_from(w, POD_CGROUP); w.pass(5) }, "cgroup.kubepods fail ControllerMissing", "/qos.slice does not pass cpuset"),
        (|w| { withhold_from(w, 1); w.pass(5) }, "cgroup.kubepods fail ControllerMissing", "echo +cpuset > /sys/fs/cgroup/kubepods.slice/cgroup.subtree_control"),
        (|w| { withhold_from(w, 1); w.cgroups().trees[0].levels.pop(); w.pass(5) }, "", "reach every pod"),
        (|w| w.level(1).kind = "domain invalid".into(), "cgroup.kubepods fail InvalidType", "qos.slice"),
        (|w| (w.level(0).max_descendants, w.level(0).descendants) = (Some(12), 10), "cgroup.kubepods fail DescendantLimit", "kubepods.slice/cgroup.max.descendants"),
        (|w| (w.level(0).max_descendants, w.level(0).descendants) = (Some(13), 10), "", "reach every pod"),
        (|w| w.cgroups().root.max_depth = Some(3), "cgroup.kubepods fail DepthLimit", "/sys/fs/cgroup/cgroup.max.depth"),
        (|w| w.cgroups().root.max_depth = Some(4), "", "reach every pod"),
        (|w| w.cgroups().trees[0].exists = false, "cgroup.kubepods fail TreeMissing", "kubepods.slice"),
        (|w| { w.cgroups().trees[0].exists = false; w.configure_kubelet("cgroupsPerQOS", json!(false)) }, "", "cgroupsPerQOS is off"),
    ]);
}
