//! Reads the files that the kubelet has written for a pod's Secrets and tokens.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use crate::facts::{ErrorKind, ProbeError};
use crate::host::{HostFs, read_regular_file};

/// A Secret holds 1 MiB at most.
const BYTE_LIMIT: u64 = 2 << 20;
const ENTRY_LIMIT: usize = 4096;

pub struct SecretFile {
    /// Its path within the volume.
    pub name: String,
    pub value: Vec<u8>,
    pub written: Timestamp,
}

/// Holds all volumes of one pod to the limits together.
pub struct Reader<'a> {
    fs: &'a HostFs,
    bytes_left: u64,
    entries_left: usize,
}

impl Reader<'_> {
    pub fn new(fs: &HostFs) -> Reader<'_> {
        Reader { fs, bytes_left: BYTE_LIMIT, entries_left: ENTRY_LIMIT }
    }

    /// The kubelet keeps a volume's files in a directory whose name begins with `..`, and links to them. No link is followed.
    pub fn files(&mut self, volume: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<SecretFile>, ProbeError> {
        let failed = |error: io::Error| ProbeError::io(volume, &error);
        let (parent, name) = volume.rsplit_once('/').unwrap_or_default();
        let top = self.fs.locate(parent).join(name);
        if !top.symlink_metadata().map_err(failed)?.is_dir() || !top.join("..data").is_symlink() {
            return Err(ProbeError::new(ErrorKind::Missing, format!("{volume}: the kubelet has not filled it")));
        }
        let (mut files, mut ahead) = (Vec::new(), vec![top.clone()]);
        while let Some(directory) = ahead.pop() {
            for entry in directory.read_dir().map_err(failed)? {
                let too_many =
                    || ProbeError::new(ErrorKind::Invalid, format!("{volume}: more than {ENTRY_LIMIT} files"));
                self.entries_left = self.entries_left.checked_sub(1).ok_or_else(too_many)?;
                let (path, meta) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).map_err(failed)?;
                let name = name_within(&top, &path);
                if meta.is_dir() {
                    ahead.push(path);
                } else if meta.is_file() && is_wanted(&name) {
                    let value = read_regular_file(&path, self.bytes_left).map_err(failed)?;
                    self.bytes_left -= value.len() as u64;
                    let written = Timestamp::try_from(meta.modified().map_err(failed)?).unwrap_or(Timestamp::MAX);
                    files.push(SecretFile { name, value, written });
                }
            }
        }
        Ok(files)
    }
}

fn name_within(top: &Path, file: &Path) -> String {
    let below = file.strip_prefix(top).unwrap_or(file).to_string_lossy();
    below.split_once('/').map_or(&*below, |(_, name)| name).to_owned()
}
