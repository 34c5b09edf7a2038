//! Lists every Node, and follows their changes.

use std::time::Duration;

use serde::Deserialize;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep_until, timeout};

use super::api::{Api, LIST_DEADLINE};
use crate::facts::ProbeError;
use crate::fleet::Node;
use crate::fleet::taints::{Member, Members};
use crate::net::within;
use crate::probe::api::ServerClock;
use crate::probe::api::reply::{IDLE_LIMIT, Objects, clock_of, unreadable};
use crate::probe::api::split::Splitter;

/// A server that ends each watch at once must not be asked without rest.
const WATCH_SPACING: Duration = Duration::from_secs(2);

pub struct List {
    pub members: Members,
    pub version: String,
    pub clock: ServerClock,
}

/// A Node's name, and `None` if it has been deleted.
pub type Update = (String, Option<Member>);

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Node,
}

/// It is never from a cache that lags, or the brake would miss the last leader's taints.
pub async fn list(api: &mut Api) -> Result<List, ProbeError> {
    let response = api.open("/api/v1/nodes").await?;
    let (clock, mut members) = (clock_of(&response), Members::new());
    let mut objects = Objects::new(response.into_body(), Splitter::of_list());
    let read = async {
        while let Some(json) = objects.next(api.url()).await? {
            let node: Node = api.parse(&json)?;
            members.insert(node.metadata.name.clone(), Member::of(node));
        }
        objects.list_version().ok_or_else(|| unreadable(api.url()))
    };
    let version = within(LIST_DEADLINE, api.url(), read).await?;
    Ok(List { members, version, clock })
}

/// Returns `Ok` when it takes a new list to go on.
pub async fn watch(api: &mut Api, mut version: String, updates: Sender<Update>) -> Result<(), ProbeError> {
    loop {
        let from: String = form_urlencoded::byte_serialize(version.as_bytes()).collect();
        let path = format!("/api/v1/nodes?watch=true&allowWatchBookmarks=true&resourceVersion={from}");
        let (mut events, opened) =
            (Objects::new(api.open(&path).await?.into_body(), Splitter::of_stream()), Instant::now());
        while let Some(json) = timeout(IDLE_LIMIT, events.next_event(api.url())).await.unwrap_or(Ok(None))? {
            let Ok(Event { kind, object }) = api.parse(&json) else { return Ok(()) };
            version.clone_from(&object.metadata.version);
            let update = match kind.as_str() {
                "BOOKMARK" => continue,
                "ADDED" | "MODIFIED" => (object.metadata.name.clone(), Some(Member::of(object))),
                "DELETED" => (object.metadata.name, None),
                _ => return Ok(()),
            };
            let _ = updates.send(update).await;
        }
        api.hang_up();
        sleep_until(opened + WATCH_SPACING).await;
    }
}
