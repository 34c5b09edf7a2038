//! `nodeready history`: what the daemon has seen change, in this run and in earlier ones.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::Exit;
use super::arguments::Format;
use super::installation::Installation;
use super::output::{Channel, complain, print, refuse};
use crate::base::clock::{date, parse_duration, span};
use crate::base::text::{one_line, shell_word};
use crate::check::{Reason, Status};
use crate::config::{Config, keys};
use crate::facts::ProbeError;
use crate::host::Host;
use crate::http::client::Client;
use crate::monitor::changes::Change;
use crate::monitor::history::{self, Happening, Line};
use crate::probe::state::history::{JOBS, ReadHistory, recording_path};
use crate::render::{Document, ErrorCode};

#[derive(clap::Args)]
pub struct Options {
    /// Only from then on: a duration such as 2h, or a time in UTC such as "2026-01-31 03:00"
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// The format
    #[arg(long, short, default_value = "text")]
    output: Format,
}

pub async fn run(daemon: Client<'_>, options: &Options) -> Result<Exit, String> {
    history(daemon, options.since, options.output).await
}

/// A time before now, or a date. One with no zone is in UTC, as the output is.
pub fn parse_since(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(parse_duration(text).ok()?).ok();
    let in_utc = || {
        text.trim_end_matches(" UTC")
            .parse::<jiff::civil::DateTime>()
            .ok()
            .and_then(|it| jiff::tz::Offset::UTC.to_timestamp(it).ok())
    };
    ago()
        .or_else(|| text.parse().ok())
        .or_else(in_utc)
        .ok_or_else(|| "give a duration such as 2h, or a time in UTC such as \"2026-01-31 03:00\"".to_owned())
}

#[derive(Default)]
pub struct Past {
    lines: Vec<Line>,
    directory: String,
    /// The names of the recordings that are still there.
    pub recordings: Vec<String>,
}

impl Past {
    pub async fn read(host: &Host, config: &Config) -> Result<Past, ProbeError> {
        let directory = config.state_directory().to_owned();
        let files = host.for_caller("history", JOBS).run(ReadHistory(directory.clone())).await?;
        let (lines, lost) = history::parse(&files.text);
        if lost > 0 {
            complain(&format!("{lost} lines of the history in {directory} are torn, or from a newer nodeready"));
        }
        Ok(Past { lines, directory, recordings: files.recordings })
    }

    pub fn path_of(&self, name: &str) -> String {
        recording_path(&self.directory, name)
    }

    fn changes(&self) -> impl Iterator<Item = (u32, &Change)> {
        self.lines.iter().filter_map(|line| {
            if let Happening::Change(change) = &line.happening { Some((line.run, change)) } else { None }
        })
    }

    pub fn text(&self) -> String {
        let shown = |Line { time, happening, .. }: &Line| {
            let words = match happening {
                Happening::Change(change) if !is_news(change) => return None,
                Happening::Change(Change { check, from, to, summary, ready, .. }) => {
                    let node = if *ready { "ready" } else { "not ready" };
                    format!("{node:9}  {} ({} -> {}): {summary}", one_line(check), from.name(), to.name())
                }
                Happening::Started(uptime) => {
                    format!("{:9}  nodeready started, {} after the host", "", span(Duration::from_secs(*uptime)))
                }
                Happening::Ready(_) => format!("{:9}  every check that counts has passed", "ready"),
                Happening::Note(note) => format!("{:9}  {note}", ""),
                Happening::Recording(name) if !self.recordings.contains(name) => return None,
                Happening::Recording(name) => {
                    format!("{:9}  to see this moment: nodeready check --from {}", "", shell_word(&self.path_of(name)))
                }
            };
            Some(format!("{}  {words}\n", date(*time)))
        };
        Some(self.lines.iter().filter_map(shown).collect::<String>())
            .filter(|text| !text.is_empty())
            .unwrap_or("no check has changed in that time\n".to_owned())
    }

    fn json(&self) -> serde_json::Value {
        let changes = self.changes().map(|(run, change)| {
            let mut fields = json!(change);
            fields["run"] = run.into();
            fields
        });
        let starts = self
            .lines
            .iter()
            .filter(|line| matches!(line.happening, Happening::Started(_)))
            .map(|line| json!({"time": line.time, "run": line.run}));
        let recordings = self.lines.iter().filter_map(|line| match &line.happening {
            Happening::Recording(name) if self.recordings.contains(name) => {
                Some(json!({"time": line.time, "file": self.path_of(name)}))
            }
            _ => None,
        });
        json!({"schema": 1, "changes": changes.collect::<Vec<_>>(), "starts": starts.collect::<Vec<_>>(), "recordings": recordings.collect::<Vec<_>>()})
    }
}

/// A cause speaks for the checks that it blocks, and each start has checks that wait for their first probe.
fn is_news(Change { from, to, reason, .. }: &Change) -> bool {
    let was_quiet = *from <= Status::Pass || *from == Status::Blocked;
    *to != Status::Blocked
        && !(was_quiet && *to <= Status::Pass)
        && reason.as_deref() != Some(Reason::NotProbedYet.name())
}

pub async fn history(daemon: Client<'_>, since: Option<Timestamp>, format: Format) -> Result<Exit, String> {
    let stored = async {
        let host = Host::start(daemon.config.text(&keys::HOST_ROOT))
            .map_err(|error| ProbeError::internal(error.to_string()))?;
        Past::read(&host, daemon.config).await
    };
    let (stored, in_memory) = tokio::join!(stored, daemon.history());
    let mut past =
        stored.inspect_err(|error| complain(&format!("cannot read the stored history: {error}"))).unwrap_or_default();
    match in_memory {
        // The daemon has what a full or frozen disk has not taken.
        Ok(recent) => {
            let written = past.changes().filter(|(run, _)| *run == recent.run).map(|(_, change)| change.seq).max();
            let unwritten = recent.changes.into_iter().filter(|change| Some(change.seq) > written);
            past.lines.extend(unwritten.map(|change| Line::new(recent.run, change.time, Happening::Change(change))));
        }
        Err(why) if past.lines.is_empty() => {
            let service = Installation::detect().service;
            refuse(
                ErrorCode::NoDaemon,
                &format!(
                    "the daemon does not answer at {why}, and has stored no history. Its journal has the changes too: journalctl -u {service}"
                ),
            );
            return Ok(Exit::CannotTell);
        }
        Err(_) => {}
    }
    past.lines.retain(|line| since.is_none_or(|since| line.time >= crate::base::clock::whole_second(since)));
    match format {
        Format::Json => Channel::Stdout.write(&Document::json(&past.json()))?,
        Format::Text => print(&past.text())?,
    }
    Ok(Exit::Ready)
}
