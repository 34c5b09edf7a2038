//! One fault of one thing, as the kernel's log and its counters show it together.

use std::collections::BTreeMap;
use std::time::Duration;

use super::faults::{Ending, row};
use crate::base::clock::{Tick, date, span};
use crate::check::{BOOT, Clock, Finding};
use crate::facts::kernel::{Counter, Fault, Kernel};

/// A hung task stays in sight for this long after its report, and ext4 has counted an error by then.
const AFTERMATH: Duration = Duration::from_secs(120);

pub struct Sighting<'a> {
    pub fault: Fault,
    pub of: &'a str,
    /// In the log, and by a counter's rise. Both may tell of the same.
    counts: [u64; 2],
    first: Option<Tick>,
    pub last: Option<Tick>,
    lines: Vec<&'a str>,
    blocked: Vec<&'a str>,
    counter: Option<&'a Counter>,
}

impl<'a> Sighting<'a> {
    pub fn all(kernel: &'a Kernel) -> Vec<Sighting<'a>> {
        fn entry<'m, 'a>(
            all: &'m mut BTreeMap<(Fault, &'a str), Sighting<'a>>,
            fault: Fault,
            of: &'a str,
        ) -> &'m mut Sighting<'a> {
            let of = if matches!(fault, Fault::TaskHung | Fault::MemoryUncorrected) { "" } else { of };
            let new = || Sighting {
                fault,
                of,
                counts: [0; 2],
                first: None,
                last: None,
                lines: Vec::new(),
                blocked: Vec::new(),
                counter: None,
            };
            all.entry((fault, of)).or_insert_with(new)
        }
        let mut all = BTreeMap::new();
        for event in &kernel.events {
            let it = entry(&mut all, event.fault, &event.of);
            let count = &mut it.counts[usize::from(event.line.is_none())];
            *count = count.saturating_add(event.count);
            (it.first, it.last) =
                (Some(it.first.unwrap_or(event.first).min(event.first)), it.last.max(Some(event.last)));
            it.lines.extend(event.line.as_deref());
            it.blocked.extend(event.is_blocked.then_some(event.of.as_str()));
        }
        for counter in &kernel.counters {
            entry(&mut all, counter.fault, &counter.of).counter = Some(counter);
        }
        all.into_values().collect()
    }

    fn count(&self) -> u64 {
        let total = self.counter.filter(|_| matches!(row(self.fault).end, Ending::Reboot | Ending::Cleared(_)));
        total.map_or(self.counts[0].max(self.counts[1]), |counter| counter.value)
    }

    pub fn is_present(&self, clock: &Clock, kernel: &Kernel) -> bool {
        let (row, is_within) = (row(self.fault), |time| self.last.is_some_and(|last| !clock.has_lasted(last, time)));
        match row.end {
            Ending::Quiet(time) => is_within(time) && self.count() >= row.least,
            Ending::Reboot | Ending::Writable => true,
            Ending::Unblocked => !self.blocked.is_empty() || is_within(AFTERMATH),
            Ending::Cleared(_) => {
                self.counter.is_some() || is_within(AFTERMATH) || !kernel.ext4_counted.iter().any(|it| it == self.of)
            }
        }
    }

    /// Adds when it happened, how often, and what ends it.
    pub fn describe(&self, clock: &Clock, finding: Finding) -> Finding {
        let seen = self.first.zip(self.last).map(|(first, last)| (clock.date_of(first), clock.date_of(last)));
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
        let blocked = (!self.blocked.is_empty()).then(|| format!("still blocked: pid {}", self.blocked.join(", ")));
        finding
            .evidence(when)
            .evidence(format!("this ends {end}"))
            .evidence_from(blocked)
            .quoting(&self.lines)
            .since(dates.map(|(first, _)| first))
    }
}
