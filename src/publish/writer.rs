//! Writes its own conditions and annotations on its own Node, and Events.

use std::time::Duration;

use hyper::Method;
use hyper::body::Bytes;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::base::clock::{Moment, whole_second};
use crate::facts::cluster::{ANSWER_PREFIX, CHECKS_CONDITION, Condition, Node, REQUEST_PREFIX, STATUS_ANNOTATION};
use crate::facts::{Facts, ProbeError};
use crate::monitor::Monitor;
use crate::net::backoff::backoff;
use crate::net::http::{Client, Message, refusal};
use crate::probe::api::{DEADLINE, ServerClock, Target, objects};
use crate::render::{Event, NodeStatus};

/// Bounds the writes of a node that flaps.
pub const WRITE_SPACING: Duration = Duration::from_secs(10);

pub struct Writer {
    client: Client,
    /// The Node as our last write returned it.
    written: Option<Node>,
    failures: u32,
}

/// `None` too until it is known whether the node is in maintenance.
pub fn reachable_node(facts: &Facts) -> Option<(Target, Node)> {
    Target::of(facts)
        .zip(facts.node().cloned())
        .filter(|_| facts.api.error.is_none() && facts.silences.tried != Default::default())
}

/// Controllers compare a condition's dates with their own clock, and the host's may be far off.
pub fn server_now(facts: &Facts) -> Moment {
    let (now, seen) = (Moment::now(), facts.api.known().and_then(|node| node.as_ref()?.server_clock));
    Moment { wall: seen.map_or(now.wall, |seen| ServerClock(seen).now()), ..now }
}

/// `now` names the Event, so a second try makes no second one.
pub fn event_message(node: &str, event: &Event, now: Timestamp) -> Message<'static> {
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
    let body = Some(("application/json", event.to_string().into()));
    Message { method: Method::POST, path: "/api/v1/namespaces/default/events", body }
}

impl Writer {
    pub fn new(monitor: &Monitor) -> Writer {
        let client = Client::paced(&monitor.host.for_caller("publisher", Client::JOBS), &monitor.retry_after);
        Writer { client, written: None, failures: 0 }
    }

    /// The watch may not have shown our last write yet.
    pub fn newest(&mut self, seen: Node) -> Node {
        self.written.take_if(|written| written.version <= seen.version);
        self.written.clone().unwrap_or(seen)
    }

    /// Sets each condition by its type, or removes it. A strategic merge leaves the others alone.
    pub async fn patch_conditions(
        &mut self,
        target: &Target,
        conditions: &[(String, Option<Condition>)],
    ) -> Result<(), ProbeError> {
        let is_removed = conditions.iter().any(|(kind, condition)| kind == CHECKS_CONDITION && condition.is_none());
        self.patch_status(target, conditions, is_removed.then_some(Value::Null)).await
    }

    /// Sets the `NodeReadyChecks` condition and its annotation at once.
    pub async fn patch_verdict(
        &mut self,
        target: &Target,
        condition: Condition,
        status: &NodeStatus,
    ) -> Result<(), ProbeError> {
        let conditions = [(CHECKS_CONDITION.to_owned(), Some(condition))];
        self.patch_status(target, &conditions, Some(json!(status).to_string().into())).await
    }

    async fn patch_status(
        &mut self,
        target: &Target,
        conditions: &[(String, Option<Condition>)],
        annotation: Option<Value>,
    ) -> Result<(), ProbeError> {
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
        let mut patch = json!({"status": {"conditions": conditions.iter().map(item).collect::<Vec<_>>()}});
        if let Some(annotation) = annotation {
            patch["metadata"] = json!({"annotations": {STATUS_ANNOTATION: annotation}});
        }
        self.patch(target, "application/strategic-merge-patch+json", &patch).await
    }

    /// Puts an empty answer in the request's place. The server refuses that once the request is gone.
    pub async fn take_request(&mut self, target: &Target, id: &str) -> Result<(), ProbeError> {
        let path = |prefix: &str| format!("/metadata/annotations/{}{id}", prefix.replace('/', "~1"));
        let patch = json!([{"op": "remove", "path": path(REQUEST_PREFIX)}, {"op": "add", "path": path(ANSWER_PREFIX), "value": ""}]);
        self.patch(target, "application/json-patch+json", &patch).await
    }

    /// Sets each answer by its id, or removes it.
    pub async fn patch_answers(
        &mut self,
        target: &Target,
        answers: &[(String, Option<String>)],
    ) -> Result<(), ProbeError> {
        let named: Map<String, Value> =
            answers.iter().map(|(id, text)| (format!("{ANSWER_PREFIX}{id}"), json!(text))).collect();
        self.patch(target, "application/merge-patch+json", &json!({"metadata": {"annotations": named}})).await
    }

    /// The status takes annotations too, and no admission rule for the Node's spec stands in its way.
    async fn patch(&mut self, target: &Target, kind: &'static str, patch: &Value) -> Result<(), ProbeError> {
        let path = format!("/api/v1/nodes/{}/status?fieldManager=nodeready", target.node);
        let body = Some((kind, patch.to_string().into()));
        let body = self.send(target, Message { method: Method::PATCH, path: &path, body }).await?;
        self.written = Some(objects::node(&serde_json::from_slice(&body).map_err(|_| target.unreadable())?));
        Ok(())
    }

    pub async fn post_event(&mut self, target: &Target, event: &Event, now: Timestamp) -> Result<(), ProbeError> {
        self.send(target, event_message(&target.node, event, now)).await.map(drop)
    }

    /// Leaves the server alone for a while, and for longer after each failure.
    pub async fn rest_after(&mut self, outcome: Result<(), ProbeError>) {
        self.hang_up();
        if let (Err(error), 0) = (&outcome, self.failures) {
            tracing::warn!("cannot write the Node's condition, and will go on trying: {error}");
        }
        self.failures = outcome.map_or(self.failures.saturating_add(1), |()| 0);
        tokio::time::sleep(backoff(self.failures).max(WRITE_SPACING)).await;
    }

    /// Writes are minutes apart, and an idle connection from each node would only burden the server.
    pub fn hang_up(&mut self) {
        self.client.close();
    }

    async fn send(&mut self, target: &Target, message: Message<'_>) -> Result<Bytes, ProbeError> {
        let is_post = message.method == Method::POST;
        match self.client.send(&target.endpoint, message, DEADLINE).await? {
            (200..300, body) => Ok(body),
            // An earlier try got through, and its reply was lost.
            (409, body) if is_post => Ok(body),
            (code, body) => Err(refusal(&target.endpoint.url, code, &body)),
        }
    }
}
