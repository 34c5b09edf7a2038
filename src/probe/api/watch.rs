//! Lists this node's objects of one kind, then follows their changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Method;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{DEADLINE, Embargo, Target, objects};
use crate::config::Config;
use crate::facts::cluster::{Node, Pod, SYSTEM_NAMESPACE};
use crate::facts::{Fact, Facts, Gap, GapKind};
use crate::host::Host;
use crate::probe::http::{Client, refusal};
use crate::probe::root_cause;

const LIST_LIMIT: usize = 64 << 20;
const EVENT_LIMIT: usize = 4 << 20;
/// The server sends a bookmark about once a minute, so this much silence means a dead connection.
const IDLE_LIMIT: Duration = Duration::from_secs(90);

pub trait Resource: Send + 'static {
    type Item: Clone + Send + Sync;
    /// For the metrics.
    const NAME: &'static str;
    /// The path and selector, up to the node's name.
    const QUERY: &'static str;

    fn fact(facts: &mut Facts) -> &mut Fact<Vec<Self::Item>>;

    /// `None` for an object that has no bearing on readiness.
    fn pick(object: &Value, config: &Config) -> Option<Self::Item>;
}

pub struct Nodes;
pub struct Pods;

impl Resource for Nodes {
    type Item = Node;
    const NAME: &'static str = "node-watch";
    const QUERY: &'static str = "/api/v1/nodes?fieldSelector=metadata.name%3D";

    fn fact(facts: &mut Facts) -> &mut Fact<Vec<Node>> {
        &mut facts.nodes
    }

    fn pick(object: &Value, _: &Config) -> Option<Node> {
        Some(objects::node(object))
    }
}

impl Resource for Pods {
    type Item = Pod;
    const NAME: &'static str = "pod-watch";
    const QUERY: &'static str = "/api/v1/pods?fieldSelector=spec.nodeName%3D";

    fn fact(facts: &mut Facts) -> &mut Fact<Vec<Pod>> {
        &mut facts.pods
    }

    fn pick(object: &Value, config: &Config) -> Option<Pod> {
        Some(objects::pod(object)).filter(|pod| {
            pod.namespace == SYSTEM_NAMESPACE
                || pod.is_required(config)
                || (pod.awaits_sandbox.is_some() && !pod.is_over())
        })
    }
}

pub struct Watch<R: Resource> {
    client: Client,
    /// Says which objects matter.
    pub config: Arc<Config>,
    items: BTreeMap<String, R::Item>,
    version: String,
}

#[derive(Deserialize)]
struct List<'a> {
    metadata: Value,
    /// Parsed one at a time, since a whole list as a tree takes many times its size.
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl<R: Resource> Watch<R> {
    pub fn new(host: &Host, embargo: &Embargo) -> Self {
        Watch {
            client: Client::paced(host, embargo),
            config: Arc::default(),
            items: BTreeMap::new(),
            version: String::new(),
        }
    }

    pub fn items(&self) -> Vec<R::Item> {
        self.items.values().cloned().collect()
    }

    /// Version 0 lets the server answer from its cache.
    pub async fn list(&mut self, target: &Target) -> Result<(), Gap> {
        let path = format!("{}{}&resourceVersion=0", R::QUERY, target.node);
        let (code, body) = self.client.exchange(Method::GET, &target.endpoint, &path, DEADLINE, LIST_LIMIT).await?;
        if code != 200 {
            return Err(refusal(&target.endpoint.url, code, &body));
        }
        let list: List<'_> = serde_json::from_slice(&body).map_err(|_| target.unreadable())?;
        self.items.clear();
        for item in list.items.unwrap_or_default() {
            self.store(&serde_json::from_str(item.get()).map_err(|_| target.unreadable())?, true);
        }
        self.note_version(&list.metadata);
        Ok(())
    }

    /// Calls `changed` after each event. Returns whether the next watch may go on where this one ended.
    pub async fn follow(&mut self, target: &Target, mut changed: impl FnMut(&Self)) -> Result<bool, Gap> {
        let url = &target.endpoint.url;
        let lifetime = fastrand::u32(1800..3600);
        let path = format!(
            "{}{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={}",
            R::QUERY,
            target.node,
            self.version
        );
        let response = self.client.open(Method::GET, &target.endpoint, &path, DEADLINE).await?;
        // The connection lives until this function is done with the body, however it leaves.
        let _connection = self.client.detach();
        match response.status().as_u16() {
            200 => changed(self),
            410 => return Ok(false),
            code => return Err(refusal(url, code, b"")),
        }
        let (mut body, mut pending) = (response.into_body(), Vec::new());
        while let Ok(Some(frame)) = tokio::time::timeout(IDLE_LIMIT, body.frame()).await {
            let frame = frame.map_err(|error| root_cause(url, &error, GapKind::Closed))?;
            pending.extend(frame.into_data().unwrap_or_default());
            while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
                let event: Value = serde_json::from_slice(&pending[..end]).map_err(|_| target.unreadable())?;
                pending.drain(..=end);
                match event["type"].as_str() {
                    Some("BOOKMARK") => {}
                    Some(kind @ ("ADDED" | "MODIFIED" | "DELETED")) => self.store(&event["object"], kind != "DELETED"),
                    _ => return Ok(false),
                }
                self.note_version(&event["object"]["metadata"]);
                changed(self);
            }
            if pending.len() > EVENT_LIMIT {
                return Err(Gap::new(
                    GapKind::Invalid,
                    format!("{url}: an event is larger than {} MiB", EVENT_LIMIT >> 20),
                ));
            }
        }
        Ok(true)
    }

    fn store(&mut self, object: &Value, exists: bool) {
        let key = format!("{}/{}", object["metadata"]["namespace"], object["metadata"]["name"]);
        match R::pick(object, &self.config).filter(|_| exists) {
            Some(item) => self.items.insert(key, item),
            None => self.items.remove(&key),
        };
    }

    fn note_version(&mut self, metadata: &Value) {
        if let Some(version) = metadata["resourceVersion"].as_str() {
            self.version = form_urlencoded::byte_serialize(version.as_bytes()).collect();
        }
    }
}
