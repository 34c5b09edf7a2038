//! What the pod network needs of the host.

pub mod agent;
pub mod cni;
pub mod dns;
mod duplicates;
pub mod firewall;
mod incoming;
mod input;
pub mod kernel;
pub mod kubelet_port;
pub mod links;
mod mtu;
pub mod nat;
mod packet;
pub mod plugins;
pub mod pod_traffic;
mod routing;
pub mod services;
pub mod tunnels;
mod walk;

use super::{Finding, FixStep, Unknown, View};
use crate::base::text::shell_word;
use crate::facts::cluster::Pod;
use crate::facts::network::Network;
use crate::facts::{ErrorKind, slots};

pub fn network<'a>(view: &View<'a>) -> Result<&'a Network, Unknown> {
    view.value(&slots::NETWORK, "the network's settings")
}

/// Ends a check that has nothing to judge, because nodeready does not see the host's links.
fn require_links(view: &View<'_>) -> Result<(), Unknown> {
    match view.last_error(&slots::LINKS) {
        Some(error) if matches!(error.kind, ErrorKind::Unimplemented | ErrorKind::NotRecorded) => {
            let why = if error.detail.is_empty() { "the recording is older than this check" } else { &error.detail };
            Err(Finding::skip(why).into())
        }
        _ => Ok(()),
    }
}

/// For a pod that its DaemonSet makes again.
fn delete_pod(view: &View<'_>, pod: &Pod, text: &str) -> FixStep {
    let command = format!("{} -n {} delete pod {}", view.kubectl(), shell_word(&pod.namespace), shell_word(&pod.name));
    FixStep::destructive(text, "this deletes the pod and its log", command)
}
