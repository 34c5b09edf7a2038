//! `nodeready check`: as few rounds as it takes to be sure.

use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;

use super::canary::{self, Interrupts, NoResult};
use super::saving::{self, Saved};
use super::{Exit, answer};
use crate::base::clock::Moment;
use crate::check::{POD_TRAFFIC, SECOND_SIGHTING, START, Status};
use crate::config::Config;
use crate::console::Question;
use crate::console::{Channel, complain, refuse};
use crate::facts::SlotSet;
use crate::facts::starts::CanaryOutcome;
use crate::http::client::Client;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::render::{Document, ErrorCode};
use crate::report::{Profile, Recording, Report, Round, State};

/// Long enough for the second try after a timeout.
const PATIENCE: Duration = Duration::from_secs(20);
/// A daemon only tells when each verdict began, so a frozen one must cost little.
const DAEMON_DEADLINE: Duration = Duration::from_secs(1);

pub async fn check(
    config: Config,
    question: &Question,
    record: Option<&Path>,
    with_canary: bool,
) -> Result<Exit, String> {
    record.map_or(Ok(()), |file| Saved::Recording.may_go_to(file))?;
    let mut interrupts = with_canary.then(Interrupts::for_canary).transpose()?;
    let Ok(monitor) = Monitor::start(&config, Mode::Once).inspect_err(|why| refuse(ErrorCode::CannotProbe, why)) else {
        return Ok(Exit::CannotTell);
    };
    let (mut selection, mut at_best, mut has_started) = (question.selection(), Exit::Ready, false);
    if let Some(interrupts) = &mut interrupts {
        tokio::select! {
            () = monitor.refresh(PATIENCE) => {}
            () = interrupts.any() => return Ok(Exit::CannotTell),
        }
        match canary::run(&monitor, interrupts, None).await {
            Ok(canary) if canary.outcome == CanaryOutcome::Started => has_started = true,
            // It counts whatever the stage.
            Ok(_) => {
                selection.strict.push(START.id.to_owned());
                at_best = Exit::NotReady;
            }
            Err(NoResult::Refused(why)) => {
                complain(&format!("no canary was started, since {why}"));
                at_best = Exit::CannotTell;
            }
            Err(NoResult::Interrupted | NoResult::OutOfTime) => return Ok(Exit::CannotTell),
        }
    }
    let recording = observe(&monitor, config).await;
    let report = recording.replay();
    selection.strict.extend((has_started && lacks_traffic(&report)).then(|| POD_TRAFFIC.id.to_owned()));
    let exit = answer(&selection, question.output, &report, Channel::beside(record))?;
    record.map_or(Ok(()), |file| saving::save(file, Saved::Recording, saving::recording_of(&recording).as_bytes()))?;
    Ok(if matches!(exit, Exit::Ready) { at_best } else { exit })
}

pub async fn profile(config: Config) -> Result<(), String> {
    let recording = observe(&Monitor::start(&config, Mode::Once)?, config).await;
    Channel::Stdout.write(&Document::json(&Profile::of(&recording)))
}

pub fn lacks_traffic(report: &Report) -> bool {
    report.entry(POD_TRAFFIC.id).is_some_and(|entry| entry.status > Status::Unknown)
}

pub async fn observe(monitor: &Monitor, config: Config) -> Recording {
    let mut recording = Recording::new(config.clone());
    recording.state = State::remembering(monitor.latest().starts.clone(), monitor.latest().tunnels.clone());
    let daemon = Client { config: &config, needs_same_config: true };
    let (mut first, of_daemon) = tokio::join!(round(monitor), timeout(DAEMON_DEADLINE, daemon.report()));
    if let Ok(Ok(report)) = of_daemon {
        // Its canaries decide, and the stored state has what they found.
        first.facts.has_root_daemon = true;
        monitor.note_root_daemon();
        recording.take_onsets(report);
    }
    recording.rounds.push(first);
    if recording.replay().unconfirmed != SlotSet::NONE {
        tokio::time::sleep(SECOND_SIGHTING).await;
        recording.rounds.push(round(monitor).await);
    }
    recording
}

async fn round(monitor: &Monitor) -> Round {
    monitor.refresh(PATIENCE).await;
    Round { now: Moment::now(), facts: monitor.facts() }
}
