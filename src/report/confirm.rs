//! Keeps one sample from turning a verdict: the one place that applies `Confirm`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::check::{Confirm, Finding, Interval, Status, View};

/// A quantity that settles just clear of its threshold must not fail for ever.
const MARGIN_LIMIT: Duration = Duration::from_secs(60);
const WITHIN_MARGIN: &str = "it is only just clear of that now, and counts for a minute more at most";

/// By check id. A check that is absent has never been seen healthy, so its first sample counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trends(BTreeMap<String, Trend>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Trend {
    Healthy,
    PastSince(Tick),
    /// When it was last past the threshold.
    Failed(Tick),
}

impl Trends {
    pub fn extend(&mut self, interval: Interval) {
        for trend in self.0.values_mut() {
            if let Trend::Failed(last) = trend {
                interval.extend(last);
            }
        }
    }

    pub fn confirm(&mut self, view: &View<'_>, id: &str, mut findings: Vec<Finding>) -> Vec<Finding> {
        findings.retain(|it| view.was_troubled.get() || it.confirm != Confirm::AfterWarning);
        let (clock, now, earlier) = (view.clock, view.clock.reading().tick, self.0.get(id).copied());
        let failing = || findings.iter().filter(|it| it.status == Status::Fail).map(|it| it.confirm);
        let hold = failing().find_map(|it| if let Confirm::For(time) = it { Some(time) } else { None });
        let hold = hold
            .or(findings.iter().find_map(|it| if let Confirm::After(time) = it.confirm { Some(time) } else { None }));
        let is_within_margin = failing().any(|it| it == Confirm::AfterFailure);
        let trend = match (earlier, hold) {
            (Some(Trend::Healthy), Some(time)) if !clock.has_lasted(now, time) => Trend::PastSince(now),
            (Some(Trend::PastSince(since)), Some(time)) if !clock.has_lasted(since, time) => Trend::PastSince(since),
            (_, Some(_)) => Trend::Failed(now),
            (Some(Trend::Failed(last)), _) if is_within_margin && !clock.has_lasted(last, MARGIN_LIMIT) => {
                Trend::Failed(last)
            }
            // No sample is no recovery.
            _ if findings.iter().all(|it| it.status > Status::Warn) => return findings,
            _ => Trend::Healthy,
        };
        if earlier != Some(trend) {
            self.0.insert(id.to_owned(), trend);
        }
        if matches!(trend, Trend::PastSince(_)) {
            view.note_unconfirmed();
        }
        let confirmed = |finding: Finding| match (finding.confirm, trend) {
            (Confirm::For(_), Trend::PastSince(_)) => Some(finding.lowered()),
            (Confirm::After(_), Trend::PastSince(_)) => None,
            (Confirm::AfterFailure, Trend::Failed(last)) if last != now => Some(finding.evidence(WITHIN_MARGIN)),
            (Confirm::AfterFailure, _) => None,
            _ => Some(finding),
        };
        findings.into_iter().filter_map(confirmed).collect()
    }
}
