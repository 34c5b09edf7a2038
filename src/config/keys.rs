//! Every configuration key, and the type of its value.

use std::marker::PhantomData;

use super::value::ValueType;

/// `T` is the type of its value, so that reading a list as text does not compile.
pub struct Key<T = String> {
    pub name: &'static str,
    value: PhantomData<T>,
}

macro_rules! keys {
    ($($constant:ident: $type:ty, $name:literal, $kind:expr;)*) => {
        $(pub const $constant: Key<$type> = Key { name: $name, value: PhantomData };)*
        pub const ALL: &[(&str, ValueType)] = &[$(($name, $kind)),*];
    };
}

keys! {
    HTTP_LISTEN: Vec<String>, "http.listen", ValueType::Addresses;
    HTTP_REMOTE_DETAIL: bool, "http.remote-detail", ValueType::Switch;
    HTTP_CONTROL_SOCKET: String, "http.control-socket", ValueType::Path;
    PUBLISH_NODE_CONDITION: bool, "publish.node-condition", ValueType::Switch;
    KUBECTL_REQUESTS: bool, "kubectl.requests", ValueType::Switch;
    HOST_ROOT: String, "host.root", ValueType::Path;
    NODE_NAME: String, "node.name", ValueType::Name;
    NODE_DISTRIBUTION: String, "node.distribution", ValueType::OneOf(&["kubeadm", "k8s-snap", "microk8s", "k3s", "rke2", "k0s", "charmed", "eks", "gke", "aks", "openshift", "kubespray", "kind", "custom"]);
    NODE_ROLE: String, "node.role", ValueType::OneOf(&["worker", "control-plane", "controller", "etcd"]);
    KUBELET_UNIT: String, "kubelet.unit", ValueType::Unit;
    KUBELET_CONFIG_FILE: String, "kubelet.config-file", ValueType::Path;
    KUBELET_KUBECONFIG: String, "kubelet.kubeconfig", ValueType::Path;
    KUBELET_EXEC_PLUGIN: String, "kubelet.exec-plugin", ValueType::OneOf(&["run", "off"]);
    KUBELET_MANIFESTS: String, "kubelet.manifests", ValueType::Path;
    KUBELET_HEALTHZ_URL: String, "kubelet.healthz-url", ValueType::Url;
    KUBELET_URL: String, "kubelet.url", ValueType::Url;
    KUBELET_CA: String, "kubelet.ca", ValueType::Path;
    KUBELET_CLIENT_CERTIFICATE: String, "kubelet.client-certificate", ValueType::Path;
    KUBELET_CLIENT_KEY: String, "kubelet.client-key", ValueType::Path;
    KUBELET_CGROUP_DRIVER: String, "kubelet.cgroup-driver", ValueType::OneOf(&["systemd", "cgroupfs"]);
    KUBELET_CGROUP_ROOT: String, "kubelet.cgroup-root", ValueType::Path;
    RUNTIME_UNIT: String, "runtime.unit", ValueType::Unit;
    RUNTIME_SOCKET: String, "runtime.socket", ValueType::Path;
    RUNTIME_CONFIG_FILE: String, "runtime.config-file", ValueType::Path;
    ETCD_MODE: String, "etcd.mode", ValueType::OneOf(&["static-pod", "unit", "remote", "none"]);
    ETCD_UNIT: String, "etcd.unit", ValueType::Unit;
    ETCD_ENDPOINTS: Vec<String>, "etcd.endpoints", ValueType::Urls;
    ETCD_CA: String, "etcd.ca", ValueType::Path;
    ETCD_CLIENT_CERTIFICATE: String, "etcd.client-certificate", ValueType::Path;
    ETCD_CLIENT_KEY: String, "etcd.client-key", ValueType::Path;
    CONTROL_PLANE_CA: String, "control-plane.ca", ValueType::Path;
    APISERVER_URL: String, "control-plane.apiserver-url", ValueType::Url;
    CONTROLLER_MANAGER_URL: String, "control-plane.controller-manager-url", ValueType::Url;
    SCHEDULER_URL: String, "control-plane.scheduler-url", ValueType::Url;
    APISERVER_UNIT: String, "control-plane.apiserver-unit", ValueType::Unit;
    CONTROLLER_MANAGER_UNIT: String, "control-plane.controller-manager-unit", ValueType::Unit;
    SCHEDULER_UNIT: String, "control-plane.scheduler-unit", ValueType::Unit;
    CANARY_AUTOMATIC: bool, "canary.automatic", ValueType::Switch;
    PODS_REQUIRE: Vec<String>, "pods.require", ValueType::PodPatterns;
    PODS_IGNORE: Vec<String>, "pods.ignore", ValueType::PodPatterns;
    NEEDS_REGISTRIES: Vec<String>, "needs.registries", ValueType::Registries;
    NEEDS_CSI_DRIVERS: Vec<String>, "needs.csi-drivers", ValueType::Names;
    NEEDS_DEVICES: Vec<String>, "needs.devices", ValueType::Counts;
    NEEDS_RUNTIME_HANDLERS: Vec<String>, "needs.runtime-handlers", ValueType::Names;
    NEEDS_DIRECTORIES: Vec<String>, "needs.directories", ValueType::Paths;
    TAINTS_FAIL: Vec<String>, "taints.fail", ValueType::Patterns;
    TAINTS_IGNORE: Vec<String>, "taints.ignore", ValueType::Patterns;
    STATE_DIRECTORY: String, "state.directory", ValueType::Path;
    WARN_DISK: u64, "warn.disk-percent", PERCENT;
    WARN_MEMORY: u64, "warn.memory-percent", PERCENT;
    WARN_PIDS: u64, "warn.pids-percent", PERCENT;
    WARN_KERNEL_LIMITS: u64, "warn.kernel-limits-percent", PERCENT;
    WARN_ADDRESSES: u64, "warn.addresses-percent", PERCENT;
    WARN_CONNTRACK: u64, "warn.conntrack-percent", PERCENT;
    WARN_CERTIFICATE_DAYS: u64, "warn.certificate-days", ValueType::Number(0, 300);
    WARN_CLOCK_SECONDS: u64, "warn.clock-seconds", ValueType::Number(2, 86_400);
}

pub const ON_BY_DEFAULT: &[&str] = &[CANARY_AUTOMATIC.name, KUBECTL_REQUESTS.name];

const PERCENT: ValueType = ValueType::Number(0, 90);

/// The levels at which checks warn, unless they are set.
pub const THRESHOLDS: &[(&str, u64)] = &[
    (WARN_DISK.name, 5),
    (WARN_MEMORY.name, 5),
    (WARN_PIDS.name, 10),
    (WARN_KERNEL_LIMITS.name, 10),
    (WARN_ADDRESSES.name, 10),
    (WARN_CONNTRACK.name, 10),
    (WARN_CERTIFICATE_DAYS.name, 30),
    // A reply's date has whole seconds, and may be some seconds on its way.
    (WARN_CLOCK_SECONDS.name, 15),
];

/// What `checks.ID` and `checks.ID/REASON` accept.
pub const SEVERITY: ValueType = ValueType::OneOf(&["on", "fail", "warn", "off"]);
