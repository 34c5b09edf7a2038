//! Reads a list or a watch, one object at a time.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Buf, Bytes, Incoming};
use serde::Deserialize;

use super::objects::ServerClock;
use super::split::{OBJECT_LIMIT, Splitter};
use crate::base::clock::Moment;
use crate::facts::{ErrorKind, ProbeError};
use crate::net::root_cause;

const LIST_LIMIT: usize = 256 << 20;
/// The server sends a bookmark about once a minute, so this much silence means a dead connection.
pub const IDLE_LIMIT: Duration = Duration::from_secs(90);

/// The objects of a reply, as they arrive.
pub struct Objects {
    body: Incoming,
    splitter: Splitter,
    unread: Bytes,
    size: usize,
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

impl Objects {
    pub fn new(body: Incoming, splitter: Splitter) -> Objects {
        Objects { body, splitter, unread: Bytes::new(), size: 0 }
    }

    /// Once a list has ended.
    pub fn list_version(&self) -> Option<String> {
        serde_json::from_slice(self.splitter.rest()).ok().map(|list: List| list.metadata.version)
    }

    /// The next event of a watch, which has no limit on its whole size.
    pub async fn next_event(&mut self, url: &str) -> Result<Option<Vec<u8>>, ProbeError> {
        self.size = 0;
        match self.next(url).await {
            _ if !self.splitter.rest().is_empty() => Err(unreadable(url)),
            // A proxy may end a watch with a reset, which loses no more than a clean end.
            Err(ProbeError { kind: ErrorKind::Closed, .. }) => Ok(None),
            outcome => outcome,
        }
    }

    pub async fn next(&mut self, url: &str) -> Result<Option<Vec<u8>>, ProbeError> {
        loop {
            let mut rest = &self.unread[..];
            let object = self.splitter.next(&mut rest).map_err(|_| too_large(url, "an object", OBJECT_LIMIT))?;
            self.unread.advance(self.unread.len() - rest.len());
            if object.is_some() {
                return Ok(object);
            }
            // A long list must not keep callers waiting.
            tokio::task::yield_now().await;
            let frame = self.body.frame().await.transpose();
            let Some(frame) = frame.map_err(|error| root_cause(url, &error, ErrorKind::Closed))? else {
                return Ok(None);
            };
            self.unread = frame.into_data().unwrap_or_default();
            self.size += self.unread.len();
            if self.size > LIST_LIMIT {
                return Err(too_large(url, "the list", LIST_LIMIT));
            }
        }
    }
}

pub fn clock_of(response: &hyper::Response<Incoming>) -> ServerClock {
    ServerClock::of(response.headers()).unwrap_or_else(|| ServerClock(Moment::now()))
}

pub fn too_large(url: &str, what: &str, limit: usize) -> ProbeError {
    ProbeError::new(ErrorKind::Invalid, format!("{url}: {what} is larger than {} MiB", limit >> 20))
}

pub fn unreadable(url: &str) -> ProbeError {
    ProbeError::new(ErrorKind::Invalid, format!("{url}: the reply is not a Kubernetes object"))
}
