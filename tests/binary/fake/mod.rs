//! A healthy kubeadm control-plane node, made of files in a temporary directory and servers on loopback.

mod bus;
mod cri;
mod directory;
mod pki;
mod sabotage;
mod web;

use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub use self::directory::Directory;
pub use self::pki::Authority;
pub use self::sabotage::{Misbehaviour, Saboteur};
pub use self::web::{RETRY_AFTER, Web};
use self::{bus::Bus, cri::Cri};

pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const POD_CGROUP: &str = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice";
const KUBELET_FLAGS: &str = "--config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf";

pub struct Node {
    pub host: Directory,
    pub authority: Authority,
    pub bus: Bus,
    pub cri: Cri,
    pub healthz: Web,
    pub kubelet: Web,
    pub etcd: Web,
    pub api: Web,
    /// Also stands for the controller manager.
    pub scheduler: Web,
    _servers: Runtime,
}

pub fn node_object(version: u64, taints: Value) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now()});
    json!({"kind": "Node", "metadata": {"name": "n1", "resourceVersion": version.to_string()}, "spec": {"taints": taints},
        "status": {"conditions": [ready], "nodeInfo": {"kubeletVersion": "v1.34.1"}}})
}

pub fn list(items: &[Value]) -> Value {
    json!({"metadata": {"resourceVersion": "1"}, "items": items})
}

impl Node {
    pub fn healthy() -> Node {
        let servers = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (host, authority) = (Directory::bare(), Authority::new());
        let serving = authority.issue("server");
        let web = |needs_client: Option<bool>| {
            servers.block_on(Web::start(needs_client.map(|needs| authority.acceptor(&serving, needs))))
        };
        let (bus, cri) = servers.block_on(async {
            (
                Bus::start(&host.path("/run/dbus/system_bus_socket")),
                Cri::start(&host.path("/run/containerd/containerd.sock")),
            )
        });
        let [healthz, kubelet, etcd, api, scheduler] =
            [None, Some(false), Some(true), Some(false), Some(false)].map(web);
        ["/var/lib/kubelet/pki/kubelet.crt", "/etc/kubernetes/pki/apiserver.crt"]
            .iter()
            .for_each(|file| host.write(file, &serving.certificate.pem()));
        let node = Node { host, authority, bus, cri, healthz, kubelet, etcd, api, scheduler, _servers: servers };
        node.install_host();
        node.install_kubelet();
        node.install_control_plane();
        node
    }

    fn install_host(&self) {
        ["/run/systemd/system/.keep", "/tmp/.keep"].iter().for_each(|path| self.host.write(path, ""));
        ["/dev/kmsg", "/run/systemd/timesync/synchronized"].iter().for_each(|path| self.host.write(path, ""));
        self.host.program("/usr/bin/timedatectl", "exit 1");
        self.host.write("/etc/resolv.conf", "nameserver 192.0.2.1\n");
        self.host.write(
            "/etc/cni/net.d/10-a.conf",
            r#"{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.1.0.0/24"}}"#,
        );
        ["/opt/cni/bin/ptp", "/opt/cni/bin/host-local"].iter().for_each(|path| self.host.program(path, ""));
        ["count", "max"]
            .iter()
            .zip(["1", "1000"])
            .for_each(|(name, value)| self.host.write(&format!("/proc/sys/net/netfilter/nf_conntrack_{name}"), value));
        ["kubelet", "containerd", "etcd"].iter().for_each(|unit| self.bus.set(unit, "active", "running"));
        ["/usr/bin/runc", "/usr/bin/containerd-shim-runc-v2"].iter().for_each(|path| self.host.program(path, ""));
        self.host.write(&format!("/sys/fs/cgroup{}/cgroup.procs", bus::OWN_CGROUP), "");
        self.host.cgroup(bus::OWN_CGROUP, "");
        for cgroup in ["/kubepods.slice", "/kubepods.slice/kubepods-burstable.slice", POD_CGROUP] {
            self.host.cgroup(cgroup, "cpuset cpu memory pids");
        }
    }

