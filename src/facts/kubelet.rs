//! The few kubelet settings that matter here. Each is read on its own, so an odd one costs only itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text::bounded;

const LIST_LIMIT: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    Systemd,
    #[default]
    Cgroupfs,
}

impl Driver {
    pub fn parse(name: &str) -> Option<Driver> {
        [Driver::Systemd, Driver::Cgroupfs].into_iter().find(|driver| driver.name() == name)
    }

    pub fn name(self) -> &'static str {
        crate::base::name_of(self)
    }
}

/// A field's type, with the kubelet's default where that does not depend on its version or host.
#[derive(Clone, Copy)]
pub enum Shape {
    Text(Option<&'static str>),
    /// Text in which an empty value means none, and not the default.
    OptionalText(&'static str),
    /// Eviction signals, each with its threshold.
    Thresholds,
    List,
    Number(u16),
    Switch(Option<bool>),
}

pub struct Field {
    /// The path in the kubelet's config, with `/` between levels.
    pub name: &'static str,
    pub flag: &'static str,
    pub shape: Shape,
}

macro_rules! fields {
    ($($constant:ident $name:literal $flag:literal $shape:expr;)*) => {
        $(pub const $constant: Field = Field { name: $name, flag: $flag, shape: $shape };)*
        pub const FIELDS: &[Field] = &[$($constant),*];
    };
}

fields! {
    ADDRESS "address" "address" Shape::Text(Some("0.0.0.0"));
    PORT "port" "port" Shape::Number(10250);
    HEALTHZ_ADDRESS "healthzBindAddress" "healthz-bind-address" Shape::Text(Some("127.0.0.1"));
    HEALTHZ_PORT "healthzPort" "healthz-port" Shape::Number(10248);
    ENABLE_SERVER "enableServer" "enable-server" Shape::Switch(Some(true));
    TLS_CERT_FILE "tlsCertFile" "tls-cert-file" Shape::Text(None);
    CGROUP_DRIVER "cgroupDriver" "cgroup-driver" Shape::Text(Some("cgroupfs"));
    CGROUP_ROOT "cgroupRoot" "cgroup-root" Shape::Text(Some(""));
    CGROUPS_PER_QOS "cgroupsPerQOS" "cgroups-per-qos" Shape::Switch(Some(true));
    FAIL_CGROUP_V1 "failCgroupV1" "fail-cgroupv1" Shape::Switch(None);
    FAIL_SWAP_ON "failSwapOn" "fail-swap-on" Shape::Switch(Some(true));
    CPU_MANAGER_POLICY "cpuManagerPolicy" "cpu-manager-policy" Shape::Text(Some("none"));
    RUNTIME_ENDPOINT "containerRuntimeEndpoint" "container-runtime-endpoint" Shape::Text(None);
    STATIC_POD_PATH "staticPodPath" "pod-manifest-path" Shape::Text(None);
    REGISTER_NODE "registerNode" "register-node" Shape::Switch(Some(true));
    MAX_PODS "maxPods" "max-pods" Shape::Number(110);
    READ_ONLY_PORT "readOnlyPort" "read-only-port" Shape::Number(0);
    RESOLV_CONF "resolvConf" "resolv-conf" Shape::OptionalText("/etc/resolv.conf");
    CLUSTER_DNS "clusterDNS" "cluster-dns" Shape::List;
    CLUSTER_DOMAIN "clusterDomain" "cluster-domain" Shape::Text(None);
    POD_LOGS_DIR "podLogsDir" "" Shape::Text(Some("/var/log/pods"));
    EVICTION_HARD "evictionHard" "eviction-hard" Shape::Thresholds;
    EVICTION_SOFT "evictionSoft" "eviction-soft" Shape::Thresholds;
    MERGE_EVICTION "mergeDefaultEvictionSettings" "" Shape::Switch(Some(false));
    ROTATE_CERTIFICATES "rotateCertificates" "rotate-certificates" Shape::Switch(Some(false));
    SERVER_TLS_BOOTSTRAP "serverTLSBootstrap" "rotate-server-certificates" Shape::Switch(Some(false));
    DEBUGGING_HANDLERS "enableDebuggingHandlers" "enable-debugging-handlers" Shape::Switch(Some(true));
    SERIAL_PULLS "serializeImagePulls" "serialize-image-pulls" Shape::Switch(None);
    DRIVER_FROM_CRI "featureGates/KubeletCgroupDriverFromCRI" "" Shape::Switch(None);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub values: BTreeMap<String, Value>,
    /// Fields that were present with a type that we do not know.
    pub odd: Vec<String>,
}

impl Field {
    pub fn default(&self) -> Option<Value> {
        match self.shape {
            Shape::Text(text) => text.map(Value::from),
            Shape::OptionalText(text) => Some(text.into()),
            Shape::Thresholds | Shape::List => None,
            Shape::Number(number) => Some(number.into()),
            Shape::Switch(switch) => switch.map(Value::from),
        }
    }

    pub fn parse_flag(&self, text: &str) -> Option<Value> {
        match self.shape {
            Shape::Text(_) | Shape::OptionalText(_) => Some(bounded(text).into()),
            Shape::Thresholds => {
                let pairs = text.split(',').filter_map(|pair| pair.split_once('<'));
                Some(Value::Object(
                    pairs.map(|(signal, level)| (signal.trim().to_owned(), level.trim().into())).collect(),
                ))
            }
            Shape::List => Some(text.split(',').map(bounded).filter(|item| !item.is_empty()).collect()),
            Shape::Number(_) => text.parse::<u16>().ok().map(Value::from),
            Shape::Switch(_) => match text.to_lowercase().as_str() {
                "" | "1" | "t" | "true" => Some(true.into()),
                "0" | "f" | "false" => Some(false.into()),
                _ => None,
            },
        }
    }
}

impl Settings {
    /// Takes the known fields of a `KubeletConfiguration`, and nothing else: other fields hold secrets.
    pub fn pick(config: &Value) -> Settings {
        let mut settings = Settings::default();
        for field in FIELDS {
            let value = match (config.pointer(&format!("/{}", field.name)), field.shape) {
                (None | Some(Value::Null), _) => continue,
                // The kubelet gives an empty string its default.
                (Some(Value::String(text)), Shape::Text(_)) if text.is_empty() => continue,
                (Some(Value::String(text)), Shape::Text(_) | Shape::OptionalText(_)) => bounded(text).into(),
                (Some(thresholds @ Value::Object(_)), Shape::Thresholds) => thresholds.clone(),
                (Some(Value::Array(items)), Shape::List) => {
                    items.iter().filter_map(Value::as_str).take(LIST_LIMIT).map(bounded).collect()
                }
                (Some(Value::Bool(switch)), Shape::Switch(_)) => (*switch).into(),
                (Some(number), Shape::Number(_)) if number.as_u64().is_some_and(|n| n <= u16::MAX.into()) => {
                    number.clone()
                }
                _ => {
                    settings.odd.push(field.name.to_owned());
                    continue;
                }
            };
            settings.values.insert(field.name.to_owned(), value);
        }
        settings
    }

    pub fn get(&self, field: &Field) -> Option<Value> {
        // Zero is a value only for healthzPort; elsewhere it asks for the default.
        let set = self.values.get(field.name).filter(|value| **value != 0 || field.name == HEALTHZ_PORT.name);
        set.cloned().or_else(|| field.default())
    }

    pub fn text(&self, field: &Field) -> Option<String> {
        self.get(field)?.as_str().map(String::from)
    }

    pub fn list(&self, field: &Field) -> Vec<String> {
        self.get(field).and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }

    pub fn number(&self, field: &Field) -> u64 {
        self.get(field).and_then(|value| value.as_u64()).unwrap_or_default()
    }

    pub fn switch(&self, field: &Field) -> Option<bool> {
        self.get(field)?.as_bool()
    }

    /// These settings, with `newer` on top.
    pub fn overlaid(&self, newer: &Settings) -> Settings {
        let mut merged = self.clone();
        merged.values.extend(newer.values.clone());
        merged
    }
}

pub const EVICTION_DEFAULTS: &[(&str, &str)] = &[
    ("memory.available", "100Mi"),
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
    ("imagefs.inodesFree", "5%"),
];
