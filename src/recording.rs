//! A saved `check`: the config and each round of facts, from which the same report follows anywhere.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::clock::Moment;
use crate::config::Config;
use crate::facts::Facts;
use crate::host::read_regular_file;
use crate::report::{Report, Rounds};
use crate::text::one_line;

const FORMAT: u32 = 1;
const SIZE_LIMIT: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Recording {
    format: u32,
    pub config: Config,
    pub rounds: Vec<Round>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    pub now: Moment,
    pub facts: Facts,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

impl Recording {
    pub fn new(config: Config) -> Recording {
        Recording { format: FORMAT, config, rounds: Vec::new() }
    }

    /// The report after the last round.
    pub fn replay(&self) -> Report {
        let mut rounds = Rounds::default();
        self.rounds.iter().fold(Report::default(), |_, round| rounds.advance(&round.facts, &self.config, round.now))
    }

    pub fn load(path: &Path) -> Result<Recording, String> {
        let bytes = read_regular_file(path, SIZE_LIMIT).map_err(|error| error.to_string());
        bytes
            .and_then(|bytes| Recording::parse(&bytes))
            .map_err(|why| format!("{}: {}", path.display(), one_line(&why)))
    }

    pub fn parse(bytes: &[u8]) -> Result<Recording, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| format!("not a recording, or a damaged one: {error}");
        let Header { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format != FORMAT {
            return Err(format!(
                "this recording has format {format}, and this nodeready reads format {FORMAT}; use a newer one"
            ));
        }
        let recording: Recording = serde_json::from_slice(bytes).map_err(damaged)?;
        if recording.rounds.is_empty() {
            Err("this recording holds no round of facts".to_owned())
        } else {
            Ok(recording)
        }
    }

    /// Only the owner may read it, since it holds lines from logs. A failed write leaves an older file as it was.
    pub fn save(&self, path: &Path) -> Result<(), String> {
        let write = |file: &Path, is_new: bool| {
            let mut file = OpenOptions::new().write(true).create_new(is_new).mode(0o600).open(file)?;
            file.write_all(&[serde_json::to_vec_pretty(self)?, b"\n".to_vec()].concat())
        };
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let saved = if target.metadata().is_ok_and(|meta| !meta.is_file()) {
            write(&target, false)
        } else {
            let draft = target.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
            write(&draft, true)
                .and_then(|()| std::fs::rename(&draft, &target))
                .inspect_err(|_| drop(std::fs::remove_file(&draft)))
        };
        saved.map_err(|error: std::io::Error| format!("cannot write {}: {error}", path.display()))
    }
}
