//! Chooses the moments of which a recording is kept.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::clock::Tick;
use crate::report::Report;

/// One fault that comes and goes must not push out the recordings of all others.
const SPACING: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Failures {
    has_been_ready: bool,
    /// By check and reason: when it was last a cause.
    recorded: BTreeMap<(String, Option<String>), Tick>,
}

impl Failures {
    /// The id of a cause that is new. What is usual while a host starts counts only once it has lasted.
    pub fn new_in(&mut self, report: &Report, now: Tick) -> Option<String> {
        self.has_been_ready |= report.ready;
        self.recorded.retain(|_, seen| now.since(*seen) < SPACING);
        let causes = report
            .causes
            .iter()
            .filter_map(|id| report.entry(id))
            .filter(|entry| self.has_been_ready || !entry.transient);
        let new: Vec<_> = causes
            .filter(|entry| self.recorded.insert((entry.id.clone(), entry.reason.clone()), now).is_none())
            .collect();
        new.first().map(|entry| entry.id.clone())
    }
}
