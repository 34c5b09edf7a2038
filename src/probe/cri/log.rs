//! The end of a container's log.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::secrets::Given;
use crate::base::redact::blank_across_lines;
use crate::base::text::{bounded, without_escapes};
use crate::facts::ProbeError;
use crate::host::{HostFs, Job};

const TAIL_BYTES: u64 = 128 << 10;
const LINES: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct ContainerLog {
    pub file: String,
    pub given: Given,
    pub started: Option<Timestamp>,
}

impl ContainerLog {
    /// Those within its last `limit` bytes, without the values that its pod was given.
    pub fn lines(&self, fs: &HostFs, limit: u64) -> Result<Vec<String>, ProbeError> {
        let mut lines = log_lines(&fs.tail(&self.file, limit).map_err(|error| ProbeError::io(&self.file, &error))?);
        if !lines.is_empty() {
            self.given.values(fs, self.started)?.mask(&mut lines);
        }
        Ok(lines)
    }
}

impl Job for ContainerLog {
    const NAME: &'static str = "log";
    /// Short, since one run of the probe may read many.
    const DEADLINE: Duration = Duration::from_secs(3);
    type Output = Vec<String>;

    fn run(self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        Ok(last_lines(&self.lines(fs, TAIL_BYTES)?))
    }
}

/// Each record is `TIME STREAM TAG TEXT`, where the tag `P` means that the line goes on.
pub fn log_lines(log: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    // For each stream, the place of the line that goes on.
    let mut unfinished = [None; 2];
    for record in log.lines() {
        let (stream, partial, text) = match record.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [_, stream @ ("stdout" | "stderr"), tag, text] => (stream, tag.starts_with('P'), text),
            [_, stream @ ("stdout" | "stderr"), _] => (stream, false, ""),
            _ => ("stdout", false, record),
        };
        let open = &mut unfinished[usize::from(stream == "stderr")];
        let place = open.unwrap_or(lines.len());
        match lines.get_mut(place) {
            Some(line) => line.push_str(text),
            None => lines.push(text.to_owned()),
        }
        *open = partial.then_some(place);
    }
    lines.iter_mut().for_each(|line| *line = without_escapes(line));
    lines.retain(|line| !line.trim().is_empty());
    blank_across_lines(&mut lines);
    lines
}

fn last_lines(lines: &[String]) -> Vec<String> {
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(LINES));
    // Usage text or a stack trace can push the error itself far from the end.
    let is_error = |line: &&String| {
        ["Error: ", "panic: ", "fatal error: ", "flag provided but", "runtime/cgo: "]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let buried = earlier.iter().rfind(is_error).filter(|_| !last.iter().any(|line| is_error(&line)));
    buried.into_iter().chain(last).map(|line| bounded(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_lines(log: &str) -> Vec<String> {
        super::last_lines(&log_lines(log))
    }

    #[test]
    fn a_line_goes_on_only_in_its_own_stream() {
        assert_eq!(last_lines("t stderr P pl\nt stdout F other\nt stderr F um\n"), ["plum", "other"]);
    }

    #[test]
    fn split_lines_are_joined() {
        let log = "t stdout F one\nt stderr P pass\nt stderr F word=hunter2\nt stdout F \n";
        assert_eq!(last_lines(log), ["one", "password=hunter2"]);
    }

    #[test]
    fn an_error_above_the_usage_text_is_kept_also_in_colour() {
        let log =
            ["\x1b[31mError: \x1b[0mno config", "a", "b", "c"].map(|line| format!("t stderr F {line}\n")).concat();
        assert_eq!(last_lines(&log), ["Error: no config", "a", "b", "c"]);
    }
}
