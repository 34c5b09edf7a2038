//! What the probes saw, as plain data. Other programs' words are kept as they were, and redacted on the way out.
//!
//! These types are the recording format. No recorded name may change, and a new field is an `Option`,
//! since an older recording lacks it and a default would look healthy.

pub mod agents;
pub mod certificate;
pub mod cgroup;
pub mod cluster;
pub mod custom;
pub mod devices;
mod error;
pub mod exec;
mod fact;
pub mod firewall;
pub mod host;
pub mod kernel;
pub mod kubelet;
pub mod layout;
pub mod links;
pub mod needs;
pub mod network;
pub mod pod_spec;
pub mod programs;
pub mod registries;
pub mod runtime;
pub mod services;
pub mod settings;
pub mod silence;
pub mod starts;
pub mod system;
pub mod trust;
pub mod unit;
pub mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use error::{ErrorKind, ProbeError, if_present};
pub use fact::{COUNTED_FAILURES, Fact};

use self::layout::Layout;
use crate::config::Config;

/// Room for the longest period of most probes, and both tries of a slow run.
pub const USUAL_AGE: Duration = Duration::from_secs(60);
/// Long enough for the bus to restart or systemd to re-execute.
const UNIT_AGE: Duration = Duration::from_secs(60);
const API_AGE: Duration = Duration::from_secs(150);
/// For what gives notice of its changes, and is otherwise read every ten minutes.
const WATCHED_AGE: Duration = Duration::from_secs(660);
const ANY_AGE: Duration = Duration::MAX;

macro_rules! facts {
    ($($(#[$doc:meta])* $slot:ident $field:ident: $type:ty, $label:literal, $max_age:expr;)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Facts {
            /// What the probes go by, here so that a reload reaches them as any other change does. A recording has its own.
            #[serde(skip)]
            pub config: Arc<Config>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub canary: Option<starts::Canary>,
            /// A daemon runs as root, and so can start one by itself.
            #[serde(default, skip_serializing_if = "std::ops::Not::not")]
            pub has_root_daemon: bool,
            $(
                $(#[$doc])*
                #[serde(default = "Fact::not_recorded", skip_serializing_if = "Fact::is_not_recorded")]
                pub $field: Fact<$type>,
            )*
            /// By the name of the operator's check.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            pub custom_checks: BTreeMap<String, Fact<custom::Outcome>>,
        }

        #[cfg(test)]
        impl Facts {
            pub fn only(&self, kept: SlotSet) -> Facts {
                let mut facts = self.clone();
                $(if !kept.overlaps(slots::$slot.set) { facts.$field = Fact::default() })*
                facts
            }

            /// Replaces one fact. Returns false for a name that is no fact's.
            pub fn read(&mut self, name: &str, json: &serde_json::Value) -> bool {
                match name {
                    $(stringify!($field) => self.$field = Deserialize::deserialize(json).unwrap(),)*
                    _ => return false,
                }
                true
            }
        }

        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "each only numbers the slot of its name")]
        enum Number { $($slot),* }

        pub mod slots {
            use crate::facts::*;

            $(pub const $slot: Slot<$type> =
                Slot { set: SlotSet(1 << Number::$slot as u32), label: $label, max_age: $max_age, get: |facts| &facts.$field, get_mut: |facts| &mut facts.$field };)*
        }
    };
}

/// The set of the slots with these names.
macro_rules! slot_set {
    ($($slot:ident),*) => { $crate::facts::SlotSet::NONE$(.and($crate::facts::slots::$slot.set))* };
}
pub(crate) use slot_set;

