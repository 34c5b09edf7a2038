//! Lists this node's objects of one kind, then follows their changes.

use std::collections::BTreeMap;
use std::time::Duration;

use hyper::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::lifetime::Lifetime;
use super::objects::ServerClock;
use super::reply::{IDLE_LIMIT, Objects, clock_of, too_large};
use super::split::{OBJECT_LIMIT, Splitter};
use super::{DEADLINE, Target, objects};
use crate::base::clock::Moment;
use crate::config::{Pattern, keys};
use crate::facts::cluster::{Node, Pod};
use crate::facts::starts::is_canary;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::backoff::RetryAfter;
use crate::net::http::{Client, refusal};
use crate::net::within;
use crate::probe::{Context, Next, Stream};

const LIST_DEADLINE: Duration = Duration::from_secs(15);
const HEAD_LIMIT: usize = 1024;
/// Of those that are kept.
const ITEM_LIMIT: usize = 10_000;

pub trait Resource: Send + 'static {
    type Item: Clone + PartialEq + Send + Sync;
    const SLOT: Slot<Vec<Self::Item>>;
    /// The path and selector, up to the node's name.
    const QUERY: &'static str;
    /// More of the selector, for when the whole list cannot be read.
    const FEWER: &'static str = "";

    /// `None` for an object that has no bearing on readiness. `required` holds the patterns of `pods.require`.
    fn pick(object: &Value, required: &[Pattern], clock: ServerClock) -> Option<Self::Item>;

    /// False for an object that any user could have made, which must never cost the others.
    fn is_vital(_item: &Self::Item, _required: &[Pattern]) -> bool {
        true
    }
}

pub struct Nodes;
pub struct Pods;

impl Resource for Nodes {
    type Item = Node;
    const SLOT: Slot<Vec<Node>> = slots::NODES;
    const QUERY: &'static str = "/api/v1/nodes?fieldSelector=metadata.name%3D";

    fn pick(object: &Value, _: &[Pattern], _: ServerClock) -> Option<Node> {
        Some(objects::node(object))
    }
}

impl Resource for Pods {
    type Item = Pod;
    const SLOT: Slot<Vec<Pod>> = slots::PODS;
    const QUERY: &'static str = "/api/v1/pods?fieldSelector=spec.nodeName%3D";
    /// Any user can bind any number of pods to a node, which then fail for lack of room and stay.
    const FEWER: &'static str = ",status.phase!%3DFailed,status.phase!%3DSucceeded";

    fn pick(object: &Value, required: &[Pattern], clock: ServerClock) -> Option<Pod> {
        let is_static_canary = |pod: &Pod| is_canary(&pod.namespace, &pod.name) && pod.of_chart.is_none();
        Some(objects::pod(object, clock)).filter(|pod| !is_static_canary(pod)).filter(|pod| {
            Pods::is_vital(pod, required)
                || (pod.of_chart.is_some() && !pod.has_finished())
                || (pod.node_critical && !pod.is_over())
                || pod.request.is_some()
                || pod.stop_by.is_some()
        })
    }

    fn is_vital(pod: &Pod, required: &[Pattern]) -> bool {
        pod.is_of_system() || pod.is_required(required)
    }
}

#[derive(Clone, PartialEq)]
pub struct WatchInput {
    target: Target,
    required: Vec<Pattern>,
}

pub struct Watch<R: Resource> {
    client: Client,
    retry_after: RetryAfter,
    target: Target,
    required: Vec<Pattern>,
    items: BTreeMap<String, R::Item>,
    clock: ServerClock,
    selector: &'static str,
    version: String,
    events: Option<Objects>,
    lifetime: Lifetime,
    /// When the server is about to end the open watch, as it was asked to.
    ends: Instant,
}

