//! `kubectl nodeready pod`: the pod's node says whose fault it is. For one with no node, all Nodes do.

use jiff::Timestamp;
use serde_json::json;

use super::arguments::node_named;
use super::ask::Asker;
use super::kubectl::{Kubectl, Right};
use super::remote_steps;
use super::scheduling::{Blame, Pod};
use crate::base::clock::{between, span, whole_second};
use crate::base::text::one_line;
use crate::check::Fault;
use crate::console::{Channel, Exit, Failure, Format, print, show_pods};
use crate::render::{Document, ErrorCode, whose_fault};
use crate::request::{Body, Request};

const STEP: &str = "scheduling";

pub fn explain(kubectl: &Kubectl, full_name: &str, format: Format) -> Result<Exit, Failure> {
    let (namespace, name) = full_name.split_once('/').unwrap_or_default();
    let pod: Option<Pod> = kubectl.get(Right::to_pod(namespace, name))?;
    let pod =
        pod.ok_or_else(|| Failure(ErrorCode::NotFound, format!("the namespace {namespace} has no pod {name}")))?;
    if pod.spec.node_name.is_empty() {
        let now = Timestamp::now();
        return show(full_name, &pod, pod.blame(&kubectl.list_nodes(None)?, now), now, format);
    }
    let node = node_named(&pod.spec.node_name)?;
    let asker = Asker::new(kubectl, &node);
    let request = Request::new(vec!["pods".to_owned(), full_name.to_owned()], None);
    let (_, Body::Pods(mut pods)) = asker.ask(&request)?.into_body()? else { return Err(asker.unreadable()) };
    pods.pods.iter_mut().for_each(|pod| remote_steps(&mut pod.steps, &node));
    Ok(show_pods(&pods, Some(full_name), format)?)
}

/// In the form that a node gives for its own pods.
fn show(
    name: &str,
    pod: &Pod,
    Blame { fault, summary, evidence, fix }: Blame,
    now: Timestamp,
    format: Format,
) -> Result<Exit, Failure> {
    let since = pod.metadata.creation_timestamp;
    if format == Format::Json {
        let steps: Vec<_> = fix.iter().map(|text| json!({"text": text})).collect();
        let pod = json!({"pod": name, "step": STEP, "since": since, "fault": fault, "summary": summary, "evidence": evidence, "steps": steps});
        Channel::Stdout
            .write(&Document::json(&json!({"schema": 1, "time": whole_second(now), "node": "", "pods": [pod]})))?;
    } else {
        let head = [
            format!("{name}: {}: {summary}", whose_fault(fault)),
            format!("  step: {STEP}, for {}", span(between(since, now).unwrap_or_default())),
        ];
        let seen = evidence.iter().map(|line| format!("  seen: {}", one_line(line)));
        let fix =
            fix.iter().enumerate().map(|(index, line)| format!("  {:6}{line}", if index == 0 { "fix:" } else { "" }));
        print(&head.into_iter().chain(seen).chain(fix).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(if fault == Fault::Node { Exit::NotReady } else { Exit::Ready })
}
