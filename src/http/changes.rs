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

use super::caller::{Audience, Caller};
use super::reply::{json, refuse, respond};
use crate::base::clock::{parse_past_time, whole_second};
use crate::base::text::one_line;
use crate::monitor::Snapshot;
use crate::render::ErrorCode;
use crate::report::changes::Change;

/// Keeps proxies from ending a quiet stream, and finds a reader that has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
enum Since {
    /// A change's number, and the run of the daemon that gave it, if the caller has said.
    Change(u64, Option<u32>),
    Time(Timestamp),
}

/// Where a caller is among the changes of this run.
#[derive(Clone, Copy)]
struct Cursor {
    /// The number of the last change that it does not want.
    seq: u64,
    /// It may have missed changes that the daemon does not have.
    has_gap: bool,
}

impl Since {
    fn parse(text: &str) -> Result<Since, String> {
        let id = || {
            let (seq, run) = text.split_once('@')?;
            Some(Since::Change(seq.parse().ok()?, Some(run.parse().ok()?)))
        };
        if let Some(change) = text.parse().ok().map(|seq| Since::Change(seq, None)).or_else(id) {
            return Ok(change);
        }
        // In a query, the plus of `T09:00:00+01:00` arrives as a space.
        let is_offset =
            |(time, offset): (&str, &str)| time.contains(':') && offset.chars().all(|c| c == ':' || c.is_ascii_digit());
        let text = if text.split_once(' ').is_some_and(is_offset) { text.replace(' ', "+") } else { text.to_owned() };
        let time = parse_past_time(&one_line(&text), Timestamp::now());
        time.map(Since::Time).map_err(|why| format!("since must be a change's seq, an event's id or a time: {why}"))
    }

    fn of_query(uri: &Uri) -> Result<Option<Since>, String> {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        pairs.filter(|(key, _)| key == "since").last().map(|(_, value)| Since::parse(&value)).transpose()
    }

    fn cursor(self, snapshot: &Snapshot, own_run: u32) -> Cursor {
        match self {
            // A number from the future is that of an earlier run too.
            Since::Change(seq, run) if seq > snapshot.seq() || run.is_some_and(|run| run != own_run) => {
                Cursor { seq: 0, has_gap: true }
            }
            Since::Change(seq, _) => Cursor { seq, has_gap: false },
            Since::Time(time) => {
                let last_unwanted = snapshot.changes.iter().take_while(|it| it.time < whole_second(time)).last();
                Cursor { seq: last_unwanted.map_or(0, |it| it.seq), has_gap: time < snapshot.began }
            }
        }
    }
}

/// The changes after `cursor`, and whether they are all that the caller has missed.
fn after(caller: &Caller, snapshot: &Snapshot, cursor: Cursor) -> (Vec<Change>, bool) {
    let mut changes: Vec<Change> = snapshot.changes.iter().filter(|it| it.seq > cursor.seq).cloned().collect();
    for change in changes.iter_mut().filter(|_| caller.audience() == Audience::Remote) {
        (change.summary, change.reason) = Default::default();
    }
    let is_whole = !cursor.has_gap && changes.first().is_none_or(|first| first.seq == cursor.seq + 1);
    (changes, is_whole)
}

pub async fn history(State(caller): State<Caller>, uri: Uri, headers: HeaderMap) -> Response {
    let (snapshot, run) = (caller.monitor.latest(), caller.monitor.run);
    let (changes, complete) = match Since::of_query(&uri) {
        Ok(since) => after(&caller, &snapshot, since.unwrap_or(Since::Change(0, None)).cursor(&snapshot, run)),
        Err(why) => return refuse(&headers, ErrorCode::BadRequest, &why),
    };
    json(StatusCode::OK, &json!({"schema": 1, "run": run, "complete": complete, "changes": changes}))
}

pub async fn watch(State(caller): State<Caller>, uri: Uri, headers: HeaderMap) -> Response {
    let (snapshots, run) = (caller.monitor.subscribe(), caller.monitor.run);
    let snapshot = snapshots.borrow().clone();
    // A client that reconnects by itself sends this, with the URL that it began with.
    let resumed = headers.get("last-event-id").map(|id| Since::parse(id.to_str().unwrap_or_default()));
    let names_no_run = matches!(resumed, Some(Ok(Since::Change(_, None))));
    let mut cursor = match resumed.map_or_else(|| Since::of_query(&uri), |since| since.map(Some)) {
        Ok(since) => since.unwrap_or(Since::Change(snapshot.seq(), None)).cursor(&snapshot, run),
        Err(why) => return refuse(&headers, ErrorCode::BadRequest, &why),
    };
    cursor.has_gap |= names_no_run;
    let hello = json!({"schema": 1, "run": run, "seq": snapshot.seq(), "ready": snapshot.report.ready && snapshot.is_current()});
    let events = stream::unfold(Watcher { caller, snapshots, cursor }, async |mut watcher| {
        Some((watcher.next().await?, watcher))
    });
    let events = stream::iter([format!("event: hello\ndata: {hello}\n\n")]).chain(events);
    respond(StatusCode::OK, "text/event-stream", Body::from_stream(events.map(Ok::<_, Infallible>)))
}

/// It holds no queue, only its cursor among the snapshot's changes. So a slow one costs nothing.
struct Watcher {
    caller: Caller,
    snapshots: Receiver<Arc<Snapshot>>,
    cursor: Cursor,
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
        let (snapshot, run) = (self.snapshots.borrow_and_update().clone(), self.caller.monitor.run);
        let cursor = std::mem::replace(&mut self.cursor, Cursor { seq: snapshot.seq(), has_gap: false });
        if cursor.seq == snapshot.seq() && !cursor.has_gap {
            return None;
        }
        let (changes, is_whole) = after(&self.caller, &snapshot, cursor);
        let event = |change: &Change| format!("id: {}@{run}\nevent: change\ndata: {}\n\n", change.seq, json!(change));
        let gap = (!is_whole).then(|| "event: gap\ndata: {}\n\n".to_owned());
        Some(gap.into_iter().chain(changes.iter().map(event)).collect())
    }
}
