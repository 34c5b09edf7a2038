//! The words and commands in which fixes differ between distributions.
//!
//! A recording may be somebody else's, so these follow from its distribution's id, and its text is only ever quoted.

use crate::base::text::{join, shell_word};
use crate::check::FixStep;
use crate::facts::layout::{EtcdMode, Layout, Role};

/// A field that is `None` has the same words everywhere.
#[derive(Debug, Default)]
pub struct Advice {
    pub install: FixStep,
    pub join: FixStep,
    /// For a control-plane manifest that is gone.
    pub restore: FixStep,
    /// Starts every unit, after the distribution's own command has stopped them.
    pub start: Option<&'static str>,
    /// Its own boot scripts start the kubelet and the runtime, which are not enabled on purpose.
    pub starts_units_itself: bool,
    /// For a control plane. On a worker it lacks credentials, or does nothing.
    pub kubectl: Option<String>,
    pub crictl: Option<String>,
    /// Where the operator changes the kubelet's settings.
    pub kubelet_settings: Option<String>,
    /// That place takes flags, and not the fields of a config file.
    pub takes_flags: bool,
    /// Where the operator changes the kubelet's flags, if that is no file.
    pub kubelet_flags: Option<String>,
    /// Renews any of the control plane's certificates, and has it loaded.
    pub renew: Option<FixStep>,
    pub renew_kubelet: Option<FixStep>,
}

/// The name that `kubeadm certs renew` takes for each file.
const KUBEADM_CERTIFICATES: &[(&str, &str)] = &[
    ("/etc/kubernetes/pki/apiserver.crt", "apiserver"),
    ("/etc/kubernetes/pki/apiserver-kubelet-client.crt", "apiserver-kubelet-client"),
    ("/etc/kubernetes/pki/apiserver-etcd-client.crt", "apiserver-etcd-client"),
    ("/etc/kubernetes/pki/front-proxy-client.crt", "front-proxy-client"),
    ("/etc/kubernetes/pki/etcd/server.crt", "etcd-server"),
    ("/etc/kubernetes/pki/etcd/peer.crt", "etcd-peer"),
    ("/etc/kubernetes/controller-manager.conf", "controller-manager.conf"),
    ("/etc/kubernetes/scheduler.conf", "scheduler.conf"),
];

pub fn advice(layout: &Layout) -> Advice {
    match layout.distribution.as_str() {
        "kubeadm" | "kind" | "none" => kubeadm(),
        "kubespray" => kubespray(),
        "eks" | "gke" => Advice { starts_units_itself: true, ..managed() },
        "aks" => managed(),
        "openshift" => openshift(),
        "k8s-snap" => k8s_snap(),
        "microk8s" => microk8s(layout),
        "k3s" => rancher(layout, "k3s"),
        "rke2" => rancher(layout, "rke2"),
        "k0s" => k0s(layout),
        "charmed" => charmed(layout),
        _ => unknown(),
    }
}

/// The command that renews one of the control plane's certificates.
pub fn renewal(layout: &Layout, path: &str) -> Option<String> {
    // Under Kubespray, `pki` is a link to `ssl`.
    let path = path.replacen("/etc/kubernetes/ssl/", "/etc/kubernetes/pki/", 1);
    let known = KUBEADM_CERTIFICATES.iter().find(|(file, _)| *file == path && has_kubeadm(layout));
    known.map(|(_, name)| format!("kubeadm certs renew {name}"))
}

/// The command that prints a new kubeconfig for the kubelet.
pub fn kubelet_renewal(layout: &Layout) -> Option<String> {
    let user = shell_word(&format!("system:node:{}", layout.node));
    has_kubeadm(layout).then(|| format!("kubeadm kubeconfig user --org system:nodes --client-name {user}"))
}

fn kubeadm() -> Advice {
    Advice {
        install: "Install the kubelet and kubeadm packages. Then start or join a cluster with kubeadm".into(),
        join: FixStep::on_other_host(
            "Start a cluster with kubeadm init, or join one. On a control-plane node, this prints the command to join",
            "kubeadm token create --print-join-command",
        ),
        restore: "If no copy is left, write it again with kubeadm init phase and this cluster's kubeadm config".into(),
        ..Advice::default()
    }
}

fn has_kubeadm(layout: &Layout) -> bool {
    ["kubeadm", "kubespray", "kind"].contains(&layout.distribution.as_str())
}

fn kubespray() -> Advice {
    let run = "Run Kubespray's scale.yml for this host, or cluster.yml for a control plane";
    in_words(run, run, "If no copy is left, run Kubespray's cluster.yml")
}

fn in_words(install: &str, join: &str, restore: &str) -> Advice {
    Advice { install: install.into(), join: join.into(), restore: restore.into(), ..Advice::default() }
}

fn managed() -> Advice {
    let replace = "If it is not booting just now, drain the node and have its node pool replace it";
    Advice { renew_kubelet: Some(replace.into()), ..in_words(replace, replace, replace) }
}

fn openshift() -> Advice {
    let approve =
        FixStep::with("Approve the kubelet's pending certificate request. This lists the requests", "oc get csr");
    Advice {
        join: approve.clone(),
        restore: FixStep::with("Its operator should write it again. See why it does not", "oc get clusteroperators"),
        kubelet_settings: Some("the KubeletConfig of this node's MachineConfigPool".into()),
        renew_kubelet: Some(approve),
        ..unknown()
    }
}

