//! Lists this node's objects of one kind, then follows their changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Method;
use hyper::body::{Bytes, Incoming};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::split::{OBJECT_LIMIT, Splitter};
use super::{DEADLINE, Target, objects};
use crate::config::Config;
use crate::facts::cluster::{Node, Pod, SYSTEM_NAMESPACE};
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};
use crate::host::Host;
use crate::net::backoff::RetryAfter;
use crate::net::http::{Client, refusal};
use crate::net::{root_cause, within};

const LIST_LIMIT: usize = 256 << 20;
const LIST_DEADLINE: Duration = Duration::from_secs(15);
/// Of those that are kept.
const ITEM_LIMIT: usize = 10_000;
/// The server sends a bookmark about once a minute, so this much silence means a dead connection.
const IDLE_LIMIT: Duration = Duration::from_secs(90);

pub trait Resource: Send + 'static {
    type Item: Clone + PartialEq + Send + Sync;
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
    pub retry_after: RetryAfter,
    /// Otherwise the first list is all that is wanted.
    pub follows: bool,
    /// Says which objects matter.
    pub config: Arc<Config>,
    items: BTreeMap<String, R::Item>,
    version: String,
}

/// A list without its items.
#[derive(Deserialize)]
struct List {
    metadata: ListMetadata,
}

#[derive(Deserialize)]
struct ListMetadata {
    #[serde(rename = "resourceVersion")]
    version: String,
}

impl<R: Resource> Watch<R> {
    pub fn new(host: &Host, retry_after: &RetryAfter, follows: bool) -> Self {
        Watch {
            client: Client::paced(host, retry_after),
            retry_after: retry_after.clone(),
            follows,
            config: Arc::default(),
            items: BTreeMap::new(),
            version: String::new(),
        }
    }

    pub fn items(&self) -> Vec<R::Item> {
        self.items.values().cloned().collect()
    }

    /// Version 0 lets the server answer from its cache.
    pub async fn list(&mut self, target: &Target) -> Result<(), ProbeError> {
        let path = format!("{}{}&resourceVersion=0", R::QUERY, target.node);
        let response = self.client.open(Method::GET, &target.endpoint, &path, DEADLINE).await?;
        if response.status() != 200 {
            let (code, body) = self.client.read(response, &target.endpoint, DEADLINE).await?;
            return Err(refusal(&target.endpoint.url, code, &body));
        }
        let outcome = within(LIST_DEADLINE, &target.endpoint.url, self.read_list(target, response.into_body())).await;
        outcome.inspect_err(|_| self.client.close())
    }

    async fn read_list(&mut self, target: &Target, mut body: Incoming) -> Result<(), ProbeError> {
        let (mut splitter, mut size) = (Splitter::of_list(), 0);
        self.items.clear();
        while let Some(bytes) = next_bytes(target, &mut body).await? {
            size += bytes.len();
            if size > LIST_LIMIT {
                return Err(too_large(target, "the list", LIST_LIMIT));
            }
            let mut bytes = &bytes[..];
            while let Some(item) = next_object(target, &mut splitter, &mut bytes)? {
                self.store(target, &item, true)?;
            }
        }
        let list: List = serde_json::from_slice(splitter.rest()).map_err(|_| target.unreadable())?;
        self.note_version(Some(&list.metadata.version));
        Ok(())
    }

    /// Calls `changed` after each event. Returns whether the next watch may go on where this one ended.
    pub async fn follow(&mut self, target: &Target, mut changed: impl FnMut(&Self)) -> Result<bool, ProbeError> {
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
        let (mut body, mut splitter) = (response.into_body(), Splitter::of_stream());
        // Only a whole event is a sign of life, or a server that dripped bytes would hold us for ever.
        let mut deadline = Instant::now() + IDLE_LIMIT;
        while let Some(bytes) = timeout_at(deadline, next_bytes(target, &mut body)).await.unwrap_or(Ok(None))? {
            let mut bytes = &bytes[..];
            while let Some(event) = next_object(target, &mut splitter, &mut bytes)? {
                match event["type"].as_str() {
                    Some("BOOKMARK") => {}
                    Some(kind @ ("ADDED" | "MODIFIED" | "DELETED")) => {
                        self.store(target, &event["object"], kind != "DELETED")?
                    }
                    _ => return Ok(false),
                }
                self.note_version(event["object"]["metadata"]["resourceVersion"].as_str());
                deadline = Instant::now() + IDLE_LIMIT;
                changed(self);
            }
            if !splitter.rest().is_empty() {
                return Err(target.unreadable());
            }
        }
        Ok(true)
    }

    fn store(&mut self, target: &Target, object: &Value, exists: bool) -> Result<(), ProbeError> {
        let key = format!("{}/{}", object["metadata"]["namespace"], object["metadata"]["name"]);
        match R::pick(object, &self.config).filter(|_| exists) {
            Some(item) => self.items.insert(key, item),
            None => self.items.remove(&key),
        };
        if self.items.len() > ITEM_LIMIT {
            self.items.clear();
            let why = format!("{}: more than {ITEM_LIMIT} objects concern this node", target.endpoint.url);
            return Err(ProbeError::new(ErrorKind::Invalid, why));
        }
        Ok(())
    }

    fn note_version(&mut self, version: Option<&str>) {
        if let Some(version) = version {
            self.version = form_urlencoded::byte_serialize(version.as_bytes()).collect();
        }
    }
}

async fn next_bytes(target: &Target, body: &mut Incoming) -> Result<Option<Bytes>, ProbeError> {
    // A long list must not keep callers waiting.
    tokio::task::yield_now().await;
    let frame =
        body.frame().await.transpose().map_err(|error| root_cause(&target.endpoint.url, &error, ErrorKind::Closed))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn next_object(target: &Target, splitter: &mut Splitter, bytes: &mut &[u8]) -> Result<Option<Value>, ProbeError> {
    let object = splitter.next(bytes).map_err(|_| too_large(target, "an object", OBJECT_LIMIT))?;
    object.map(|object| serde_json::from_slice(&object).map_err(|_| target.unreadable())).transpose()
}

fn too_large(target: &Target, what: &str, limit: usize) -> ProbeError {
    ProbeError::new(ErrorKind::Invalid, format!("{}: {what} is larger than {} MiB", target.endpoint.url, limit >> 20))
}
