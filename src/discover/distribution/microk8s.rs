//! MicroK8s, whose kubelite is all of Kubernetes in one process. Every unit is enabled, and an unused one exits.

use super::Distribution;
use crate::base::Subject;
use crate::discover::argument_file::Snap;
use crate::discover::control_plane::COMPONENTS;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, OwnRuntime, Plan, RunsAs};
use crate::facts::layout::{Installation, Role, Serves, Service};

const SNAP: Snap = Snap("microk8s");
const KUBELITE: &str = "snap.microk8s.daemon-kubelite.service";

pub const MICROK8S: Distribution = Distribution {
    name: "microk8s",
    leads: &[KUBELITE],
    units: &[
        // It holds the API server too, which does not need the runtime.
        (KUBELITE, Subject::Bundle),
        ("snap.microk8s.daemon-containerd.service", Subject::Runtime),
        ("snap.microk8s.daemon-etcd.service", Subject::Datastore),
        ("snap.microk8s.daemon-k8s-dqlite.service", Subject::Datastore),
        ("snap.microk8s.daemon-flanneld.service", Subject::Prerequisite),
        ("snap.microk8s.daemon-apiserver-proxy.service", Subject::Prerequisite),
        ("snap.microk8s.daemon-cluster-agent.service", Subject::Prerequisite),
    ],
    plan: |discovery, _| Some(plan(discovery)),
};

fn unit(service: &str) -> String {
    format!("snap.microk8s.daemon-{service}.service")
}

fn plan(discovery: &Discovery<'_>) -> Plan {
    let fs = discovery.fs;
    let arguments = |name: &str| SNAP.data(&format!("args/{name}"));
    let lock = |name: &str| SNAP.data(&format!("var/lock/{name}"));
    let embedded = |name: &str| SNAP.launch(fs, RunsAs::Embedded, KUBELITE, arguments(name));
    let wrapped = |name: &str| SNAP.launch(fs, RunsAs::Wrapped, &unit(name), arguments(name));
    // A worker keeps the control plane's files, from when it was a cluster of its own.
    let is_worker = fs.exists(&lock("clustered.lock"));
    let role = if is_worker {
        (Role::Worker, lock("clustered.lock"))
    } else {
        (Role::ControlPlane, "no clustered.lock".into())
    };
    let uses_socket = embedded("kube-apiserver").flags.get("etcd-servers").is_some_and(|url| url.starts_with("unix:"));
    let is_on = |name: &str| fs.lacks(&lock(&format!("no-{name}")));
    let services = [
        ("k8s-dqlite", Serves::Datastore, !is_worker && uses_socket && is_on("k8s-dqlite")),
        ("apiserver-proxy", Serves::ApiAccess, is_worker && is_on("apiserver-proxy")),
        ("flanneld", Serves::PodNetwork, is_on("flanneld") && fs.lacks(&lock("ha-cluster"))),
        ("cluster-agent", Serves::Management, true),
    ];
    let containerd = wrapped("containerd").flags;
    Plan {
        role: Some(role),
        kubelet: embedded("kubelet"),
        kubeconfig: SNAP.data("credentials/kubelet.config"),
        kubelet_awaits_api: !is_worker,
        ignores_certified_name: true,
        runtime: Some(OwnRuntime {
            unit: unit("containerd"),
            socket: containerd.owned("address").unwrap_or(SNAP.common("run/containerd.sock")),
            config_file: containerd.owned("config").unwrap_or(arguments("containerd.toml")),
            data_directory: containerd.owned("root").unwrap_or(SNAP.common("var/lib/containerd")),
            program_directory: SNAP.programs("bin"),
            cni_directories: None,
            settings_place: Some(arguments("containerd-template.toml")),
        }),
        control_plane: COMPONENTS.map(|name| Some(embedded(name))),
        datastore: Datastore::IfUsed(wrapped("etcd")),
        ca: SNAP.data("certs/ca.crt"),
        services: Service::those_used(services.map(|(name, serves, is_used)| (unit(name), serves, is_used))),
        installation: Installation { is_stopped: fs.exists(&lock("stopped.lock")), ..Installation::default() },
        ..Plan::default()
    }
}
