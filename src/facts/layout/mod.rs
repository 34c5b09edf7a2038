//! Where things are on this host: its role, units, sockets, paths and credentials.

mod endpoint;
mod service;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use endpoint::{Caller, Endpoint, Identity, Trust};
pub use service::{Serves, Service};

use super::ProbeError;
use super::kubelet::{Driver, Settings};
use super::registries::RegistrySettings;
use super::runtime::CniSettings;
use super::starts::SandboxSpec;
use super::trust::Untrusted;
use crate::config::Setting;

pub const UNKNOWN_DISTRIBUTION: &str = "unknown";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    pub distribution: String,
    /// The other distributions in use, each with the unit that shows it.
    pub rivals: Vec<(String, String)>,
    pub role: Role,
    pub node: String,
    pub kubelet: Kubelet,
    pub runtime: Runtime,
    pub etcd: Etcd,
    pub apiserver: Option<Component>,
    pub controller_manager: Option<Component>,
    pub scheduler: Option<Component>,
    /// The cluster's API server as the kubelet reaches it.
    pub api: Option<Result<Endpoint, ProbeError>>,
    pub manifests: Vec<Manifest>,
    /// The manifests of canaries, which are no static pods of the node.
    pub canaries: Vec<String>,
    pub services: Vec<Service>,
    pub installation: Installation,
    #[serde(rename = "stores")]
    pub data_dirs: Vec<DataDir>,
    pub certificates: Vec<CertificateUse>,
    /// The config files of the distribution and the runtime whose settings are unknown to us, by path.
    pub unparsed: BTreeMap<String, ProbeError>,
    /// The keys and processes that are ignored, by path or name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub untrusted: BTreeMap<String, Untrusted>,
    /// `None` where nodeready does not run as root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_capabilities: Option<Vec<String>>,
    /// Why defaults stand in for the distribution's settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribution_error: Option<ProbeError>,
    /// The effective value of each config key, for `nodeready config`.
    pub settings: BTreeMap<String, Setting>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Worker,
    ControlPlane,
    Controller,
    Etcd,
}

impl Role {
    pub const ALL: &[Role] = &[Role::Worker, Role::ControlPlane, Role::Controller, Role::Etcd];

