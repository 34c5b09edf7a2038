//! When the runtime last made a sandbox of each kind, and a container that started.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::messages::{self as cri, Container, PodSandbox};
use super::{Client, date};
use crate::facts::ProbeError;
use crate::facts::starts::Successes;

/// An older success than these is of no use, and each costs a call.
const LOOKUP_LIMIT: usize = 8;
/// That another handler works says nothing of the default one.
const DEFAULT_HANDLERS: [&str; 3] = ["", "runc", "crun"];

#[derive(Default)]
pub struct SuccessCache {
    /// By id: whether a sandbox is on the host's network, or whether a container that has ended had started.
    answers: HashMap<String, bool>,
}

pub fn has_default_handler(sandbox: &PodSandbox) -> bool {
    DEFAULT_HANDLERS.contains(&sandbox.runtime_handler.as_str())
}

impl SuccessCache {
    pub async fn read(
        &mut self,
        client: &mut Client,
        socket: &str,
        sandboxes: &[PodSandbox],
        containers: &[Container],
    ) -> Result<Successes, ProbeError> {
        let (earlier, mut successes) = (std::mem::take(&mut self.answers), Successes::default());
        let has_container: std::collections::HashSet<&str> =
            containers.iter().map(|it| it.pod_sandbox_id.as_str()).collect();
        // One that failed is listed too, if it could not be cleaned up.
        let has_worked = |it: &&PodSandbox| {
            has_default_handler(it) && (it.state == cri::SANDBOX_READY || has_container.contains(it.id.as_str()))
        };
        let mut worked: Vec<&PodSandbox> = sandboxes.iter().filter(has_worked).collect();
        worked.sort_by_key(|sandbox| Reverse(sandbox.created_at));
        for sandbox in worked.iter().take(LOOKUP_LIMIT) {
            let is_hosts = match earlier.get(&sandbox.id) {
                Some(known) => *known,
                None => match status_of(client, socket, &sandbox.id).await? {
                    Some(status) => status.linux.namespaces.options.network == cri::NAMESPACE_OF_NODE,
                    None => continue,
                },
            };
            self.answers.insert(sandbox.id.clone(), is_hosts);
            if !is_hosts {
                successes.pod_network = date(sandbox.created_at);
                break;
            }
            successes.host_network = successes.host_network.max(date(sandbox.created_at));
        }
        let running = containers
            .iter()
            .filter(|it| it.state == cri::CONTAINER_RUNNING)
            .map(|it| it.created_at)
            .max()
            .unwrap_or_default();
        successes.container = date(running);
        let mut ended: Vec<&Container> =
            containers.iter().filter(|it| it.state > cri::CONTAINER_RUNNING && it.created_at > running).collect();
        ended.sort_by_key(|container| Reverse(container.created_at));
        for container in ended.into_iter().take(LOOKUP_LIMIT) {
            let has_started = match earlier.get(&container.id) {
                Some(known) => *known,
                None => {
                    let reply = client.container(socket, &container.id, false).await?;
                    reply.is_some_and(|reply| reply.status.started_at > 0 && reply.status.reason != "StartError")
                }
            };
            self.answers.insert(container.id.clone(), has_started);
            if has_started {
                successes.container = date(container.created_at);
                break;
            }
        }
        Ok(successes)
    }
}

/// `None` for a sandbox that has been removed since it was listed.
async fn status_of(client: &mut Client, socket: &str, id: &str) -> Result<Option<cri::PodSandboxStatus>, ProbeError> {
    let reply = client
        .call::<_, cri::PodSandboxStatusResponse>(socket, "PodSandboxStatus", cri::SandboxId { id: id.to_owned() })
        .await;
    match reply {
        // A runtime also fails this for one that it is tearing down.
        Err(error) if !error.needs_repeating() => Ok(None),
        reply => reply.map(|reply| Some(reply.status)),
    }
}
