//! The files of the history: lines of JSON, and recordings of failures.
//!
//! A write only appends, and begins a new line first, so one that is torn costs only its own entry.

mod entries;
mod recordings;
mod thinning;
mod writer;

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use serde::{Deserialize, Serialize};

pub use self::entries::{Happening, Line, parse};
use self::recordings::SaveRecording;
pub use self::recordings::{RECORDING_COUNT, RECORDING_SPACING, ReadRecording, parse_recording_name, recording_path};
use self::thinning::thin;
pub use self::writer::Writer;
use super::files::{lock, make_directory, remove_drafts, replace, trusted};
use crate::base::text::join;
use crate::facts::{ProbeError, if_present};
use crate::host::{HostFs, Job, JobKind};

pub const JOBS: &[JobKind] = &[
    JobKind::of::<Append>(),
    JobKind::of::<SaveRecording>(),
    JobKind::of::<ReadHistory>(),
    JobKind::of::<ReadRecording>(),
];
const OLDER: &str = "history.1.jsonl";
const NEWER: &str = "history.jsonl";
const FILE_LIMIT: usize = 256 << 10;
/// Only somebody else makes a file that large. Its end is read.
const READ_LIMIT: u64 = 4 << 20;
/// It holds what any user of the host can ask the daemon for.
const MODE: u32 = 0o644;

fn read(fs: &HostFs, path: &str) -> Result<String, ProbeError> {
    trusted(fs, path)?;
    let text = if_present(fs.tail(path, READ_LIMIT).map_err(|error| ProbeError::io(path, &error)))?;
    Ok(text.unwrap_or_default() + "\n")
}

#[derive(Serialize, Deserialize)]
pub struct Append {
    pub directory: String,
    pub lines: Vec<String>,
}

impl Job for Append {
    const NAME: &'static str = "append-history";
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        make_directory(fs, &self.directory)?;
        let (path, text) = (join(&self.directory, NEWER), format!("\n{}\n", self.lines.join("\n")));
        // The commands that change a silence write here too.
        let _lock = lock(fs, &join(&self.directory, "history.lock"))?;
        if fs.metadata(&path).is_ok_and(|meta| meta.len() + text.len() as u64 > FILE_LIMIT as u64) {
            rotate(fs, &self.directory)?;
        }
        let located = trusted(fs, &path)?;
        let append = || {
            let mut options = OpenOptions::new();
            let mut file = options.append(true).create(true).custom_flags(nix::libc::O_NONBLOCK).open(&*located)?;
            file.set_permissions(PermissionsExt::from_mode(MODE))?;
            file.write_all(text.as_bytes())?;
            file.sync_data()
        };
        append().map_err(|error| ProbeError::io(&path, &error))
    }
}

/// Merges the newer file into the older. A crash in between leaves lines in both, and they count once.
fn rotate(fs: &HostFs, directory: &str) -> Result<(), ProbeError> {
    let [older, newer] = [OLDER, NEWER].map(|name| join(directory, name));
    let text = read(fs, &older)? + &read(fs, &newer)?;
    let kept = thin(text.lines(), FILE_LIMIT).join("\n") + "\n";
    let directory = trusted(fs, directory)?;
    remove_drafts(&directory, |name| name == OLDER);
    replace(fs, &older, kept.as_bytes(), MODE)?;
    std::fs::remove_file(directory.join(NEWER)).map_err(|error| ProbeError::io(&newer, &error))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Files {
    pub text: String,
    /// The names of the recordings that are there, with those most worth keeping last.
    pub recordings: Vec<String>,
    /// What was not read, and why. One file's fault hides no other.
    pub unread: Vec<String>,
}

/// Of a state directory.
#[derive(Serialize, Deserialize)]
pub struct ReadHistory(pub String);

impl Job for ReadHistory {
    const NAME: &'static str = "read-history";
    type Output = Files;

    fn run(self, fs: &HostFs) -> Result<Files, ProbeError> {
        let mut files = Files::default();
        trusted(fs, &self.0)?;
        for path in [OLDER, NEWER].map(|name| join(&self.0, name)) {
            match read(fs, &path) {
                Ok(text) => files.text += &text,
                Err(error) => files.unread.push(error.detail),
            }
            if fs.metadata(&path).is_ok_and(|meta| meta.len() > READ_LIMIT) {
                files.unread.push(format!("{path}: all but its last {} MiB", READ_LIMIT >> 20));
            }
        }
        match recordings::names(fs, &self.0) {
            Ok(names) => files.recordings = names,
            Err(error) => files.unread.push(error.detail),
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn thousands_of_warnings_do_not_push_out_the_one_outage() {
        let host = Fixture::with(&[]);
        let change = |check: &str, from: &str, to: &str, seq: usize| {
            json!({"change": {"seq": seq, "check": check, "from": from, "to": to, "summary": "x".repeat(200)}})
                .to_string()
        };
        let append = |lines| Append { directory: "/state".into(), lines }.run(&host.fs).unwrap();
        let outage = [change("custom.0", "pass", "fail", 0), change("custom.0", "fail", "pass", 1)];
        append(outage.to_vec());
        for flap in 0..100 {
            for (from, to) in [("pass", "warn"), ("warn", "pass")] {
                append((0..32).map(|check| change(&format!("custom.{check}"), from, to, flap)).collect());
            }
        }
        let text = ReadHistory("/state".into()).run(&host.fs).unwrap().text;
        assert!(text.starts_with(&outage.join("\n")) && text.contains(&change("custom.31", "warn", "pass", 99)));
        assert!(text.len() <= 2 * FILE_LIMIT + 2, "{}", text.len());
    }
}
