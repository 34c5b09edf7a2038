//! `nodeready gate hold`: what a gated unit runs before it starts. Its lines land in that unit's journal.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::gate::own_root;
use super::installation::Installation;
use super::source::Source;
use crate::base::Subject;
use crate::base::clock::Moment;
use crate::config::{Config, Value, keys};
use crate::console::print;
use crate::discover::distribution_of;
use crate::http::client::Client;
use crate::monitor::Monitor;
use crate::probe::Mode;
use crate::render;
use crate::report::gate::{Decision, Gate, decide, drop_in, focus};
use crate::report::{Selection, Target};

const SPACING: Duration = Duration::from_millis(200);
/// Long enough for a second try after a timeout. What is still unknown then holds nothing.
const FIRST_RUN_LIMIT: Duration = Duration::from_secs(20);
/// A snap's path is gone for a while in each refresh.
const REFRESH_LIMIT: Duration = Duration::from_secs(30);

pub async fn hold(daemon: Client<'_>, unit: &str, gate: &Gate) -> Result<(), String> {
    let (config, mut said) = (daemon.config, String::new());
    let say = |cause: String| {
        if cause != said {
            // A journal that takes no line must not open the gate.
            let _ = print(&format!("{unit} waits for {cause}\n"));
            said = cause;
        }
    };
    let clear = async {
        match gate.subject {
            Subject::Workload => until_ready(daemon, gate, say).await,
            _ => until_startable(&for_own_installation(config, unit), gate, say).await,
        }
    };
    let why = tokio::select! {
        outcome = timeout(gate.opens_after.unwrap_or(Duration::MAX), clear) => match outcome {
            Ok(cleared) => cleared.map(|()| "nothing is in its way")?,
            Err(_) => "its gate's time is over",
        },
        () = withdrawal(config, unit) => "its gate was removed",
    };
    print(&format!("{unit} may start: {why}\n"))
}

async fn until_ready(daemon: Client<'_>, gate: &Gate, mut say: impl FnMut(String)) -> Result<(), String> {
    let mut source = Source::new(daemon, Selection { target: Target::Stage(gate.stage), ..Selection::default() }, None);
    loop {
        let verdict = source.next_verdict().await?;
        if verdict.report.ready {
            return Ok(());
        }
        say(render::body(&verdict).lines().next().unwrap_or_default().to_owned());
    }
}

/// On a host with two installations, the faults of the other are nothing to this unit.
fn for_own_installation(config: &Config, unit: &str) -> Config {
    let mut config = config.clone();
    if let Some(name) = distribution_of(unit) {
        config.set(keys::NODE_DISTRIBUTION.name, Value::Text(name.to_owned()), "the gated unit");
    }
    config
}

/// It probes for itself, so that the daemon's state can never keep a part of Kubernetes from starting.
async fn until_startable(config: &Config, gate: &Gate, mut say: impl FnMut(String)) -> Result<(), String> {
    let (monitor, began) = (Monitor::start_focused(config, Mode::Gate, focus(gate))?, Instant::now());
    loop {
        match decide(gate, &monitor.facts(), config, Moment::now()) {
            Decision::Hold(cause) => {
                say(render::with_fix(&cause));
                monitor.refresh(Duration::ZERO).await;
            }
            Decision::Undecided if began.elapsed() < FIRST_RUN_LIMIT => sleep(SPACING).await,
            Decision::Undecided | Decision::Open => return Ok(()),
        }
    }
}

/// Completes once the gate, or nodeready itself, has been removed.
async fn withdrawal(config: &Config, unit: &str) {
    // A drop-in that was copied elsewhere is not ours to miss.
    let drop_in = Some(own_root(config).locate(&drop_in::path(unit))).filter(|file| file.exists());
    let (program, mut last_seen) = (Installation::detect().program, Instant::now());
    while drop_in.as_ref().is_none_or(|file| file.exists()) && last_seen.elapsed() < REFRESH_LIMIT {
        sleep(5 * SPACING).await;
        if program.exists() {
            last_seen = Instant::now();
        }
    }
}
