//! Follows the kernel's log or a unit's journal for one of the operator's checks.

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::kernel::log::KernelLog;
use super::systemd::journal_after;
use crate::base::Redacted;
use crate::base::clock::Tick;
use crate::config::Config;
use crate::config::custom::{KERNEL_LOG, LogRule, compile};
use crate::facts::custom::Matches;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::boot_file::BootFile;
use crate::host::{Host, HostFs, Job};

/// Only this much of a line is looked at.
const LINE_LIMIT: usize = 2048;

pub struct LogWatch {
    file: BootFile,
    saves: bool,
    place: Place,
    kernel_log: Option<KernelLog>,
}

/// How far a log was read, and what was found. As a job it reads on in a unit's journal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    rule: LogRule,
    matches: Matches,
    next_sequence: u64,
    cursor: Option<String>,
}

impl LogWatch {
    pub fn new(config: &Config, name: &str, rule: &LogRule, saves: bool) -> LogWatch {
        let file = BootFile::named(config, &format!("log-{name}"));
        let new = || Place { rule: rule.clone(), matches: Matches::default(), next_sequence: 0, cursor: None };
        LogWatch {
            place: file.load().filter(|it: &Place| it.rule == *rule).unwrap_or_else(new),
            file,
            saves,
            kernel_log: None,
        }
    }

    pub async fn read(&mut self, host: &Host) -> Result<Matches, ProbeError> {
        let before = self.place.matches.clone();
        if self.place.rule.log == KERNEL_LOG {
            self.read_kernel_log(host).await?;
        } else {
            self.place = host.run(self.place.clone()).await?;
        }
        if self.saves && self.place.matches != before {
            self.place.matches.line = Redacted::line(&self.place.matches.line).to_string();
            self.file.save(&self.place);
        }
        Ok(self.place.matches.clone())
    }

    /// A line from user space counts here, since only root can write one, and that is how a rule is tried.
    async fn read_kernel_log(&mut self, host: &Host) -> Result<(), ProbeError> {
        let mut log = match self.kernel_log.take() {
            Some(log) => log,
            None => KernelLog::open(host).await?,
        };
        let (patterns, place) = (self.place.patterns()?, &mut self.place);
        log.read(|record| {
            if record.sequence >= place.next_sequence {
                place.next_sequence = record.sequence.saturating_add(1);
                place.take(&patterns, record.at, record.text);
            }
        })
        .await?;
        self.kernel_log = Some(log);
        Ok(())
    }

    pub async fn changed(&self) {
        match &self.kernel_log {
            Some(log) => log.changed().await,
            None => std::future::pending().await,
        }
    }
}

impl Place {
    fn patterns(&self) -> Result<(Regex, Option<Regex>), ProbeError> {
        let pattern = compile(&self.rule.pattern)
            .ok_or_else(|| ProbeError::new(ErrorKind::Invalid, "the pattern is not valid"))?;
        Ok((pattern, self.rule.end_pattern.as_deref().and_then(compile)))
    }

    fn take(&mut self, (pattern, end): &(Regex, Option<Regex>), at: Tick, line: &str) {
        let start = &line[..line.floor_char_boundary(LINE_LIMIT)];
        if end.as_ref().is_some_and(|end| end.is_match(start)) {
            self.matches = Matches::default();
        } else if pattern.is_match(start) {
            let Matches { total, times, line: newest } = &mut self.matches;
            (*total, *newest) = (total.saturating_add(1), crate::base::text::bounded(line));
            times.push(at);
            times.drain(..times.len().saturating_sub(self.rule.count));
        }
    }
}

impl Job for Place {
    const NAME: &'static str = "log-watch";
    type Output = Place;

    fn run(mut self, fs: &HostFs) -> Result<Place, ProbeError> {
        let patterns = self.patterns()?;
        let (lines, cursor) = journal_after(fs, &self.rule.log, self.cursor.as_deref())?;
        lines.iter().for_each(|(at, line)| self.take(&patterns, *at, line));
        Ok(Place { cursor: cursor.or(self.cursor), ..self })
    }
}
