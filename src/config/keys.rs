//! Every configuration key, and the values that each accepts.

use std::marker::PhantomData;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::custom::LONGEST_TIMEOUT;
use super::pattern::{PATTERN_LIMIT, Pattern};

pub const UNIT_KINDS: [&str; 11] =
    ["service", "socket", "target", "timer", "mount", "automount", "swap", "path", "slice", "scope", "device"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Switch(bool),
    Number(u64),
    Text(String),
    List(Vec<String>),
}

impl std::fmt::Display for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let toml = toml::Value::try_from(self).map_err(|_| std::fmt::Error)?;
        write!(out, "{toml}")
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Switch,
    Name,
    Path,
    Unit,
    Url,
    OneOf(&'static [&'static str]),
    Urls,
    Addresses,
    PodPatterns,
    Patterns,
    Label,
    AnyUnit,
    Command,
    Timeout,
    Line,
    ConditionType,
    Delay,
    /// A list of some of these.
    AnyOf(&'static [&'static str]),
    CheckNames,
    Log,
    Regex,
    Until,
    /// From the first to the second.
    Number(u64, u64),
}

/// `T` is the type of its value, so that reading a list as text does not compile.
pub struct Key<T = String> {
    pub name: &'static str,
    value: PhantomData<T>,
}

macro_rules! keys {
    ($($constant:ident: $type:ty, $name:literal, $kind:expr;)*) => {
        $(pub const $constant: Key<$type> = Key { name: $name, value: PhantomData };)*
        pub const ALL: &[(&str, Kind)] = &[$(($name, $kind)),*];
    };
}

