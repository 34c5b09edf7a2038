use super::*;
use crate::facts::ErrorKind;
use crate::facts::layout::{Serves, Service};

const OTHER: &str = "other.service";

fn components(world: &mut World) -> [&mut crate::facts::layout::Component; 3] {
    let layout = world.layout();
    [&mut layout.apiserver, &mut layout.controller_manager, &mut layout.scheduler].map(|it| it.as_mut().unwrap())
}

/// Everything runs inside the kubelet's unit, as in k3s.
fn bundle(world: &mut World) {
    components(world).into_iter().for_each(|it| (it.pod, it.unit) = (None, Some(KUBELET.into())));
    let layout = world.layout();
    (layout.runtime.unit, layout.etcd.unit, layout.runtime.bundled) = (KUBELET.into(), KUBELET.into(), true);
}

fn lose_api(world: &mut World) {
    lose(&mut world.facts.apiserver, ErrorKind::Refused);
    lose(&mut world.facts.api, ErrorKind::Refused);
}

fn silence(world: &mut World) {
    for unit in [CONTAINERD, ETCD] {
        world.stop(unit, "inactive", "dead");
    }
    lose_api(world);
    lose(&mut world.facts.controller_manager, ErrorKind::Refused);
    lose(&mut world.facts.scheduler, ErrorKind::Refused);
}

fn add_stopped_unit(world: &mut World) {
    let mut unit = world.unit(ETCD).clone();
    unit.active_state = "inactive".into();
    value(&mut world.facts.systemd).units.insert(OTHER.into(), unit);
}

fn stop_service(world: &mut World, serves: Serves) {
    add_stopped_unit(world);
    world.layout().services.push(Service { unit: OTHER.into(), serves });
}

fn causes(change: fn(&mut World)) -> String {
    let mut world = World::healthy();
    change(&mut world);
    let report = world.report();
    let causes = report.causes.iter().map(|id| report.entry(id).unwrap());
    causes
        .map(|entry| format!("{} {:?}: {}", entry.id, entry.scope, entry.fix.join(" ")))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
#[rustfmt::skip]
fn one_unit_that_is_down_is_one_cause() {
    type Row = (fn(&mut World), &'static str);
    let rows: &[Row] = &[
        (bundle, ""),
        (|w| { bundle(w); silence(w); w.stop(KUBELET, "inactive", "dead"); }, "kubelet.unit Host: systemctl start kubelet.service"),
        (|w| { bundle(w); silence(w); w.die(KUBELET, "level=fatal msg=\"containerd.sock: no runtime service\"") },
            "kubelet.unit Host: Fix the error that ends its log: journalctl -u kubelet.service -n 50 --no-pager"),
        (|w| { bundle(w); silence(w); w.layout().distribution = "microk8s".into(); w.layout().installation.is_stopped = true; w.stop(KUBELET, "inactive", "dead"); },
            "kubelet.unit Host: microk8s start"),
        (|w| { w.layout().runtime.bundled = true; w.layout().kubelet.joined = false; w.stop(CONTAINERD, "inactive", "dead"); },
            "kubelet.unit Host: Start a cluster with kubeadm init, or join one. On a control-plane node, this prints the command to join: kubeadm token create --print-join-command"),
        (|w| { add_stopped_unit(w); lose_api(w); let [api, ..] = components(w); (api.pod, api.unit) = (None, Some(OTHER.into())) },
            "control-plane.apiserver Host: systemctl start other.service"),
        (|w| { stop_service(w, Serves::Datastore); lose_api(w) }, "node.services Host: systemctl start other.service"),
        (|w| { stop_service(w, Serves::ApiAccess); lose(&mut w.facts.api, ErrorKind::Refused) }, "node.services Host: systemctl start other.service"),
        (|w| { w.stop(ETCD, "inactive", "dead"); lose_api(w); lose(&mut w.facts.healthz, ErrorKind::Refused); w.layout().kubelet.awaits_api = true },
            "etcd.unit Host: systemctl start etcd.service"),
    ];
    for (row, (change, expected)) in rows.iter().enumerate() {
        assert_eq!(causes(*change), *expected, "row {row}");
    }
}

#[test]
#[rustfmt::skip]
fn the_installation_and_its_own_commands_are_named() {
    expect(&[
        (|w| w.layout().rivals.push(("k3s".into(), "k3s.service".into())), "host.layout warn TwoInstallations", "has k3s beside kubeadm"),
        (|w| drop(w.layout().unparsed.insert("/c.toml".into(), crate::facts::ProbeError::new(ErrorKind::Invalid, "line 3"))), "host.layout warn SettingsUnknown", "/c.toml cannot be read or parsed"),
        (|w| w.layout().distribution = "unknown".into(), "host.layout warn UnknownDistribution", "node.distribution"),
        (|w| stop_service(w, Serves::Management), "node.services warn Stopped", "systemctl start other.service"),
        (|w| stop_service(w, Serves::ServiceTraffic), "node.services fail Stopped", "other.service is stopped"),
        (|w| { w.layout().distribution = "k3s".into(); w.node().cordoned = true }, "node.taints warn Cordoned", "k3s kubectl uncordon n1"),
        (|w| { w.layout().kubelet.log_file = Some("/k.log".into()); lose(&mut w.facts.healthz, ErrorKind::Refused) }, "kubelet.healthz fail NotListening", "tail -n 50 /k.log"),
        (|w| { w.layout().distribution = "k3s".into(); value(&mut w.facts.certificates)[1].dates.as_mut().unwrap().until = w.ago(1).unwrap() },
            "control-plane.certificates fail Expired", "k3s certificate rotate"),
        (|w| { value(&mut w.facts.resources).swaps.push(Default::default()); w.stop(KUBELET, "activating", "start-pre").gated = true },
            "host.swap fail SwapOn, kubelet.unit < host.swap, kubelet.healthz < host.swap, node.ready < host.swap", "waits at its gate"),
    ]);
}
