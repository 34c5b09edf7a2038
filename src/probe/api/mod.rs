//! The API server, asked with the kubelet's own credentials.

mod lifetime;
pub mod lookups;
pub mod objects;
pub mod reply;
pub mod services;
pub mod split;
mod watch;

use std::time::{Duration, Instant};

use super::{Context, Depth, Probe, Retry, Schedule};
use crate::facts::cluster::Node;
use crate::facts::layout::Endpoint;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::{Client, refusal};
pub use objects::ServerClock;
#[cfg(any(test, fuzzing))]
pub use watch::Resource;
pub use watch::{Nodes, Pods, Watch};

pub const DEADLINE: Duration = Duration::from_secs(5);
/// The server closes an idle connection after this, so one that is used less often is kept for nothing.
const SERVERS_IDLE_LIMIT: Duration = Duration::from_secs(90);

/// The cluster's API server, and this node's name there.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub endpoint: Endpoint,
    pub node: String,
}

impl Target {
    pub fn of(facts: &Facts) -> Option<Target> {
        let layout = facts.layout.known()?;
        let node = form_urlencoded::byte_serialize(layout.node.as_bytes()).collect();
        Some(Target { endpoint: layout.api.clone()?.ok()?, node })
    }

    pub fn unreadable(&self) -> ProbeError {
        reply::unreadable(&self.endpoint.url)
    }
}

/// Gets the Node. A quiet watch cannot show that the server still answers; this does.
pub struct NodeProbe {
    client: Client,
    last_run: Option<Instant>,
}

/// Besides the target, the signs of an outage that call for a run before the period is over.
#[derive(Clone, PartialEq)]
pub struct NodeInput {
    target: Target,
    pod_watch_fails: bool,
    node_watch_fails: bool,
    local_server_fails: bool,
}

impl Probe for NodeProbe {
    type Input = NodeInput;
    type Output = Option<Node>;
    const SLOT: Slot<Self::Output> = slots::API;
    const READS: SlotSet = slot_set!(LAYOUT, PODS, NODES, APISERVER);
    const SCHEDULE: Schedule = Schedule::every(120).jitter(15).retry(Retry::Backoff);
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        NodeProbe { client: Client::paced(&context.host, &context.retry_after), last_run: None }
    }

    fn input(facts: &Facts) -> Option<NodeInput> {
        Some(NodeInput {
            target: Target::of(facts)?,
            pod_watch_fails: facts.pods.is_failing(),
            node_watch_fails: facts.nodes.is_failing(),
            local_server_fails: facts.apiserver.error.is_some()
                || facts.apiserver.known().is_some_and(|reply| reply.code != 200),
        })
    }

    /// Without the watch, only this sees the Node change.
    fn schedule(&self, input: &NodeInput) -> Schedule {
        if input.node_watch_fails { Schedule::every(10).jitter(5).retry(Retry::Backoff) } else { Self::SCHEDULE }
    }

    async fn run(&mut self, NodeInput { target, .. }: &NodeInput, _: Depth) -> Result<Option<Node>, ProbeError> {
        let response = self
            .client
            .open(hyper::Method::GET, &target.endpoint, &format!("/api/v1/nodes/{}", target.node), DEADLINE)
            .await?;
        let server_clock = ServerClock::of(response.headers()).map(|clock| clock.0);
        let (code, body) = self.client.read(response, &target.endpoint, DEADLINE).await?;
        if self.last_run.replace(Instant::now()).is_some_and(|last| last.elapsed() > SERVERS_IDLE_LIMIT) {
            self.client.close();
        }
        let object: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        match code {
            200 if object["kind"] == "Node" => Ok(Some(Node { server_clock, ..objects::node(&object) })),
            200 => Err(target.unreadable()),
            // A proxy's 404 says nothing about the Node.
            404 if object["reason"] == "NotFound" => Ok(None),
            _ => Err(refusal(&target.endpoint.url, code, &body)),
        }
    }
}
