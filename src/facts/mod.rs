//! What the probes saw, as plain data with no secrets.
//!
//! These types are the recording format. A new field needs a default, and none may be renamed.

pub mod certificate;
pub mod cgroup;
pub mod cluster;
pub mod custom;
mod fact;
pub mod host;
pub mod kubelet;
pub mod layout;
pub mod network;
pub mod runtime;
pub mod unit;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use fact::{ErrorKind, Fact, ProbeError};

use self::layout::Layout;
use crate::config::Config;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// What the probes go by, here so that a reload reaches them as any other change does. A recording has its own.
    #[serde(skip)]
    pub config: Arc<Config>,
    pub layout: Fact<Layout>,
    pub cgroups: Fact<cgroup::Cgroups>,
    /// The units of every distribution that is installed, which are those to ask systemd about.
    pub known_units: Fact<Vec<String>>,
    pub systemd: Fact<unit::Systemd>,
    /// The exit message of each unit that has died, by unit name.
    pub journal: Fact<BTreeMap<String, unit::ExitMessage>>,
    pub healthz: Fact<Reply>,
    pub configz: Fact<kubelet::Settings>,
    pub runtime: Fact<runtime::Runtime>,
    pub sandboxes: Fact<Vec<runtime::Sandbox>>,
    pub etcd: Fact<Vec<cluster::EtcdMember>>,
    pub apiserver: Fact<Reply>,
    pub controller_manager: Fact<Reply>,
    pub scheduler: Fact<Reply>,
    /// The Node as a direct request returned it, which also shows that the API server answers.
    pub api: Fact<Option<cluster::Node>>,
    /// The Node as a watch reports it: one, or none.
    pub nodes: Fact<Vec<cluster::Node>>,
    pub pods: Fact<Vec<cluster::Pod>>,
    pub resources: Fact<host::Resources>,
    pub storage: Fact<Vec<host::Filesystem>>,
    pub network: Fact<network::Network>,
    pub certificates: Fact<Vec<certificate::Certificate>>,
    pub served: Fact<Vec<certificate::Served>>,
    pub etcd_voters: Fact<Vec<cluster::Voter>>,
    pub has_sandbox_image: Fact<bool>,
    /// By the name of the operator's check.
    pub custom: Fact<BTreeMap<String, Result<custom::Outcome, ProbeError>>>,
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
