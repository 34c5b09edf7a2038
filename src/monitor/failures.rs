//! Chooses the moments of which a recording is kept.

use std::collections::BTreeMap;

use crate::base::clock::Tick;
use crate::report::Report;
use crate::store::history::RECORDING_SPACING;

#[derive(Default)]
pub struct Failures {
    has_been_ready: bool,
    /// By `CHECK/REASON`: when it was last a cause.
    recorded: BTreeMap<String, Tick>,
}

impl Failures {
    /// The causes that are new, as `CHECK/REASON` with spaces between.
    /// What is usual while a host starts counts only once it has lasted.
    pub fn new_in(&mut self, report: &Report, now: Tick) -> Option<String> {
        self.has_been_ready |= report.ready;
        self.recorded.retain(|_, seen| now.since(*seen) < RECORDING_SPACING);
        let causes = report
            .causes
            .iter()
            .filter_map(|id| report.entry(id))
            .filter(|entry| self.has_been_ready || !entry.transient);
        let new: Vec<String> = causes
            .map(|entry| format!("{}/{}", entry.id, entry.reason.as_deref().unwrap_or_default()))
            .filter(|cause| self.recorded.insert(cause.clone(), now).is_none())
            .collect();
        (!new.is_empty()).then(|| new.join(" "))
    }
}