keys! {
    HTTP_LISTEN: Vec<String>, "http.listen", Kind::Addresses;
    HTTP_REMOTE_DETAIL: bool, "http.remote-detail", Kind::Switch;
    HTTP_CONTROL_SOCKET: String, "http.control-socket", Kind::Path;
    PUBLISH_NODE_CONDITION: bool, "publish.node-condition", Kind::Switch;
    HOST_ROOT: String, "host.root", Kind::Path;
    NODE_NAME: String, "node.name", Kind::Name;
    NODE_DISTRIBUTION: String, "node.distribution", Kind::OneOf(&["kubeadm", "k8s-snap", "microk8s", "k3s", "rke2", "k0s", "charmed", "eks", "gke", "aks", "openshift", "kubespray", "kind", "custom"]);
    NODE_ROLE: String, "node.role", Kind::OneOf(&["worker", "control-plane", "controller", "etcd"]);
    KUBELET_UNIT: String, "kubelet.unit", Kind::Unit;
    KUBELET_CONFIG_FILE: String, "kubelet.config-file", Kind::Path;
    KUBELET_KUBECONFIG: String, "kubelet.kubeconfig", Kind::Path;
    KUBELET_EXEC_PLUGIN: String, "kubelet.exec-plugin", Kind::OneOf(&["run", "off"]);
    KUBELET_MANIFESTS: String, "kubelet.manifests", Kind::Path;
    KUBELET_HEALTHZ_URL: String, "kubelet.healthz-url", Kind::Url;
    KUBELET_URL: String, "kubelet.url", Kind::Url;
    KUBELET_CA: String, "kubelet.ca", Kind::Path;
    KUBELET_CLIENT_CERTIFICATE: String, "kubelet.client-certificate", Kind::Path;
    KUBELET_CLIENT_KEY: String, "kubelet.client-key", Kind::Path;
    KUBELET_CGROUP_DRIVER: String, "kubelet.cgroup-driver", Kind::OneOf(&["systemd", "cgroupfs"]);
    KUBELET_CGROUP_ROOT: String, "kubelet.cgroup-root", Kind::Path;
    RUNTIME_UNIT: String, "runtime.unit", Kind::Unit;
    RUNTIME_SOCKET: String, "runtime.socket", Kind::Path;
    RUNTIME_CONFIG_FILE: String, "runtime.config-file", Kind::Path;
    ETCD_MODE: String, "etcd.mode", Kind::OneOf(&["static-pod", "unit", "remote", "none"]);
    ETCD_UNIT: String, "etcd.unit", Kind::Unit;
    ETCD_ENDPOINTS: Vec<String>, "etcd.endpoints", Kind::Urls;
    ETCD_CA: String, "etcd.ca", Kind::Path;
    ETCD_CLIENT_CERTIFICATE: String, "etcd.client-certificate", Kind::Path;
    ETCD_CLIENT_KEY: String, "etcd.client-key", Kind::Path;
    CONTROL_PLANE_CA: String, "control-plane.ca", Kind::Path;
    APISERVER_URL: String, "control-plane.apiserver-url", Kind::Url;
    CONTROLLER_MANAGER_URL: String, "control-plane.controller-manager-url", Kind::Url;
    SCHEDULER_URL: String, "control-plane.scheduler-url", Kind::Url;
    APISERVER_UNIT: String, "control-plane.apiserver-unit", Kind::Unit;
    CONTROLLER_MANAGER_UNIT: String, "control-plane.controller-manager-unit", Kind::Unit;
    SCHEDULER_UNIT: String, "control-plane.scheduler-unit", Kind::Unit;
    PODS_REQUIRE: Vec<String>, "pods.require", Kind::PodPatterns;
    PODS_IGNORE: Vec<String>, "pods.ignore", Kind::PodPatterns;
    TAINTS_FAIL: Vec<String>, "taints.fail", Kind::Patterns;
    TAINTS_IGNORE: Vec<String>, "taints.ignore", Kind::Patterns;
    STATE_DIRECTORY: String, "state.directory", Kind::Path;
    WARN_DISK: u64, "warn.disk-percent", PERCENT;
    WARN_MEMORY: u64, "warn.memory-percent", PERCENT;
    WARN_PIDS: u64, "warn.pids-percent", PERCENT;
    WARN_KERNEL_LIMITS: u64, "warn.kernel-limits-percent", PERCENT;
    WARN_ADDRESSES: u64, "warn.addresses-percent", PERCENT;
    WARN_CONNTRACK: u64, "warn.conntrack-percent", PERCENT;
    WARN_CERTIFICATE_DAYS: u64, "warn.certificate-days", Kind::Number(0, 300);
    WARN_CLOCK_SECONDS: u64, "warn.clock-seconds", Kind::Number(2, 86_400);
}

const PERCENT: Kind = Kind::Number(0, 90);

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
pub const SEVERITY: Kind = Kind::OneOf(&["on", "warn", "off"]);

impl Kind {
    pub fn wants(self) -> String {
        match self {
            Kind::Switch => "true or false".into(),
            Kind::Name => "a name".into(),
            Kind::Label => "up to 63 small letters, digits and dashes".into(),
            Kind::AnyUnit => "a unit name with its ending, such as \"data.mount\"".into(),
            Kind::Command => {
                "a list such as [\"/usr/local/bin/probe\", \"--quick\"], with an absolute path first; no shell reads it"
                    .into()
            }
            Kind::Timeout => format!("a duration such as \"5s\", of at most {} s", LONGEST_TIMEOUT.as_secs()),
            Kind::Line => "one line of text".into(),
            Kind::ConditionType => {
                "a name such as \"NeedsReboot\", and not that of one of the kubelet's conditions or NodeReadyChecks"
                    .into()
            }
            Kind::Delay => "a duration such as \"10m\"".into(),
            Kind::AnyOf(words) => format!("a list of some of \"{}\"", words.join("\", \"")),
            Kind::CheckNames => "a list of CHECK or CHECK/REASON, such as [\"kernel.oops\"]".into(),
            Kind::Log => "\"kernel\", or a unit name such as \"containerd.service\"".into(),
            Kind::Regex => {
                "a regular expression that does not match every line, with no look-around and no back-reference".into()
            }
            Kind::Until => "\"reboot\", or a time with no new match such as \"10m\"".into(),
            Kind::Number(least, most) => format!("a whole number from {least} to {most}"),
            Kind::Path => "an absolute path".into(),
            Kind::Unit => "a unit name ending in .service".into(),
            Kind::Url => "an http:// or https:// URL without a password".into(),
            Kind::OneOf(words) => format!("one of \"{}\"", words.join("\", \"")),
            Kind::Urls => "a list of http:// or https:// URLs without passwords".into(),
            Kind::Addresses => "a list of addresses such as [\"127.0.0.1:9440\"]".into(),
            Kind::PodPatterns => format!(
                "a list of up to {PATTERN_LIMIT} patterns of namespace/name, such as [\"kube-system/cilium-*\"]"
            ),
            Kind::Patterns => {
                format!("a list of up to {PATTERN_LIMIT} patterns of KEY[=VALUE][:EFFECT], such as [\"example.com/*\"]")
            }
        }
    }

