//! The only writes that nodeready makes to the cluster: its own conditions on its own Node, and Events about them.

use hyper::Method;
use hyper::body::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::base::clock::whole_second;
use crate::facts::ProbeError;
use crate::facts::cluster::{Condition, Node};
use crate::host::Host;
use crate::net::backoff::RetryAfter;
use crate::net::http::{Client, Payload, refusal};
use crate::probe::api::{DEADLINE, Target, objects};
use crate::render::Event;

pub struct Writer(Client);

impl Writer {
    pub fn new(host: &Host, retry_after: &RetryAfter) -> Writer {
        Writer(Client::paced(&host.for_caller("publisher", Client::JOBS), retry_after))
    }

    /// Sets each condition by its type, or removes it. A strategic merge leaves the others alone. Returns the Node as it is then.
    pub async fn patch_conditions(
        &mut self,
        target: &Target,
        conditions: &[(String, Option<Condition>)],
    ) -> Result<Node, ProbeError> {
        let item = |(kind, condition): &(String, Option<Condition>)| match condition {
            Some(condition) => json!({
                "type": kind,
                "status": condition.status,
                "reason": condition.reason,
                "message": condition.message,
                "lastHeartbeatTime": condition.heartbeat,
                "lastTransitionTime": condition.since,
            }),
            None => json!({"type": kind, "$patch": "delete"}),
        };
        let patch = json!({"status": {"conditions": conditions.iter().map(item).collect::<Vec<_>>()}});
        let path = format!("/api/v1/nodes/{}/status?fieldManager=nodeready", target.node);
        let body = self.send(Method::PATCH, target, &path, "application/strategic-merge-patch+json", &patch).await?;
        serde_json::from_slice(&body).map(|object| objects::node(&object)).map_err(|_| target.unreadable())
    }

    pub async fn post_event(&mut self, target: &Target, event: &Event, now: Timestamp) -> Result<(), ProbeError> {
        let node = &target.node;
        let event = json!({
            "metadata": {"name": format!("{}.{:x}", &node[..node.floor_char_boundary(230)], now.as_nanosecond())},
            // The kubelet gives the name for a uid too, and `kubectl describe node` looks for that.
            "involvedObject": {"kind": "Node", "name": node, "uid": node},
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "nodeready", "host": node},
            "firstTimestamp": whole_second(now),
            "lastTimestamp": whole_second(now),
            "count": 1,
        });
        self.send(Method::POST, target, "/api/v1/namespaces/default/events", "application/json", &event).await.map(drop)
    }

    /// Writes are minutes apart, and an idle connection from each node would only burden the server.
    pub fn hang_up(&mut self) {
        self.0.close();
    }

    async fn send(
        &mut self,
        method: Method,
        target: &Target,
        path: &str,
        kind: &'static str,
        body: &Value,
    ) -> Result<Bytes, ProbeError> {
        let payload = Payload { kind, bytes: body.to_string().into() };
        match self.0.send(method.clone(), &target.endpoint, path, payload, DEADLINE).await? {
            (200..300, body) => Ok(body),
            // An earlier try got through, and its reply was lost.
            (409, body) if method == Method::POST => Ok(body),
            (code, body) => Err(refusal(&target.endpoint.url, code, &body)),
        }
    }
}
