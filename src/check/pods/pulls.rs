//! Image pulls that fail for a reason of the node's.

use std::collections::BTreeSet;

use super::start::errors::unwrapped;
use crate::base::Stage;
use crate::base::text::{mentions, shell_word};
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, View, applies};
use crate::facts::cluster::SYSTEM_NAMESPACE;

const PROXY: &str = "proxyconnect";
/// The words of an error, what they mean, and the fix. The first that fits counts.
const CAUSES: &[(&[&str], &str, &str)] = &[
    (&[PROXY], "its proxy does not answer", "Correct HTTPS_PROXY in the runtime's environment, or fix the proxy"),
    (&["dial tcp: lookup"], "it cannot resolve DNS names", "Fix the name servers in /etc/resolv.conf"),
    (
        &["x509:"],
        "it does not trust the registries' certificates",
        "Install the CA of the registry or proxy, check the clock, and restart the runtime",
    ),
    (
        &["network is unreachable", "no route to host", "i/o timeout"],
        "it cannot reach the registries",
        "Fix this host's route, firewall or proxy",
    ),
];

pub const PULLS: Check = Check {
    id: "pods.pulls",
    title: "This node can pull images",
    why: "With broken DNS, a wrong proxy or a missing CA, only pods whose images are already here can start.",
    stage: Stage::Node,
    importance: Importance::OnlyWarns,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::PullsFailing],
    judge: pulls,
};

fn registry(image: &str) -> &str {
    image.split_once('/').map(|(first, _)| first).filter(|first| first.contains(['.', ':'])).unwrap_or("docker.io")
}

fn pulls(view: &View<'_>) -> Findings {
    let Ok(pods) = view.pods() else { return Finding::skip("there is no list of this node's pods").into() };
    let containers =
        pods.iter().flat_map(|pod| pod.request.iter().flat_map(|it| &it.containers).map(move |it| (pod, it)));
    // An older kubelet's note of a back-off leaves the error out.
    let failed: Vec<_> = containers
        .filter_map(|(pod, it)| Some((pod, &it.image, it.pull_error.as_ref().filter(|text| text.contains(": "))?)))
        .collect();
    let cause = CAUSES.iter().find(|(words, ..)| failed.iter().all(|(_, _, error)| mentions(error, words)));
    let (Some((words, why, fix)), Some((_, image, error))) = (cause, failed.first()) else {
        return Finding::pass("no image pull fails because of this node").into();
    };
    // One registry may be down, or misspelt.
    let registries: BTreeSet<&str> = failed.iter().map(|(_, image, _)| registry(image)).collect();
    if registries.len() < 2 && *words != [PROXY] && !failed.iter().any(|(pod, ..)| pod.namespace == SYSTEM_NAMESPACE) {
        return Finding::pass("pulls fail from one registry only").into();
    }
    Finding::warn(Reason::PullsFailing, format!("this node's image pulls fail, since {why}"))
        .quoting([unwrapped(error)])
        .fix(match &view.layout.runtime.proxy_file {
            Some(file) if *words == [PROXY] => format!("Correct HTTPS_PROXY in {}, or fix the proxy", shell_word(file)),
            _ => (*fix).to_owned(),
        })
        .fix_with("Then try again", format!("{} pull {}", view.crictl(), shell_word(image)))
        .into()
}
