//! Reads a recording, alone or in a bundle.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;
use std::time::Duration;

use super::bundle;
use crate::base::text::one_line;
use crate::report::{Baseline, Recording};

const SIZE_LIMIT: u64 = 16 << 20;
/// A bundle holds logs too.
const BUNDLE_LIMIT: u64 = 32 << 20;
/// The other end of a pipe may be an `inspect` on a sick host.
const DEADLINE: Duration = Duration::from_secs(120);

/// Reads a recording, or the one in a bundle.
pub fn load(path: &Path) -> Result<Recording, String> {
    parse(path, Recording::parse)
}

/// It may be a report too.
pub fn load_baseline(path: &Path) -> Result<Baseline, String> {
    parse(path, Baseline::parse)
}

fn parse<T>(path: &Path, parser: fn(&[u8]) -> Result<T, String>) -> Result<T, String> {
    read(path).and_then(|bytes| parser(&bytes)).map_err(|why| format!("{}: {}", path.display(), one_line(&why)))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let ((sender, read), file) = (channel(), path.to_owned());
    std::thread::Builder::new().spawn(move || sender.send(bytes_of(file))).map_err(|error| error.to_string())?;
    let bytes = read.recv_timeout(DEADLINE).map_err(|_| format!("it has not ended in {} s", DEADLINE.as_secs()))?;
    let mut bytes = bytes.map_err(|error| error.to_string())?;
    let is_packed = bundle::is_packed(&bytes);
    let limit = if is_packed { BUNDLE_LIMIT } else { SIZE_LIMIT };
    if bytes.len() as u64 > limit {
        return Err(format!("larger than the limit of {} KiB", limit >> 10));
    }
    if is_packed {
        bytes = bundle::recording_in(bytes, BUNDLE_LIMIT)
            .map_err(|error| format!("not a bundle, or a damaged one: {error}"))?;
    }
    Ok(bytes)
}

fn bytes_of(path: PathBuf) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match path {
        path if path == Path::new("-") => Box::new(io::stdin()),
        path if path.is_dir() => Box::new(File::open(bundle::recording_under(&path)?)?),
        path => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take(BUNDLE_LIMIT + 1).read_to_end(&mut bytes).map(|_| bytes)
}
