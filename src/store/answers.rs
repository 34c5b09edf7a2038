//! The answers that only root may see, as files that the kubelet serves to whoever may use `nodes/proxy`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::files::{make_directory, replace, trusted};
use crate::base::text::{file_name, join};
use crate::facts::cluster::is_request_id;
use crate::facts::{ProbeError, if_present};
use crate::host::{HostFs, Job, JobKind};
use crate::request::FILE_DIRECTORY;

pub const JOBS: &[JobKind] = &[JobKind::of::<WriteAnswer>(), JobKind::of::<RemoveAnswers>()];

fn directory() -> String {
    join("/var/log", FILE_DIRECTORY)
}

/// Where this process, or one that it starts, can write the file of that request.
pub fn place_for(fs: &HostFs, id: &str) -> Result<PathBuf, ProbeError> {
    Ok(make_directory(fs, &directory())?.join(id))
}

#[derive(Serialize, Deserialize)]
pub struct WriteAnswer {
    pub id: String,
    pub json: String,
}

impl Job for WriteAnswer {
    const NAME: &'static str = "write-answer";
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        place_for(fs, &self.id)?;
        replace(fs, &join(&directory(), &self.id), self.json.as_bytes(), 0o600)
    }
}

/// With none to keep, the directory goes too.
#[derive(Serialize, Deserialize)]
pub struct RemoveAnswers {
    pub keep: Vec<String>,
}

impl Job for RemoveAnswers {
    const NAME: &'static str = "remove-answers";
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let Some(paths) = if_present(fs.list(&directory()))? else { return Ok(()) };
        let located = trusted(fs, &directory())?;
        for path in paths {
            // A draft's name goes on after a dot.
            let id = file_name(&path).split('.').next().unwrap_or_default();
            if is_request_id(id) && !self.keep.iter().any(|kept| kept == id) {
                std::fs::remove_file(located.join(file_name(&path))).map_err(|error| ProbeError::io(&path, &error))?;
            }
        }
        if self.keep.is_empty() {
            // It stays if somebody keeps other files there.
            let _ = std::fs::remove_dir(&*located);
        }
        Ok(())
    }
}