    fn install_kubelet(&self) {
        self.host.write("/etc/default/kubelet", &format!("ARGS=\"{KUBELET_FLAGS}\"\n"));
        self.host.write(
            &format!("/proc/{}/cmdline", bus::KUBELET_PID),
            &format!("/usr/bin/kubelet {KUBELET_FLAGS} ").replace(' ', "\0"),
        );
        self.configure_kubelet(self.healthz.port, "");
        let cluster =
            json!({"server": format!("https://127.0.0.1:{}", self.api.port), "certificate-authority": "pki/ca.crt"});
        let user = json!({"client-certificate": "/var/lib/kubelet/pki/client.pem", "client-key": "/var/lib/kubelet/pki/client.pem"});
        self.host.write(
            "/etc/kubernetes/kubelet.conf",
            &json!({"clusters": [{"cluster": cluster}], "users": [{"user": user}]}).to_string(),
        );
        self.host.write("/etc/kubernetes/pki/ca.crt", &self.authority.pem());
        self.rotate_client_certificate();
        self.healthz.answer("/healthz", 200, "ok");
        let config = json!({"cgroupDriver": "systemd", "staticPodURLHeader": {"Authorization": ["s3cret-header"]}});
        self.kubelet.answer("/configz", 200, json!({"kubeletconfig": config}));
    }

    pub fn configure_kubelet(&self, healthz_port: u16, more: &str) {
        let ports = format!("healthzPort: {healthz_port}\nport: {}", self.kubelet.port);
        self.host.write(
            KUBELET_CONFIG,
            &format!("kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\n{ports}\ncgroupDriver: systemd\nstaticPodPath: /etc/kubernetes/manifests\n{more}"),
        );
    }

    /// Returns the new certificate.
    pub fn rotate_client_certificate(&self) -> Vec<u8> {
        let client = self.authority.issue("system:node:n1");
        self.host.write("/var/lib/kubelet/pki/client.pem", &(client.certificate.pem() + &client.key.serialize_pem()));
        client.certificate.der().to_vec()
    }

    fn install_control_plane(&self) {
        for stem in ["apiserver-kubelet-client", "etcd-client"] {
            let client = self.authority.issue(stem);
            self.host.write(&format!("/etc/kubernetes/pki/{stem}.crt"), &client.certificate.pem());
            self.host.write(&format!("/etc/kubernetes/pki/{stem}.key"), &client.key.serialize_pem());
        }
        let pki = "/etc/kubernetes/pki";
        let etcd = format!(
            "--tls-cert-file={pki}/apiserver.crt --etcd-servers=https://127.0.0.1:{} --etcd-cafile={pki}/ca.crt --etcd-certfile={pki}/etcd-client.crt --etcd-keyfile={pki}/etcd-client.key",
            self.etcd.port
        );
        for (name, (port, more)) in COMPONENTS.iter().zip([
            (self.api.port, etcd.as_str()),
            (self.scheduler.port, ""),
            (self.scheduler.port, ""),
        ]) {
            let command = format!("{name} --secure-port={port} {more}");
            let container = json!({"name": name, "command": command.split_whitespace().collect::<Vec<_>>()});
            let pod = json!({"kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": {"containers": [container]}});
            self.host.write(&format!("/etc/kubernetes/manifests/{name}.yaml"), &pod.to_string());
        }
        self.cri.run_static_pods(&COMPONENTS, None);
        self.etcd.answer("/health", 200, json!({"health": "true", "reason": ""}));
        self.etcd.answer(
            "/v3/cluster/member/list",
            200,
            json!({"header": {"member_id": "1"}, "members": [{"ID": "1"}]}),
        );
        self.scheduler.answer("/healthz", 200, "ok");
        self.api.answer("/readyz", 200, "ok");
        self.api.answer("/api/v1/nodes/n1", 200, node_object(1, json!([])));
        self.api.answer("/api/v1/nodes", 200, list(&[node_object(1, json!([]))]));
        self.api.answer("/api/v1/pods", 200, list(&[]));
    }

    /// The kubelet's unit fails with this exit message.
    pub fn kill_kubelet(&self, exit_message: &str) {
        let entry = json!({"_SYSTEMD_INVOCATION_ID": "abcd", "MESSAGE": exit_message});
        self.host.program(
            "/usr/bin/journalctl",
            &format!("printf '%s\\n' {}", shlex::try_quote(&entry.to_string()).unwrap()),
        );
        self.bus.set("kubelet", "failed", "failed");
    }
}
