//! The cgroup hierarchy.

mod rehearsal;
mod scan;
#[cfg(test)]
mod tests;

use std::time::Duration;

use super::{Context, Probe, Schedule};
use crate::base::clock::Tick;
use crate::facts::cgroup::{Cgroups, Rehearsal};
use crate::facts::kubelet::CGROUP_ROOT;
use crate::facts::{Facts, ProbeError, Slot, slots};
use crate::host::{Host, JobKind};
pub use scan::CgroupScan;

/// The kernel frees a removed cgroup lazily, so we make few.
const REHEARSAL_PERIOD: Duration = Duration::from_secs(600);
const REHEARSAL_RETRY: Duration = Duration::from_secs(10);

pub struct CgroupProbe {
    host: Host,
    rehearsed: Option<(Tick, Rehearsal)>,
}

impl Probe for CgroupProbe {
    /// The job, and what makes each new pod bring a run.
    type Input = (CgroupScan, Option<jiff::Timestamp>);
    type Output = Cgroups;
    const SLOT: Slot<Self::Output> = slots::CGROUPS;
    const SCHEDULE: Schedule = Schedule::every(5).when_ready(24);
    const JOBS: &[JobKind] = &[JobKind::of::<CgroupScan>()];

    fn new(context: &Context) -> Self {
        CgroupProbe { host: context.host.clone(), rehearsed: None }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let layout = facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        let scan = CgroupScan {
            cgroup_root: layout.kubelet.settings().text(&CGROUP_ROOT).unwrap_or_default(),
            rehearse_in: facts.systemd.known().and_then(|systemd| systemd.delegated.clone()),
        };
        Some((scan, facts.latest_pod_start()))
    }

    async fn run(&mut self, (scan, _): &Self::Input, _full: bool) -> Result<Cgroups, ProbeError> {
        let due = self.rehearsed.as_ref().is_none_or(|(at, last)| {
            Tick::now().since(*at) >= if last.failure.is_some() { REHEARSAL_RETRY } else { REHEARSAL_PERIOD }
        });
        let mut cgroups =
            self.host.run(CgroupScan { rehearse_in: scan.rehearse_in.clone().filter(|_| due), ..scan.clone() }).await?;
        if let Some(rehearsal) = cgroups.rehearsal {
            self.rehearsed = Some((Tick::now(), rehearsal));
        }
        cgroups.rehearsal = self.rehearsed.as_ref().map(|(_, rehearsal)| rehearsal.clone());
        Ok(cgroups)
    }
}
