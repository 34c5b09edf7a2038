//! The archive that `inspect` writes: a tar.gz of one directory, whose recording carries the format's version.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::render::Document;

pub const RECORDING: &str = "recording.json";
const DIRECTORY: &str = "nodeready";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_AT: usize = 257;

pub fn pack(files: &[(String, Document)], seconds: u64) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.as_bytes().len() as u64);
        header.set_mode(0o600);
        header.set_mtime(seconds);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, format!("{DIRECTORY}/{name}"), content.as_bytes())?;
    }
    archive.into_inner()?.finish()
}

/// Whether it is a tar file or compressed, as a bundle is and a plain recording is not.
pub fn is_packed(bytes: &[u8]) -> bool {
    bytes.starts_with(&GZIP_MAGIC) || is_tar(bytes)
}

fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(TAR_MAGIC)) && bytes[..TAR_MAGIC_AT].contains(&0)
}

/// Whether these first bytes are those of a file that `pack` has made.
pub fn is_bundle(start: &[u8]) -> bool {
    let mut archive = tar::Archive::new(GzDecoder::new(start));
    let first = archive.entries().ok().and_then(|mut entries| entries.next()?.ok());
    first.is_some_and(|entry| entry.path().is_ok_and(|path| path == Path::new(DIRECTORY).join(RECORDING)))
}

/// The recording of a bundle that was unpacked in `directory`, or whose own directory that is.
pub fn recording_under(directory: &Path) -> io::Result<PathBuf> {
    let places = [directory.join(RECORDING), directory.join(DIRECTORY).join(RECORDING)];
    let found = places.into_iter().find(|file| file.is_file());
    found.ok_or_else(|| io::Error::other(format!("is a directory with no {RECORDING}; name the files in it")))
}

/// Nothing is written to disk, and at most `limit` bytes are unpacked.
pub fn recording_in(packed: Vec<u8>, limit: u64) -> io::Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    if !packed.starts_with(&GZIP_MAGIC) {
        unpacked = packed;
    } else if GzDecoder::new(&packed[..]).take(limit + 1).read_to_end(&mut unpacked)? as u64 > limit {
        return Err(io::Error::other(format!("it unpacks to more than {} MiB", limit >> 20)));
    }
    if !is_tar(&unpacked) {
        return Ok(unpacked);
    }
    for entry in tar::Archive::new(&unpacked[..]).entries()? {
        let mut entry = entry?;
        if entry.path()?.file_name().is_some_and(|name| name == RECORDING) {
            let mut recording = Vec::new();
            return entry.by_ref().take(limit).read_to_end(&mut recording).map(|_| recording);
        }
    }
    Err(io::Error::other(format!("it holds no {RECORDING}")))
}
