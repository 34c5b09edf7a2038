//! Longer stretches of a log, for a bundle.

use serde::{Deserialize, Serialize};

use super::cri::log_lines;
use super::systemd::journal_lines;
use crate::base::redact::blank_across_lines;
use crate::base::text::bounded;
use crate::facts::ProbeError;
use crate::host::{HostFs, Job, JobKind};

pub const JOBS: &[JobKind] = &[JobKind::of::<ReadExcerpt>()];
const LINE_LIMIT: usize = 200;
const TAIL_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
pub enum ReadExcerpt {
    Journal(String),
    ContainerLog(String),
}

impl Job for ReadExcerpt {
    const NAME: &'static str = "excerpt";
    type Output = String;

    fn run(self, fs: &HostFs) -> Result<String, ProbeError> {
        let mut lines = match self {
            ReadExcerpt::Journal(unit) => journal_lines(fs, &unit)?,
            ReadExcerpt::ContainerLog(file) => {
                log_lines(&fs.tail(&file, TAIL_BYTES).map_err(|error| ProbeError::io(&file, &error))?)
            }
        };
        blank_across_lines(&mut lines);
        Ok(lines[lines.len().saturating_sub(LINE_LIMIT)..].iter().map(|line| bounded(line) + "\n").collect())
    }
}
