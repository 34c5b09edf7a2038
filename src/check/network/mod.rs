//! What the pod network needs of the host.

pub mod cni;
pub mod dns;
pub mod firewall;
pub mod kernel;
pub mod kubelet_port;
pub mod links;
mod mtu;
mod packet;
pub mod plugins;
pub mod pod_traffic;
pub mod services;
mod walk;

use super::{Finding, Unknown, View};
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
