//! The files of the history: lines of JSON, and a recording of each of the last failures.
//!
//! A write only appends, and begins a new line first, so one that is torn costs only its own entry.

use std::fs::OpenOptions;
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::{make_directory, require_safe};
use crate::base::text::{file_name, join};
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::boot_file::replace;
use crate::host::{HostFs, Job, JobKind};
use crate::render::Document;

pub const JOBS: &[JobKind] = &[
    JobKind::of::<Append>(),
    JobKind::of::<SaveRecording>(),
    JobKind::of::<ReadHistory>(),
    JobKind::of::<ReadRecording>(),
];
/// Older first.
const FILES: [&str; 2] = ["history.1.jsonl", "history.jsonl"];
const FILE_LIMIT: u64 = 256 << 10;
const RECORDINGS: &str = "failures";
const ENDING: &str = ".json.gz";
pub const RECORDING_COUNT: usize = 8;
pub const RECORDING_LIMIT: usize = 2 << 20;
const PACKED_LIMIT: usize = 512 << 10;

pub fn recording_path(directory: &str, name: &str) -> String {
    join(&join(directory, RECORDINGS), &format!("{name}{ENDING}"))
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
        let [older, path] = FILES.map(|name| join(&self.directory, name));
        let (located, text) = (fs.locate(&path), format!("\n{}\n", self.lines.join("\n")));
        let append = || {
            if located.metadata().is_ok_and(|meta| meta.len() + text.len() as u64 > FILE_LIMIT) {
                std::fs::rename(&located, fs.locate(&older))?;
            }
            let mut file =
                OpenOptions::new().append(true).create(true).custom_flags(nix::libc::O_NONBLOCK).open(&located)?;
            // It holds what any user of the host can ask the daemon for.
            file.set_permissions(PermissionsExt::from_mode(0o644))?;
            file.write_all(text.as_bytes())?;
            file.sync_data()
        };
        append().map_err(|error| ProbeError::io(&path, &error))
    }
}

#[derive(Serialize, Deserialize)]
pub struct SaveRecording {
    pub directory: String,
    pub name: String,
    /// It has yet to pass the rules for secrets, which takes too long for the daemon's one thread.
    pub json: String,
}

impl Job for SaveRecording {
    const NAME: &'static str = "save-recording";
    const NEEDS_LARGE_STACK: bool = true;
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let (directory, path) = (join(&self.directory, RECORDINGS), recording_path(&self.directory, &self.name));
        let failed = |error: std::io::Error| ProbeError::io(&path, &error);
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer
            .write_all(
                Document::json_line(serde_json::from_str(&self.json).map_err(std::io::Error::from).map_err(failed)?)
                    .as_bytes(),
            )
            .map_err(failed)?;
        let packed = packer.finish().map_err(failed)?;
        if packed.len() > PACKED_LIMIT {
            return Err(ProbeError::new(ErrorKind::Invalid, "the recording is too large to keep"));
        }
        make_directory(fs, &self.directory)?;
        make_directory(fs, &directory)?;
        replace(&fs.locate(&path), &packed, 0o600).map_err(failed)?;
        // A draft is left by a daemon that was killed. The new one stays even if the clock was set back.
        let (mut others, drafts): (Vec<String>, Vec<String>) =
            fs.list(&directory)?.into_iter().filter(|it| *it != path).partition(|it| it.ends_with(ENDING));
        others.truncate(others.len().saturating_sub(RECORDING_COUNT - 1));
        let drafts = drafts.iter().filter(|it| it.ends_with(".tmp"));
        others.iter().chain(drafts).try_for_each(|old| std::fs::remove_file(fs.locate(old))).map_err(failed)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Files {
    pub text: String,
    /// The names of the recordings that are still there.
    pub recordings: Vec<String>,
}

/// Of a state directory.
#[derive(Serialize, Deserialize)]
pub struct ReadHistory(pub String);

impl Job for ReadHistory {
    const NAME: &'static str = "read-history";
    type Output = Files;

    fn run(self, fs: &HostFs) -> Result<Files, ProbeError> {
        let mut files = Files::default();
        require_safe(fs, &self.0)?;
        for name in FILES {
            files.text.extend(if_present(fs.text(&join(&self.0, name)))?);
        }
        let paths = if_present(fs.list(&join(&self.0, RECORDINGS)))?.unwrap_or_default();
        files.recordings =
            paths.iter().filter_map(|path| file_name(path).strip_suffix(ENDING)).map(String::from).collect();
        Ok(files)
    }
}

/// By its path.
#[derive(Serialize, Deserialize)]
pub struct ReadRecording(pub String);

impl Job for ReadRecording {
    const NAME: &'static str = "read-recording";
    type Output = String;

    fn run(self, fs: &HostFs) -> Result<String, ProbeError> {
        let mut text = String::new();
        let read = GzDecoder::new(&fs.bytes(&self.0)?[..]).take(2 * RECORDING_LIMIT as u64).read_to_string(&mut text);
        read.map(|_| text).map_err(|error| ProbeError::io(&self.0, &error))
    }
}
