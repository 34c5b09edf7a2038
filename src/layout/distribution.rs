//! What each distribution and runtime calls its units and where it keeps its files.

use crate::config::{Config, keys};

pub struct Distribution {
    pub name: &'static str,
    pub kubelet_unit: &'static str,
    pub kubelet_programs: &'static [&'static str],
    pub kubelet_config: &'static str,
    pub kubeconfig: &'static str,
    pub manifests: &'static str,
    pub ca: &'static str,
    /// The certificate that the API server shows to kubelets, without `.crt` or `.key`.
    pub kubelet_client: &'static str,
    /// Files that remain when a control plane's manifests are moved aside.
    pub control_plane_marks: &'static [&'static str],
    pub etcd_unit: &'static str,
    pub etcd_ca: &'static str,
    /// Exists where etcd is meant to be a static pod.
    pub etcd_pod_mark: &'static str,
    pub install_advice: &'static str,
    pub join_advice: &'static str,
    pub restore_advice: &'static str,
    /// The command that renews a certificate, and the name that it takes for each file.
    pub renewal: &'static str,
    pub renewable: &'static [(&'static str, &'static str)],
    /// Prints a new kubeconfig for the node NODE.
    pub kubelet_renewal: &'static str,
}

pub const KUBEADM: Distribution = Distribution {
    name: "kubeadm",
    kubelet_unit: "kubelet.service",
    kubelet_programs: &["/usr/bin/kubelet", "/usr/local/bin/kubelet", "/opt/bin/kubelet"],
    kubelet_config: "/var/lib/kubelet/config.yaml",
    kubeconfig: "/etc/kubernetes/kubelet.conf",
    manifests: "/etc/kubernetes/manifests",
    ca: "/etc/kubernetes/pki/ca.crt",
    kubelet_client: "/etc/kubernetes/pki/apiserver-kubelet-client",
    control_plane_marks: &["/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/scheduler.conf"],
    etcd_unit: "etcd.service",
    etcd_ca: "/etc/kubernetes/pki/etcd/ca.crt",
    etcd_pod_mark: "/etc/kubernetes/pki/etcd/peer.crt",
    install_advice: "Install the kubelet and kubeadm packages, then run kubeadm init or kubeadm join",
    join_advice: "Run kubeadm init, or the command that `kubeadm token create --print-join-command` prints on a control plane",
    renewal: "kubeadm certs renew",
    renewable: &[
        ("/etc/kubernetes/pki/apiserver.crt", "apiserver"),
        ("/etc/kubernetes/pki/apiserver-kubelet-client.crt", "apiserver-kubelet-client"),
        ("/etc/kubernetes/pki/apiserver-etcd-client.crt", "apiserver-etcd-client"),
        ("/etc/kubernetes/pki/front-proxy-client.crt", "front-proxy-client"),
        ("/etc/kubernetes/pki/etcd/server.crt", "etcd-server"),
        ("/etc/kubernetes/pki/etcd/peer.crt", "etcd-peer"),
        ("/etc/kubernetes/controller-manager.conf", "controller-manager.conf"),
        ("/etc/kubernetes/scheduler.conf", "scheduler.conf"),
    ],
    kubelet_renewal: "kubeadm kubeconfig user --org system:nodes --client-name system:node:NODE",
    restore_advice: "If no copy is left, write it again with `kubeadm init phase` and this cluster's --config",
};

pub struct KnownRuntime {
    pub name: &'static str,
    pub unit: &'static str,
    pub socket: &'static str,
    pub program: &'static str,
    pub config_file: &'static str,
    pub data_folder: &'static str,
}

pub const CONTAINERD: KnownRuntime = KnownRuntime {
    name: "containerd",
    unit: "containerd.service",
    socket: "/run/containerd/containerd.sock",
    program: "containerd",
    config_file: "/etc/containerd/config.toml",
    data_folder: "/var/lib/containerd",
};

pub const CRI_O: KnownRuntime = KnownRuntime {
    name: "CRI-O",
    unit: "crio.service",
    socket: "/run/crio/crio.sock",
    program: "crio",
    config_file: "/etc/crio/crio.conf",
    data_folder: "/var/lib/containers/storage",
};

const CRI_DOCKERD: KnownRuntime = KnownRuntime {
    name: "cri-dockerd",
    unit: "cri-docker.service",
    socket: "/run/cri-dockerd.sock",
    program: "cri-dockerd",
    config_file: "/etc/docker/daemon.json",
    data_folder: "/var/lib/docker",
};

pub const RUNTIMES: &[KnownRuntime] = &[CONTAINERD, CRI_O, CRI_DOCKERD];

/// Every unit that discovery may choose from.
pub fn candidate_units(config: &Config) -> Vec<String> {
    let mut units = vec![
        config.text(&keys::KUBELET_UNIT).unwrap_or(KUBEADM.kubelet_unit),
        config.text(&keys::ETCD_UNIT).unwrap_or(KUBEADM.etcd_unit),
    ];
    match config.text(&keys::RUNTIME_UNIT) {
        Some(unit) => units.push(unit),
        None => units.extend(RUNTIMES.iter().map(|runtime| runtime.unit)),
    }
    units.into_iter().map(String::from).collect()
}
