//! The end of a container's log.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::redact::blank_across_lines;
use crate::base::text::{bounded, without_escapes};
use crate::facts::ProbeError;
use crate::host::{HostFs, Job};

const TAIL_BYTES: u64 = 128 << 10;
const LINES: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct ReadLog(pub String);

impl Job for ReadLog {
    const NAME: &'static str = "log";
    type Output = Vec<String>;

    /// Short, since one run of the probe may read many.
    fn deadline(&self) -> Duration {
        Duration::from_secs(3)
    }

    fn run(self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        Ok(last_lines(&fs.tail(&self.0, TAIL_BYTES).map_err(|error| ProbeError::io(&self.0, &error))?))
    }
}

/// Each record is `TIME STREAM TAG TEXT`, where the tag `P` means that the line goes on.
pub fn log_lines(log: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut continues = false;
    for record in log.lines() {
        let (partial, text) = match record.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [_, "stdout" | "stderr", tag, text] => (tag.starts_with('P'), text),
            [_, "stdout" | "stderr", _] => (false, ""),
            _ => (false, record),
        };
        match lines.last_mut() {
            Some(line) if continues => line.push_str(text),
            _ => lines.push(text.to_owned()),
        }
        continues = partial;
    }
    lines.iter_mut().for_each(|line| *line = without_escapes(line));
    lines.retain(|line| !line.trim().is_empty());
    blank_across_lines(&mut lines);
    lines
}

fn last_lines(log: &str) -> Vec<String> {
    let lines = log_lines(log);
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

    #[test]
    fn split_lines_are_joined() {
        let log = "t stdout F one\nt stderr P pass\nt stderr F word=hunter2\nt stdout F \n";
        assert_eq!(last_lines(log), ["one", "password=hunter2"]);
    }

    #[test]
    fn an_error_above_the_usage_text_is_kept() {
        let log =
            ["Error: unknown flag: --x", "Usage:", "a", "b", "c"].map(|line| format!("t stderr F {line}\n")).concat();
        assert_eq!(last_lines(&log), ["Error: unknown flag: --x", "a", "b", "c"]);
    }

    #[test]
    fn an_error_in_colour_is_found_too() {
        let log =
            ["\x1b[31mError: \x1b[0mno config", "a", "b", "c"].map(|line| format!("t stderr F {line}\n")).concat();
        assert_eq!(last_lines(&log), ["Error: no config", "a", "b", "c"]);
    }
}
