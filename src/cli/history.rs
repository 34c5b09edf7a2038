//! `nodeready history`: what the daemon has seen change.

use serde_json::json;

use super::Exit;
use super::arguments::Format;
use super::installation::Installation;
use super::output::{Channel, print, refuse};
use crate::base::clock::date;
use crate::base::text::one_line;
use crate::check::Status;
use crate::http::client::Client;
use crate::monitor::changes::Change;
use crate::render::{Document, ErrorCode};

pub async fn history(daemon: Client<'_>, format: Format) -> Result<Exit, String> {
    let changes = match daemon.changes().await {
        Ok(changes) => changes,
        Err(why) => {
            let service = Installation::detect().service;
            refuse(
                ErrorCode::NoDaemon,
                &format!(
                    "the daemon does not answer at {why}. Its journal has the changes too: journalctl -u {service}"
                ),
            );
            return Ok(Exit::CannotTell);
        }
    };
    match format {
        Format::Json => Channel::Stdout.write(&Document::json(&json!({"schema": 1, "changes": changes})))?,
        Format::Text => print(&lines(&changes))?,
    }
    Ok(Exit::Ready)
}

/// A cause speaks for the checks that it blocks.
fn lines(changes: &[Change]) -> String {
    let is_shown =
        |change: &&Change| change.to != Status::Blocked && (change.from != Status::Blocked || change.to > Status::Pass);
    let line = |Change { time, check, from, to, summary, ready, .. }: &Change| {
        let node = if *ready { "ready" } else { "not ready" };
        format!("{}  {node:9}  {} ({} -> {}): {summary}\n", date(*time), one_line(check), from.name(), to.name())
    };
    let text: String = changes.iter().filter(is_shown).map(line).collect();
    if text.is_empty() { "no check has changed since the daemon started\n".to_owned() } else { text }
}
