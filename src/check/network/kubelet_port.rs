//! The kubelet's port, as the API server and metrics-server reach it from other hosts.

use std::net::IpAddr;

use super::firewall::culprit;
use super::incoming::{Incoming, Sender};
use super::links::node_addresses;
use super::tunnels::may_have_other_nodes;
use crate::base::Stage;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::kubelet::{ADDRESS, DEBUGGING_HANDLERS, ENABLE_SERVER, PORT};
use crate::facts::layout::Role;
use crate::facts::slots;

pub const KUBELET_PORT: Check = Check {
    id: "kubelet.port",
    title: "Other hosts can reach the kubelet's port",
    why: "Logs, exec and metrics go through it, and no Node condition covers it. Only a certain drop in this host's input chains counts. A firewall outside the host is not seen.",
    stage: Stage::Node,
    importance: Importance::Advises,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::PortBlocked, Reason::ExecDisabled],
    judge,
};

const HARM: &str = "kubectl logs and exec fail";

fn judge(view: &View<'_>) -> Findings {
    let Some(&address) = node_addresses(view).first().filter(|_| view.kubelet_is_configured()) else {
        return Finding::skip("the Node's address is not known").into();
    };
    let settings = view.kubelet_settings();
    if let Some(field) = [&ENABLE_SERVER, &DEBUGGING_HANDLERS].into_iter().find(|it| settings.switch(it) == Some(false))
    {
        let finding =
            Finding::warn(Reason::ExecDisabled, format!("{HARM}, since the kubelet's {} is false", field.name));
        return view.fix_by_setting(finding, field, "true").into();
    }
    let bound = settings.text(&ADDRESS).and_then(|it| it.parse::<IpAddr>().ok());
    // A cloud may translate the Node's address to another one.
    let is_elsewhere = |it: &IpAddr| {
        it.is_loopback() || view.last(&slots::LINKS).is_some_and(|links| links.holding(address).is_some())
    };
    if let Some(bound) =
        bound.filter(|it| !it.is_unspecified() && !node_addresses(view).contains(it) && is_elsewhere(it))
    {
        let summary = format!("{HARM}, since the kubelet listens only at {bound}, and the Node's address is {address}");
        return view.fix_by_setting(Finding::warn(Reason::PortBlocked, summary), &ADDRESS, "0.0.0.0").into();
    }
    let Some((firewall, links)) = view.if_current(&slots::FIREWALL).zip(view.last(&slots::LINKS)) else {
        return Finding::skip("the firewall has not been read").into();
    };
    // An API server on the only node calls over loopback.
    let cni = view.last(&slots::NETWORK).map(|it| &it.cni);
    let is_alone = view.layout.role != Role::Worker && cni.is_none_or(|cni| !may_have_other_nodes(view, links, cni));
    let port = u16::try_from(settings.number(&PORT)).unwrap_or_default();
    let packet = Incoming { sender: Sender::Hosts(&[]), address, protocol: "tcp", port, link: links.holding(address) };
    match packet.dropped_in(firewall).filter(|_| !is_alone) {
        Some((table, dropped)) => {
            let summary = format!(
                "{} closes the kubelet's port {port}, which logs, exec and metrics use",
                culprit(table, dropped)
            );
            packet.with_fix(Finding::warn(Reason::PortBlocked, summary), table, dropped)
        }
        None => Finding::pass(format!("no rule is certain to drop connections to port {port}"))
            .evidence_from(firewall.unread.iter().chain(&firewall.unlistable)),
    }
    .into()
}
