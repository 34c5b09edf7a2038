//! The cgroup hierarchy.

mod rehearsal;
mod scan;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use scan::CgroupScan;

use super::Probe;
use crate::base::clock::Tick;
use crate::facts::cgroup::{Cgroups, Rehearsal};
use crate::facts::kubelet::CGROUP_ROOT;
use crate::facts::{Fact, Facts, ProbeError};
use crate::host::Host;

/// The kernel frees a removed cgroup lazily, so we make few.
const REHEARSAL_PERIOD: Duration = Duration::from_secs(600);
const REHEARSAL_RETRY: Duration = Duration::from_secs(10);

pub struct CgroupProbe {
    host: Host,
    rehearsed: Option<(Tick, Rehearsal)>,
}

impl CgroupProbe {
    pub fn new(host: &Host) -> CgroupProbe {
        CgroupProbe { host: host.clone(), rehearsed: None }
    }
}

impl Probe for CgroupProbe {
    /// The job, and what makes each new pod bring a run.
    type Input = (CgroupScan, Option<jiff::Timestamp>);
    type Output = Cgroups;
    const PERIOD: Duration = Duration::from_secs(5);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(24));

    fn input(facts: &Facts) -> Option<Self::Input> {
        let layout = facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        let scan = CgroupScan {
            cgroup_root: layout.kubelet.settings().text(&CGROUP_ROOT).unwrap_or_default(),
            rehearse_in: facts.systemd.known().and_then(|systemd| systemd.delegated.clone()),
        };
        Some((scan, facts.latest_pod_start()))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Cgroups> {
        &mut facts.cgroups
    }

    async fn look(&mut self, (scan, _): &Self::Input) -> Result<Cgroups, ProbeError> {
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
