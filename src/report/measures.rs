//! Keeps one sample of a quantity from turning a verdict.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::check::{Clock, Finding, Interval, Measure, Status};

/// Two more runs of most probes.
const LASTING: Duration = Duration::from_secs(10);
/// A quantity that settles just clear of its threshold must not fail for ever.
const MARGIN_LIMIT: Duration = Duration::from_secs(60);

/// By check id. A check that is absent has never been seen healthy, so its first sample counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures(BTreeMap<String, Trend>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Trend {
    Healthy,
    PastSince(Tick),
    /// When it was last past the threshold.
    Failed(Tick),
}

impl Measures {
    pub fn extend(&mut self, interval: Interval) {
        for trend in self.0.values_mut() {
            if let Trend::Failed(last) = trend {
                interval.extend(last);
            }
        }
    }

    pub fn steady(&mut self, id: &str, findings: &mut Vec<Finding>, clock: &Clock) {
        let now = clock.reading().tick;
        let has = |measure| findings.iter().any(|it| it.measure == Some(measure) && it.status == Status::Fail);
        let earlier = self.0.get(id).copied();
        let trend = match earlier {
            Some(Trend::Healthy) if has(Measure::Past) && !clock.has_lasted(now, LASTING) => Trend::PastSince(now),
            Some(Trend::PastSince(since)) if has(Measure::Past) && !clock.has_lasted(since, LASTING) => {
                Trend::PastSince(since)
            }
            _ if has(Measure::Past) => Trend::Failed(now),
            Some(Trend::Failed(last)) if has(Measure::WithinMargin) && !clock.has_lasted(last, MARGIN_LIMIT) => {
                Trend::Failed(last)
            }
            // No sample is no recovery.
            _ if findings.iter().all(|it| it.status != Status::Pass && it.status != Status::Warn) => return,
            _ => Trend::Healthy,
        };
        if earlier != Some(trend) {
            self.0.insert(id.to_owned(), trend);
        }
        let steadied = std::mem::take(findings).into_iter().filter_map(|finding| match (finding.measure, trend) {
            (Some(Measure::Past), Trend::PastSince(_)) => Some(Finding { provisional: true, ..finding.lowered() }),
            (Some(Measure::WithinMargin), Trend::Failed(last)) if last != now => {
                Some(finding.evidence("it is only just clear of that now, and counts for a minute more at most"))
            }
            (Some(Measure::WithinMargin), _) => None,
            _ => Some(finding),
        });
        *findings = steadied.collect();
    }
}
