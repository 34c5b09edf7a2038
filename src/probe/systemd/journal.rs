//! Units' journals, and the exit messages of those that have died.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::clock::Tick;
use crate::base::redact::blank_across_lines;
use crate::base::text::{bounded, mentions, without_escapes};
use crate::facts::unit::ExitMessage;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::program::{Ending, run_tool};
use crate::host::{Host, HostFs, Job, JobKind};
use crate::probe::{BACKSTOP, Context, Depth, Probe, Retry, Schedule};
use jiff::Timestamp;

const DEADLINE: Duration = Duration::from_secs(8);
const THIS_BOOT: &str = "--boot";
/// Then what a flood cuts off is the oldest.
const NEWEST_FIRST: &str = "--reverse";
/// Some programs follow the error with several hundred lines of usage or stack.
const LINES: &str = "--lines=600";
const FLOOD_LINES: &str = "--lines=3000";
/// The journal may lag behind the unit's death, but not for long.
const READS_PER_DEATH: u32 = 3;

pub struct JournalProbe {
    host: Host,
    /// For each unit: what was asked, how often, and the answer.
    read: BTreeMap<String, (ReadJournal, u32, Option<ExitMessage>)>,
}

impl Probe for JournalProbe {
    type Input = Vec<ReadJournal>;
    type Output = BTreeMap<String, ExitMessage>;
    const SLOT: Slot<Self::Output> = slots::JOURNAL;
    const READS: SlotSet = slot_set!(SYSTEMD);
    const SCHEDULE: Schedule = Schedule::every(3).slowing_to(BACKSTOP).retry(Retry::Backoff).not_on_demand();
    const JOBS: &[JobKind] = &[JobKind::of::<ReadJournal>()];

    fn new(context: &Context) -> Self {
        JournalProbe { host: context.host.clone(), read: BTreeMap::new() }
    }

    fn input(facts: &Facts) -> Option<Vec<ReadJournal>> {
        let dead = facts.systemd.known()?.units.iter().filter(|(_, unit)| unit.has_died());
        let requests = dead.map(|(name, unit)| ReadJournal {
            unit: name.clone(),
            invocation: unit.invocation.clone(),
            alive: !unit.awaits_restart() && unit.active_state != "failed",
        });
        Some(requests.collect::<Vec<_>>()).filter(|requests| !requests.is_empty())
    }

