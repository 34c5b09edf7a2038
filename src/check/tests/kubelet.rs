use super::*;
use crate::facts::host::User;
use crate::facts::layout::Manifest;
use crate::facts::{ErrorKind, ProbeError};

fn add_manifest<'a>(world: &'a mut World, path: &str, name: &str) -> &'a mut Manifest {
    let manifests = &mut world.layout().manifests;
    manifests.push(Manifest { path: path.into(), name: name.into(), host_network: true, ..manifests[2].clone() });
    manifests.last_mut().unwrap()
}

#[test]
fn an_exit_message_gives_a_sharper_reason_only_where_a_rule_knows_it() {
    for (exit_message, reason, words) in [
        (
            r#"could not restore state from checkpoint: delete the CPU manager checkpoint file \"/k/cpu_manager_state\""#,
            "StateFileInvalid",
            "mv /k/cpu_manager_state",
        ),
        (
            "[invalid kernel flag: vm/overcommit_memory, expected value: 1, actual value: 0, invalid kernel flag: kernel/panic, expected value: 10, actual value: 0]",
            "KernelSettings",
            "sysctl -w kernel.panic=10 vm.overcommit_memory=1",
        ),
        ("listen tcp 0.0.0.0:10250: bind: address already in use", "PortInUse", "k3s (pid 9) listens there"),
        ("failed to load kubelet config file, path: /config.yaml", "ConfigInvalid", "in /config.yaml or in its flags"),
        ("something new", "RestartLoop", "knows no fix"),
    ] {
        let mut world = World::healthy();
        value(&mut world.facts.resources).port_holders.push((10250, User { name: "k3s".into(), pid: 9, amount: 1 }));
        world.die(KUBELET, exit_message);
        let report = world.report();
        let entry = report.entry("kubelet.unit").unwrap();
        assert_eq!(
            (entry.reason.as_deref(), &entry.quotes[..]),
            (Some(reason), &[crate::base::Redacted::line(exit_message)][..])
        );
        assert!(serde_json::to_string(entry).unwrap().contains(words), "{entry:?}");
    }
}

#[test]
#[rustfmt::skip]
fn its_environment() {
    fn proxy(world: &mut World) {
        world.layout().kubelet.proxy = Some(("HTTPS_PROXY".into(), "api".into()));
    }
    expect(&[
        (proxy, "", "n1 is Ready"),
        (|w| { proxy(w); w.node().ready.as_mut().unwrap().status = "Unknown".into() }, "node.ready fail ProxyInTheWay", "Add api to NO_PROXY"),
        (|w| w.stop(KUBELET, "failed", "failed").exit_status = 203, "kubelet.unit fail UnitInvalid, kubelet.healthz < kubelet.unit, node.ready < kubelet.unit", "program is missing"),
    ]);
}

#[test]
#[rustfmt::skip]
fn static_pods() {
    expect(&[
        (|w| { add_manifest(w, "/etc/manifests/a.bak", "kube-scheduler-n1"); }, "kubelet.static-pods warn ManifestDuplicated", "mv -n /etc/manifests/a.bak /etc"),
        (|w| add_manifest(w, "/manifests/lb.yaml", "").problem = Some(ProbeError::new(ErrorKind::Invalid, "line 2")), "kubelet.static-pods warn ManifestInvalid", "line 2"),
        (|w| add_manifest(w, "/manifests/etcd.yaml", "").problem = Some(ProbeError::new(ErrorKind::Invalid, "line 2")), "kubelet.static-pods fail ManifestInvalid", "line 2"),
        (|w| add_manifest(w, "/manifests/README", "").problem = Some(ProbeError::new(ErrorKind::Invalid, "")), "kubelet.static-pods warn ManifestInvalid", "README"),
        (|w| { add_manifest(w, "/manifests/p.yaml", "kube-proxy-n1"); }, "kubelet.static-pods fail NotRunning, pods.system < kubelet.static-pods", "kube-system/kube-proxy-n1"),
        (|w| add_manifest(w, "/manifests/p.yaml", "kube-proxy-n1").modified = w.ago(5), "pods.system fail NotRunning", "kube-system/kube-proxy-n1"),
        (|w| { add_manifest(w, "/manifests/lb.yaml", "lb-n1"); }, "kubelet.static-pods warn NotRunning, pods.system warn NotRunning", "kube-system/lb-n1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_sandbox_image_is_missed_only_by_a_pod_that_waits() {
    fn wait(world: &mut World, seconds: i64, has_image: bool) {
        *value(&mut world.facts.has_sandbox_image) = has_image;
        let since = world.ago(seconds);
        super::stuck::wait(world, seconds).awaits_sandbox = since;
    }
    expect(&[
        (|w| wait(w, 5, false), "", "not pulled yet"),
        (|w| wait(w, 60, true), "pods.start warn SandboxFailing", "is present"),
        (|w| { wait(w, 900, false); value(&mut w.facts.starts).pods[0].sandbox_asked = None }, "pods.start warn VolumesFailing", "not pulled yet"),
        (|w| wait(w, 30, false), "runtime.sandbox-image fail SandboxImageMissing, pods.start warn SandboxFailing", "shop/web"),
        (|w| { wait(w, 5, false); super::stuck::fail_canary(w, crate::facts::starts::Step::Sandbox, "x") }, "runtime.sandbox-image fail SandboxImageMissing, pods.start < runtime.sandbox-image", "a canary waits"),
    ]);
}

#[test]
fn a_config_that_is_hidden_from_this_user_is_not_taken_for_the_defaults() {
    let mut world = World::healthy();
    let hidden = crate::facts::layout::KubeletConfig {
        problem: Some(ProbeError::new(ErrorKind::Denied, "")),
        ..Default::default()
    };
    let kubelet = &mut world.layout().kubelet;
    (kubelet.running.as_mut().unwrap().config, kubelet.on_disk) = (hidden.clone(), hidden);
    world.facts.configz.last = None;
    lose(&mut world.facts.healthz, ErrorKind::Refused);
    value(&mut world.facts.network).resolver = Some(("/etc/resolv.conf".into(), Ok(vec!["127.0.0.53".into()])));
    value(&mut world.facts.resources).swaps.push(Default::default());
    let unknown = ["host.swap", "kubelet.healthz", "kubelet.config", "kubelet.resolv-conf"]
        .map(|id| format!("{id} unknown PermissionDenied"));
    assert_eq!(troubles(&world.report()), unknown.join(", "));
}
