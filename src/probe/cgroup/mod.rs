//! The cgroup hierarchy.

mod rehearsal;
mod scan;
#[cfg(test)]
mod tests;

use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::facts::cgroup::{Cgroups, Rehearsal};
use crate::facts::kubelet::CGROUP_ROOT;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
pub use scan::CgroupScan;

pub struct CgroupProbe {
    host: Host,
    rehearsed: Option<Rehearsal>,
}

impl Probe for CgroupProbe {
    /// The job, and what makes each new pod bring a run.
    type Input = (CgroupScan, Option<jiff::Timestamp>);
    type Output = Cgroups;
    const SLOT: Slot<Self::Output> = slots::CGROUPS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, PODS);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(5);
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

    async fn run(&mut self, (scan, _): &Self::Input, depth: Depth) -> Result<Cgroups, ProbeError> {
        // The kernel frees a removed cgroup lazily, so we make few.
        let is_due = depth == Depth::Thorough || self.rehearsed.as_ref().is_none_or(|last| last.failure.is_some());
        let scan = CgroupScan { rehearse_in: scan.rehearse_in.clone().filter(|_| is_due), ..scan.clone() };
        let cgroups = self.host.run(scan).await?;
        self.rehearsed = cgroups.rehearsal.or(self.rehearsed.take());
        Ok(Cgroups { rehearsal: self.rehearsed.clone(), ..cgroups })
    }
}
