use serde_json::json;

use super::*;
use crate::facts::kubelet::Driver;
use crate::facts::{ErrorKind, ProbeError};

fn restarted(world: &mut World, restarts: u32, seconds_ago: u64) {
    let started = world.tick_ago(seconds_ago);
    let unit = world.unit(ETCD);
    (unit.restarts, unit.started) = (restarts, started);
}

#[test]
#[rustfmt::skip]
fn units() {
    expect(&[
        (|w| { w.stop(ETCD, "inactive", "dead"); }, "etcd.unit fail Stopped, etcd.health < etcd.unit", "systemctl start etcd.service"),
        (|w| w.stop(ETCD, "inactive", "dead").load_state = "masked".into(), "etcd.unit fail Masked, etcd.health < etcd.unit", "systemctl unmask etcd.service"),
        (|w| w.stop(ETCD, "inactive", "dead").load_state = "bad-setting".into(), "etcd.unit fail UnitInvalid, etcd.health < etcd.unit", "systemd-analyze verify"),
        (|w| w.stop(ETCD, "inactive", "dead").condition_failed = true, "etcd.unit fail Stopped, etcd.health < etcd.unit", "condition"),
        (|w| { w.stop(ETCD, "activating", "start"); }, "etcd.unit fail Starting, etcd.health < etcd.unit", "still starting"),
        (|w| { w.die(ETCD, "open wal: denied"); w.stop(ETCD, "failed", "failed").restarts = 0 }, "etcd.unit fail Failed, etcd.health < etcd.unit", "open wal: denied"),
        (|w| w.stop(ETCD, "failed", "failed").result = "start-limit-hit".into(), "etcd.unit fail StartLimit, etcd.health < etcd.unit", "reset-failed"),
        (|w| w.die(ETCD, "bad member"), "etcd.unit fail RestartLoop, etcd.health < etcd.unit", "bad member"),
        (|w| w.unit(ETCD).file_state = "disabled".into(), "etcd.unit warn NotEnabled", "systemctl enable etcd.service"),
        (|w| (w.unit(ETCD).file_state, w.unit(ETCD).pulled_in) = ("disabled".into(), true), "", "etcd.service is running"),
        (|w| w.unit(ETCD).file_state = "masked".into(), "etcd.unit warn Masked", "cannot start again"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_loop_stays_failed_while_it_runs_and_a_single_restart_is_none() {
    expect(&[
        (|w| restarted(w, 5, 14), "etcd.unit fail RestartLoop", "restarts: 5"),
        (|w| restarted(w, 5, 59), "etcd.unit warn RestartLoop", "restarts: 5"),
        (|w| restarted(w, 5, 60), "", "etcd.service is running"),
        (|w| restarted(w, 0, 1), "", "etcd.service is running"),
        (|w| restarted(w, 1, 1), "", "etcd.service is running"),
        (|w| { w.pass(5); restarted(w, 9, 1) }, "", "etcd.service is running"),
        (|w| { restarted(w, 0, 3); w.pass(5); restarted(w, 1, 1) }, "etcd.unit fail RestartLoop", "keeps exiting"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_lost_bus_changes_nothing_for_a_minute() {
    expect(&[
        (|w| { lose(&mut w.facts.systemd, ErrorKind::Refused); w.pass(59) }, "", "kubelet.service is running"),
        (|w| { lose(&mut w.facts.systemd, ErrorKind::Refused); w.pass(61) },
         "runtime.unit unknown CannotProbe, kubelet.unit unknown CannotProbe, etcd.unit unknown CannotProbe", "over D-Bus"),
        (|w| { lose(&mut w.facts.systemd, ErrorKind::Unimplemented); w.facts.systemd.last = None }, "host.systemd warn NoSystemd", "supports only hosts that do"),
    ]);
}

#[test]
#[rustfmt::skip]
fn kubelet_unit() {
    expect(&[
        (|w| { w.stop(KUBELET, "inactive", "dead"); w.layout().kubelet.installed = false },
         "kubelet.unit fail NotInstalled, kubelet.healthz < kubelet.unit, kubelet.config < kubelet.unit, node.ready < kubelet.unit", "not installed"),
        (|w| { w.die(KUBELET, "no config"); w.layout().kubelet.joined = false },
         "kubelet.certificates < kubelet.unit, kubelet.unit fail NotJoined, kubelet.healthz < kubelet.unit, kubelet.config < kubelet.unit, kubelet.resolv-conf < kubelet.unit, node.ready < kubelet.unit", "has not joined"),
        (|w| { w.die(KUBELET, "err=\"failed to parse kubelet flag: unknown flag: --old-flag\""); w.layout().kubelet.flag_files.insert("old-flag".into(), "/args".into()); },
         "kubelet.unit fail UnknownFlag, kubelet.healthz < kubelet.unit, node.ready < kubelet.unit", "Remove --old-flag from /args"),
    ]);
}

#[test]
fn a_dead_runtime_explains_only_a_kubelet_that_died_of_it() {
    let causes = |exit_message| {
        let mut world = World::healthy();
        world.stop(CONTAINERD, "inactive", "dead");
        world.die(KUBELET, exit_message);
        world.report().causes
    };
    assert_eq!(causes("validate CRI v1 runtime API for endpoint"), ["runtime.unit"]);
    assert_eq!(causes("unknown flag: --container-runtime"), ["runtime.unit", "kubelet.unit"]);
    assert_eq!(causes("something else"), ["runtime.unit", "kubelet.unit"]);
}

#[test]
#[rustfmt::skip]
fn kubelet_healthz() {
    expect(&[
        (|w| lose(&mut w.facts.healthz, ErrorKind::Timeout), "kubelet.healthz fail NotResponding", "10248"),
        (|w| { lose(&mut w.facts.healthz, ErrorKind::Timeout); w.facts.healthz.failures = 1 }, "", "answers ok"),
        (|w| lose(&mut w.facts.healthz, ErrorKind::Refused), "kubelet.healthz fail NotListening", "10248"),
        (|w| { let reply = value(&mut w.facts.healthz); (reply.code, reply.complaints) = (500, vec!["[-]syncloop failed".into()]) }, "kubelet.healthz fail Unhealthy", "syncloop"),
        (|w| { let reply = value(&mut w.facts.healthz); (reply.code, reply.url) = (401, "https://127.0.0.1:10250/healthz".into()) }, "", "10250"),
        (|w| value(&mut w.facts.healthz).code = 401, "kubelet.healthz fail Unhealthy", "401"),
    ]);
}

#[test]
#[rustfmt::skip]
fn kubelet_config() {
    expect(&[
        (|_| {}, "", "read from configz"),
        (|w| { lose(&mut w.facts.configz, ErrorKind::Forbidden); w.facts.configz.last = None }, "", "read from the kubelet's flags and /config.yaml"),
        (|w| { w.layout().kubelet.on_disk.settings.values.insert("maxPods".into(), json!(50)); }, "kubelet.config warn ConfigDrift", "maxPods: 110 running, 50 on disk"),
        (|w| { w.layout().kubelet.on_disk.digests.insert("evictionHard".into(), "1".into()); }, "kubelet.config warn ConfigDrift", "in evictionHard"),
        (|w| w.layout().kubelet.on_disk.problem = Some(ProbeError::new(ErrorKind::Invalid, "line 3: bad indent")), "kubelet.config warn ConfigUnreadable", "line 3"),
        (|w| value(&mut w.facts.configz).odd.push("port".into()), "", "port has an unexpected type"),
    ]);
}

#[test]
#[rustfmt::skip]
fn runtime_cri() {
    expect(&[
        (|w| lose(&mut w.facts.runtime, ErrorKind::Timeout), "runtime.cri fail NotResponding, runtime.cgroup-driver < runtime.cri", "/run/c.sock"),
        (|w| { lose(&mut w.facts.runtime, ErrorKind::Unimplemented); w.layout().runtime.cri_disabled_by = Some(("/c.toml".into(), "cri".into())) },
         "runtime.cri fail CriPluginDisabled, runtime.cgroup-driver < runtime.cri", "from disabled_plugins in /c.toml"),
        (|w| lose(&mut w.facts.runtime, ErrorKind::Denied), "runtime.cri unknown PermissionDenied, runtime.cgroup-driver unknown PermissionDenied", "as root"),
        (|w| w.runtime().programs[0].found = None, "runtime.cri fail OciRuntimeMissing", "Install runc"),
        (|w| w.runtime().not_ready = Some("snapshotter".into()), "runtime.cri fail Unhealthy", "snapshotter"),
        (|w| { w.stop(CONTAINERD, "inactive", "dead"); w.layout().runtime.installed = false },
         "runtime.unit fail NotInstalled, runtime.cri < runtime.unit, runtime.cgroup-driver < runtime.unit, kubelet.static-pods < runtime.unit, pods.system < runtime.unit", "no container runtime"),
    ]);
}

#[test]
#[rustfmt::skip]
fn runtime_cgroup_driver() {
    fn announce(world: &mut World) {
        world.configure_kubelet("cgroupDriver", json!("cgroupfs"));
        world.runtime().announces_driver = true;
    }
    expect(&[
        (|w| w.runtime().driver = Some(Driver::Cgroupfs), "runtime.cgroup-driver fail DriverMismatch", "SystemdCgroup = true under '[options]'"),
        (|w| w.runtime().driver = None, "", "does not report its cgroup driver"),
        (announce, "", "takes the systemd driver from containerd"),
        (|w| { announce(w); w.node().kubelet_version = "v1.30.2".into() }, "runtime.cgroup-driver fail DriverMismatch", "SystemdCgroup = false"),
        (|w| (w.runtime().driver, w.runtime().announces_driver) = (Some(Driver::Cgroupfs), true), "runtime.cgroup-driver fail DriverMismatch", "SystemdCgroup = true"),
    ]);
}
