//! Finds out what a pod was given from Secrets, so that its words can be masked.

mod config_maps;
mod given;
mod journal;
mod volumes;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::given::{Given, Spec, withheld};
pub use self::journal::mask_journal;
pub use super::log::ContainerLog;
use super::messages::{self as cri, Container, PodSandboxMetadata};
use super::{Client, RUNTIME_SERVICE, with_runtime};
use crate::facts::cluster::Pod;
use crate::facts::layout::Endpoint;
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::host::{Host, HostFs, Job};
use crate::net::http;

#[derive(Clone, Default, PartialEq)]
pub struct Specs {
    /// By uid for the pods that the API server lists, and by `namespace/name` for those of a manifest.
    pods: BTreeMap<String, Spec>,
    /// The API server, while it answers.
    server: Option<Endpoint>,
}

impl Specs {
    /// Those of the listed pods that `is_wanted`, and of all static ones.
    pub fn of(facts: &Facts, is_wanted: impl Fn(&Pod) -> bool) -> Specs {
        let pods = facts.pods.known().into_iter().flatten().filter(|pod| pod.mirror_of.is_none() && is_wanted(pod));
        let listed = pods.map(|pod| (pod.uid.clone(), Spec::Listed(pod.secret_sources.clone())));
        let manifests = facts.layout.known().into_iter().flat_map(|layout| &layout.manifests);
        let own = manifests.map(|it| (format!("{}/{}", it.namespace, it.name), Spec::Manifest(it.path.clone())));
        let server =
            facts.layout.known().and_then(|layout| layout.api.clone()?.ok()).filter(|_| !facts.pods.is_failing());
        Specs { pods: listed.chain(own).collect(), server }
    }

    /// For a read that is repeated until it succeeds, which must cost the API server nothing.
    pub fn without_server(&self) -> Specs {
        Specs { server: None, ..self.clone() }
    }

    fn get(&self, sandbox: &cri::PodSandbox) -> Spec {
        let PodSandboxMetadata { namespace, name, uid } = &sandbox.metadata;
        let key = if sandbox.is_static() { format!("{namespace}/{name}") } else { uid.clone() };
        self.pods.get(&key).cloned().unwrap_or_default()
    }
}

/// Asks the runtime about each of a pod's `containers`, since one can hand a value to another.
pub(super) async fn ask(
    client: &mut Client,
    socket: &str,
    specs: &Specs,
    sandbox: &cri::PodSandbox,
    containers: &[&Container],
) -> Result<Given, ProbeError> {
    let PodSandboxMetadata { namespace, uid, .. } = sandbox.metadata.clone();
    let mut given = Given { spec: specs.get(sandbox), namespace, uid, ..Given::default() };
    for Container { id, metadata, .. } in containers {
        let is_plain = matches!(&given.spec, Spec::Listed(sources) if !sources.variables.contains_key(&metadata.name));
        let reply = match client.container(socket, id, !is_plain).await {
            // A runtime whose database is damaged still knows the mounts.
            Err(error) if !error.needs_repeating() => client.container(socket, id, false).await,
            reply => reply,
        };
        if let Some(reply) = reply? {
            given.mounts.extend(reply.status.mounts.into_iter().map(|mount| mount.host_path));
            given.environments.push((metadata.name.clone(), reply.info.get("info").and_then(|info| environment(info))));
        }
    }
    if let Some(server) = &specs.server {
        let api = http::Client::new(&client.host.for_caller("config-maps", http::Client::JOBS));
        config_maps::add_config_maps(&mut given, api, server).await;
    }
    Ok(given)
}

/// containerd and CRI-O both keep a container's OCI spec until it is removed.
fn environment(info: &str) -> Option<Vec<String>> {
    let mut info: Value = serde_json::from_str(info).ok()?;
    serde_json::from_value(info.pointer_mut("/runtimeSpec/process/env")?.take()).ok()
}

/// Masks the values of a pod in text that was not read from its log.
#[derive(Serialize, Deserialize)]
pub struct MaskLines {
    pub given: Given,
    pub started: Option<Timestamp>,
    pub lines: Vec<String>,
}

impl Job for MaskLines {
    const NAME: &'static str = "mask";
    /// As short as that for a log.
    const DEADLINE: Duration = Duration::from_secs(3);
    type Output = Vec<String>;

    fn run(mut self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        self.given.values(fs, self.started)?.mask(&mut self.lines);
        Ok(self.lines)
    }
}

/// All of the runtime's pods, for a bundle.
pub struct Pods {
    client: Client,
    socket: String,
    specs: Specs,
    sandboxes: Vec<cri::PodSandbox>,
    containers: Vec<Container>,
}

impl Pods {
    pub async fn list(host: &Host, facts: &Facts) -> Result<Pods, ProbeError> {
        let none = || ProbeError::new(ErrorKind::Missing, "this host runs no pods");
        let socket = &with_runtime(facts).ok_or_else(none)?.runtime.socket;
        let mut client = Client::new(host, RUNTIME_SERVICE);
        let (sandboxes, containers) = client.lists(socket).await?;
        Ok(Pods { client, socket: socket.to_owned(), specs: Specs::of(facts, |_| true), sandboxes, containers })
    }

    pub async fn given(&mut self, uid: &str) -> Result<Given, ProbeError> {
        let own: Vec<&cri::PodSandbox> = self.sandboxes.iter().filter(|it| it.metadata.uid == uid).collect();
        let is_its = |container: &&Container| own.iter().any(|sandbox| sandbox.id == container.pod_sandbox_id);
        let containers: Vec<&Container> = self.containers.iter().filter(is_its).collect();
        let Some(sandbox) = own.first().filter(|_| !containers.is_empty()) else {
            return Err(ProbeError::new(ErrorKind::Missing, "the runtime no longer has its pod"));
        };
        ask(&mut self.client, &self.socket, &self.specs, sandbox, &containers).await
    }
}
