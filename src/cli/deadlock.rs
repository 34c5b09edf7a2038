//! Notices a wait for a unit that systemd starts only once the wait is over.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::gate::own_root;
use crate::check::Status;
use crate::config::Config;
use crate::host::HostFs;
use crate::host::program::run_tool;
use crate::report::Verdict;

/// A unit that only leaves a wait behind has finished starting by then.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const SPACING: Duration = Duration::from_secs(30);
const SYSTEMCTL_DEADLINE: Duration = Duration::from_secs(3);

pub struct Lookout {
    fs: HostFs,
    /// The service that this process runs in.
    own_unit: Option<String>,
    due: Instant,
}

impl Lookout {
    pub fn new(config: &Config) -> Lookout {
        let fs = own_root(config);
        // The first is the system's. One below it belongs to a user's own systemd.
        let cgroups = fs.text("/proc/self/cgroup").unwrap_or_default();
        let own_unit = cgroups.split(['/', '\n']).find(|name| name.ends_with(".service")).map(String::from);
        Lookout { fs, own_unit, due: Instant::now() + FIRST_LOOK }
    }

    /// Says which unit the verdict lacks that cannot start before this wait ends.
    pub fn deadlock(&mut self, verdict: &Verdict) -> Option<String> {
        let own = self.own_unit.as_deref().filter(|_| !verdict.report.ready && Instant::now() >= self.due)?;
        self.due = Instant::now() + SPACING;
        let failures =
            verdict.report.checks.iter().filter(|entry| {
                matches!(entry.status, Status::Fail | Status::Blocked) && verdict.selection.counts(entry)
            });
        let named: BTreeSet<&str> = failures.flat_map(|entry| entry.summary.split([' ', ',', ';'])).collect();
        let unit = self.held_back(own).into_iter().find(|unit| named.contains(unit.as_str()))?;
        let how =
            if unit == own { "runs this wait as it starts".to_owned() } else { format!("is ordered after {own}") };
        Some(format!(
            "gave up, because {unit} would wait for itself: it {how}, and {} cannot be ready without it. \
             Take that out of its unit, and use `nodeready gate add {unit}`",
            verdict.selection.target.name()
        ))
    }

    /// `own` while it starts, and the units whose start waits for that. An order holds only between units that have a job.
    fn held_back(&self, own: &str) -> Vec<String> {
        let jobs = self.systemctl(&["list-jobs", "--no-legend", "--plain", "--full", "--no-pager"]);
        let starts = |state: &str| -> BTreeSet<&str> {
            let unit = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
                [_, unit, "start" | "restart", of_job] if of_job == state => Some(unit),
                _ => None,
            };
            jobs.lines().filter_map(unit).collect()
        };
        let (mut waiting, mut held) = (starts("waiting"), Vec::new());
        let mut newest: Vec<&str> = starts("running").take(own).into_iter().collect();
        while !newest.is_empty() {
            held.extend(newest.iter().map(ToString::to_string));
            let later = self.systemctl(&[&["show", "--property=Before", "--value", "--"], &newest[..]].concat());
            newest = later.split_whitespace().filter_map(|unit| waiting.take(unit)).collect();
        }
        held
    }

    /// What systemd does not tell proves no deadlock.
    fn systemctl(&self, arguments: &[&str]) -> String {
        run_tool(&self.fs, "systemctl", arguments, SYSTEMCTL_DEADLINE).map(|output| output.text).unwrap_or_default()
    }
}