// Each row: the slot, the field and its type, the probe's label in the metrics, and how long the value is trusted.
facts! {
    LAYOUT layout: Layout, "layout", WATCHED_AGE;
    CGROUPS cgroups: cgroup::Cgroups, "cgroups", USUAL_AGE;
    /// The units of every distribution that is installed, which are those to ask systemd about.
    KNOWN_UNITS known_units: Vec<String>, "unit-files", ANY_AGE;
    SYSTEMD systemd: unit::Systemd, "systemd", UNIT_AGE;
    /// The exit message of each unit that has died, by unit name.
    JOURNAL journal: BTreeMap<String, unit::ExitMessage>, "journal", ANY_AGE;
    HEALTHZ healthz: Reply, "healthz", USUAL_AGE;
    CONFIGZ configz: kubelet::Settings, "configz", ANY_AGE;
    RUNTIME runtime: runtime::Runtime, "runtime", USUAL_AGE;
    SANDBOXES sandboxes: Vec<runtime::Sandbox>, "sandboxes", API_AGE;
    ETCD etcd: Vec<cluster::EtcdMember>, "etcd", USUAL_AGE;
    APISERVER apiserver: Reply, "apiserver", USUAL_AGE;
    CONTROLLER_MANAGER controller_manager: Reply, "controller-manager", USUAL_AGE;
    SCHEDULER scheduler: Reply, "scheduler", USUAL_AGE;
    /// The Node as a direct request returned it, which also shows that the API server answers.
    API api: Option<cluster::Node>, "node", API_AGE;
    /// The Node as a watch reports it: one, or none.
    NODES nodes: Vec<cluster::Node>, "node-watch", API_AGE;
    PODS pods: Vec<cluster::Pod>, "pod-watch", API_AGE;
    RESOURCES resources: host::Resources, "resources", USUAL_AGE;
    STORAGE storage: Vec<host::Filesystem>, "storage", USUAL_AGE;
    NETWORK network: network::Network, "network", USUAL_AGE;
    CERTIFICATES certificates: Vec<certificate::Certificate>, "certificates", WATCHED_AGE;
    SERVED served: Vec<certificate::Served>, "served-certificates", ANY_AGE;
    ETCD_VOTERS etcd_voters: Vec<cluster::Voter>, "etcd-members", USUAL_AGE;
    SANDBOX_IMAGE has_sandbox_image: bool, "sandbox-image", API_AGE;
    STARTS starts: starts::Starts, "pod-starts", API_AGE;
    POD_ERRORS pod_errors: Vec<starts::PodError>, "kubelet-log", ANY_AGE;
    CALLS calls: Vec<starts::Call>, "hanging-calls", ANY_AGE;
    PROGRAMS programs: programs::Programs, "programs", WATCHED_AGE;
    KERNEL_LIMITS kernel_limits: Vec<host::KernelLimit>, "kernel-limits", API_AGE;
    LOST_LAYERS lost_layers: runtime::LostLayers, "layers", API_AGE;
    SYSTEM system: system::System, "system", ANY_AGE;
    ETCD_STATUS etcd_status: cluster::EtcdStatus, "etcd-status", ANY_AGE;
    DELETED_FILES deleted_files: Vec<host::DeletedFile>, "deleted-files", ANY_AGE;
    LINKS links: links::Links, "links", WATCHED_AGE;
    FIREWALL firewall: firewall::Firewall, "firewall", USUAL_AGE;
    SERVICES services: services::ApiService, "services", API_AGE;
    DNS dns: Vec<services::DnsServer>, "dns", API_AGE;
    DISKS disks: Vec<kernel::Disk>, "disks", ANY_AGE;
    KERNEL kernel: kernel::Kernel, "kernel", API_AGE;
    TIME_SYNC time_sync: kernel::TimeSync, "time-sync", ANY_AGE;
    SILENCES silences: Vec<silence::Silence>, "silences", ANY_AGE;
    LOOKUPS lookups: needs::Lookups, "lookups", ANY_AGE;
    MIRRORS mirrors: Vec<registries::RegistryDirectory>, "mirrors", WATCHED_AGE;
    REGISTRIES registries: registries::Registries, "registries", WATCHED_AGE;
    PULL_QUEUE pull_queue: registries::PullQueue, "pull-queue", API_AGE;
    /// The kubelet's newest line about a credential provider that fails, by registry.
    PROVIDER_ERRORS provider_errors: BTreeMap<String, String>, "credential-providers", ANY_AGE;
    CSI csi: volumes::Csi, "csi", WATCHED_AGE;
    MOUNT_HELPERS mount_helpers: Vec<volumes::HelperState>, "mount-helpers", API_AGE;
    MOUNTS mounts: volumes::Mounts, "mounts", API_AGE;
    /// The network mounts that do not answer.
    HUNG_MOUNTS hung_mounts: Vec<(volumes::NetworkMount, ProbeError)>, "network-mounts", API_AGE;
    DATA_DISKS data_disks: Vec<volumes::DataDisk>, "data-directories", USUAL_AGE;
    NVIDIA nvidia: devices::Nvidia, "nvidia", WATCHED_AGE;
    HANDLERS handlers: Vec<devices::HandlerProgram>, "runtime-handlers", WATCHED_AGE;
    EXEC exec: exec::Exec, "exec", API_AGE;
    /// `None` where the kernel does not measure pressure.
    STALLS stalls: Option<Vec<host::Stall>>, "pressure", API_AGE;
    AGENTS agents: Vec<agents::Agent>, "network-agents", API_AGE;
    SETTINGS settings: settings::HostSettings, "settings", ANY_AGE;
}

/// Where a fact is kept, and for how long it is trusted.
pub struct Slot<T> {
    /// It alone.
    pub set: SlotSet,
    pub label: &'static str,
    pub max_age: Duration,
    pub get: fn(&Facts) -> &Fact<T>,
    pub get_mut: fn(&mut Facts) -> &mut Fact<T>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SlotSet(u64);

impl SlotSet {
    pub const NONE: SlotSet = SlotSet(0);
    /// It stands for the config and the canary, which are in no slot.
    pub const CONFIG: SlotSet = SlotSet(1 << 63);

    pub const fn bits(self) -> u64 {
        self.0
    }

    pub const fn and(self, other: SlotSet) -> SlotSet {
        SlotSet(self.0 | other.0)
    }

    pub fn overlaps(self, other: SlotSet) -> bool {
        self.0 & other.0 != 0
    }
}

/// The answer of a health endpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub url: String,
    pub code: u16,
    /// The lines of the body that tell of a failure.
    pub complaints: Vec<String>,
}

impl Facts {
    pub fn sandbox_image(&self) -> Option<&str> {
        let told = self.runtime.known().and_then(|runtime| runtime.sandbox_image.as_deref());
        told.or(self.layout.known()?.runtime.sandbox_image.as_deref())
    }

    pub fn unit(&self, name: &str) -> Option<&unit::Unit> {
        self.systemd.known()?.units.get(name)
    }

    /// Since when the newest pod without a sandbox has waited. A fault in the cgroups or the network matters from then on.
    pub fn latest_pod_start(&self) -> Option<jiff::Timestamp> {
        self.pods.known()?.iter().filter(|pod| !pod.is_over()).filter_map(|pod| pod.awaits_sandbox).max()
    }

    /// The newer of the Node's two sources.
    pub fn node(&self) -> Option<&cluster::Node> {
        let asked = self.api.last.as_ref().map(|seen| (seen.at, seen.value.as_ref()));
        let watched = self.nodes.last.as_ref().map(|seen| (seen.at, seen.value.first()));
        match (asked, watched) {
            (Some((_, Some(asked))), Some((_, Some(watched)))) => {
                Some(if asked.version > watched.version { asked } else { watched })
            }
            _ => asked.into_iter().chain(watched).max_by_key(|(at, _)| *at)?.1,
        }
    }
}
