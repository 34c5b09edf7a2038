//! How the runtime reaches registries, and what came of trying one in the same way.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::Pod;
use super::starts::Unstarted;
use super::{ProbeError, layout, runtime};
use crate::base::clock::Tick;

pub const DOCKER_HUB: &str = "docker.io";
pub const USUAL_DIRECTORY: &str = "/etc/containerd/certs.d";
/// Its directory serves each registry that has none of its own.
pub const ANY_REGISTRY: &str = "_default";
const DEFAULT_PATH: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";
const DIRECTORIES_OF_CRI_O: [&str; 2] = ["/etc/containers/certs.d", "/etc/docker/certs.d"];
/// The versions of containerd from which it pulls through its transfer service, and from which it has `DEFAULT_PATH`.
const TRANSFERS_FROM: (u32, u32) = (2, 1);
const HAS_DEFAULT_FROM: (u32, u32) = (2, 2);

pub fn registry_of(image: &str) -> &str {
    let first = image.split_once('/').map(|(first, _)| first);
    first.filter(|it| it.contains(['.', ':']) || *it == "localhost").unwrap_or(DOCKER_HUB)
}

/// Each container whose pull has failed, with the error.
pub fn failed_pulls(pods: &[Pod]) -> impl Iterator<Item = (&Pod, &Unstarted, &str)> {
    let containers =
        pods.iter().flat_map(|pod| pod.request.iter().flat_map(|it| &it.containers).map(move |it| (pod, it)));
    containers.filter_map(|(pod, it)| Some((pod, it, it.pull_error.as_deref()?)))
}

/// The `registry` table of containerd's config, without its logins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RegistrySettings {
    pub config_path: Option<String>,
    /// The old table that `config_path` replaces: the URLs of each registry's mirrors.
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// The other old table: each host's CA file, and whether it is not verified.
    pub tls: BTreeMap<String, (Option<String>, bool)>,
    pub old_tables_file: Option<String>,
    /// It does not use the transfer service.
    pub pulls_locally: bool,
}

impl RegistrySettings {
    /// The file that has an old table beside `config_path`, for which containerd loads no CRI plugin.
    pub fn refused_file(&self) -> Option<&str> {
        self.old_tables_file.as_deref().filter(|_| self.config_path.is_some())
    }
}

/// Where the runtime is told to look for each registry's directory.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigPath {
    pub directories: Vec<String>,
    /// It takes the whole list for one directory, and so finds none.
    pub is_not_split: bool,
}

impl ConfigPath {
    /// `None` for a runtime whose way to a registry is not known.
    pub fn of(layout: &layout::Runtime, running: &runtime::Runtime) -> Option<ConfigPath> {
        if running.is_cri_o() {
            return Some(ConfigPath {
                directories: DIRECTORIES_OF_CRI_O.map(String::from).into(),
                is_not_split: false,
            });
        }
        let (settings, version) =
            (&layout.registries, running.minor_version().filter(|_| running.name == "containerd")?);
        let default = Some(DEFAULT_PATH).filter(|_| version >= HAS_DEFAULT_FROM && settings.old_tables_file.is_none());
        let path = running.registry_path.as_deref().or(settings.config_path.as_deref()).or(default).unwrap_or_default();
        Some(ConfigPath {
            directories: path
                .split(':')
                .filter(|it| !it.is_empty())
                .map(|it| it.trim_end_matches('/').to_owned())
                .collect(),
            is_not_split: path.contains(':') && version >= TRANSFERS_FROM && !settings.pulls_locally,
        })
    }

    pub fn in_use(&self) -> &[String] {
        if self.is_not_split { &[] } else { &self.directories }
    }
}

/// A directory that root has made for one registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegistryDirectory {
    pub registry: String,
    pub path: String,
    /// `None` where it has no `hosts.toml`.
    pub hosts_file: Option<Result<(), ProbeError>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registries {
    pub tried: Vec<Registry>,
    /// Those of which the runtime has an image with a digest.
    pub pulled: BTreeSet<String>,
}

impl Registries {
    /// Whether this node gets through neither to that registry nor to another. One that answers tells every node the same.
    pub fn is_cut_off(&self, name: &str) -> bool {
        let is_on_the_way = |(_, it): (&Route, &Failure)| !matches!(it.step, PullStep::Certificate | PullStep::Answer);
        self.tried.iter().all(|it| it.failure().is_some())
            && self.tried.iter().any(|it| it.name == name && it.failure().is_some_and(is_on_the_way))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registry {
    pub name: String,
    pub is_of_system: bool,
    pub pulled: Pulled,
    pub last_pull: Option<Timestamp>,
    /// The name servers, or its line in `/etc/hosts`, differ from those with which it last worked.
    pub has_new_resolver: bool,
    /// When the host's bundle of CAs was last written.
    pub bundle_changed: Option<Timestamp>,
    /// Its mirrors and then itself. One that works is enough.
    pub routes: Vec<Route>,
}

impl Registry {
    /// The first route, if none works. With a CA file that it cannot read, containerd tries none.
    pub fn failure(&self) -> Option<(&Route, &Failure)> {
        let unread = self.routes.iter().find(|it| it.failure.as_ref().is_some_and(|it| it.step == PullStep::Config));
        let route = unread.or(self.routes.first().filter(|_| self.routes.iter().all(|it| it.failure.is_some())))?;
        Some((route, route.failure.as_ref()?))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pulled {
    #[default]
    Never,
    /// The images may have come with the machine's disk image, as on an air-gapped node.
    Perhaps,
    SinceJoin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub url: String,
    /// The file that names that URL.
    pub set_in: Option<String>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub step: PullStep,
    pub error: ProbeError,
    /// The file or directory that sets that step, and when it last changed.
    pub file: Option<String>,
    pub changed: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullStep {
    /// A CA file that the config names cannot be read.
    Config,
    Resolver,
    /// This host's own table has no route there.
    Routing,
    Proxy,
    Connection,
    /// No CA of this host vouches for the certificate.
    Authority,
    /// It has expired, or is for another name.
    Certificate,
    Answer,
}

/// The pods that wait for an image with no error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullQueue {
    /// As `namespace/name`, each with its image, oldest first. Those that try again after an error come last.
    pub pods: Vec<(String, String)>,
    /// When one last left the queue, or the runtime last stored a part of an image.
    pub moved: Tick,
}