impl<R: Resource> Stream for Watch<R> {
    type Input = WatchInput;
    type Output = Vec<R::Item>;
    const SLOT: Slot<Self::Output> = R::SLOT;
    const READS: SlotSet = slot_set!(LAYOUT, API);
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context, WatchInput { target, required }: WatchInput) -> Self {
        Watch {
            client: Client::paced(&context.host, &context.retry_after),
            retry_after: context.retry_after.clone(),
            target,
            required,
            items: BTreeMap::new(),
            clock: ServerClock(Moment::now()),
            selector: "",
            version: String::new(),
            events: None,
            lifetime: Lifetime::default(),
            ends: Instant::now(),
        }
    }

    fn input(facts: &Facts) -> Option<WatchInput> {
        Some(WatchInput { target: Target::of(facts)?, required: facts.config.patterns(&keys::PODS_REQUIRE).to_vec() })
    }

    /// Through an outage the request for the Node is the only one, and its backoff spreads the fleet's return.
    fn is_peer_away(facts: &Facts) -> bool {
        facts.api.error.as_ref().is_some_and(|error| error.kind != ErrorKind::Throttled)
    }

    fn retry_after(&self) -> Duration {
        self.retry_after.left()
    }

    /// Version 0 lets the server answer from its cache.
    async fn read(&mut self) -> Result<(), ProbeError> {
        let (endpoint, path) = (
            self.target.endpoint.clone(),
            format!("{}{}{}&resourceVersion=0", R::QUERY, self.target.node, self.selector),
        );
        let response = self.client.open_document(&endpoint, &path, DEADLINE).await?;
        self.clock = clock_of(&response);
        let list = Objects::new(response.into_body(), Splitter::of_list());
        within(LIST_DEADLINE, &endpoint.url, self.read_list(list)).await.inspect_err(|error| {
            self.client.close();
            if matches!(error.kind, ErrorKind::Timeout | ErrorKind::Invalid) {
                self.selector = R::FEWER;
            }
        })
    }

    async fn open(&mut self) -> Result<Next, ProbeError> {
        let Target { endpoint, node } = &self.target;
        let (lifetime, version) = (self.lifetime.next().as_secs(), &self.version);
        self.ends = Instant::now() + Duration::from_secs(lifetime - 1);
        let path = format!(
            "{}{node}{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={version}",
            R::QUERY,
            self.selector
        );
        let response = self.client.open(Method::GET, endpoint, &path, DEADLINE).await?;
        if response.status() == 200 {
            self.clock = clock_of(&response);
            self.events = Some(Objects::new(response.into_body(), Splitter::of_stream()));
            return Ok(Next::Event);
        }
        self.client.close();
        match response.status().as_u16() {
            410 => Ok(Next::Expired),
            code => Err(refusal(&endpoint.url, code, b"")),
        }
    }

    async fn next(&mut self) -> Result<Next, ProbeError> {
        // Only a whole event is a sign of life, or a server that dripped bytes would hold us for ever.
        let quiet_since = Instant::now();
        let mut next = timeout(IDLE_LIMIT, self.next_event()).await.unwrap_or(Ok(Next::Ended));
        if matches!(next, Ok(Next::Ended)) {
            if Instant::now() < self.ends {
                self.lifetime.note_cut(quiet_since.elapsed());
            } else if self.lifetime.short().is_some() {
                self.events = None;
                next = self.open().await;
            }
        }
        if !matches!(next, Ok(Next::Event)) {
            self.events = None;
            self.client.close();
        }
        next
    }

    fn value(&self) -> Vec<R::Item> {
        self.items.values().cloned().collect()
    }
}

impl<R: Resource> Watch<R> {
    async fn read_list(&mut self, mut list: Objects) -> Result<(), ProbeError> {
        self.items.clear();
        while let Some(item) = list.next(&self.target.endpoint.url).await? {
            if let Some(item) = self.parse(&item)? {
                self.store(&item, true)?;
            }
        }
        self.note_version(Some(&list.list_version().ok_or_else(|| self.target.unreadable())?));
        Ok(())
    }

    async fn next_event(&mut self) -> Result<Next, ProbeError> {
        let Some(events) = &mut self.events else { return Ok(Next::Ended) };
        let Some(event) = events.next_event(&self.target.endpoint.url).await? else { return Ok(Next::Ended) };
        let Some(event) = self.parse(&event)? else { return Ok(Next::Event) };
        match event["type"].as_str() {
            Some("BOOKMARK") => {}
            Some(kind @ ("ADDED" | "MODIFIED" | "DELETED")) => self.store(&event["object"], kind != "DELETED")?,
            _ => return Ok(Next::Expired),
        }
        self.note_version(event["object"]["metadata"]["resourceVersion"].as_str());
        Ok(Next::Event)
    }

    /// `None` for a user's pod that is too large or too deep to read.
    fn parse(&mut self, bytes: &[u8]) -> Result<Option<Value>, ProbeError> {
        if let Ok(object) = serde_json::from_slice(bytes) {
            return Ok(Some(object));
        }
        // The server writes an object's name and namespace before anything that a user can fill.
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_LIMIT)]);
        let field = |name: &str| head.split_once(&format!("\"{name}\":\""))?.1.split('"').next();
        let stub =
            field("namespace").map(|namespace| json!({"metadata": {"namespace": namespace, "name": field("name")}, "status": {"phase": "Running"}}));
        match stub.filter(|stub| R::pick(stub, &self.required, self.clock).is_none()) {
            Some(stub) => self.store(&stub, false).map(|()| None),
            None if bytes.len() > OBJECT_LIMIT => Err(too_large(&self.target.endpoint.url, "an object", OBJECT_LIMIT)),
            None => Err(self.target.unreadable()),
        }
    }

    fn store(&mut self, object: &Value, exists: bool) -> Result<(), ProbeError> {
        let key = format!("{}/{}", object["metadata"]["namespace"], object["metadata"]["name"]);
        let has_room = |item: &R::Item| self.items.len() < ITEM_LIMIT / 2 || R::is_vital(item, &self.required);
        match R::pick(object, &self.required, self.clock).filter(|item| exists && has_room(item)) {
            Some(item) => self.items.insert(key, item),
            None => self.items.remove(&key),
        };
        if self.items.len() > ITEM_LIMIT {
            self.items.clear();
            let why = format!("{}: more than {ITEM_LIMIT} objects concern this node", self.target.endpoint.url);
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
