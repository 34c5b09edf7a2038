//! Writes the history to the state directory. No verdict waits for it, and what a disk refuses is tried again.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::base::clock::Moment;
use crate::facts::silence::Silence;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::Host;
use crate::monitor::{Monitor, Snapshot};
use crate::report::Silenced;
use crate::store::history::{Append, Happening, JOBS, Line, RECORDING_LIMIT, SaveRecording, recording_name, thin};

/// In bytes. Past it, they are thinned to half.
const UNWRITTEN_LIMIT: usize = 128 << 10;
/// So that one write is far smaller than a file.
const BATCH: usize = 32;
const RETRY: Duration = Duration::from_secs(10);

struct Writer {
    monitor: Monitor,
    host: Host,
    unwritten: Vec<String>,
    /// Oldest first, and `RECORDING_LIMIT` in all.
    unsaved: VecDeque<SaveRecording>,
    seq: u64,
    has_been_ready: bool,
    /// Those in force, each as it was shown when it began.
    silences: Vec<(Silence, Silenced)>,
}

/// Returns after a last write when the daemon stops.
pub async fn write_history(monitor: Monitor) {
    let (mut snapshots, mut stop, _recording) =
        (monitor.subscribe(), monitor.is_stopping.subscribe(), monitor.record_failures());
    let host = monitor.host.for_caller("history", JOBS);
    let mut writer = Writer {
        monitor,
        host,
        unwritten: Vec::new(),
        unsaved: VecDeque::new(),
        seq: 0,
        has_been_ready: false,
        silences: Vec::new(),
    };
    let (now, mut retry_at, mut is_last) = (Moment::now(), None::<Instant>, false);
    writer.add(now.whole_second(), Happening::Started(now.tick.since(Default::default()).as_secs()));
    while !is_last {
        is_last = tokio::select! {
            () = stop.wait_for(|is_stopping| *is_stopping).map(drop) => true,
            changed = snapshots.changed() => changed.is_err(),
            () = sleep(RETRY), if retry_at.is_some() => false,
        };
        let snapshot = snapshots.borrow_and_update().clone();
        writer.take_in(&snapshot);
        if is_last || retry_at.is_none_or(|due| Instant::now() >= due) {
            let error = writer.write_lines().await.and(writer.save_recordings().await).err();
            match &error {
                Some(error) if is_last => tracing::warn!("the end of the history is lost: {error}"),
                Some(error) if retry_at.is_none() => {
                    tracing::warn!("cannot write the history, and will go on trying: {error}")
                }
                _ => {}
            }
            retry_at = error.map(|_| Instant::now() + RETRY);
        }
    }
}

impl Writer {
    fn directory(&self) -> String {
        self.monitor.config().state_directory().to_owned()
    }

    fn add(&mut self, time: Timestamp, happening: Happening) {
        self.unwritten.extend(Line::new(self.monitor.run, time, happening).stored());
        if self.unwritten.iter().map(String::len).sum::<usize>() > UNWRITTEN_LIMIT {
            let kept = thin(self.unwritten.iter().map(String::as_str), UNWRITTEN_LIMIT / 2);
            self.unwritten = kept.into_iter().map(String::from).collect();
        }
    }

    fn take_in(&mut self, snapshot: &Snapshot) {
        let (report, seen) = (&snapshot.report, std::mem::replace(&mut self.seq, snapshot.seq()));
        self.take_silences(report.time);
        for change in snapshot.changes.iter().filter(|change| change.seq > seen) {
            self.add(change.time, Happening::Change(change.clone()));
        }
        if report.ready && !std::mem::replace(&mut self.has_been_ready, true) {
            self.add(report.time, Happening::Ready(true));
        }
        self.take_failure(report.time);
    }

    fn take_silences(&mut self, time: Timestamp) {
        let Some(known) = self.monitor.with_facts(|facts| facts.silences.known().cloned()) else { return };
        let now = Moment::now();
        let is_over = |(silence, _): &mut (Silence, Silenced)| !known.contains(silence) || silence.end(now).is_none();
        for (_, ended) in self.silences.extract_if(.., is_over).collect::<Vec<_>>() {
            self.add(time, Happening::Unsilenced(ended));
        }
        for silence in known {
            if !self.silences.iter().any(|(it, _)| *it == silence)
                && let Some(shown) = Silenced::in_force(std::slice::from_ref(&silence), now).pop()
            {
                self.add(time, Happening::Silenced(shown.clone()));
                self.silences.push((silence, shown));
            }
        }
    }

    /// With no room for all, the earlier ones stay: the first fault is the likelier root cause.
    fn take_failure(&mut self, time: Timestamp) {
        let Some((causes, recording)) = self.monitor.take_failure() else { return };
        let name = recording_name(time, causes.split('/').next().unwrap_or_default());
        let held: usize = self.unsaved.iter().map(|it| it.json.len()).sum();
        match serde_json::to_string(&recording) {
            Ok(json) if held + json.len() <= RECORDING_LIMIT => {
                self.add(time, Happening::Recording(name.clone()));
                self.unsaved.push_back(SaveRecording { directory: self.directory(), name, causes, json });
            }
            _ => tracing::warn!("there is no room for a recording of {causes}"),
        }
    }

    async fn write_lines(&mut self) -> Result<(), ProbeError> {
        while let Some(lines) = self.unwritten.chunks(BATCH).next().map(<[String]>::to_vec) {
            let count = lines.len();
            self.host.run(Append { directory: self.directory(), lines }).await?;
            self.unwritten.drain(..count);
        }
        Ok(())
    }

    async fn save_recordings(&mut self) -> Result<(), ProbeError> {
        while let Some(oldest) = self.unsaved.front() {
            let job = SaveRecording { directory: self.directory(), ..oldest.clone() };
            let saved = self.host.run(job).await.map_err(ProbeError::from);
            self.unsaved.pop_front_if(|_| saved.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Invalid));
            saved?;
        }
        Ok(())
    }
}
