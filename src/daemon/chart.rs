//! What only the chart's daemon does: it makes way for a service, and cleans up when the chart is uninstalled.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use crate::base::text::parent;
use crate::config::Config;
use crate::facts::ProbeError;
use crate::host::pod::Chart;
use crate::monitor::Monitor;
use crate::net::http::Client;
use crate::probe::Mode;
use crate::probe::api::{self, Target};
use crate::publish;
use crate::store::answers::{self, RemoveAnswers};
use crate::store::silences::{self, Paths, RemoveStoredSilences};

const SERVICES: [&str; 2] = ["nodeready.service", "snap.nodeready.daemon.service"];
/// systemd has a link there while a unit runs. It lies in memory, so no disk can hold up a look at it.
const RUNNING: &str = "/run/systemd/units/invocation:";
const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/";
const LOOK_SPACING: Duration = Duration::from_secs(6);
/// Helm deletes the ConfigMap a moment after the DaemonSet.
const UNINSTALL_TAKES: Duration = Duration::from_secs(4);

fn service_in(places: &[&str]) -> Option<&'static str> {
    let is_there = |unit: &&str| places.iter().any(|place| Path::new(&format!("{place}{unit}")).is_symlink());
    SERVICES.into_iter().find(is_there)
}

/// One that is only stopped or restarting keeps its place.
pub async fn until_no_service() {
    if let Some(unit) = service_in(&[RUNNING, ENABLED]) {
        tracing::info!("this host has {unit}, so this pod stands back until that is removed or disabled");
    }
    while service_in(&[RUNNING, ENABLED]).is_some() {
        sleep(LOOK_SPACING).await;
    }
}

pub async fn until_service_runs() {
    while service_in(&[RUNNING]).is_none() {
        sleep(LOOK_SPACING).await;
    }
    tracing::info!("nodeready's service has started on this host, so this pod restarts and stands back");
}

#[derive(PartialEq)]
enum Why {
    Uninstalled,
    Upgraded,
    Stopped,
}

pub async fn leave(monitor: &Monitor, chart: &Chart) {
    let mut why = why_stopped(monitor, chart).await;
    if why == Why::Stopped {
        sleep(UNINSTALL_TAKES).await;
        why = why_stopped(monitor, chart).await;
    }
    match why {
        Why::Uninstalled => uninstall(monitor).await,
        Why::Upgraded => {}
        Why::Stopped => publish::mark_stopped(monitor, Mode::Pod).await,
    }
}

/// A kubelet may read the ConfigMap of a pod that it runs, so the chart needs no rights of its own.
async fn why_stopped(monitor: &Monitor, Chart { namespace, config_map, revision, .. }: &Chart) -> Why {
    let Some(target) = monitor.with_facts(Target::of) else { return Why::Stopped };
    let mut client = Client::new(&monitor.host.for_caller("chart", Client::JOBS));
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/{config_map}");
    let Ok((_, body)) = client.get(&target.endpoint, &path, api::DEADLINE).await else { return Why::Stopped };
    let object: Value = serde_json::from_slice(&body).unwrap_or_default();
    match object["data"]["revision"].as_str() {
        Some(wanted) if wanted != revision => Why::Upgraded,
        None if object["reason"] == "NotFound" => Why::Uninstalled,
        _ => Why::Stopped,
    }
}

async fn uninstall(monitor: &Monitor) {
    tracing::info!("the chart is uninstalled, so all but the history is removed");
    let (config, host) = (monitor.config(), |name, jobs| monitor.host.for_caller(name, jobs));
    let (of_silences, of_answers) = (host("uninstall", silences::JOBS), host("answers", answers::JOBS));
    let (conditions, silences, answers) = tokio::join!(
        publish::remove_all(monitor),
        of_silences.run(RemoveStoredSilences(Paths::of(&config))),
        of_answers.run(RemoveAnswers { keep: Vec::new() })
    );
    let files = [silences, answers].into_iter().filter_map(Result::err).map(|error| ProbeError::from(error).detail);
    conditions.err().into_iter().chain(files).for_each(|why| tracing::warn!("{why}"));
    // Another directory may hold somebody else's files.
    let directory = parent(config.control_socket());
    if directory == parent(Config::default().control_socket())
        && let Err(error) = std::fs::remove_dir_all(directory)
    {
        tracing::warn!("cannot remove {directory}: {error}");
    }
}
