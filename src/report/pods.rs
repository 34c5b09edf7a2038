//! The answer to "is it the node or the pod?".

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Report, link};
use crate::base::Redacted;
use crate::base::clock::Moment;
use crate::check::{Blame, CHECKS, Clock, Fault, Focus, History, START, ShownStep, StartsPast, View, blame_pods};
use crate::config::Config;
use crate::facts::Facts;
use crate::facts::starts::Step;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pods {
    pub schema: u32,
    pub time: Timestamp,
    pub node: Redacted,
    /// Oldest first.
    pub pods: Vec<WaitingPod>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingPod {
    /// As `namespace/name`.
    pub pod: Redacted,
    pub step: Step,
    pub since: Timestamp,
    pub fault: Fault,
    /// The check that names the cause, where that is the node's or the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Redacted>,
    pub summary: Redacted,
    pub evidence: Vec<Redacted>,
    /// The kubelet's words, which only root may see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Redacted>,
    pub steps: Vec<ShownStep>,
}

/// All that a round knew.
pub struct Known<'a> {
    pub facts: &'a Facts,
    pub config: &'a Config,
    pub starts: &'a StartsPast,
    pub report: &'a Report,
    pub now: Moment,
}

impl Pods {
    pub fn without_quotes(mut self) -> Pods {
        self.pods.iter_mut().for_each(|pod| pod.error = None);
        self
    }

    /// The error says why nodeready cannot tell.
    pub fn of(Known { facts, config, starts, report, now }: Known<'_>, only: Option<&str>) -> Result<Pods, String> {
        let (mut history, clock) = (History::default(), Clock::at(now));
        history.starts = starts.clone();
        history.starts.observe(facts, &clock);
        let view = View::new(facts, config, &history, Focus::ALL, &clock).map_err(|error| error.detail)?;
        let blamed = match view.layout.role.runs_pods() {
            true => blame_pods(&view, only).map_err(|unknown| {
                let finding = unknown.finding();
                finding.evidence.iter().fold(finding.summary.to_string(), |text, line| format!("{text}: {line}"))
            })?,
            false => Vec::new(),
        };
        let time = now.whole_second();
        let mut pods: Vec<WaitingPod> = blamed.into_iter().map(|it| waiting_pod(it, report, time)).collect();
        pods.sort_by(|one, other| (one.since, &one.pod).cmp(&(other.since, &other.pod)));
        Ok(Pods { schema: report.schema, time, node: report.node.clone(), pods })
    }
}

/// Where a check knows why that step cannot work, its words are better than the pod's.
fn waiting_pod(Blame { pod, step, fault, finding, needs }: Blame, report: &Report, now: Timestamp) -> WaitingPod {
    let explains = |id: &&String| {
        CHECKS.iter().any(|check| check.id == *id && check.id != START.id && check.breaks.overlaps(finding.suspects))
    };
    let cause = report.causes.iter().find(explains).filter(|_| fault != Fault::Pod).and_then(|id| report.entry(id));
    let lack = report.lacks.iter().find(|(lack, _)| needs.iter().any(|need| lack.covers(need)));
    let cause = cause.or(lack.map(|(_, entry)| entry));
    let own = finding.reason.map(|_| Redacted::line(START.id));
    let Entry { summary, evidence, mut quotes, steps, since, .. } = link::entry(START.id, finding, now);
    let (fault, check, summary, steps) = match cause {
        Some(it) => (it.scope.into(), Some(Redacted::line(&it.id)), it.summary.clone(), it.steps.clone()),
        None => (fault, own, summary, steps),
    };
    WaitingPod { pod: Redacted::line(pod), step, since, fault, check, summary, evidence, error: quotes.pop(), steps }
}
