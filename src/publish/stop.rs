//! What becomes of the Node's conditions when the daemon stops, and when its package is removed.

use std::time::Duration;

use tokio::time::timeout;

use super::repair_conditions::message_when_stopped;
use super::writer::{Writer, server_now};
use crate::config::conditions::ConditionRule;
use crate::config::{Config, keys};
use crate::facts::cluster::{CHECKS_CONDITION, Condition};
use crate::facts::if_present;
use crate::monitor::Monitor;
use crate::net::within;
use crate::probe::Mode;
use crate::probe::api::Target;
use crate::probe::systemd::{is_restarting, is_shutting_down};
use crate::render::DAEMON_STOPPED;

/// Three of these fit well into the time that the unit has to stop.
const DEADLINE: Duration = Duration::from_secs(2);

/// The types that the config has published.
fn published(config: &Config) -> Vec<String> {
    let own = config.is_on(&keys::PUBLISH_NODE_CONDITION).then(|| CHECKS_CONDITION.to_owned());
    own.into_iter().chain(config.conditions().into_iter().map(|rule| rule.name)).collect()
}

/// Repairers do not read the heartbeat, so a daemon that stops says that it no longer knows. One that restarts says nothing.
pub async fn mark_stopped(monitor: &Monitor, mode: Mode) {
    let config = monitor.config();
    let (known, mut kinds) =
        (monitor.with_facts(|facts| Target::of(facts).zip(facts.node().cloned())), published(&config));
    let Some((target, node)) = known.filter(|_| !kinds.is_empty()) else { return };
    if mode.is_installed() {
        let (restarts, shuts_down) = tokio::join!(
            timeout(DEADLINE, is_restarting(&monitor.host)),
            timeout(DEADLINE, is_shutting_down(&monitor.host))
        );
        if restarts == Ok(Ok(true)) {
            return;
        }
        // A repairer takes Unknown for the end of its repair, and would reboot the host again.
        if shuts_down != Ok(Ok(false)) {
            let is_raised = |rule: &ConditionRule| {
                node.repair_conditions.get(&rule.name).is_some_and(|present| present.status == rule.status(false))
            };
            let raised: Vec<String> = config.conditions().into_iter().filter(is_raised).map(|rule| rule.name).collect();
            kinds.retain(|kind| !raised.contains(kind));
        }
    }
    if kinds.is_empty() {
        return;
    }
    let now = Some(monitor.with_facts(server_now).whole_second());
    let stopped = |kind: String| {
        let (present, message) = match kind.as_str() {
            CHECKS_CONDITION => (node.checks.as_ref(), "nodeready is stopped on this node".to_owned()),
            _ => (node.repair_conditions.get(&kind), message_when_stopped(node.repair_conditions.get(&kind))),
        };
        let since = present.filter(|present| present.status == "Unknown").map_or(now, |present| present.since);
        let [status, reason] = ["Unknown", DAEMON_STOPPED].map(String::from);
        (kind, Some(Condition { status, reason, message, heartbeat: now, since }))
    };
    let (mut writer, conditions) = (Writer::new(monitor), kinds.into_iter().map(stopped).collect::<Vec<_>>());
    if let Err(error) = within(2 * DEADLINE, "the API server", writer.patch_conditions(&target, &conditions)).await {
        tracing::warn!("cannot mark the Node's condition as unknown: {error}");
    }
}

/// For a package that is being removed.
pub async fn unpublish(config: &Config) -> Result<(), String> {
    if published(config).is_empty() {
        return Ok(());
    }
    let monitor = Monitor::start(config, Mode::Detect)?;
    monitor.refresh(Duration::ZERO).await;
    remove_all(&monitor).await
}

/// Removes the conditions, and the answers that nobody has fetched.
pub async fn remove_all(monitor: &Monitor) -> Result<(), String> {
    let Some(target) = monitor.with_facts(Target::of) else { return Ok(()) };
    let conditions: Vec<_> = published(&monitor.config()).into_iter().map(|kind| (kind, None)).collect();
    let answers: Vec<_> = monitor.with_facts(|facts| {
        facts.node().iter().flat_map(|it| &it.annotations.answers).map(|id| (id.clone(), None)).collect()
    });
    let mut writer = Writer::new(monitor);
    let remove = async {
        if !conditions.is_empty() {
            writer.patch_conditions(&target, &conditions).await?;
        }
        if answers.is_empty() { Ok(()) } else { writer.patch_answers(&target, &answers).await }
    };
    if_present(remove.await).map(drop).map_err(|error| format!("cannot remove the Node's condition: {error}"))
}