fn unknown() -> Advice {
    in_words(
        "Install the kubelet, or name its unit in kubelet.unit of nodeready's config",
        "Join the host to its cluster, or name the kubelet's kubeconfig in kubelet.kubeconfig of nodeready's config",
        "If no copy is left, write it again with the tool that set this host up",
    )
}

fn k8s_snap() -> Advice {
    let renew = FixStep::run("k8s refresh-certs --expires-in 1y");
    Advice {
        install: FixStep::run("snap install k8s --classic"),
        join:
            "Start a cluster with k8s bootstrap, or join one with k8s join-cluster. On a control-plane node, k8s get-join-token prints the token".into(),
        kubectl: Some("k8s kubectl".into()),
        kubelet_settings: Some("/var/snap/k8s/common/args/kubelet".into()),
        takes_flags: true,
        renew: Some(renew.clone()),
        renew_kubelet: Some(renew),
        ..unknown()
    }
}

fn microk8s(layout: &Layout) -> Advice {
    Advice {
        install: FixStep::run("snap install microk8s --classic"),
        join: FixStep::with(
            "Join a cluster with the command that microk8s add-node prints there, or start this node alone",
            "microk8s start",
        ),
        start: layout.installation.is_stopped.then_some("microk8s start"),
        kubectl: Some("microk8s kubectl".into()),
        kubelet_settings: Some("/var/snap/microk8s/current/args/kubelet".into()),
        takes_flags: true,
        renew: Some(FixStep::with(
            "Renew it with microk8s refresh-certs --cert NAME. This lists the names",
            "microk8s refresh-certs --check",
        )),
        renew_kubelet: Some("Drain the node, run microk8s leave, and join it again".into()),
        ..unknown()
    }
}

fn rancher(layout: &Layout, program: &str) -> Advice {
    let (own, unit, is_k3s) = (&layout.installation, shell_word(&layout.kubelet.unit), program == "k3s");
    let file = shell_word(&own.config_file.clone().unwrap_or(format!("/etc/rancher/{program}/config.yaml")));
    let tool = |name: &str| match &own.data_directory {
        _ if is_k3s => format!("k3s {name}"),
        // A recording must not choose the program that a fix runs.
        Some(_) => name.to_owned(),
        None => join("/var/lib/rancher/rke2/bin", name),
    };
    let directory = own.data_directory.as_ref().map(|it| format!(" --data-dir {}", shell_word(it))).unwrap_or_default();
    let restart = format!("systemctl restart {unit}");
    let rotate = format!("systemctl stop {unit} && {program} certificate rotate{directory} && systemctl start {unit}");
    let (start, note) =
        if is_k3s { (unit.as_str(), "") } else { ("rke2-agent", "On a server, the unit is rke2-server. ") };
    Advice {
        install: format!("Install {program}").into(),
        join: FixStep::with(
            format!("Unless it is the first server, set server and token in {file}. {note}Then run"),
            format!("systemctl enable --now {start}"),
        ),
        restore: FixStep::with(format!("{program} writes it again at its start"), &restart),
        kubectl: Some(tool("kubectl") + if is_k3s { "" } else { " --kubeconfig /etc/rancher/rke2/rke2.yaml" }),
        crictl: Some(tool("crictl")),
        kubelet_settings: Some(format!("kubelet-arg of {file}")),
        takes_flags: true,
        renew: (layout.role != Role::Worker || layout.etcd.mode != EtcdMode::None)
            .then(|| FixStep::destructive("Rotate the certificates", "this server is down meanwhile", rotate)),
        // An agent gets new certificates at each start.
        renew_kubelet: Some(FixStep::run(restart)),
        ..Advice::default()
    }
}

fn k0s(layout: &Layout) -> Advice {
    let restart = format!("systemctl restart {}", shell_word(&layout.kubelet.unit));
    Advice {
        install: "Run k0s install controller, or k0s install worker --token-file FILE".into(),
        join: FixStep::run("k0s start"),
        kubectl: Some("k0s kubectl".into()),
        kubelet_settings: Some("the node's worker profile, in spec.workerProfiles of k0s.yaml".into()),
        renew_kubelet: Some(FixStep::with(
            format!(
                "Move {} aside. Put a new worker token, from k0s token create, in the unit's token file. Then run",
                shell_word(&layout.kubelet.kubeconfig)
            ),
            &restart,
        )),
        renew: Some(FixStep::run(restart)),
        ..unknown()
    }
}

fn charmed(layout: &Layout) -> Advice {
    let charm = if layout.role == Role::Worker { "kubernetes-worker" } else { "kubernetes-control-plane" };
    let renew = "Have the charm that signs the certificates, easyrsa or vault, issue them again";
    Advice {
        install: FixStep::on_other_host("On a Juju client, add a unit", format!("juju add-unit {charm}")),
        join: FixStep::on_other_host("On a Juju client, see what the charm waits for", format!("juju status {charm}")),
        kubelet_settings: Some(format!("kubelet-extra-config of `juju config {charm}`")),
        kubelet_flags: Some(format!("kubelet-extra-args of `juju config {charm}`")),
        renew: Some(renew.into()),
        renew_kubelet: Some(renew.into()),
        ..unknown()
    }
}
