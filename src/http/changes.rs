//! `/v1/history` and `/v1/watch`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep_until};

use super::Audience;
use super::reply::{EVENT_STREAM, json, refuse, respond};
use super::routes::Caller;
use crate::monitor::Snapshot;
use crate::monitor::changes::Change;
use crate::render::ErrorCode;

/// Keeps proxies from ending a quiet stream, and finds a reader that has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
enum Since {
    Seq(u64),
    Time(Timestamp),
}

impl Since {
    fn parse(text: &str) -> Result<Since, &'static str> {
        let parsed = text.parse().map(Since::Seq).ok().or_else(|| text.parse().map(Since::Time).ok());
        parsed.ok_or("since must be a change's seq, or a time such as 2026-01-31T09:00:00Z")
    }

    fn of_query(uri: &Uri) -> Result<Option<Since>, &'static str> {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        pairs.filter(|(key, _)| key == "since").last().map(|(_, value)| Since::parse(&value)).transpose()
    }

    /// The number of the last change that the caller does not want.
    fn seq(self, snapshot: &Snapshot) -> u64 {
        match self {
            Since::Seq(seq) => seq,
            Since::Time(time) => {
                snapshot.changes.iter().find(|it| it.time >= time).map_or(snapshot.seq(), |first| first.seq - 1)
            }
        }
    }
}

/// The changes after `seq`, and whether they are all that the caller has missed.
fn after(caller: &Caller, snapshot: &Snapshot, seq: u64) -> (Vec<Change>, bool) {
    // A number from the future is that of an earlier run of the daemon.
    let is_ours = seq <= snapshot.seq();
    let mut changes: Vec<Change> = snapshot.changes.iter().filter(|it| it.seq > seq || !is_ours).cloned().collect();
    for change in changes.iter_mut().filter(|_| caller.audience() == Audience::Remote) {
        (change.summary, change.reason) = Default::default();
    }
    let is_whole = is_ours && changes.first().is_none_or(|first| first.seq == seq + 1);
    (changes, is_whole)
}

pub async fn history(State(caller): State<Caller>, uri: Uri, headers: HeaderMap) -> Response {
    let snapshot = caller.monitor.latest();
    let (changes, complete) = match Since::of_query(&uri) {
        Ok(since) => after(&caller, &snapshot, since.map_or(0, |since| since.seq(&snapshot))),
        Err(why) => return refuse(&headers, ErrorCode::BadRequest, why),
    };
    json(StatusCode::OK, &json!({"schema": 1, "run": caller.monitor.run, "complete": complete, "changes": changes}))
}

pub async fn watch(State(caller): State<Caller>, uri: Uri, headers: HeaderMap) -> Response {
    let snapshots = caller.monitor.subscribe();
    let snapshot = snapshots.borrow().clone();
    // A client that reconnects by itself sends this, with the URL that it began with.
    let resumed = headers.get("last-event-id").map(|id| Since::parse(id.to_str().unwrap_or_default()));
    let seq = match resumed.map_or_else(|| Since::of_query(&uri), |since| since.map(Some)) {
        Ok(since) => since.map_or(snapshot.seq(), |since| since.seq(&snapshot)),
        Err(why) => return refuse(&headers, ErrorCode::BadRequest, why),
    };
    let hello = json!({"schema": 1, "run": caller.monitor.run, "seq": snapshot.seq(), "ready": snapshot.report.ready && snapshot.is_current()});
    let events =
        stream::unfold(Watcher { caller, snapshots, seq }, async |mut watcher| Some((watcher.next().await?, watcher)));
    let events = stream::iter([format!("event: hello\ndata: {hello}\n\n")]).chain(events);
    respond(StatusCode::OK, EVENT_STREAM, Body::from_stream(events.map(Ok::<_, Infallible>)))
}

/// It holds no queue, only its place among the snapshot's changes. So a slow one costs nothing.
struct Watcher {
    caller: Caller,
    snapshots: Receiver<Arc<Snapshot>>,
    seq: u64,
}

impl Watcher {
    /// `None` ends the stream.
    async fn next(&mut self) -> Option<String> {
        let (keep_alive, mut is_stopping) = (Instant::now() + KEEP_ALIVE, self.caller.monitor.is_stopping.subscribe());
        loop {
            if let Some(events) = self.news() {
                return Some(events);
            }
            tokio::select! {
                changed = self.snapshots.changed() => changed.ok()?,
                () = is_stopping.wait_for(|is_stopping| *is_stopping).map(drop) => return None,
                () = sleep_until(keep_alive) => return Some(": keep-alive\n\n".to_owned()),
            }
        }
    }

    fn news(&mut self) -> Option<String> {
        let snapshot =
            Some(self.snapshots.borrow_and_update().clone()).filter(|snapshot| snapshot.seq() != self.seq)?;
        let (changes, is_whole) = after(&self.caller, &snapshot, std::mem::replace(&mut self.seq, snapshot.seq()));
        let event = |change: &Change| format!("id: {}\nevent: change\ndata: {}\n\n", change.seq, json!(change));
        let gap = (!is_whole).then(|| "event: gap\ndata: {}\n\n".to_owned());
        Some(gap.into_iter().chain(changes.iter().map(event)).collect())
    }
}
