//! Who asks, and how much they may see.

use crate::config::keys;
use crate::monitor::Monitor;
use crate::report::Report;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    /// Another host: the code and check ids.
    Remote,
    /// All but what other programs wrote.
    Local,
    Root,
}

#[derive(Clone)]
pub struct Caller {
    pub monitor: Monitor,
    pub audience: Audience,
}

impl Caller {
    /// It follows a reload at once, on open connections too.
    pub fn audience(&self) -> Audience {
        match self.audience {
            Audience::Remote if self.monitor.config().is_on(&keys::HTTP_REMOTE_DETAIL) => Audience::Local,
            audience => audience,
        }
    }
}

pub fn reveal(report: Report, audience: Audience) -> Report {
    match audience {
        Audience::Root => report,
        Audience::Local => report.without_quotes(),
        Audience::Remote => {
            let mut report = report.without_quotes();
            (report.node, report.layout, report.role, report.system, report.notices) = Default::default();
            let silenced = report.checks.iter_mut().filter_map(|entry| entry.silenced.as_mut());
            for it in silenced.chain(&mut report.maintenance) {
                (it.covers, it.by, it.why) = Default::default();
            }
            report.silences.clear();
            for entry in &mut report.checks {
                entry.remedy = None;
                entry.steps.clear();
                (entry.reason, entry.summary, entry.evidence, entry.fix, entry.commands, entry.measurements) =
                    Default::default();
            }
            report
        }
    }
}
