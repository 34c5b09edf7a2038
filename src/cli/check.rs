//! `nodeready check`: as few rounds as it takes to be sure.

use std::time::Duration;

use crate::base::clock::Moment;
use crate::check::SECOND_SIGHTING;
use crate::config::Config;
use crate::monitor::Monitor;
use crate::report::{Recording, Round};

/// Long enough for the second try after a timeout.
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn observe(monitor: &Monitor, config: Config) -> Recording {
    let mut recording = Recording::new(config);
    recording.rounds.push(round(monitor).await);
    if recording.replay().provisional {
        tokio::time::sleep(SECOND_SIGHTING).await;
        recording.rounds.push(round(monitor).await);
    }
    recording
}

async fn round(monitor: &Monitor) -> Round {
    monitor.refresh(PATIENCE).await;
    Round { now: Moment::now(), facts: monitor.facts() }
}
