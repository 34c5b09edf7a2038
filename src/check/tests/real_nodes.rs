//! What healthy and broken nodes of other distributions, plugins and versions of systemd show.

use super::*;
use crate::facts::ErrorKind;
use crate::facts::ProbeError;
use crate::facts::layout::{CertificateUse, DirKind, Manifest, Role};

fn name(world: &mut World, distribution: &str) {
    world.layout().distribution = distribution.into();
}

fn switch_off(world: &mut World, sysctl: usize, plugin: &str) {
    let network = value(&mut world.facts.network);
    (network.sysctls[sysctl].value, network.cni.plugins[0].name) = (Some("0".into()), plugin.into());
    network.cni.pools.clear();
}

fn remove_daemon_set(world: &mut World, pod: &str) {
    (world.pods()[0].mounts_cni, world.pods()[0].name) = (false, pod.into());
    world.pass(1);
    world.pods().clear();
    world.pass(130);
}

fn restart_kubelet(world: &mut World, restarts: u32, ago: u64) {
    (world.unit(KUBELET).restarts, world.unit(KUBELET).started) = (restarts, world.tick_ago(ago));
    world.node().ready.as_mut().unwrap().heartbeat = world.ago(0);
}

/// The kubelet has run for `seconds`, after a run that ended at once with these words.
fn outlive(world: &mut World, words: &str, seconds: u64) {
    restart_kubelet(world, 7, 1);
    world.pass(seconds + 1);
    restart_kubelet(world, 8, seconds);
    let message = crate::facts::unit::ExitMessage { line: words.into(), fatal: true };
    value(&mut world.facts.journal).insert(KUBELET.into(), message);
}

fn expire(world: &mut World, index: usize) -> &mut CertificateUse {
    let until = world.ago(1).unwrap();
    let certificate = &mut value(&mut world.facts.certificates)[index];
    certificate.dates.as_mut().unwrap().until = until;
    &mut certificate.usage
}

#[test]
#[rustfmt::skip]
fn forwarding_counts_where_the_plugin_needs_it() {
    expect(&[
        (|w| switch_off(w, 0, "ovn-k8s-cni-overlay"), "", "does not need the host to forward"),
        (|w| { switch_off(w, 0, "multus-shim"); name(w, "openshift") }, "", "does not need the host to forward"),
        (|w| switch_off(w, 0, "aws-cni"), "network.forwarding fail ForwardingOff", "ip_forward"),
        (|w| { switch_off(w, 1, "calico"); w.node().pod_subnets = vec!["10.1.0.0/24".into(), "fd00::/64".into()] }, "network.forwarding warn ForwardingOff", "ipv6"),
        (|w| { switch_off(w, 1, "calico"); w.node().pod_subnets = vec!["fd00::/64".into()] }, "network.forwarding fail ForwardingOff", "ipv6"),
        (|w| { w.cgroups().nested = true; value(&mut w.facts.network).conntrack = Some((900, 1000)) }, "network.conntrack warn ConntrackFull", "on the outer host"),
    ]);
}

#[test]
#[rustfmt::skip]
fn routine_work_and_other_habits_fail_no_node() {
    expect(&[
        (|w| remove_daemon_set(w, "lb-a"), "pods.system warn PodMissing", "no longer has a pod"),
        (|w| remove_daemon_set(w, "kube-proxy-a"), "pods.system fail PodMissing", "no longer has a pod"),
        (|w| { restart_kubelet(w, 7, 9); w.pass(5); restart_kubelet(w, 7, 1) }, "", "kubelet.service is running"),
        (|w| { restart_kubelet(w, 7, 40) }, "kubelet.unit warn RestartLoop", "restarts: 7"),
        (|w| { restart_kubelet(w, 7, 9); w.pass(25); restart_kubelet(w, 8, 20) }, "kubelet.unit fail RestartLoop", "restarts: 8"),
        (|w| { outlive(w, "unknown flag: --gone", 14) }, "kubelet.unit fail UnknownFlag", "--gone"),
        (|w| { outlive(w, "unknown flag: --gone", 15) }, "kubelet.unit warn RestartLoop", "--gone"),
        (|w| { name(w, "eks"); w.unit(KUBELET).file_state = "disabled".into() }, "", "kubelet.service is running"),
        (|w| w.layout().manifests.push(Manifest { path: "/manifests/audit.yaml".into(), is_stray: true, problem: Some(ProbeError::new(ErrorKind::Invalid, "")), ..Manifest::default() }),
         "kubelet.static-pods warn ManifestInvalid", "holds no Pod"),
        (|w| { expire(w, 0).is_seed = true; w.layout().kubelet.stored_certificate = Some("/current.pem".into()) }, "kubelet.certificates warn Expired", "to /current.pem"),
        (|w| { let logs = &mut value(&mut w.facts.storage)[2]; logs.data_dir.kind = DirKind::Logs; let usage = logs.usage.as_mut().unwrap(); (usage.bytes.free, usage.reserved_bytes) = (0, 1 << 30) },
         "host.disk warn DiskLow", "out of space"),
    ]);
}

#[test]
#[rustfmt::skip]
fn fixes_name_what_works_on_that_host() {
    expect(&[
        (|w| { name(w, "kubespray"); expire(w, 1).path = "/etc/kubernetes/ssl/apiserver.crt".into() }, "control-plane.certificates fail Expired", "kubeadm certs renew apiserver"),
        (|w| { name(w, "microk8s"); w.layout().role = Role::Worker; w.node().cordoned = true }, "node.taints warn Cordoned", "\"kubectl uncordon"),
        (|w| { w.layout().runtime.config_file = "/usr/share/c.toml".into(); w.layout().runtime.settings_place = Some("/etc/c.toml".into()); w.runtime().driver = Some(Default::default()) },
         "runtime.cgroup-driver fail DriverMismatch", "a copy of /usr/share/c.toml at /etc/c.toml"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_slow_host_is_judged_by_what_was_seen() {
    fn starve_empty_pod(world: &mut World, uid: &str) {
        world.pods()[0].uid = uid.into();
        world.sandbox("cni").uid = uid.into();
        world.level(POD_CGROUP).is_empty = true;
        world.level(POD_CGROUP).controllers.retain(|name| name != "cpuset");
        world.pass(3);
    }
    fn start_before_boot(world: &mut World, finished_ago: Option<i64>, reason: &str) {
        let (started, finished) = (world.ago(20_000), finished_ago.and_then(|ago| world.ago(ago)));
        let run = &mut world.pods()[0].containers[0].runs[0];
        (run.started, run.finished, run.reason) = (started, finished, reason.into());
        run.exit_code = 255;
        starve_empty_pod(world, "pod1");
    }
    expect(&[
        (|w| start_before_boot(w, None, ""), "", "reach every pod"),
        (|w| start_before_boot(w, Some(15_000), "Completed"), "", "reach every pod"),
        (|w| start_before_boot(w, Some(60), "Unknown"), "", "reach every pod"),
        // The clock was set forward while it ran.
        (|w| start_before_boot(w, Some(60), "Error"), "cgroup.kubepods fail ControllerMissing", "cpuset"),
        (|w| starve_empty_pod(w, "another"), "", "reach every pod"),
        (|w| starve_empty_pod(w, "pod1"), "cgroup.kubepods fail ControllerMissing", "cpuset"),
        (|w| { w.end("cni", 1, [900, 9], "x"); w.start_again("cni", 8); w.stall(4) }, "pods.system fail CrashLoop", "keeps crashing"),
        (|w| { w.end("cni", 1, [900, 9], "x"); w.start_again("cni", 8); w.pass(4) }, "", "running and ready"),
    ]);
}
