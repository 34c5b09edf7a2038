//! `--canary`, and the signals that end one early.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

pub use crate::canary::NoResult;
use crate::console::complain;
use crate::facts::starts::Canary;
use crate::http::{client, control};
use crate::monitor::Monitor;

/// Once these are handled they no longer end the process, so whoever makes them has to go on listening.
pub struct Interrupts([Signal; 3]);

impl Interrupts {
    pub fn for_canary() -> Result<Interrupts, String> {
        if !nix::unistd::geteuid().is_root() {
            return Err("a canary is a pod, so starting one needs root".to_owned());
        }
        Interrupts::new()
    }

    pub fn new() -> Result<Interrupts, String> {
        let listen = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
        Ok(Interrupts([
            listen(SignalKind::interrupt())?,
            listen(SignalKind::terminate())?,
            listen(SignalKind::hangup())?,
        ]))
    }

    pub async fn any(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

/// Runs one, and tells the daemon.
pub async fn run(
    monitor: &Monitor,
    interrupts: &mut Interrupts,
    deadline: Option<Instant>,
) -> Result<Canary, NoResult> {
    let canary = crate::canary::run(monitor, interrupts.any(), deadline, complain).await?;
    let result = serde_json::to_vec(&canary).unwrap_or_default();
    if let Ok(Err(why)) = client::order(monitor.config().control_socket(), control::CANARY, result.into()).await {
        complain(&format!("the daemon does not take the canary's result: {why}"));
    }
    Ok(canary)
}
