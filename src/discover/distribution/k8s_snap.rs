//! Canonical's `k8s` snap. It installs every unit on every host, so its files tell which are used.

use std::net::IpAddr;

use super::Distribution;
use crate::base::Subject;
use crate::discover::argument_file::Snap;
use crate::discover::control_plane::COMPONENTS;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, OwnRuntime, Plan, RunsAs};
use crate::facts::layout::{Role, Serves, Service};
use crate::host::HostFs;

const SNAP: Snap = Snap("k8s");

pub const K8S_SNAP: Distribution = Distribution {
    name: "k8s-snap",
    leads: &["snap.k8s.kubelet.service"],
    units: &[
        ("snap.k8s.kubelet.service", Subject::Kubelet),
        ("snap.k8s.containerd.service", Subject::Runtime),
        ("snap.k8s.etcd.service", Subject::Datastore),
        ("snap.k8s.k8s-dqlite.service", Subject::Datastore),
        ("snap.k8s.kube-apiserver.service", Subject::Prerequisite),
        ("snap.k8s.kube-controller-manager.service", Subject::Prerequisite),
        ("snap.k8s.kube-scheduler.service", Subject::Prerequisite),
        ("snap.k8s.kube-proxy.service", Subject::Prerequisite),
        ("snap.k8s.k8s-apiserver-proxy.service", Subject::Prerequisite),
        ("snap.k8s.k8sd.service", Subject::Prerequisite),
    ],
    plan: |discovery, _| Some(plan(discovery)),
};

fn unit(service: &str) -> String {
    format!("snap.k8s.{service}.service")
}

fn plan(discovery: &Discovery<'_>) -> Plan {
    let fs = discovery.fs;
    let arguments = |name: &str| SNAP.common(&format!("args/{name}"));
    let launch = |name: &str| SNAP.launch(fs, RunsAs::Wrapped, &unit(name), arguments(name));
    let (worker_mark, apiserver) = (SNAP.common("lock/worker"), launch("kube-apiserver"));
    let is_marked = fs.exists(&worker_mark);
    let role = match () {
        () if is_marked => (Role::Worker, worker_mark),
        () if fs.exists(&arguments("kube-apiserver")) => (Role::ControlPlane, arguments("kube-apiserver")),
        () if discovery.unit_in_use(&apiserver.unit) => (Role::ControlPlane, apiserver.unit.clone()),
        () => (Role::Worker, "no sign of a control plane".to_owned()),
    };
    let has_dqlite =
        role.0 != Role::Worker && apiserver.flags.get("etcd-servers").is_some_and(|url| url.contains("dqlite"));
    let services = [
        ("k8s-dqlite", Serves::Datastore, has_dqlite),
        ("k8s-apiserver-proxy", Serves::ApiAccess, is_marked && discovery.unit(&unit("k8s-apiserver-proxy")).is_some()),
        // A cluster on the built-in network may do without it.
        ("kube-proxy", Serves::ServiceTraffic, discovery.unit_in_use(&unit("kube-proxy"))),
        ("k8sd", Serves::Management, discovery.unit_in_use(&unit("k8sd"))),
    ];
    let containerd = launch("containerd");
    let setting = |flag: &str, usual: &str| containerd.flags.get(flag).unwrap_or(usual).to_owned();
    Plan {
        role: Some(role),
        kubelet: launch("kubelet"),
        kubeconfig: "/etc/kubernetes/kubelet.conf".into(),
        kubelet_awaits_api: true,
        resolv_conf: usable_resolv_conf(fs),
        runtime: Some(OwnRuntime {
            socket: setting("address", "/run/containerd/containerd.sock"),
            config_file: setting("config", "/etc/containerd/config.toml"),
            data_directory: setting("root", "/var/lib/containerd"),
            program_directory: SNAP.programs("bin"),
            unit: unit("containerd"),
            cni_directories: None,
            settings_place: None,
        }),
        control_plane: COMPONENTS.map(|name| Some(launch(name))),
        datastore: Datastore::IfUsed(launch("etcd")),
        ca: "/etc/kubernetes/pki/ca.crt".into(),
        services: Service::those_used(services.map(|(name, serves, is_used)| (unit(name), serves, is_used))),

        ..Plan::default()
    }
}

/// Its kubelet is patched to pass over a file that names only loopback resolvers.
fn usable_resolv_conf(fs: &HostFs) -> Option<String> {
    let is_remote = |line: &str| {
        line.strip_prefix("nameserver")
            .and_then(|it| it.split_whitespace().next()?.parse::<IpAddr>().ok())
            .is_some_and(|it| !it.is_loopback())
    };
    let files = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
    files.into_iter().find(|file| fs.text(file).is_ok_and(|text| text.lines().any(is_remote))).map(String::from)
}
