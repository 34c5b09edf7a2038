//! What is still to be written to the history, since a disk may refuse it for a while.

use std::collections::VecDeque;

use jiff::Timestamp;

use super::entries::{Happening, Line};
use super::recordings::{RECORDING_LIMIT, SaveRecording, recording_name};
use super::thinning::thin;
use super::{Append, JOBS};
use crate::base::clock::Moment;
use crate::facts::silence::Silence;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::Host;
use crate::report::{Recording, Silenced};

/// In bytes. Past it, they are thinned to half.
const UNWRITTEN_LIMIT: usize = 128 << 10;
/// So that one write is far smaller than a file.
const BATCH: usize = 32;

pub struct Writer {
    host: Host,
    /// The run of the daemon.
    run: u32,
    unwritten: Vec<String>,
    /// Oldest first, and `RECORDING_LIMIT` in all.
    unsaved: VecDeque<SaveRecording>,
    /// Those in force, each as it was shown when it began.
    silences: Vec<(Silence, Silenced)>,
}

impl Writer {
    pub fn new(host: &Host, run: u32) -> Writer {
        let host = host.for_caller("history", JOBS);
        Writer { host, run, unwritten: Vec::new(), unsaved: VecDeque::new(), silences: Vec::new() }
    }

    pub fn add(&mut self, time: Timestamp, happening: Happening) {
        self.unwritten.extend(Line::new(self.run, time, happening).stored());
        if self.unwritten.iter().map(String::len).sum::<usize>() > UNWRITTEN_LIMIT {
            let kept = thin(self.unwritten.iter().map(String::as_str), UNWRITTEN_LIMIT / 2);
            self.unwritten = kept.into_iter().map(String::from).collect();
        }
    }

    /// Adds those that have begun or ended since the last call.
    pub fn add_silences(&mut self, known: Vec<Silence>) {
        let now = Moment::now();
        let is_over = |(silence, _): &mut (Silence, Silenced)| !known.contains(silence) || silence.end(now).is_none();
        for (_, ended) in self.silences.extract_if(.., is_over).collect::<Vec<_>>() {
            self.add(now.whole_second(), Happening::Unsilenced(ended));
        }
        for silence in known {
            if !self.silences.iter().any(|(it, _)| *it == silence)
                && let Some(shown) = Silenced::in_force(std::slice::from_ref(&silence), now).pop()
            {
                self.add(now.whole_second(), Happening::Silenced(shown.clone()));
                self.silences.push((silence, shown));
            }
        }
    }

    /// With no room for all, the earlier ones stay: the first fault is the likelier root cause.
    pub fn add_recording(&mut self, time: Timestamp, causes: String, recording: &Recording) {
        let name = recording_name(time, causes.split('/').next().unwrap_or_default());
        let held: usize = self.unsaved.iter().map(|it| it.json.len()).sum();
        match serde_json::to_string(recording) {
            Ok(json) if held + json.len() <= RECORDING_LIMIT => {
                self.add(time, Happening::Recording(name.clone()));
                self.unsaved.push_back(SaveRecording { directory: String::new(), name, causes, json });
            }
            _ => tracing::warn!("there is no room for a recording of {causes}"),
        }
    }

    pub async fn flush(&mut self, directory: &str) -> Result<(), ProbeError> {
        self.write_lines(directory).await.and(self.save_recordings(directory).await)
    }

    async fn write_lines(&mut self, directory: &str) -> Result<(), ProbeError> {
        while let Some(lines) = self.unwritten.chunks(BATCH).next().map(<[String]>::to_vec) {
            let count = lines.len();
            self.host.run(Append { directory: directory.to_owned(), lines }).await?;
            self.unwritten.drain(..count);
        }
        Ok(())
    }

    async fn save_recordings(&mut self, directory: &str) -> Result<(), ProbeError> {
        while let Some(oldest) = self.unsaved.front() {
            let job = SaveRecording { directory: directory.to_owned(), ..oldest.clone() };
            let saved = self.host.run(job).await.map_err(ProbeError::from);
            self.unsaved.pop_front_if(|_| saved.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Invalid));
            saved?;
        }
        Ok(())
    }
}
