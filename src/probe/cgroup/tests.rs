use super::CgroupScan;
use crate::facts::cgroup::{Cgroups, Version};
use crate::facts::kubelet::Driver;
use crate::host::Job;
use crate::host::fixture::Fixture;

const V2: &str = "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n";
const V1: &str = "30 1 0:26 / /sys/fs/cgroup ro - tmpfs tmpfs ro\n31 30 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

fn host(mounts: &str, cgroups: &[&str]) -> Fixture {
    let host = Fixture::with(&[("/proc/1/mountinfo", mounts)]);
    for cgroup in [""].iter().chain(cgroups) {
        host.write(&format!("/sys/fs/cgroup{cgroup}/cgroup.controllers"), "cpu memory\n");
        host.write(&format!("/sys/fs/cgroup{cgroup}/cgroup.subtree_control"), "");
    }
    host
}

fn scan(host: &Fixture, cgroup_root: &str) -> Cgroups {
    CgroupScan { cgroup_root: cgroup_root.into(), rehearse_in: None }.run(&host.fs).unwrap()
}

fn heights(cgroups: &Cgroups, driver: Driver) -> Vec<u32> {
    cgroups.tree(driver).unwrap().levels.iter().map(|level| level.height).collect()
}

#[test]
fn the_walk_follows_each_drivers_names_below_a_custom_root() {
    let top = "/my_k8s.slice/my_k8s-kubepods.slice";
    let (class, guaranteed) =
        (format!("{top}/my_k8s-kubepods-besteffort.slice"), format!("{top}/my_k8s-kubepods-pod1_a.slice"));
    let pod = format!("{class}/my_k8s-kubepods-besteffort-pod2.slice");
    let cgroups = scan(&host(V2, &["/my_k8s.slice", top, &class, &pod, &guaranteed]), "/my-k8s");
    assert_eq!((heights(&cgroups, Driver::Systemd), cgroups.has_tree(Driver::Cgroupfs)), (vec![4, 3, 2, 1, 1], false));
    assert_eq!(cgroups.writes.len(), 4, "one write for each level above the pods");

    let cgroups = scan(
        &host(V2, &["/kubepods", "/kubepods/burstable", "/kubepods/burstable/pod1", "/kubepods/burstable/pod1/abc"]),
        "/",
    );
    assert_eq!((heights(&cgroups, Driver::Cgroupfs), cgroups.has_tree(Driver::Systemd)), (vec![3, 2, 1], false));
}

#[test]
fn the_version_comes_from_the_mounts_of_pid_1() {
    let hybrid = format!("{V1}32 30 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
    for (mounts, version) in
        [(V2, Version::V2), (V1, Version::V1), (&hybrid, Version::Hybrid), ("", Version::Unmounted)]
    {
        assert_eq!(scan(&host(mounts, &[]), "").version, version);
    }
    let cgroups = scan(&host(V1, &["/cpu,cpuacct/kubepods.slice"]), "");
    assert!(cgroups.has_tree(Driver::Systemd) && !cgroups.v1_mount("cpuacct").unwrap().read_only);
}

#[test]
fn on_v1_the_pods_tree_must_be_under_each_needed_controller() {
    let mounts = format!(
        "{V1}32 30 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n33 30 0:29 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,name=systemd\n"
    );
    let has_tree = |cgroups: &[&str]| scan(&host(&mounts, cgroups), "").has_tree(Driver::Cgroupfs);
    assert!(!has_tree(&["/systemd/kubepods"]));
    assert!(!has_tree(&["/systemd/kubepods", "/cpu,cpuacct/kubepods"]));
    assert!(has_tree(&["/memory/kubepods", "/cpu,cpuacct/kubepods"]));
}

#[test]
fn limits_nesting_boot_flags_and_covering_mounts_are_noted() {
    let host = host(&format!("{V2}31 30 0:26 / /sys/fs/cgroup/kubepods ro - cgroup2 cgroup2 rw\n"), &["/kubepods"]);
    host.write("/sys/fs/cgroup/cgroup.type", "domain\n");
    host.write("/sys/fs/cgroup/cgroup.max.depth", "max\n");
    host.write("/sys/fs/cgroup/cgroup.max.descendants", "9\n");
    host.write("/sys/fs/cgroup/cgroup.stat", "nr_descendants 7\nnr_dying_descendants 2\n");
    host.write("/proc/cmdline", "cgroup_disable=memory,pids quiet cgroup_enable=pids\n");
    let cgroups = scan(&host, "");
    assert!(cgroups.nested);
    assert_eq!((cgroups.root.max_descendants, cgroups.root.descendants, cgroups.root.max_depth), (Some(9), 7, None));
    assert_eq!(cgroups.disabled_at_boot, ["memory"]);
    let covering: Vec<_> = cgroups.writes.iter().map(|write| write.read_only_mount.as_deref()).collect();
    assert_eq!(covering, [None, Some("/sys/fs/cgroup/kubepods")]);
}
