//! The API server, asked with the kubelet's own credentials.

mod objects;
mod watch;

use std::time::Duration;

pub use watch::{Nodes, Pods, Resource, Watch};

use super::Probe;
use super::http::{Client, refusal};
use crate::facts::cluster::Node;
use crate::facts::{Fact, Facts, Gap, GapKind};
use crate::host::Host;
use crate::layout::Endpoint;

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

    fn unreadable(&self) -> Gap {
        Gap::new(GapKind::Invalid, format!("{}: the reply is not a Kubernetes object", self.endpoint.url))
    }
}

/// Gets the Node. A quiet watch cannot show that the server still answers; this does.
pub struct ApiProbe(Client);

impl ApiProbe {
    pub fn new(host: &Host) -> ApiProbe {
        ApiProbe(Client::new(host.clone()))
    }
}

impl Probe for ApiProbe {
    /// The target, and the signs of an outage that call for a look before the period is over.
    type Input = (Target, [bool; 2]);
    type Output = Option<Node>;
    const PERIOD: Duration = Duration::from_secs(60);
    const RETRY: Duration = Duration::from_secs(5);

    fn input(facts: &Facts) -> Option<Self::Input> {
        let local_server_ails =
            facts.apiserver.gap.is_some() || facts.apiserver.known().is_some_and(|reply| reply.code != 200);
        Some((Target::of(facts)?, [facts.pods.gap.is_some(), local_server_ails]))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Option<Node>> {
        &mut facts.api
    }

    async fn look(&mut self, (target, _): &Self::Input) -> Result<Option<Node>, Gap> {
        let (code, body) = self.0.get(&target.endpoint, &format!("/api/v1/nodes/{}", target.node), DEADLINE).await?;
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
