//! Follows the kernel's log or a unit's journal for one of the operator's checks.

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::kernel::log::{self, KernelLog};
use super::systemd::journal_after;
use crate::base::Redacted;
use crate::base::clock::Tick;
use crate::config::Config;
use crate::config::custom::{KERNEL_LOG, LogRule, compile};
use crate::facts::custom::Matches;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::{Host, HostFs, Job};
use crate::store::boot_file::BootFile;

/// Only this much of a line is looked at.
const LINE_LIMIT: usize = 2048;
const LINES_OF_A_JOB: usize = 256;

pub struct LogWatch {
    file: BootFile,
    saves: bool,
    place: Place,
    kernel_log: Option<KernelLog>,
}

/// How far a log was read, and what was found. As a job it matches the next lines: a pattern may be slow, so the
/// daemon's own thread runs none.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    rule: LogRule,
    matches: Matches,
    next_sequence: u64,
    cursor: Option<String>,
    /// Lines of the kernel's log, for the job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unmatched: Vec<(Tick, String)>,
}

impl LogWatch {
    pub fn new(config: &Config, name: &str, rule: &LogRule, saves: bool) -> LogWatch {
        let file = BootFile::named(config, &format!("log-{name}"));
        let new = || Place {
            rule: rule.clone(),
            matches: Matches::default(),
            next_sequence: 0,
            cursor: None,
            unmatched: Vec::new(),
        };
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
        for _ in 0..log::ALL / LINES_OF_A_JOB {
            let mut next = self.place.clone();
            log.read(LINES_OF_A_JOB, |record| {
                if record.sequence >= next.next_sequence {
                    next.next_sequence = record.sequence.saturating_add(1);
                    next.unmatched.push((record.at, record.text.to_owned()));
                }
            })
            .await?;
            // After an error the log is opened again, so that no line is lost.
            if !next.unmatched.is_empty() {
                self.place = host.run(next).await?;
            }
            if log.is_at_end() {
                break;
            }
        }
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

/// A pattern may match anywhere in a line, so a leading `.*` or `.{0,200}` changes only how long a search takes.
fn for_search(pattern: &str) -> Option<Regex> {
    let padding = Regex::new(r"^(\(\?[a-zA-Z]+\))?(?:\.(?:\*|\{0,\d*\})\??)+").ok()?;
    compile(&padding.replace(pattern, "$1")).or_else(|| compile(pattern))
}

impl Place {
    fn patterns(&self) -> Result<(Regex, Option<Regex>), ProbeError> {
        let pattern = for_search(&self.rule.pattern)
            .ok_or_else(|| ProbeError::new(ErrorKind::Invalid, "the pattern is not valid"))?;
        Ok((pattern, self.rule.end_pattern.as_deref().and_then(for_search)))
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
        let (lines, cursor) = match self.rule.log.as_str() {
            KERNEL_LOG => (std::mem::take(&mut self.unmatched), None),
            unit => journal_after(fs, unit, self.cursor.as_deref())?,
        };
        lines.iter().for_each(|(at, line)| self.take(&patterns, *at, line));
        Ok(Place { cursor: cursor.or(self.cursor), ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_padding_that_cannot_change_a_match_is_dropped() {
        let searched = |pattern| for_search(pattern).unwrap().as_str().to_owned();
        assert_eq!([".{0,200}nvme", "(?i).*?a.*b"].map(searched), ["nvme", "(?i)a.*b"]);
        for pattern in ["^.{0,3}a", ".+a", ".{1,3}a", r"\.*a", ".*{2}a"] {
            assert_eq!(searched(pattern), pattern);
        }
    }
}