    async fn run(&mut self, requests: &Vec<ReadJournal>, _: Depth) -> Result<Self::Output, ProbeError> {
        self.read.retain(|unit, _| requests.iter().any(|request| request.unit == *unit));
        for request in requests {
            let (asked, reads, words) = self.read.entry(request.unit.clone()).or_insert((request.clone(), 0, None));
            if asked != request {
                // A restart leaves the words of the run before it as they are.
                let keeps = request.alive && !asked.alive && words.is_some();
                (*asked, *reads) = (request.clone(), if keeps { READS_PER_DEATH } else { 0 });
            }
            if *reads < READS_PER_DEATH {
                *words = self.host.run(request.clone()).await?;
                *reads += 1;
                if words.as_ref().is_some_and(|words| words.fatal) {
                    *reads = READS_PER_DEATH;
                }
            }
        }
        Ok(self.read.iter().filter_map(|(unit, (_, _, words))| Some((unit.clone(), words.clone()?))).collect())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadJournal {
    unit: String,
    invocation: String,
    /// That invocation still runs, so the one before it is wanted.
    alive: bool,
}

impl Job for ReadJournal {
    const NAME: &'static str = "journal";
    type Output = Option<ExitMessage>;

    fn run(self, fs: &HostFs) -> Result<Option<ExitMessage>, ProbeError> {
        Ok(self.exit_message(&entries(fs, &self.unit, &[THIS_BOOT, NEWEST_FIRST, LINES])?))
    }
}

/// The unit's messages with their times, oldest first: those of this boot, or all from `since` on. Of a flood, only the newest.
pub fn journal_lines(
    fs: &HostFs,
    unit: &str,
    since: Option<Timestamp>,
) -> Result<Vec<(Option<Timestamp>, String)>, ProbeError> {
    dated_lines(fs, unit, &[&since.map_or(THIS_BOOT.to_owned(), since_flag)])
}

/// The same for this boot from `since` on.
pub fn journal_since(fs: &HostFs, unit: &str, since: Timestamp) -> Result<Vec<(Timestamp, String)>, ProbeError> {
    let lines = dated_lines(fs, unit, &[THIS_BOOT, &since_flag(since)])?;
    Ok(lines.into_iter().filter_map(|(at, line)| Some((at?, line))).collect())
}

fn since_flag(since: Timestamp) -> String {
    format!("--since=@{}", since.as_second().max(1))
}

fn dated_lines(fs: &HostFs, unit: &str, limits: &[&str]) -> Result<Vec<(Option<Timestamp>, String)>, ProbeError> {
    let entries = entries(fs, unit, &[&[NEWEST_FIRST, FLOOD_LINES], limits].concat())?;
    let dated = |entry: Value| {
        let at =
            entry["__REALTIME_TIMESTAMP"].as_str().and_then(|at| Timestamp::from_microsecond(at.parse().ok()?).ok());
        Some((at, parse_entry(entry)?.1))
    };
    let mut lines: Vec<_> = entries.lines().rev().filter_map(|line| dated(serde_json::from_str(line).ok()?)).collect();
    // With both limits, some versions of journalctl ignore the order that is asked for.
    lines.sort_by_key(|(at, _)| *at);
    Ok(lines)
}

/// Each with when it was logged.
type Lines = Vec<(Tick, String)>;

/// The unit's messages after `cursor`, oldest first, and the cursor of the last. The next read goes on with a flood.
pub fn journal_after(fs: &HostFs, unit: &str, cursor: Option<&str>) -> Result<(Lines, Option<String>), ProbeError> {
    let start = cursor.map_or(FLOOD_LINES.to_owned(), |cursor| format!("--after-cursor={cursor}"));
    let (mut lines, mut newest) = (Vec::new(), None);
    for entry in
        entries(fs, unit, &[THIS_BOOT, &start])?.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let at = entry["__MONOTONIC_TIMESTAMP"].as_str().and_then(|at| at.parse().ok()).map(Tick);
        lines.extend(at.zip(message(&entry)));
        newest = entry["__CURSOR"].as_str().map(String::from).or(newest);
    }
    Ok((lines, newest))
}

/// journalctl's JSON.
fn entries(fs: &HostFs, unit: &str, limits: &[&str]) -> Result<String, ProbeError> {
    let (fields, unit) =
        ("--output-fields=MESSAGE,_PID,_SYSTEMD_INVOCATION_ID,INVOCATION_ID", format!("--unit={unit}"));
    let arguments = ["--quiet", "--no-pager", "--all", "--output=json", fields, &unit];
    let output = run_tool(fs, "journalctl", &[&arguments, limits].concat(), DEADLINE)?;
    match output.ending {
        Ending::Exited(status) if !status.success() => {
            Err(ProbeError::new(ErrorKind::Failed, format!("journalctl ended with {status}")))
        }
        Ending::TimedOut => Err(ProbeError::timeout("journalctl", DEADLINE)),
        Ending::Exited(_) | Ending::Flooded => Ok(output.text),
    }
}

impl ReadJournal {
    /// `entries` is journalctl's JSON, newest first.
    pub fn exit_message(&self, entries: &str) -> Option<ExitMessage> {
        let entries = entries.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let (runs, mut messages): (Vec<String>, Vec<String>) =
            entries.rev().filter(|entry| entry["_PID"] != "1").filter_map(parse_entry).unzip();
        blank_across_lines(&mut messages);
        let entries: Vec<(String, String)> = runs.into_iter().zip(messages).rev().collect();
        let run = match self.invocation.as_str() {
            current if self.alive || current.is_empty() => {
                entries.iter().map(|(run, _)| run.as_str()).find(|run| *run != current)?
            }
            dead => dead,
        };
        let lines = || entries.iter().filter(|(of, _)| of == run).map(|(_, line)| line.as_str());
        let fatal = lines().find(|line| is_fatal(line, &self.unit));
        Some(ExitMessage { fatal: fatal.is_some(), line: bounded(fatal.or_else(|| lines().next())?) })
    }
}

fn parse_entry(entry: Value) -> Option<(String, String)> {
    let run = entry["_SYSTEMD_INVOCATION_ID"].as_str().or(entry["INVOCATION_ID"].as_str())?;
    Some((run.to_owned(), message(&entry)?))
}

fn message(entry: &Value) -> Option<String> {
    let message = match &entry["MESSAGE"] {
        Value::String(text) => text.clone(),
        bytes => String::from_utf8_lossy(&Vec::<u8>::deserialize(bytes).ok()?).into_owned(),
    };
    Some(without_escapes(&message)).filter(|message| !message.trim().is_empty())
}

fn is_fatal(line: &str, unit: &str) -> bool {
    let program = format!("{}: ", unit.trim_end_matches(".service"));
    let is_klog = |level: char| {
        line.strip_prefix(level)
            .and_then(|rest| rest.get(..4))
            .is_some_and(|date| date.bytes().all(|b| b.is_ascii_digit()))
    };
    if is_klog('I') || is_klog('W') {
        return false;
    }
    let phrases = [
        "\"command failed\"",
        "failed to run kubelet",
        "failed to start containermanager",
        "failed to start cadvisor",
        "failed to register cri auth plugins",
        "level=fatal",
        "\"level\":\"fatal\"",
        "\"level\":\"panic\"",
        "flag provided but not defined",
        "failed at step",
        "address already in use",
    ];
    is_klog('F')
        || ["Error: ", "panic: ", "fatal error: ", &program].iter().any(|start| line.starts_with(start))
        || mentions(line, &phrases)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(entries: &[(&str, Value)], invocation: &str, alive: bool) -> Option<(String, bool)> {
        let entry = |(run, message): &(&str, Value)| {
            serde_json::json!({"_SYSTEMD_INVOCATION_ID": run, "MESSAGE": message}).to_string()
        };
        let output = entries.iter().rev().map(entry).collect::<Vec<_>>().join("\n");
        let request = ReadJournal { unit: "containerd.service".into(), invocation: invocation.into(), alive };
        request.exit_message(&output).map(|words| (words.line, words.fatal))
    }

    #[test]
    fn the_fatal_line_of_the_run_that_died_is_chosen() {
        let entries = [
            ("a", "Error: an old fault".into()),
            ("b", "containerd: failed to load TOML".into()),
            ("b", "Usage: containerd".into()),
            ("c", b"caf\xe9 \x1b[0m".to_vec().into()),
        ];
        assert_eq!(words(&entries, "b", false), Some(("containerd: failed to load TOML".into(), true)));
        assert_eq!(words(&entries, "c", true), Some(("containerd: failed to load TOML".into(), true)));
        assert_eq!(words(&entries, "c", false), Some(("caf\u{fffd}".into(), false)));
        assert_eq!(words(&entries, "d", false), None);
    }
}
