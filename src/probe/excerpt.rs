//! Longer stretches of a log, for a bundle.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cri::secrets::{ContainerLog, MaskLines, Pods, mask_journal, withheld};
use super::layout::Locate;
use super::systemd::journal_lines;
use crate::base::redact::blank_across_lines;
use crate::base::text::bounded;
use crate::facts::{Facts, ProbeError};
use crate::host::{Host, HostFs, Job, JobKind};

pub const JOBS: &[JobKind] = &[JobKind::of::<ReadExcerpt>(), JobKind::of::<Locate>(), JobKind::of::<MaskLines>()];
const LINE_LIMIT: usize = 200;
const TAIL_BYTES: u64 = 256 << 10;

pub enum Excerpt {
    Journal(String),
    /// `pod` is a uid.
    ContainerLog {
        pod: String,
        file: String,
        started: Option<Timestamp>,
    },
}

pub struct Excerpts {
    host: Host,
    pods: Result<Pods, ProbeError>,
}

impl Excerpts {
    pub async fn open(host: &Host, facts: &Facts) -> Excerpts {
        let host = host.for_caller("inspect", JOBS);
        Excerpts { pods: Pods::list(&host, facts).await, host }
    }

    /// Each has its own `name`, so that one that hangs holds up no other.
    pub async fn read(&mut self, name: &str, excerpt: Excerpt) -> Result<String, ProbeError> {
        let host = self.host.for_target(name);
        let lines = match excerpt {
            Excerpt::Journal(unit) => {
                let mut lines = host.run(ReadExcerpt::Journal(unit)).await?;
                mask_journal(self.pods.as_mut().ok(), &mut lines).await;
                lines
            }
            Excerpt::ContainerLog { pod, file, started } => {
                let given = async { self.pods.as_mut().map_err(|error| error.clone())?.given(&pod).await };
                let given = given.await.map_err(withheld)?;
                host.run(ReadExcerpt::ContainerLog(Box::new(ContainerLog { file, given, started }))).await?
            }
        };
        Ok(lines[lines.len().saturating_sub(LINE_LIMIT)..].iter().map(|line| bounded(line) + "\n").collect())
    }
}

#[derive(Serialize, Deserialize)]
enum ReadExcerpt {
    Journal(String),
    ContainerLog(Box<ContainerLog>),
}

impl Job for ReadExcerpt {
    const NAME: &'static str = "excerpt";
    type Output = Vec<String>;

    fn run(self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        match self {
            ReadExcerpt::Journal(unit) => {
                let mut lines = journal_lines(fs, &unit)?;
                blank_across_lines(&mut lines);
                Ok(lines)
            }
            ReadExcerpt::ContainerLog(log) => log.lines(fs, TAIL_BYTES),
        }
    }
}
