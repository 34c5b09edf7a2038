//! `nodeready inspect`: one file to attach to a ticket.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout, timeout_at};

use super::history::Timeline;
use super::saving;
use super::{check, settings};
use crate::base::text::safe_name;
use crate::check::Status;
use crate::config::Config;
use crate::console::{Channel, bundle, bundle_name};
use crate::facts::{Facts, ProbeError};
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::probe::excerpt::{Excerpt, Excerpts};
use crate::render;
use crate::render::Document;
use crate::report::{Report, Selection};
use crate::store::history::{self, ReadRecording, parse_recording_name};

/// For all excerpts together, so that a hung disk costs the logs and not the bundle.
const EXCERPT_DEADLINE: Duration = Duration::from_secs(20);
const HISTORY_DEADLINE: Duration = Duration::from_secs(10);
const CONTAINER_LIMIT: usize = 20;
const HISTORY: &str = "history.txt";

pub async fn inspect(config: Config, file: Option<&Path>, since: Option<Timestamp>) -> Result<(), String> {
    let monitor = Monitor::start(&config, Mode::Once)?;
    let recording = check::observe(&monitor, config).await;
    let (verdict, facts) = (Selection::default().apply(&recording.replay()), monitor.facts());

    let mut files = vec![
        (bundle::RECORDING.to_owned(), saving::recording_of(&recording)),
        ("report.json".to_owned(), Document::report(&verdict)),
        ("report.txt".to_owned(), Document::checklist(&verdict).without_colour()),
        ("config.toml".to_owned(), Document::text(&settings::effective(&recording.config, &facts))),
    ];
    files.push((
        "pods.txt".to_owned(),
        match recording.pods(None) {
            Ok(pods) => Document::pods(&pods, None, false).without_colour(),
            Err(why) => Document::text(&format!("not read: {why}\n")),
        },
    ));
    // It comes first, since the logs may take all the time that there is.
    let stored = timeout(HISTORY_DEADLINE, stored_history(&monitor, since)).await;
    let deadline = Instant::now() + EXCERPT_DEADLINE;
    let mut reader = Excerpts::open(&monitor.host, &facts, since).await;
    for (name, excerpt) in excerpts(&verdict.report, &facts) {
        let text = match timeout_at(deadline, reader.read(&name, excerpt)).await {
            Ok(Ok(text)) => text,
            Ok(Err(error)) => format!("not read: {}\n", error.detail),
            Err(_) => "not read in time\n".to_owned(),
        };
        files.push((name, Document::text(&text)));
    }
    match stored.unwrap_or_else(|_| Err(ProbeError::timeout("the history", HISTORY_DEADLINE))) {
        Ok(stored) => files.extend(stored),
        Err(error) => files.push((HISTORY.to_owned(), Document::text(&format!("not read: {}\n", error.detail)))),
    }
    let now = Timestamp::now();
    let usual = bundle_name(&verdict.report.node, now);
    let file = file.unwrap_or(Path::new(&usual));

    let packed = bundle::pack(&files, now.as_second().try_into().unwrap_or_default())
        .map_err(|error| format!("cannot pack the bundle: {error}"))?;
    saving::save(file, saving::Saved::Bundle, &packed)?;
    let said = format!("{}\nwrote {}\n", render::headline(&verdict), file.display());
    Channel::beside(Some(file)).write(&Document::text(&said))
}

async fn stored_history(monitor: &Monitor, since: Option<Timestamp>) -> Result<Vec<(String, Document)>, ProbeError> {
    let (timeline, host) =
        (Timeline::read(&monitor.host, &monitor.config()).await?, monitor.host.for_caller("recordings", history::JOBS));
    let mut files = vec![(HISTORY.to_owned(), Document::text(&timeline.text(since)))];
    let is_recent = |name: &&String| parse_recording_name(name).map(|(time, _)| time) >= since;
    for name in timeline.recordings.iter().rev().filter(is_recent).take(history::RECORDING_COUNT) {
        let text =
            host.run(ReadRecording(timeline.path_of(name))).await.map_err(|error| ProbeError::from(error).detail);
        let whole = text.and_then(|text| serde_json::from_str(&text).map_err(|_| "it is damaged".to_owned()));
        files.push(match whole {
            Ok(whole) => (format!("failures/{}.json", safe_name(name)), Document::json_line(whole)),
            Err(why) => (format!("failures/{}.txt", safe_name(name)), Document::text(&format!("not read: {why}\n"))),
        });
    }
    Ok(files)
}

fn excerpts(report: &Report, facts: &Facts) -> Vec<(String, Excerpt)> {
    let of_host = [
        ("kernel.log", Excerpt::KernelLog),
        ("mounts.txt", Excerpt::Mounts),
        ("links.txt", Excerpt::Ip("-details -oneline link show")),
        ("addresses.txt", Excerpt::Ip("-oneline address show")),
        ("routes.txt", Excerpt::Ip("route show table all")),
        ("rules.txt", Excerpt::Ip("rule show")),
    ]
    .map(|(name, excerpt)| (name.to_owned(), excerpt));
    let Some(layout) = facts.layout.known() else { return of_host.into() };
    let troubled = || report.checks.iter().filter(|entry| matches!(entry.status, Status::Fail | Status::Blocked));
    let units = [&layout.kubelet.unit, &layout.runtime.unit, &layout.etcd.unit].into_iter();
    let units = units.filter(|unit| facts.unit(unit).is_some_and(|unit| unit.exists()));
    let journals = units.map(|unit| (format!("journal/{}.log", safe_name(unit)), Excerpt::Journal(unit.clone())));

    let lines = || troubled().flat_map(|entry| entry.evidence.iter().chain([&entry.summary]));
    let is_named = |pod: &str, container: &str| lines().any(|line| line.contains(pod) || line.starts_with(container));
    let sandboxes = facts.sandboxes.known().into_iter().flatten();
    let runs = sandboxes
        .flat_map(|sandbox| sandbox.runs.iter().map(move |run| (sandbox, run)))
        .filter(|(sandbox, run)| !run.log_file.is_empty() && is_named(&sandbox.name, &run.container))
        .take(CONTAINER_LIMIT);
    let logs = runs.map(|(sandbox, run)| {
        let name = safe_name(&format!("{}_{}_{}", sandbox.namespace, sandbox.name, run.container));
        let log = Excerpt::ContainerLog { pod: sandbox.uid.clone(), file: run.log_file.clone(), started: run.started };
        (format!("pods/{name}.{}.log", run.attempt), log)
    });
    of_host.into_iter().chain(journals).chain(logs).collect()
}
