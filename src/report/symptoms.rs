//! Findings that a working node can show too. A canary decides them.

use super::Report;
use crate::check::{CHECKS, CanaryNeed, Confirm, Finding, POD_TRAFFIC, Parts, START, Status, Symptom, View};

/// A failure of one of these may be that of all new pods, or has nothing to do with them.
const MAY_NEED_CANARY: Parts = Parts::SYSTEM_PODS.and(Parts::STATIC_PODS).and(Parts::PULLS).and(Parts::GPU);

fn is_canarys(check: usize) -> bool {
    [START.id, POD_TRAFFIC.id].contains(&CHECKS[check].id)
}

/// Lowers each such failure to a warning, unless it and the canary's failure agree. Returns the checks that have one.
pub fn apply(findings: &mut [Vec<Finding>]) -> Vec<usize> {
    let (mut suspected, mut broken, mut checks) = (Parts::NONE, Parts::NONE, Vec::new());
    for (check, finding) in findings.iter().enumerate().flat_map(|(check, all)| all.iter().map(move |it| (check, it))) {
        match finding.status {
            Status::Fail if is_canarys(check) => suspected = suspected.and(finding.suspects),
            Status::Fail => broken = broken.and(finding.breaks.unwrap_or(CHECKS[check].breaks)),
            _ => {}
        }
    }
    for (check, all) in findings.iter_mut().enumerate() {
        for finding in all.iter_mut().filter(|it| it.confirm == Confirm::ByCanary) {
            let agrees = match is_canarys(check) {
                true => finding.suspects.overlaps(broken),
                false => finding.breaks.unwrap_or(CHECKS[check].breaks).overlaps(suspected),
            };
            finding.status = if agrees { finding.status } else { finding.status.min(Status::Warn) };
            checks.push(check);
        }
    }
    checks
}

/// None is wanted while a known cause keeps pods from starting. `with_symptom` is what `apply` gave.
pub fn canary_need(view: &View<'_>, report: &Report, with_symptom: &[usize]) -> Option<CanaryNeed> {
    let (past, mut symptoms) = (&view.history.starts, view.symptoms.take());
    let mut entries = report.checks.iter().take(CHECKS.len()).enumerate();
    let is_untried = |&check: &usize| {
        let entry = &report.checks[check];
        entry.status == Status::Warn && entry.silenced.is_none() && past.canary_began < Some(entry.since)
    };
    symptoms.extend(with_symptom.iter().any(is_untried).then_some(Symptom::OfHost));
    let status = |id| report.entry(id).map_or(Status::Skipped, |entry| entry.status);
    let has_failed = past.not_made.is_none() && (past.has_canary_failed() || status(POD_TRAFFIC.id) > Status::Unknown);
    let need =
        if has_failed { Some(CanaryNeed::Again) } else { (!symptoms.is_empty()).then_some(CanaryNeed::For(symptoms)) }?;
    let has_cause = entries.any(|(check, entry)| {
        let stops_pods = CHECKS[check].breaks.without(MAY_NEED_CANARY) != Parts::NONE;
        entry.status == Status::Fail && stops_pods && !is_canarys(check) && !with_symptom.contains(&check)
    });
    (!has_cause && status(START.id) != Status::Skipped && view.is_time_for_canary()).then_some(need)
}
