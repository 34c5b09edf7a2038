//! What runs in the chart's canary.

use tokio::signal::unix::{SignalKind, signal};

use crate::probe::services::from_pod::ACCOUNT_DIRECTORY;

/// The first process of a container ignores a signal that it does not handle.
pub async fn idle() -> Result<(), String> {
    let mut terminate = signal(SignalKind::terminate()).map_err(|error| format!("cannot handle signals: {error}"))?;
    terminate.recv().await;
    Ok(())
}

pub fn has_token() -> bool {
    std::fs::metadata(format!("{ACCOUNT_DIRECTORY}/token")).is_ok_and(|token| token.len() > 0)
}
