//! `nodeready pods`: from the daemon, or else from probes of our own.

use super::Exit;
use super::check::observe;
use super::options::Format;
use super::output::{Channel, refuse};
use super::source::start_own_probes;
use crate::check::Fault;
use crate::http::client::Client;
use crate::probe::Mode;
use crate::render::{Document, ErrorCode};
use crate::report::Pods;

pub async fn run(daemon: Client<'_>, only: Option<&str>, format: Format) -> Result<Exit, String> {
    let list = match daemon.pods(only).await {
        Some(answer) => answer,
        None => observe(&start_own_probes(daemon.config, Mode::Once)?, daemon.config.clone()).await.pods(only),
    };
    let Ok(list) = list.inspect_err(|why| refuse(ErrorCode::CannotProbe, why)) else { return Ok(Exit::CannotTell) };
    Channel::Stdout.write(&Document::pods(&list, only, format == Format::Json))?;
    let Pods { pods, .. } = list;
    Ok(if pods.iter().any(|pod| pod.fault == Fault::Node) { Exit::NotReady } else { Exit::Ready })
}
