//! What the pod network needs of the host.

mod cni;
mod kernel;

use std::net::IpAddr;

pub use cni::{addresses, cni};
pub use kernel::{conntrack, forwarding};

use super::view::restart;
use super::{Finding, Parts, Reason, View};
use crate::facts::ErrorKind;
use crate::facts::kubelet::RESOLV_CONF;
use crate::facts::network::Network;

fn with_network(view: &View<'_>, judge: impl FnOnce(&Network) -> Vec<Finding>) -> Vec<Finding> {
    view.current(&view.facts.network)
        .map_or_else(|error| Finding::unavailable("the network's settings", &error).into(), judge)
}

pub fn resolv_conf(view: &View<'_>) -> Vec<Finding> {
    let kubelet = &view.layout.kubelet;
    if !kubelet.joined {
        return Finding::unknown("the kubelet has no resolvConf yet").suspects(Parts::KUBELET_UNIT).into();
    }
    if let Some(error) = view.unread_kubelet_config() {
        return Finding::unavailable("the kubelet's resolvConf", error).suspects(Parts::KUBELET_UNIT).into();
    }
    let repoint = |finding: Finding, target: &str| {
        let file = view.kubelet_settings_place();
        finding
            .fix(format!("Set {} in {file} to {target}", view.kubelet_setting(&RESOLV_CONF)))
            .fix(restart(&kubelet.unit))
    };
    with_network(view, |network| {
        let is_loopback = |server: &&String| server.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let finding = match &network.resolver {
            None => Finding::skip("the kubelet passes no resolver on to pods"),
            Some((path, Err(error))) if error.kind == ErrorKind::Denied => Finding::unavailable(path, error),
            Some((path, Err(error))) => {
                let finding = Finding::fail(
                    Reason::ResolvConfMissing,
                    format!("no pod can start, since the kubelet's resolvConf {path} cannot be read"),
                );
                repoint(finding.evidence(&error.detail), "a file that exists, or start what writes this one")
            }
            Some((path, Ok(servers))) => match servers.iter().filter(is_loopback).collect::<Vec<_>>()[..] {
                [] => Finding::pass(format!("{path} names no loopback resolver")),
                ref local @ [first, ..] => {
                    let finding = Finding::fail(
                        Reason::LoopbackResolver,
                        format!("{path} names the resolver {first}, which in a pod is the pod itself"),
                    );
                    let finding = repoint(
                        finding,
                        "a file with the real name servers, as /run/systemd/resolve/resolv.conf is under systemd-resolved",
                    );
                    if local.len() == servers.len() { finding.breaks(Parts::NONE) } else { finding.lowered() }
                }
            },
        };
        finding.into()
    })
}
