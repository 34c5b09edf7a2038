//! Longer stretches of a log, and the host's tables, for a bundle.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cri::secrets::{ContainerLog, MaskLines, Pods, mask_journal, withheld};
use super::kernel::log::{ALL, KernelLog};
use super::layout::Locate;
use super::systemd::journal_lines;
use crate::base::clock::Moment;
use crate::base::redact::blank_across_lines;
use crate::base::text::bounded;
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::host::program::{Ending, run_tool};
use crate::host::{Host, HostFs, Job, JobKind};

pub const JOBS: &[JobKind] = &[JobKind::of::<ReadExcerpt>(), JobKind::of::<Locate>(), JobKind::of::<MaskLines>()];
/// Less than one read of a journal gives, so that it shows when there is more.
const LINE_LIMIT: usize = 2000;
const CONTAINER_LINE_LIMIT: usize = 200;
const TAIL_BYTES: u64 = 256 << 10;
const TOOL_DEADLINE: Duration = Duration::from_secs(5);

/// Each with its time, if that is known.
type Lines = Vec<(Option<Timestamp>, String)>;

pub enum Excerpt {
    Journal(String),
    KernelLog,
    Mounts,
    /// What `ip` prints with these arguments.
    Ip(&'static str),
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
    since: Option<Timestamp>,
}

impl Excerpts {
    pub async fn open(host: &Host, facts: &Facts, since: Option<Timestamp>) -> Excerpts {
        let host = host.for_caller("inspect", JOBS);
        Excerpts { pods: Pods::list(&host, facts).await, host, since }
    }

    /// Each has its own `name`, so that one that hangs holds up no other.
    pub async fn read(&mut self, name: &str, excerpt: Excerpt) -> Result<String, ProbeError> {
        let (host, mut limit) = (self.host.for_target(name), LINE_LIMIT);
        let lines = match excerpt {
            Excerpt::Journal(unit) => {
                let (times, mut lines): (Vec<_>, Vec<_>) =
                    host.run(ReadExcerpt::Journal(unit, self.since)).await?.into_iter().unzip();
                blank_across_lines(&mut lines);
                mask_journal(self.pods.as_mut().ok(), &mut lines).await;
                times.into_iter().zip(lines).collect()
            }
            Excerpt::KernelLog => kernel_log(&host, self.since).await?,
            Excerpt::Mounts => host.run(ReadExcerpt::Mounts).await?,
            Excerpt::Ip(arguments) => host.run(ReadExcerpt::Ip(arguments.to_owned())).await?,
            Excerpt::ContainerLog { pod, file, started } => {
                let given = async { self.pods.as_mut().map_err(|error| error.clone())?.given(&pod).await };
                let given = given.await.map_err(withheld)?;
                limit = CONTAINER_LINE_LIMIT;
                host.run(ReadExcerpt::ContainerLog(Box::new(ContainerLog { file, given, started }))).await?
            }
        };
        let (older, kept) = lines.split_at(lines.len().saturating_sub(limit));
        let note = older.first().map(|_| format!("(these are the last {limit} lines)\n"));
        let line = |(at, line): &(Option<Timestamp>, String)| {
            format!("{}{}\n", at.map(|at| format!("{at:.3} ")).unwrap_or_default(), bounded(line))
        };
        Ok(note.into_iter().chain(kept.iter().map(line)).collect())
    }
}

/// Keeps one line more than will be shown.
fn keep_last<T>(lines: &mut VecDeque<T>, line: T) {
    if lines.len() > LINE_LIMIT {
        lines.pop_front();
    }
    lines.push_back(line);
}

async fn kernel_log(host: &Host, since: Option<Timestamp>) -> Result<Lines, ProbeError> {
    let (mut lines, now) = (VecDeque::new(), Moment::now());
    let each = |record: super::kernel::log::Record<'_>| {
        let at = Some(now.wall_at(record.at));
        if at >= since {
            keep_last(&mut lines, (at, record.text.to_owned()));
        }
    };
    KernelLog::open(host).await?.read(ALL, each).await?;
    Ok(lines.into())
}

#[derive(Serialize, Deserialize)]
enum ReadExcerpt {
    Journal(String, Option<Timestamp>),
    Mounts,
    Ip(String),
    ContainerLog(Box<ContainerLog>),
}

impl Job for ReadExcerpt {
    const NAME: &'static str = "excerpt";
    type Output = Lines;

    fn run(self, fs: &HostFs) -> Result<Lines, ProbeError> {
        let mut lines = VecDeque::new();
        let mut add = |line: &str| keep_last(&mut lines, (None, line.to_owned()));
        match self {
            ReadExcerpt::Journal(unit, since) => return journal_lines(fs, &unit, since),
            ReadExcerpt::Mounts => fs.visit_mounts(add)?,
            ReadExcerpt::Ip(arguments) => {
                let output = run_tool(fs, "ip", &arguments.split(' ').collect::<Vec<_>>(), TOOL_DEADLINE)?;
                match output.ending {
                    Ending::Exited(status) if !status.success() => {
                        return Err(ProbeError::new(ErrorKind::Failed, format!("ip ended with {status}")));
                    }
                    Ending::TimedOut => return Err(ProbeError::timeout("ip", TOOL_DEADLINE)),
                    Ending::Exited(_) | Ending::Flooded => output.text.lines().for_each(add),
                }
            }
            ReadExcerpt::ContainerLog(log) => log.lines(fs, TAIL_BYTES)?.iter().for_each(|line| add(line)),
        }
        Ok(lines.into())
    }
}
