//! Writes the history to the state directory. No verdict waits for it, and what a disk refuses is tried again.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use crate::base::Redacted;
use crate::base::clock::Moment;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::Host;
use crate::monitor::history::{Happening, Line};
use crate::monitor::{Monitor, Snapshot};
use crate::probe::state::history::{Append, JOBS, RECORDING_LIMIT, SaveRecording};
use crate::report::Silenced;

const UNWRITTEN_LIMIT: usize = 256;
/// So that one write is far smaller than a file.
const BATCH: usize = 32;
const RETRY: Duration = Duration::from_secs(10);

struct Writer {
    monitor: Monitor,
    host: Host,
    unwritten: VecDeque<String>,
    /// The name and the text of the newest recording that is not saved yet.
    unsaved: Option<(String, String)>,
    seq: u64,
    has_been_ready: bool,
    silences: Vec<Silenced>,
}

pub async fn write_history(monitor: Monitor) {
    let (mut snapshots, _recording) = (monitor.subscribe(), monitor.record_failures());
    let host = monitor.host.for_caller("history", JOBS);
    let mut writer = Writer {
        monitor,
        host,
        unwritten: VecDeque::new(),
        unsaved: None,
        seq: 0,
        has_been_ready: false,
        silences: Vec::new(),
    };
    let (now, mut retry_at) = (Moment::now(), None::<Instant>);
    writer.add(now.whole_second(), Happening::Started(now.tick.since(Default::default()).as_secs()));
    while timeout(retry_at.map_or(Duration::MAX, |_| RETRY), snapshots.changed()).await.unwrap_or(Ok(())).is_ok() {
        let snapshot = snapshots.borrow_and_update().clone();
        writer.take_in(&snapshot);
        if retry_at.is_none_or(|due| Instant::now() >= due) {
            let error = writer.write().await.err();
            if let Some(error) = error.as_ref().filter(|_| retry_at.is_none()) {
                tracing::warn!("cannot write the history, and will go on trying: {error}");
            }
            retry_at = error.map(|_| Instant::now() + RETRY);
        }
    }
}

impl Writer {
    fn add(&mut self, time: Timestamp, happening: Happening) {
        self.unwritten.extend(serde_json::to_string(&Line::new(self.monitor.run, time, happening)).ok());
        self.unwritten.drain(..self.unwritten.len().saturating_sub(UNWRITTEN_LIMIT));
    }

    fn take_in(&mut self, snapshot: &Snapshot) {
        let (report, seen) = (&snapshot.report, std::mem::replace(&mut self.seq, snapshot.seq()));
        for change in snapshot.changes.iter().filter(|change| change.seq > seen) {
            self.add(change.time, Happening::Change(change.clone()));
        }
        if report.ready && !std::mem::replace(&mut self.has_been_ready, true) {
            self.add(report.time, Happening::Ready(true));
        }
        let silences: Vec<Silenced> = report.maintenance.iter().chain(&report.silences).cloned().collect();
        let earlier = std::mem::replace(&mut self.silences, silences.clone());
        let is_among =
            |all: &[Silenced], one: &Silenced| all.iter().any(|it| (&it.covers, &it.why) == (&one.covers, &one.why));
        let ended = earlier.iter().filter(|it| !is_among(&silences, it)).map(|it| format!("this has ended: {it}"));
        for note in ended.chain(silences.iter().filter(|it| !is_among(&earlier, it)).map(ToString::to_string)) {
            self.add(report.time, Happening::Note(Redacted::line(note)));
        }
        if let Some((cause, recording)) = self.monitor.take_failure() {
            let name = format!("{}-{cause}", report.time.strftime("%Y%m%dT%H%M%SZ"));
            self.unsaved = serde_json::to_string(&recording)
                .ok()
                .filter(|json| json.len() <= RECORDING_LIMIT)
                .map(|json| (name.clone(), json));
            self.add(report.time, Happening::Recording(name));
        }
    }

    async fn write(&mut self) -> Result<(), ProbeError> {
        let directory = || self.monitor.config().state_directory().to_owned();
        while !self.unwritten.is_empty() {
            let lines: Vec<String> = self.unwritten.iter().take(BATCH).cloned().collect();
            let count = lines.len();
            self.host.run(Append { directory: directory(), lines }).await?;
            self.unwritten.drain(..count);
        }
        if let Some((name, json)) = self.unsaved.clone() {
            let saved =
                self.host.run(SaveRecording { directory: directory(), name, json }).await.map_err(ProbeError::from);
            self.unsaved.take_if(|_| saved.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Invalid));
            saved?;
        }
        Ok(())
    }
}
