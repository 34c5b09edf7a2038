//! Links each failure to the one that explains it, so that only causes remain failed.

use jiff::Timestamp;

use super::{Entry, Problem, Silenced};
use crate::base::clock::whole_second;
use crate::check::{CHECKS, Finding, FixStep, Reason, ReportedReason, Status, redacted, redacted_whole};

/// More than this many faults of one check are named in its evidence only.
const SUMMARY_LIMIT: usize = 3;

struct Node {
    check: usize,
    finding: Finding,
    /// It shows and does not count, and nor does what it blocks.
    is_silenced: bool,
    explained_by: Option<usize>,
}

/// `findings` holds those of each check, in the table's order.
///
/// Silences have no say in what is a cause, so that none can turn a symptom into one that asks for a repair.
pub fn link(findings: Vec<Vec<Finding>>, silences: &[Silenced], now: Timestamp) -> (Vec<Entry>, Vec<Problem>) {
    let numbered =
        findings.into_iter().enumerate().flat_map(|(check, findings)| findings.into_iter().map(move |it| (check, it)));
    let node = |(check, finding): (usize, Finding)| {
        let is_silenced = Silenced::is_silenced(silences, CHECKS[check].id, &finding);
        Node { check, finding, is_silenced, explained_by: None }
    };
    let mut nodes: Vec<Node> = numbered.map(node).collect();
    // Where two failures would explain each other, this order leaves the more fundamental as the cause.
    for index in (0..nodes.len()).rev() {
        let explains =
            |&other: &usize| explains(&nodes[other], &nodes[index]) && chain(&nodes, other).all(|step| step != index);
        if nodes[index].finding.status > Status::Warn {
            nodes[index].explained_by = (0..nodes.len()).find(explains);
        }
    }
    // What a second cause explains too would fail without the silenced one, so that silence must not cover it.
    for index in 0..nodes.len() {
        let is_silenced = |index: usize| root(&nodes, index).is_silenced;
        if nodes[index].explained_by.is_some() && is_silenced(index) {
            let other = (0..nodes.len()).find(|&other| explains(&nodes[other], &nodes[index]) && !is_silenced(other));
            nodes[index].explained_by = other.or(nodes[index].explained_by);
        }
    }
    let unexplained = nodes.iter().filter(|node| node.explained_by.is_none());
    let problems = unexplained.filter_map(|node| Problem::of(CHECKS[node.check].id, &node.finding, silences)).collect();
    ((0..CHECKS.len()).map(|check| conclude(&nodes, check, silences, now)).collect(), problems)
}

fn explains(cause: &Node, effect: &Node) -> bool {
    let is_explicable = match effect.finding.status {
        Status::Fail => true,
        Status::Unknown => effect.finding.reason != Some(Reason::PermissionDenied),
        _ => false,
    };
    let broken = cause.finding.breaks.unwrap_or(CHECKS[cause.check].breaks);
    is_explicable
        && cause.check != effect.check
        && cause.finding.status == Status::Fail
        && broken.overlaps(effect.finding.suspects)
}

fn chain(nodes: &[Node], start: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), |&index| nodes[index].explained_by)
}

fn root(nodes: &[Node], index: usize) -> &Node {
    &nodes[chain(nodes, index).last().unwrap_or(index)]
}

fn conclude(nodes: &[Node], check: usize, silences: &[Silenced], now: Timestamp) -> Entry {
    let status =
        |index: usize| if nodes[index].explained_by.is_some() { Status::Blocked } else { nodes[index].finding.status };
    let root = |index: usize| root(nodes, index);
    let [start, end] = [check, check + 1].map(|check| nodes.partition_point(|node| node.check < check));
    let mut own: Vec<usize> = (start..end).collect();
    // A fault of this host comes first, so that `scope=host` cannot lose it behind one of the cluster.
    // And what counts comes before what is silenced.
    let counts = |index: usize| status(index) > Status::Pass && !nodes[index].is_silenced;
    // But a silenced fault that blocks another is still the cause, which no warning may hide.
    let is_silenced_cause =
        |index: usize| nodes[index].is_silenced && nodes.iter().any(|node| node.explained_by == Some(index));
    own.sort_by_key(|&index| {
        let weight =
            (counts(index) && status(index) > Status::Warn, is_silenced_cause(index), counts(index), status(index));
        (std::cmp::Reverse(weight), root(index).finding.scope, root(index).is_silenced)
    });
    let id = CHECKS[check].id;
    let Some((&first, rest)) = own.split_first() else {
        return entry(id, Finding::unknown("there was nothing to judge"), now);
    };
    let mut finding = nodes[first].finding.clone();
    finding.measurements.extend(rest.iter().flat_map(|&index| nodes[index].finding.measurements.clone()));
    let troubled = rest.iter().filter(|&&index| status(index) > Status::Pass);
    for (count, &index) in troubled.enumerate() {
        let other = &nodes[index].finding;
        if status(index) == status(first) && counts(index) == counts(first) && count + 1 < SUMMARY_LIMIT {
            absorb(&mut finding, other);
        } else {
            finding.evidence.push(redacted(format!("also: {}", other.summary)));
        }
    }
    if status(first) != Status::Blocked {
        return entry(id, finding, now);
    }
    let cause = root(first);
    let blocked = Finding {
        status: Status::Blocked,
        scope: cause.finding.scope,
        fix: Vec::new(),
        onset: finding.onset.or(cause.finding.onset),
        ..finding
    };
    let silenced = Silenced::of(silences, CHECKS[cause.check].id, cause.finding.reason.map(Reason::name)).cloned();
    Entry { blocked_by: Some(CHECKS[cause.check].id.to_owned()), silenced, ..entry(id, blocked, now) }
}

fn absorb(finding: &mut Finding, other: &Finding) {
    // A step that both need, such as a reboot, goes last.
    fn append<T: Clone + PartialEq>(lines: &mut Vec<T>, more: &[T]) {
        lines.retain(|line| !more.contains(line));
        lines.extend_from_slice(more);
    }
    if !finding.summary.split("; ").any(|part| other.summary == part) {
        finding.summary = redacted_whole(&format!("{}; {}", finding.summary, other.summary));
    }
    append(&mut finding.evidence, &other.evidence);
    append(&mut finding.fix, &other.fix);
    append(&mut finding.quotes, &other.quotes);
}

pub fn entry(id: &str, finding: Finding, now: Timestamp) -> Entry {
    let remedy = finding.remedy().filter(|_| finding.status != Status::Blocked);
    let Finding { status, reason, scope, summary, evidence, fix, quotes, measurements, onset, .. } = finding;
    let lines = || fix.iter().flat_map(FixStep::lines);
    // A date in the future comes from a clock that was set back.
    let onset = onset.map(whole_second).filter(|onset| *onset <= now);
    Entry {
        id: id.to_owned(),
        status,
        reason: reason.map(ReportedReason::Known),
        remedy,
        silenced: None,
        scope,
        summary,
        evidence,
        fix: lines().map(|(line, _)| redacted_whole(line)).collect(),
        commands: lines().filter(|(_, is_command)| *is_command).map(|(line, _)| redacted_whole(line)).collect(),
        steps: fix.iter().map(FixStep::shown).collect(),
        measurements,
        quotes,
        since: onset.unwrap_or(now),
        since_known: onset.is_some(),
        transient: reason.is_some_and(|reason| !reason.patience().is_zero()),
        is_being_fixed: false,
        blocked_by: None,
        stage: None,
        required: false,
    }
}
