//! kubeadm, whose names also stand in where no distribution is recognised.

use super::Distribution;
use crate::base::Subject;
use crate::discover::command::Flags;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, Launch, Plan};
use crate::facts::layout::Advice;
use crate::host::HostFs;

const KUBELET_UNIT: &str = "kubelet.service";
pub const ETCD_UNIT: &str = "etcd.service";
const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
pub const KUBELET_PROGRAMS: &[&str] = &["/usr/bin/kubelet", "/usr/local/bin/kubelet", "/opt/bin/kubelet"];
/// The certificate that the API server shows to kubelets, without `.crt` or `.key`.
pub const KUBELET_CLIENT: &str = "/etc/kubernetes/pki/apiserver-kubelet-client";
pub const ETCD_CA: &str = "/etc/kubernetes/pki/etcd/ca.crt";
/// Exists where etcd is meant to be a static pod.
pub const ETCD_POD_MARK: &str = "/etc/kubernetes/pki/etcd/peer.crt";
/// Files that remain when a control plane's manifests are moved aside.
pub const CONTROL_PLANE_MARKS: &[&str] = &["/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/scheduler.conf"];
pub const KUBELET_RENEWAL: &str = "kubeadm kubeconfig user --org system:nodes --client-name system:node:";
/// The name that `kubeadm certs renew` takes for each file.
const RENEWABLE: &[(&str, &str)] = &[
    ("/etc/kubernetes/pki/apiserver.crt", "apiserver"),
    ("/etc/kubernetes/pki/apiserver-kubelet-client.crt", "apiserver-kubelet-client"),
    ("/etc/kubernetes/pki/apiserver-etcd-client.crt", "apiserver-etcd-client"),
    ("/etc/kubernetes/pki/front-proxy-client.crt", "front-proxy-client"),
    ("/etc/kubernetes/pki/etcd/server.crt", "etcd-server"),
    ("/etc/kubernetes/pki/etcd/peer.crt", "etcd-peer"),
    ("/etc/kubernetes/controller-manager.conf", "controller-manager.conf"),
    ("/etc/kubernetes/scheduler.conf", "scheduler.conf"),
];

pub const KUBEADM: Distribution = Distribution {
    name: "kubeadm",
    leads: &[KUBELET_UNIT],
    units: &[(KUBELET_UNIT, Subject::Kubelet), (ETCD_UNIT, Subject::Datastore)],
    plan: |discovery, _| Some(plan(discovery)),
};

pub fn plan(discovery: &Discovery<'_>) -> Plan {
    let is_pod = discovery.fs.exists(ETCD_POD_MARK) && !discovery.unit_in_use(ETCD_UNIT);
    let etcd = if is_pod { Launch::static_pod() } else { Launch::default() };
    Plan {
        kubelet: Launch::unit(KUBELET_UNIT),
        kubeconfig: KUBECONFIG.into(),
        kubelet_config: Some("/var/lib/kubelet/config.yaml".into()),
        manifests: Some("/etc/kubernetes/manifests".into()),
        control_plane: std::array::from_fn(|_| Some(Launch::static_pod())),
        datastore: Datastore::IfUsed(Launch { unit: ETCD_UNIT.into(), ..etcd }),
        ca: "/etc/kubernetes/pki/ca.crt".into(),
        advice: Advice {
            install: "Install the kubelet and kubeadm packages, then run kubeadm init or kubeadm join".into(),
            join: "Run kubeadm init, or the command that `kubeadm token create --print-join-command` prints on a control plane".into(),
            restore: "If no copy is left, write it again with `kubeadm init phase` and this cluster's --config".into(),
            ..Advice::default()
        },
        ..Plan::default()
    }
}

/// Whether something other than kubeadm has set up the kubelet that has these flags.
pub fn is_foreign(fs: &HostFs, kubelet: &Flags) -> bool {
    kubelet.get("kubeconfig").is_some_and(|file| file != KUBECONFIG) && fs.lacks("/var/lib/kubelet/kubeadm-flags.env")
}

pub fn advice_for_others() -> Advice {
    Advice {
        install: "Install the kubelet, or name its unit in kubelet.unit of nodeready's config".into(),
        join:
            "Join the host to its cluster, or name the kubelet's kubeconfig in kubelet.kubeconfig of nodeready's config"
                .into(),
        restore: "If no copy is left, write it again with the tool that set this host up".into(),
        ..Advice::default()
    }
}

pub fn renewal(path: &str) -> Option<String> {
    RENEWABLE.iter().find(|(file, _)| *file == path).map(|(_, name)| format!("kubeadm certs renew {name}"))
}
