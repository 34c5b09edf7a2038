//! `nodeready pods`: from the daemon, or else from probes of our own.

use super::Exit;
use super::check::observe;
use super::source::start_own_probes;
use crate::console::Format;
use crate::console::{refuse, show_pods};
use crate::http::client::Client;
use crate::probe::Mode;
use crate::render::ErrorCode;

pub async fn run(daemon: Client<'_>, only: Option<&str>, format: Format) -> Result<Exit, String> {
    let list = match daemon.pods(only).await {
        Some(answer) => answer,
        None => observe(&start_own_probes(daemon.config, Mode::Once)?, daemon.config.clone()).await.pods(only),
    };
    let Ok(list) = list.inspect_err(|why| refuse(ErrorCode::CannotProbe, why)) else { return Ok(Exit::CannotTell) };
    show_pods(&list, only, format)
}
