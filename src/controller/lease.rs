//! Lets one copy lead at a time, since two could each fill the brake. No two copies compare their clocks.

use std::time::Duration;

use hyper::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{Api, patch};
use crate::facts::ProbeError;
use crate::net::http::Message;

/// Another copy takes a Lease that it has seen unchanged for this long.
const DURATION: Duration = Duration::from_secs(30);
/// So a leader stops well before.
const LEADS_FOR: Duration = Duration::from_secs(20);
const SPACING: Duration = Duration::from_secs(5);

pub struct Lease {
    api: Api,
    path: String,
    identity: String,
    /// Its version, as our last write left it.
    held: Option<Value>,
    /// When that write began.
    renewed: Instant,
    /// Its spec, and since when it has been so.
    seen: (Value, Instant),
    is_failing: bool,
}

impl Lease {
    /// `name` is `namespace/name`.
    pub fn new(api: Api, name: &str, identity: String) -> Lease {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}", name.replace('/', "/leases/"));
        let now = Instant::now();
        Lease { api, path, identity, held: None, renewed: now, seen: (Value::Null, now), is_failing: false }
    }

    pub async fn acquire(&mut self) {
        while !self.claim().await {
            sleep(SPACING).await;
        }
    }

    /// Returns once it may be another's.
    pub async fn keep(&mut self) {
        loop {
            let deadline = self.renewed + LEADS_FOR;
            let renew = async {
                sleep(SPACING).await;
                self.acquire().await;
            };
            if timeout_at(deadline, renew).await.is_err() {
                return;
            }
        }
    }

    /// Spares the next copy its wait.
    pub async fn release(&mut self) {
        if let Some(version) = self.held.take() {
            let _ = self.write(version, json!({"holderIdentity": null})).await;
        }
    }

    async fn claim(&mut self) -> bool {
        let outcome = self.try_claim().await;
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::warn!("cannot hold the Lease, and will go on trying: {error}");
        }
        self.is_failing = outcome.is_err();
        outcome == Ok(true)
    }

    async fn try_claim(&mut self) -> Result<bool, ProbeError> {
        let version = match self.held.take() {
            Some(version) => Some(version),
            None => self.version_if_free().await?,
        };
        let Some(version) = version else { return Ok(false) };
        let (began, now) = (Instant::now(), format!("{:.6}", Timestamp::now()));
        let spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        self.held = Some(self.write(version, spec).await?["metadata"]["resourceVersion"].take());
        self.renewed = began;
        Ok(true)
    }

    async fn version_if_free(&mut self) -> Result<Option<Value>, ProbeError> {
        let mut lease: Value = self.api.object(Message { method: Method::GET, path: &self.path, body: None }).await?;
        if self.seen.0 != lease["spec"] {
            self.seen = (lease["spec"].clone(), Instant::now());
        }
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let is_free = holder.is_empty() || holder == self.identity || self.seen.1.elapsed() >= DURATION;
        Ok(is_free.then(|| lease["metadata"]["resourceVersion"].take()))
    }

    async fn write(&mut self, version: Value, spec: Value) -> Result<Value, ProbeError> {
        self.api.object(patch(&self.path, &json!({"metadata": {"resourceVersion": version}, "spec": spec}))).await
    }
}