    pub fn accepts(self, value: &Value) -> bool {
        let is_list = matches!(
            self,
            Kind::Urls | Kind::Addresses | Kind::PodPatterns | Kind::Patterns | Kind::AnyOf(_) | Kind::CheckNames
        );
        match value {
            Value::Switch(_) => matches!(self, Kind::Switch),
            Value::Number(number) => matches!(self, Kind::Number(least, most) if (least..=most).contains(number)),
            Value::List(argv) if matches!(self, Kind::Command) => {
                argv.first().is_some_and(|program| Kind::Path.accepts_word(program)) && !argv.concat().contains('\0')
            }
            Value::Text(text) => !is_list && self.accepts_word(text),
            Value::List(items) if items.is_empty() => matches!(self, Kind::PodPatterns | Kind::Patterns),
            Value::List(items) => {
                is_list && items.len() <= PATTERN_LIMIT && items.iter().all(|item| self.accepts_word(item))
            }
        }
    }

    pub fn accepts_word(self, word: &str) -> bool {
        let is_name = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:\\".contains(c));
        match self {
            Kind::Switch | Kind::Command | Kind::Number(..) => false,
            Kind::Log => word == super::custom::KERNEL_LOG || Kind::AnyUnit.accepts_word(word),
            Kind::Regex => super::custom::compile(word).is_some_and(|pattern| !pattern.is_match("")),
            Kind::Until => word == "reboot" || crate::base::clock::parse_duration(word).is_ok_and(|it| !it.is_zero()),
            Kind::Label => {
                (1..64).contains(&word.len())
                    && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
            }
            Kind::AnyUnit => {
                is_name
                    && !word.contains("@.")
                    && word.rsplit_once('.').is_some_and(|(_, kind)| UNIT_KINDS.contains(&kind))
            }
            Kind::Timeout => {
                crate::base::clock::parse_duration(word).is_ok_and(|it| !it.is_zero() && it <= LONGEST_TIMEOUT)
            }
            Kind::Line | Kind::CheckNames => !word.trim().is_empty() && !word.contains(char::is_control),
            Kind::Name => is_name,
            Kind::Path => word.starts_with('/') && !word.contains(char::is_control),
            Kind::Unit => is_name && word.ends_with(".service"),
            Kind::Url | Kind::Urls => crate::base::Url::parse(word).is_some() && !word.contains('@'),
            Kind::OneOf(words) | Kind::AnyOf(words) => words.contains(&word),
            Kind::ConditionType => super::conditions::is_own_type(word),
            Kind::Delay => crate::base::clock::parse_duration(word).is_ok(),
            Kind::Addresses => word.parse::<SocketAddr>().is_ok(),
            Kind::PodPatterns | Kind::Patterns => Pattern::parse(word, self).is_some(),
        }
    }
}
