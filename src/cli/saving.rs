//! How a command saves a recording or a bundle.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path};

use crate::console::{Channel, bundle, complain};
use crate::host::read_regular_file;
use crate::render::Document;
use crate::report::Recording;
use crate::store::replace_file;

/// No recording or bundle is larger.
const REPLACE_LIMIT: u64 = 64 << 20;

impl Channel {
    /// For a command that writes data to `file`, which must not mix with them.
    pub fn beside(file: Option<&Path>) -> Channel {
        if file.is_some_and(is_stdout) { Channel::Stderr } else { Channel::Stdout }
    }
}

/// What is past the limits of `check --from` is still worth keeping, but its writer has to know.
pub fn recording_of(recording: &Recording) -> Document {
    let document = Document::json(recording);
    if let Err(why) = Recording::parse(document.as_bytes()) {
        complain(&format!("check --from will refuse it, since {why}"));
    }
    document
}

/// What a command saves. It replaces only an earlier one of its kind.
#[derive(Clone, Copy)]
pub enum Saved {
    Recording,
    Bundle,
}

impl Saved {
    /// It is asked before the work too, so that none is wasted.
    pub fn may_go_to(self, path: &Path) -> Result<(), String> {
        let is_free = match path.symlink_metadata() {
            _ if is_stdout(path) || is_stream(path) => true,
            Ok(meta) => meta.is_file() && (meta.len() == 0 || self.is_in(path)),
            // The write says what is wrong.
            Err(_) => true,
        };
        let kind = match self {
            Saved::Recording => "recording",
            Saved::Bundle => "bundle",
        };
        is_free.then_some(()).ok_or_else(|| {
            format!("cannot write {}: it exists, and is no {kind}. Give another name, or remove it", path.display())
        })
    }

    fn is_in(self, path: &Path) -> bool {
        read_regular_file(path, REPLACE_LIMIT).is_ok_and(|bytes| match self {
            Saved::Recording => Recording::is_one(&bytes),
            Saved::Bundle => bundle::is_bundle(&bytes),
        })
    }
}

/// Such as `/dev/null` or `/dev/fd/3`, and never a disk. Anywhere else, a link or pipe may be another user's trap.
fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev")
        && !path.starts_with("/dev/shm")
        && !path.components().any(|step| step == Component::ParentDir)
        && path.symlink_metadata().is_ok_and(|meta| !meta.is_file())
        && path.metadata().is_ok_and(|meta| !meta.file_type().is_block_device())
}

fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Only the owner may read it. A failed write leaves an older file as it was.
pub fn save(path: &Path, kind: Saved, content: &[u8]) -> Result<(), String> {
    kind.may_go_to(path)?;
    let saved = if is_stdout(path) {
        io::stdout().write_all(content).and_then(|()| io::stdout().flush())
    } else if is_stream(path) {
        OpenOptions::new().write(true).open(path).and_then(|mut stream| stream.write_all(content))
    } else {
        replace_file(path, content, 0o600)
    };
    saved.map_err(|error| format!("cannot write {}: {error}", path.display()))
}
