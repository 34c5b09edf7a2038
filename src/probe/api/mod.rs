//! The API server, asked with the kubelet's own credentials.

mod objects;
pub mod split;
mod watch;
mod write;

use std::time::Duration;

pub use watch::{Nodes, Pods, Resource, Watch};
pub use write::Writer;

use super::Probe;
use crate::facts::cluster::Node;
use crate::facts::layout::Endpoint;
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};
use crate::host::Host;
use crate::net::backoff::{RetryAfter, backoff, jittered};
use crate::net::http::{Client, refusal};

const DEADLINE: Duration = Duration::from_secs(5);

/// The cluster's API server, and this node's name there.
#[derive(Clone, PartialEq)]
pub struct Target {
    endpoint: Endpoint,
    node: String,
}

impl Target {
    pub fn of(facts: &Facts) -> Option<Target> {
        let layout = facts.layout.known()?;
        let node = form_urlencoded::byte_serialize(layout.node.as_bytes()).collect();
        Some(Target { endpoint: layout.api.clone()?.ok()?, node })
    }

    fn unreadable(&self) -> ProbeError {
        ProbeError::new(ErrorKind::Invalid, format!("{}: the reply is not a Kubernetes object", self.endpoint.url))
    }
}

/// Gets the Node. A quiet watch cannot show that the server still answers; this does.
pub struct ApiProbe {
    client: Client,
    retry_after: RetryAfter,
}

impl ApiProbe {
    pub fn new(host: &Host, retry_after: &RetryAfter) -> ApiProbe {
        ApiProbe { client: Client::paced(host, retry_after), retry_after: retry_after.clone() }
    }
}

impl Probe for ApiProbe {
    /// The target, and the signs of an outage that call for a look before the period is over.
    type Input = (Target, [bool; 2]);
    type Output = Option<Node>;
    const PERIOD: Duration = Duration::from_secs(120);

    fn pause(&self, failures: u32) -> Duration {
        match failures {
            // A fleet that was started at once drifts apart.
            0 => Self::PERIOD + jittered(Self::PERIOD / 8),
            // While the embargo lasts a look sends nothing, and keeps the fact from going stale.
            _ => backoff(failures).max(self.retry_after.left().min(Self::PERIOD)),
        }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let local_server_ails =
            facts.apiserver.error.is_some() || facts.apiserver.known().is_some_and(|reply| reply.code != 200);
        Some((Target::of(facts)?, [facts.pods.error.is_some(), local_server_ails]))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Option<Node>> {
        &mut facts.api
    }

    async fn look(&mut self, (target, _): &Self::Input) -> Result<Option<Node>, ProbeError> {
        let (code, body) =
            self.client.get(&target.endpoint, &format!("/api/v1/nodes/{}", target.node), DEADLINE).await?;
        let object: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        match code {
            200 if object["kind"] == "Node" => Ok(Some(objects::node(&object))),
            200 => Err(target.unreadable()),
            // A proxy's 404 says nothing about the Node.
            404 if object["reason"] == "NotFound" => Ok(None),
            _ => Err(refusal(&target.endpoint.url, code, &body)),
        }
    }
}
