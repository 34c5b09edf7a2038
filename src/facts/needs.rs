//! What only some pods need of a node, and how a pod's spec asks for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Facts;
use super::cluster::Pod;
use super::pod_spec::items;
use crate::base::text::one_line;

/// Most pods have started by then, and cost no request.
pub const STUCK_AFTER: Duration = Duration::from_secs(10);
const USE_LIMIT: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Registry(String),
    /// Its turn among the kubelet's pulls.
    PullQueue,
    CsiDriver(String),
    MountHelper(Helper),
    MountPropagation,
    Directory(String),
    Device(String),
    RuntimeHandler(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Helper {
    Nfs,
    Iscsi,
}

impl Need {
    /// `source` is one of a pod's volumes, or the spec of a PersistentVolume.
    pub fn of_volume(source: &Value) -> Option<Need> {
        let text = |value: &Value| value.as_str().map(one_line);
        let helpers = [("nfs", Helper::Nfs), ("iscsi", Helper::Iscsi)];
        let helper = helpers.into_iter().find(|(field, _)| source[field].is_object());
        let path = text(&source["hostPath"]["path"]).or(text(&source["local"]["path"]));
        let driver = text(&source["csi"]["driver"]).map(Need::CsiDriver);
        driver.or(helper.map(|(_, it)| Need::MountHelper(it))).or(path.map(Need::Directory))
    }

    /// Whether a pod that wants `wanted` cannot have it while this is lacking.
    pub fn covers(&self, wanted: &Need) -> bool {
        match (self, wanted) {
            (Need::Directory(own), Need::Directory(wanted)) => Path::new(wanted).starts_with(own),
            _ => self == wanted,
        }
    }
}

/// What a pod's spec names. Its owner may have made any of it up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uses {
    pub needs: BTreeSet<Need>,
    /// As `namespace/name`.
    pub claims: Vec<String>,
    pub runtime_class: Option<String>,
}

impl Uses {
    pub fn of(pod: &Value) -> Uses {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let containers = || items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
        let limits = containers().filter_map(|it| it["resources"]["limits"].as_object()).flatten();
        let devices = limits.filter(|(name, _)| is_device(name)).map(|(name, _)| Need::Device(one_line(name)));
        let propagation = containers()
            .flat_map(|it| items(&it["volumeMounts"]))
            .find(|it| it["mountPropagation"].as_str().is_some_and(|mode| mode != "None"));
        let volumes = items(&spec["volumes"]).iter().filter_map(Need::of_volume);
        let claim = |volume: &Value| {
            let name = match volume["ephemeral"].is_object() {
                true => format!("{}-{}", metadata["name"].as_str()?, volume["name"].as_str()?),
                false => volume["persistentVolumeClaim"]["claimName"].as_str()?.to_owned(),
            };
            // It becomes a part of a request's path.
            super::cluster::pod_named(&format!("{}/{name}", metadata["namespace"].as_str()?)).ok()
        };
        Uses {
            needs: propagation
                .map(|_| Need::MountPropagation)
                .into_iter()
                .chain(devices)
                .chain(volumes)
                .take(USE_LIMIT)
                .collect(),
            claims: items(&spec["volumes"]).iter().filter_map(claim).take(USE_LIMIT).collect(),
            runtime_class: spec["runtimeClassName"].as_str().map(one_line),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Uses::default()
    }

    /// Without the drivers that the cluster does not have.
    pub fn resolved(&self, lookups: Option<&Lookups>) -> Vec<Need> {
        let exists = |need: &&Need| match need {
            Need::CsiDriver(name) => lookups.is_some_and(|it| it.csi_drivers.contains(name)),
            _ => true,
        };
        let of_claims = self.claims.iter().filter_map(|claim| lookups?.claims.get(claim)?.clone());
        let handler = self.runtime_class.as_ref().and_then(|class| lookups?.handlers.get(class).cloned());
        self.needs.iter().filter(exists).cloned().chain(of_claims).chain(handler.map(Need::RuntimeHandler)).collect()
    }
}

/// An extended resource, such as a device plugin gives.
pub fn is_device(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// What the API server says of the names that stuck pods use. Only an administrator makes such objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lookups {
    /// What the volume of each bound claim needs.
    pub claims: BTreeMap<String, Option<Need>>,
    /// By RuntimeClass.
    pub handlers: BTreeMap<String, String>,
    pub csi_drivers: BTreeSet<String>,
}

impl Facts {
    pub fn stuck_pods(&self) -> impl Iterator<Item = (&Pod, &Uses)> {
        self.pods.known().into_iter().flatten().filter_map(|pod| {
            let request = pod.request.as_ref().filter(|it| !it.uses.is_empty() && !pod.is_over())?;
            (self.starts.tried.since(request.bound) >= STUCK_AFTER).then_some((pod, &request.uses))
        })
    }

    pub fn needs_of_stuck_pods(&self) -> impl Iterator<Item = Need> {
        self.stuck_pods().flat_map(|(_, uses)| uses.resolved(self.lookups.known()))
    }
}
