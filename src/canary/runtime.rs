//! What a canary asks of the runtime.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::base::text::bounded;
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::kubelet::Driver;
use crate::facts::starts::{CANARY_CONTAINER, PAUSE_EXITS, is_canary};
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::Host;
use crate::probe::cri::Client;
use crate::probe::cri::messages::{self as cri, Empty};

const REMOVAL_DEADLINE: Duration = Duration::from_secs(15);

pub enum State {
    NoSandbox,
    HasSandbox,
    /// Its container has ended twice, and this is how.
    Exits(String),
    /// With its container's id.
    Runs(String),
}

/// A container, and what the runtime tells of its process.
pub struct Running {
    id: String,
    pub pid: Option<u32>,
    pub program: Option<String>,
}

pub struct Runtime {
    client: Client,
    socket: String,
}

impl Runtime {
    pub fn new(host: &Host, socket: &str) -> Runtime {
        Runtime { client: Client::new(host, crate::probe::cri::RUNTIME_SERVICE), socket: socket.to_owned() }
    }

    /// For a runtime that does not tell which image it uses for sandboxes.
    pub async fn pause_image(&self) -> Result<Option<String>, ProbeError> {
        let listed: cri::ListImagesResponse = Client::new(&self.client.host, crate::probe::cri::IMAGE_SERVICE)
            .call(&self.socket, "ListImages", Empty {})
            .await?;
        let tags =
            listed.images.into_iter().flat_map(|image| image.repo_tags.into_iter().map(move |tag| (image.pinned, tag)));
        Ok(tags.filter(|(_, tag)| tag.contains("pause")).max().map(|(_, tag)| tag))
    }

    pub async fn state_of(&mut self, namespace: &str, name: &str) -> Result<State, ProbeError> {
        let (mut sandboxes, mut containers) = self.client.lists(&self.socket).await?;
        sandboxes.retain(|it| it.metadata.namespace == namespace && it.metadata.name == name);
        containers.retain(|it| {
            it.metadata.name == CANARY_CONTAINER && sandboxes.iter().any(|sandbox| sandbox.id == it.pod_sandbox_id)
        });
        let is_ready = |id: &String| sandboxes.iter().any(|it| it.id == *id && it.state == cri::SANDBOX_READY);
        Ok(match containers.into_iter().max_by_key(|it| it.created_at) {
            Some(it) if it.state == cri::CONTAINER_RUNNING && is_ready(&it.pod_sandbox_id) => State::Runs(it.id),
            Some(it) if it.state > cri::CONTAINER_RUNNING && it.metadata.attempt > 0 => {
                let status = self.client.container(&self.socket, &it.id, false).await?.unwrap_or_default().status;
                let ending = format!("{PAUSE_EXITS} with status {} ({})", status.exit_code, status.reason);
                State::Exits(if status.message.is_empty() { ending } else { bounded(&status.message) })
            }
            _ if sandboxes.iter().any(|it| is_ready(&it.id)) => State::HasSandbox,
            _ => State::NoSandbox,
        })
    }

    pub async fn describe(&mut self, id: String) -> Result<Option<Running>, ProbeError> {
        let Some(details) = self.client.container(&self.socket, &id, true).await? else { return Ok(None) };
        let info: Value = details.info.get("info").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let pid = info["pid"].as_u64().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid > 1);
        Ok(Some(Running { id, pid, program: info["runtimeSpec"]["process"]["args"][0].as_str().map(String::from) }))
    }

    /// Only the runtime's refusal to start the program has a `quote`.
    pub async fn exec(
        &self,
        running: &Running,
        program: &[String],
        limit: Duration,
    ) -> Result<cri::ExecSyncResponse, ProbeError> {
        let timeout = limit.as_secs().cast_signed();
        let request = cri::ExecSyncRequest { container_id: running.id.clone(), cmd: program.to_vec(), timeout };
        let (mut client, began) = (Client::new(&self.client.host, crate::probe::cri::RUNTIME_SERVICE), Instant::now());
        client.deadline += limit;
        client.call(&self.socket, "ExecSync", request).await.map_err(|error| {
            let is_refusal = error.kind == ErrorKind::Failed && began.elapsed() < limit;
            ProbeError { quote: error.quote.filter(|_| is_refusal), ..error }
        })
    }

    pub async fn run_sandbox(&mut self, name: &str, driver: Option<Driver>, limit: Duration) -> Result<(), ProbeError> {
        let metadata = cri::PodSandboxMetadata {
            name: name.to_owned(),
            uid: name.to_owned(),
            namespace: SYSTEM_NAMESPACE.to_owned(),
        };
        let linux = cri::LinuxPodSandboxConfig {
            cgroup_parent: if driver == Some(Driver::Systemd) { "system.slice" } else { "" }.to_owned(),
            security_context: cri::LinuxSandboxSecurityContext {
                namespace_options: cri::NamespaceOption { network: cri::NAMESPACE_OF_NODE },
            },
        };
        self.client.deadline = limit;
        let request = cri::RunPodSandboxRequest { config: cri::PodSandboxConfig { metadata, linux } };
        self.client.call::<_, cri::SandboxId>(&self.socket, "RunPodSandbox", request).await.map(drop)
    }

    /// Removes the sandboxes that `run_sandbox` made, of any process for whose name `is_over` holds.
    pub async fn remove_sandboxes(&mut self, is_over: impl Fn(&str) -> bool) -> Result<(), ProbeError> {
        self.client.deadline = REMOVAL_DEADLINE;
        for sandbox in self
            .canaries()
            .await?
            .into_iter()
            .filter(|it| it.metadata.uid == it.metadata.name && is_over(&it.metadata.name))
        {
            for method in ["StopPodSandbox", "RemovePodSandbox"] {
                if_present(
                    self.client.call::<_, Empty>(&self.socket, method, cri::SandboxId { id: sandbox.id.clone() }).await,
                )?;
            }
        }
        Ok(())
    }

    async fn canaries(&mut self) -> Result<Vec<cri::PodSandbox>, ProbeError> {
        let listed: cri::ListPodSandboxResponse = self.client.call(&self.socket, "ListPodSandbox", Empty {}).await?;
        Ok(listed.items.into_iter().filter(|it| is_canary(&it.metadata.namespace, &it.metadata.name)).collect())
    }
}
