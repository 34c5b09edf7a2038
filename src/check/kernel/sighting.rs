//! One fault of one thing, as the kernel's log and its counters show it together.

use std::collections::BTreeMap;
use std::time::Duration;

use super::faults::{Ending, row};
use crate::base::clock::{Tick, date, span};
use crate::check::{BOOT, Clock, Finding};
use crate::facts::kernel::{Counter, Event, Fault, Kernel};

/// A hung task stays in sight for this long after its report, and ext4 has counted an error by then.
const AFTERMATH: Duration = Duration::from_secs(120);

pub struct Sighting<'a> {
    pub fault: Fault,
    pub of: &'a str,
    events: Vec<&'a Event>,
    counter: Option<&'a Counter>,
}

impl<'a> Sighting<'a> {
    pub fn all(kernel: &'a Kernel) -> Vec<Sighting<'a>> {
        let key =
            |fault, of| (fault, if matches!(fault, Fault::TaskHung | Fault::MemoryUncorrected) { "" } else { of });
        let new = |&(fault, of): &(Fault, &'a str)| Sighting { fault, of, events: Vec::new(), counter: None };
        let mut all = BTreeMap::new();
        for event in &kernel.events {
            all.entry(key(event.fault, &event.of)).or_insert_with_key(new).events.push(event);
        }
        for counter in &kernel.counters {
            all.entry(key(counter.fault, &counter.of)).or_insert_with_key(new).counter = Some(counter);
        }
        all.into_values().collect()
    }

    pub fn last(&self) -> Option<Tick> {
        self.events.iter().map(|it| it.last).max()
    }

    fn count(&self) -> u64 {
        // The log and a counter's rise may tell of the same.
        let sum = |is_logged| {
            self.events
                .iter()
                .filter(|it| it.line.is_some() == is_logged)
                .map(|it| it.count)
                .fold(0, u64::saturating_add)
        };
        let total = self.counter.filter(|_| matches!(row(self.fault).end, Ending::Reboot | Ending::Cleared(_)));
        total.map_or(sum(true).max(sum(false)), |counter| counter.value)
    }

    pub fn is_present(&self, clock: &Clock, kernel: &Kernel) -> bool {
        let (row, is_within) = (row(self.fault), |time| self.last().is_some_and(|last| !clock.has_lasted(last, time)));
        match row.end {
            Ending::Quiet(time) => is_within(time) && self.count() >= row.least,
            Ending::Reboot | Ending::Writable => true,
            Ending::Unblocked => self.events.iter().any(|it| it.is_blocked) || is_within(AFTERMATH),
            Ending::Cleared(_) => {
                self.counter.is_some() || is_within(AFTERMATH) || !kernel.ext4_counted.iter().any(|it| it == self.of)
            }
        }
    }

    /// Adds when it happened, how often, and what ends it.
    pub fn describe(&self, clock: &Clock, finding: Finding) -> Finding {
        let first = self.events.iter().map(|it| it.first).min();
        let seen = first.zip(self.last()).map(|(first, last)| (clock.date_of(first), clock.date_of(last)));
        let dates = self.counter.and_then(|counter| counter.dates).or(seen);
        let when = match (self.count(), dates) {
            (1, Some((_, last))) => format!("it was reported once, at {}", date(last)),
            (count, Some((first, last))) => {
                format!("it was reported {count} times, first at {} and last at {}", date(first), date(last))
            }
            (count, None) => {
                format!("the kernel counts {count} since it started at {}", date(clock.date_of(BOOT)))
            }
        };
        let end = match row(self.fault).end {
            Ending::Quiet(time) => format!("after {} with no new report", span(time)),
            Ending::Reboot => "at the next reboot".to_owned(),
            Ending::Unblocked => {
                format!("when the task runs again, and {} after its last report at the earliest", span(AFTERMATH))
            }
            Ending::Writable => "when the filesystem takes a write again, or at the next reboot".to_owned(),
            Ending::Cleared(when) => format!("when {when}"),
        };
        let blocked: Vec<&str> = self.events.iter().filter(|it| it.is_blocked).map(|it| it.of.as_str()).collect();
        finding
            .evidence(when)
            .evidence(format!("this ends {end}"))
            .evidence_from((!blocked.is_empty()).then(|| format!("still blocked: pid {}", blocked.join(", "))))
            .quoting(self.events.iter().flat_map(|it| &it.line))
            .since(dates.map(|(first, _)| first))
    }
}
