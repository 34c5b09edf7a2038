//! kubeadm, whose names also stand in where no distribution is recognised.

use super::{Distribution, variants};
use crate::base::Subject;
use crate::discover::command::Flags;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, Launch, Plan};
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

pub const KUBEADM: Distribution = Distribution {
    name: "kubeadm",
    leads: &[KUBELET_UNIT],
    units: &[(KUBELET_UNIT, Subject::Kubelet), (ETCD_UNIT, Subject::Datastore)],
    plan: |discovery, _| Some(plan(discovery)),
};

pub fn plan(discovery: &Discovery<'_>) -> Plan {
    let is_pod = discovery.fs.exists(ETCD_POD_MARK) && !discovery.unit_in_use(ETCD_UNIT);
    let etcd = if is_pod { Launch::static_pod() } else { Launch::default() };
    let variant = variants::find(discovery);
    // Its etcd's settings are in a script, and all its certificates at paths that only the containers have.
    let is_opaque = variant.is_some_and(|variant| variant.name == variants::OPENSHIFT);
    Plan {
        variant,
        kubelet: Launch::unit(KUBELET_UNIT),
        kubeconfig: variant.map_or(KUBECONFIG, |variant| variant.kubeconfig).into(),
        kubelet_config: variant
            .map_or(Some("/var/lib/kubelet/config.yaml"), |variant| variant.kubelet_config)
            .map(String::from),
        manifests: Some("/etc/kubernetes/manifests".into()),
        control_plane: std::array::from_fn(|_| Some(Launch::static_pod())),
        datastore: if is_opaque {
            Datastore::Opaque
        } else {
            Datastore::IfUsed(Launch { unit: ETCD_UNIT.into(), ..etcd })
        },
        ca: if is_opaque { "" } else { "/etc/kubernetes/pki/ca.crt" }.into(),

        ..Plan::default()
    }
}

/// Whether something other than kubeadm has set up the kubelet that has these flags.
pub fn is_foreign(fs: &HostFs, kubelet: &Flags) -> bool {
    kubelet.get("kubeconfig").is_some_and(|file| file != KUBECONFIG) && fs.lacks("/var/lib/kubelet/kubeadm-flags.env")
}
