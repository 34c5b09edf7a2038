//! `nodeready history`: what the daemon has seen change, in this run and in earlier ones.

mod text;

use std::io::IsTerminal;

use serde_json::{Value, json};

use super::Exit;
use super::installation::Installation;
use crate::base::clock::date;
use crate::base::text::{nearest, one_line};
use crate::config::{Config, keys};
use crate::console::{Channel, complain, print, refuse};
use crate::console::{Filter, Format, HistoryOptions, Since};
use crate::facts::ProbeError;
use crate::host::Host;
use crate::http::client::Client;
use crate::render::{Document, ErrorCode};
use crate::report::changes::Change;
use crate::store::history::{self, Happening, JOBS, Line, ReadHistory, parse_recording_name, recording_path};

impl Filter {
    fn keeps(&self, line: &Line) -> bool {
        let is_named = self.checks.is_empty() || check_of(line).is_some_and(|id| self.checks.iter().any(|it| it == id));
        is_named && self.start.since.is_none_or(|since| line.time >= since)
    }

    /// A check that the config no longer has may still be in the history.
    fn verify(&self, config: &Config, timeline: &Timeline) -> Result<(), String> {
        let own: Vec<String> = config.custom_checks().iter().map(|check| check.id()).collect();
        let mut known: Vec<&str> = crate::check::ids();
        known.extend(own.iter().map(String::as_str).chain(timeline.lines.iter().filter_map(check_of)));
        self.checks.iter().find(|id| !known.contains(&id.as_str())).map_or(Ok(()), |id| {
            let right = nearest(id, known.iter().copied()).unwrap_or_default();
            Err(format!("no check is called `{}`; the nearest is `{}`", one_line(id), one_line(right)))
        })
    }
}

fn check_of(line: &Line) -> Option<&str> {
    match &line.happening {
        Happening::Change(change) => Some(&change.check),
        Happening::Recording(name) => parse_recording_name(name).map(|(_, check)| check),
        Happening::Silenced(it) | Happening::Unsilenced(it) => it.covers.as_deref()?.split('/').next(),
        Happening::Started(_) | Happening::Ready(_) | Happening::Note(_) => None,
    }
}

#[derive(Default)]
pub struct Timeline {
    lines: Vec<Line>,
    directory: String,
    /// The names of the recordings that are there, with those most worth keeping last.
    pub recordings: Vec<String>,
    /// No file was left unread.
    is_whole: bool,
}

impl Timeline {
    pub async fn read(host: &Host, config: &Config) -> Result<Timeline, ProbeError> {
        let directory = config.state_directory().to_owned();
        let files = host.for_caller("history", JOBS).run(ReadHistory(directory.clone())).await?;
        files.unread.iter().for_each(|what| complain(&format!("not read: {what}")));
        let (mut lines, lost) = history::parse(&files.text);
        if lost > 0 {
            complain(&format!("{lost} lines of the history in {directory} are torn, or from a newer nodeready"));
        }
        // The directory says which recordings there are. One may outlast its line, or the other way round.
        let mut unlisted: Vec<&String> = files.recordings.iter().collect();
        lines.retain(|line| match &line.happening {
            Happening::Recording(name) => unlisted.extract_if(.., |it| *it == name).count() > 0,
            _ => true,
        });
        for (time, name) in unlisted.into_iter().filter_map(|name| Some((parse_recording_name(name)?.0, name))) {
            let place = lines.iter().position(|line| line.time > time).unwrap_or(lines.len());
            lines.insert(place, Line::new(0, time, Happening::Recording(name.clone())));
        }
        Ok(Timeline { lines, directory, recordings: files.recordings, is_whole: files.unread.is_empty() })
    }

    pub fn path_of(&self, name: &str) -> String {
        recording_path(&self.directory, name)
    }

    /// With nothing folded, for a bundle.
    pub fn text(&self, since: Option<jiff::Timestamp>) -> String {
        text::text(self, &Filter { start: Since { since }, checks: Vec::new() }, false)
    }

    fn json(&self, filter: &Filter) -> Value {
        let mut all = json!({"schema": 1, "changes": [], "starts": [], "recordings": [], "silences": []});
        for line in self.lines.iter().filter(|line| filter.keeps(line)) {
            let (Line { run, time, .. }, words) = (line, || text::words(self, &line.happening));
            let (list, fields) = match &line.happening {
                Happening::Change(change) => ("changes", json!(InRun { run: *run, change })),
                Happening::Started(_) => ("starts", json!({"time": time, "run": run})),
                Happening::Recording(name) => ("recordings", json!({"time": time, "file": self.path_of(name)})),
                Happening::Silenced(it) => ("silences", json!({"time": time, "text": words(), "began": it})),
                Happening::Unsilenced(it) => ("silences", json!({"time": time, "text": words(), "ended": it})),
                Happening::Note(_) => ("silences", json!({"time": time, "text": words()})),
                Happening::Ready(_) => continue,
            };
            if let Some(list) = all[list].as_array_mut() {
                list.push(fields);
            }
        }
        all
    }
}

#[derive(serde::Serialize)]
struct InRun<'a> {
    run: u32,
    #[serde(flatten)]
    change: &'a Change,
}

pub async fn run(daemon: Client<'_>, HistoryOptions { filter, all, output }: &HistoryOptions) -> Result<Exit, String> {
    let stored = async {
        let host = Host::start(daemon.config.text(&keys::HOST_ROOT))
            .map_err(|error| ProbeError::internal(error.to_string()))?;
        Timeline::read(&host, daemon.config).await
    };
    let (stored, in_memory) = tokio::join!(stored, daemon.history());
    let mut timeline =
        stored.inspect_err(|error| complain(&format!("cannot read the stored history: {error}"))).unwrap_or_default();
    match in_memory {
        // The daemon has what a full or frozen disk has not taken.
        Ok(recent) => {
            let seq = |line: &Line| if let Happening::Change(change) = &line.happening { change.seq } else { 0 };
            let written = timeline.lines.iter().filter(|line| line.run == recent.run).map(seq).max();
            let unwritten = recent.changes.into_iter().filter(|change| Some(change.seq) > written);
            timeline
                .lines
                .extend(unwritten.map(|change| Line::new(recent.run, change.time, Happening::Change(change))));
        }
        Err(why) if timeline.lines.is_empty() => {
            let files = if timeline.is_whole { "has stored no history" } else { "its stored history cannot be read" };
            let service = Installation::detect().service;
            refuse(
                ErrorCode::NoDaemon,
                &format!(
                    "the daemon does not answer at {why}, and {files}. Its journal has the changes too: journalctl -u {service}"
                ),
            );
            return Ok(Exit::CannotTell);
        }
        Err(_) => {}
    }
    filter.verify(daemon.config, &timeline)?;
    match output {
        Format::Json => Channel::Stdout.write(&Document::json(&timeline.json(filter)))?,
        Format::Text => {
            // Whoever typed 03:00 may have thought of another zone.
            let heading = filter.start.since.filter(|_| std::io::stdout().is_terminal());
            let heading = heading.map(|since| format!("since {}:\n", date(since))).unwrap_or_default();
            print(&(heading + &text::text(&timeline, filter, !all && filter.checks.is_empty())))?
        }
    }
    Ok(Exit::Ready)
}
