//! What a canary asks of the runtime.

use std::time::Duration;

use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::kubelet::Driver;
use crate::facts::starts::{Kind, is_canary};
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::{Host, JobKind};
use crate::probe::cri::messages::{self as cri, Empty};
use crate::probe::cri::{Client, status_of};
use crate::probe::kubelet::ReadPodErrors;
use crate::probe::layout::Locate;

pub const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<ReadPodErrors>()];
const REMOVAL_DEADLINE: Duration = Duration::from_secs(15);

pub struct Runtime {
    client: Client,
    socket: String,
}

impl Runtime {
    pub fn new(host: &Host, socket: &str) -> Runtime {
        Runtime { client: Client::new(host, "RuntimeService"), socket: socket.to_owned() }
    }

    /// For a runtime that does not tell which image it uses for sandboxes.
    pub async fn pause_image(&self) -> Result<Option<String>, ProbeError> {
        let listed: cri::ListImagesResponse =
            Client::new(&self.client.host, "ImageService").call(&self.socket, "ListImages", Empty {}).await?;
        let tags =
            listed.images.into_iter().flat_map(|image| image.repo_tags.into_iter().map(move |tag| (image.pinned, tag)));
        Ok(tags.filter(|(_, tag)| tag.contains("pause")).max().map(|(_, tag)| tag))
    }

    /// The id of the running container of the pod of this name, or else what that pod still lacks.
    pub async fn container_of(&mut self, name: &str) -> Result<Result<String, Kind>, ProbeError> {
        let own =
            self.canaries().await?.into_iter().find(|it| it.metadata.name == name && it.state == cri::SANDBOX_READY);
        let Some(sandbox) = own else { return Ok(Err(Kind::PodNetworkSandbox)) };
        if status_of(&mut self.client, &self.socket, &sandbox.id)
            .await?
            .is_none_or(|status| status.network.ip.is_empty())
        {
            return Ok(Err(Kind::PodNetworkSandbox));
        }
        let listed: cri::ListContainersResponse = self.client.call(&self.socket, "ListContainers", Empty {}).await?;
        let running = listed
            .containers
            .into_iter()
            .find(|it| it.pod_sandbox_id == sandbox.id && it.state == cri::CONTAINER_RUNNING);
        Ok(running.map(|it| it.id).ok_or(Kind::Container))
    }

    pub async fn pid_of(&mut self, container_id: String) -> Result<u32, ProbeError> {
        let details = self.client.container(&self.socket, &container_id, true).await?;
        let info = details.and_then(|it| serde_json::from_str::<serde_json::Value>(it.info.get("info")?).ok());
        let pid = info.and_then(|info| u32::try_from(info["pid"].as_u64()?).ok()).filter(|pid| *pid > 1);
        pid.ok_or_else(|| {
            ProbeError::new(ErrorKind::Unimplemented, "the runtime does not tell its container's process")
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