    pub fn name(self) -> &'static str {
        crate::base::name_of(self)
    }

    pub fn runs_pods(self) -> bool {
        matches!(self, Role::Worker | Role::ControlPlane)
    }

    pub fn runs_apiserver(self) -> bool {
        matches!(self, Role::ControlPlane | Role::Controller)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kubelet {
    pub unit: String,
    pub installed: bool,
    /// It has a kubeconfig, or one to bootstrap from.
    pub joined: bool,
    /// It was started with no kubeconfig, so it serves static pods only.
    pub standalone: bool,
    pub kubeconfig: String,
    pub config_file: Option<String>,
    /// What its next start would use.
    pub on_disk: KubeletConfig,
    pub running: Option<RunningKubelet>,
    /// The environment file that sets each flag.
    pub flag_files: BTreeMap<String, String>,
    /// Values that the operator has set in our config.
    pub overrides: Settings,
    pub healthz: Option<Endpoint>,
    pub server: Option<Endpoint>,
    #[serde(rename = "manifest_folder")]
    pub manifest_directory: Option<String>,
    /// Where it logs, if not to its unit's journal.
    pub log_file: Option<String>,
    /// Its distribution writes its config at each start, so the files say nothing of the next one.
    pub generated: bool,
    /// It is started only once the API server answers.
    pub awaits_api: bool,
    #[serde(rename = "root_folder")]
    pub root_directory: String,
    #[serde(rename = "cert_folder")]
    pub cert_directory: String,
    /// The certificate that it signs in with, where that is not the kubeconfig's.
    pub stored_certificate: Option<String>,
    /// The name that it would register, where its certificate is for another.
    pub other_name: Option<String>,
    /// The variable that sends it through a proxy to the API server, and that server's host.
    pub proxy: Option<(String, String)>,
    /// The file that sets that variable.
    pub proxy_file: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningKubelet {
    pub pid: u32,
    /// Its flags, and its files as we first read them after it started.
    pub config: KubeletConfig,
    /// When a file had already been written again by then, `config` may not be what it loaded.
    pub rewritten: Option<(String, Timestamp)>,
    /// Of `config`'s files.
    #[serde(rename = "stamp")]
    pub fingerprint: u64,
    /// Its mount namespace is not that of PID 1.
    pub has_own_mounts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubeletConfig {
    pub settings: Settings,
    pub files: Vec<String>,
    /// A file that could not be used.
    pub problem: Option<ProbeError>,
    /// What the kubelet would refuse in a file that we could read.
    pub flaws: Vec<String>,
    /// A hash of each top-level field and each flag, to tell which has changed.
    pub digests: BTreeMap<String, String>,
    /// The values of those that cannot hold a secret, for `diff`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
}

impl Kubelet {
    /// Whether it runs with that top-level field or `--flag`.
    pub fn sets(&self, name: &str) -> bool {
        self.running.as_ref().map_or(&self.on_disk, |running| &running.config).digests.contains_key(name)
    }

    /// The best knowledge of what it runs with, short of asking it.
    pub fn settings(&self) -> Settings {
        self.running.as_ref().map_or(&self.on_disk, |running| &running.config).settings.overlaid(&self.overrides)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    pub name: String,
    pub unit: String,
    pub socket: String,
    pub installed: bool,
    pub config_file: String,
    /// The file or directory to edit, where that is not `config_file`.
    pub settings_place: Option<String>,
    /// It comes with the distribution, which starts it when the host joins.
    pub bundled: bool,
    /// The `version` of containerd's config.
    pub config_version: Option<i64>,
    /// The file and line that turn its CRI service off.
    pub cri_disabled_by: Option<(String, String)>,
    /// Where it looks for programs.
    pub search_path: Vec<String>,
    /// Empty where it is not known.
    #[serde(rename = "data_folder")]
    pub data_directory: String,
    /// As its files have them, for a runtime that does not tell.
    pub cni: CniSettings,
    pub sandbox_image: Option<String>,
    /// Why defaults stand in for the settings of its files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_error: Option<ProbeError>,
    /// For a runtime that nodeready does not know: its unit's name is a guess.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unit_is_guessed: bool,
    /// The file that gives it a proxy.
    pub proxy_file: Option<String>,
    /// `None` where the distribution writes its config anew at each start.
    pub next_start: Option<NextStart>,
    pub registries: RegistrySettings,
}

/// What the runtime would find in its files if it started now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NextStart {
    pub files: Vec<String>,
    /// When one of them was last changed, if that was after the runtime started.
    pub edited: Option<Timestamp>,
    /// Those that were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edited_files: Vec<String>,
    pub driver: Option<Driver>,
    pub missing_import: Option<String>,
    /// The default handler's name, if no table defines it.
    pub missing_handler: Option<String>,
    pub missing_program: Option<String>,
    /// The programs of each of CRI-O's handlers. It starts without a handler whose program is missing.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub handlers: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Etcd {
    pub mode: EtcdMode,
    pub unit: String,
    /// The operator named the unit, so nothing else can stand in for it.
    pub unit_configured: bool,
    pub pod: Option<StaticPod>,
    pub endpoints: Vec<Endpoint>,
    /// The client port of each of `endpoints`, which may be a metrics port.
    pub clients: Vec<Endpoint>,
    #[serde(rename = "data_folder")]
    pub data_directory: Option<String>,
    /// Where it serves gRPC, if not at `clients`.
    pub grpc_urls: Vec<String>,
    /// In bytes, where its flags set one.
    pub quota: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdMode {
    #[default]
    None,
    StaticPod,
    Unit,
    Remote,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Component {
    pub endpoint: Endpoint,
    /// Credentials for a server that turns anonymous callers away.
    pub fallback_identity: Option<Identity>,
    pub unit: Option<String>,
    pub flag_file: Option<String>,
    pub pod: Option<StaticPod>,
}

/// A static pod that this role must run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StaticPod {
    pub name: String,
    pub container: String,
    pub manifest: String,
    pub problem: Option<ProbeError>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub path: String,
    pub namespace: String,
    /// The pod's name, which ends in the node's.
    pub name: String,
    pub containers: Vec<String>,
    /// Its pod is not always restarted, so it may finish.
    pub finishes: bool,
    pub host_network: bool,
    /// It is empty or of another kind, so nobody meant it for a pod.
    pub is_stray: bool,
    #[serde(rename = "demands")]
    pub sandbox: SandboxSpec,
    pub modified: Option<Timestamp>,
    pub problem: Option<ProbeError>,
}

/// A directory that the node writes to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataDir {
    #[serde(rename = "holds")]
    pub kind: DirKind,
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DirKind {
    Kubelet,
    Images,
    /// Where the runtime has told another directory for images.
    RuntimeRoot,
    Logs,
    Etcd,
    RunState,
}

impl DirKind {
    pub fn name(self) -> &'static str {
        crate::base::name_of(self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CertificateUse {
    /// The component that uses it.
    pub owner: String,
    pub purpose: Purpose,
    /// A PEM file, or a kubeconfig.
    pub path: String,
    pub in_kubeconfig: bool,
    /// It only began the kubelet's store, from which the kubelet signs in.
    pub is_seed: bool,
    /// For a serving certificate: where it should be seen.
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    #[default]
    Client,
    Serving,
    Authority,
}

pub const KUBELET: &str = "kubelet";

/// What a distribution's own commands need to be told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Installation {
    pub config_file: Option<String>,
    /// Where it is not the usual one.
    pub data_directory: Option<String>,
    /// Its own command has stopped every unit.
    pub is_stopped: bool,
}
