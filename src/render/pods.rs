//! The pods that have not started, as text.

use super::style::{BOLD, DIM};
use crate::base::clock::{between, span};
use crate::base::name_of;
use crate::check::Fault;
use crate::report::{Pods, WaitingPod};

/// `only` is the pod that was asked about.
pub fn pods(list: &Pods, only: Option<&str>) -> String {
    let blocks: Vec<String> = list.pods.iter().map(|pod| block(list, pod)).collect();
    match only {
        _ if !blocks.is_empty() => blocks.join("\n"),
        Some(name) => format!("pod {name} does not wait on {}: it has started, or is not on this node\n", list.node),
        None => format!("no pod waits to start on {}\n", list.node),
    }
}

fn block(
    list: &Pods,
    WaitingPod { pod, step, since, fault, check, summary, evidence, error, steps }: &WaitingPod,
) -> String {
    let whose = whose_fault(*fault);
    let check = check.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    let waited = span(between(*since, list.time).unwrap_or_default());
    let fix = steps.iter().flat_map(|step| step.text.iter().chain(&step.command)).enumerate();
    let lines = [("step:", format!("{}, for {waited}", name_of(step)))]
        .into_iter()
        .chain(evidence.iter().map(|line| ("seen:", line.to_string())))
        .chain(error.iter().map(|line| ("log:", line.to_string())))
        .chain(fix.map(|(index, line)| (if index == 0 { "fix:" } else { "" }, line.to_string())));
    let head = format!("{BOLD}{pod}: {whose}{BOLD:#}{check}: {summary}\n");
    lines.fold(head, |text, (label, line)| text + &format!("  {DIM}{label:6}{DIM:#}{line}\n"))
}

pub fn whose_fault(fault: Fault) -> &'static str {
    match fault {
        Fault::Node => "the node's fault",
        Fault::Pod => "the pod's fault",
        Fault::Cluster => "the cluster's fault",
        Fault::Unknown => "whose fault is not yet known",
    }
}
