//! The archive that `inspect` writes: a tar.gz of one directory, whose recording carries the format's version.

use std::io::{self, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::render::Document;

pub const RECORDING: &str = "recording.json";
const DIRECTORY: &str = "nodeready";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Bundle(Vec<u8>);

impl Bundle {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

pub fn pack(files: &[(String, Document)], seconds: u64) -> io::Result<Bundle> {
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
    archive.into_inner()?.finish().map(Bundle)
}

pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(&GZIP_MAGIC)
}

/// Nothing is written to disk, and at most `limit` bytes are unpacked.
pub fn recording_in(bundle: &[u8], limit: u64) -> io::Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    if GzDecoder::new(bundle).take(limit + 1).read_to_end(&mut unpacked)? as u64 > limit {
        return Err(io::Error::other(format!("it unpacks to more than {} MiB", limit >> 20)));
    }
    // A tar file begins with a name, so this is a recording that somebody has compressed.
    if unpacked.starts_with(b"{") {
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
