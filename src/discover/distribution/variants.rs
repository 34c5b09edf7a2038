//! Distributions that run a plain `kubelet.service`, as kubeadm does, and differ in their files.

use crate::config::keys;
use crate::discover::discovery::Discovery;
use crate::discover::plan::Variant;

pub const OPENSHIFT: &str = "openshift";
const MANAGED: &str = "/var/lib/kubelet/kubeconfig";
const KUBEADMS: &str = "/etc/kubernetes/kubelet.conf";

#[rustfmt::skip]
const VARIANTS: &[Variant] = &[
    Variant { name: "eks", mark: "/etc/eks", kubeconfig: MANAGED, kubelet_config: Some("/etc/kubernetes/kubelet/config.json") },
    Variant { name: "gke", mark: "/home/kubernetes/kubelet-config.yaml", kubeconfig: MANAGED, kubelet_config: Some("/home/kubernetes/kubelet-config.yaml") },
    Variant { name: "aks", mark: "/opt/azure/containers", kubeconfig: MANAGED, kubelet_config: None },
    Variant { name: OPENSHIFT, mark: "/etc/machine-config-daemon", kubeconfig: MANAGED, kubelet_config: Some("/etc/kubernetes/kubelet.conf") },
    Variant { name: "kubespray", mark: "/etc/kubernetes/kubelet.env", kubeconfig: KUBEADMS, kubelet_config: Some("/etc/kubernetes/kubelet-config.yaml") },
    Variant { name: "kind", mark: "/kind/version", kubeconfig: KUBEADMS, kubelet_config: Some("/var/lib/kubelet/config.yaml") },
];

pub fn find(discovery: &Discovery<'_>) -> Option<&'static Variant> {
    let configured = discovery.job.config.text(&keys::NODE_DISTRIBUTION);
    // kubeadm may have been run on a cloud's image.
    let has_kubeadm_run = discovery.fs.exists("/var/lib/kubelet/kubeadm-flags.env");
    let is_here =
        |variant: &Variant| discovery.fs.exists(variant.mark) && (variant.kubeconfig == KUBEADMS || !has_kubeadm_run);
    VARIANTS.iter().find(|variant| configured.map_or_else(|| is_here(variant), |name| name == variant.name))
}
