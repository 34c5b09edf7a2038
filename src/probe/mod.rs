//! One probe for each outside system. Probes do I/O under a deadline, and never judge.

pub mod api;
pub mod certificates;
pub mod cgroup;
pub mod control_plane;
pub mod cri;
pub mod custom;
pub mod etcd;
pub mod etcd_peers;
pub mod excerpt;
mod file_cache;
pub mod kubelet;
pub mod layout;
pub mod network;
pub mod resources;
pub mod storage;
pub mod systemd;

use std::time::Duration;

use crate::facts::{Fact, Facts, ProbeError};
use crate::host::helper::Lane;
use crate::net::{resolve, tls};

/// The jobs that the helper process runs.
pub const LANES: &[Lane] = &[
    Lane::of::<crate::discover::Discover>(),
    Lane::of::<cgroup::CgroupScan>(),
    Lane::of::<tls::LoadCredentials>(),
    Lane::of::<resolve::Resolve>(),
    Lane::of::<resolve::ResolveForOperator>(),
    Lane::of::<layout::Locate>(),
    Lane::of::<file_cache::Fingerprint>(),
    Lane::of::<layout::ListUnits>(),
    Lane::of::<cri::FindPrograms>(),
    Lane::of::<cri::ReadLog>(),
    Lane::of::<systemd::ReadJournal>(),
    Lane::of::<resources::Measure>(),
    Lane::of::<storage::Examine>(),
    Lane::of::<network::ReadNetwork>(),
    Lane::of::<certificates::ReadCertificates>(),
    Lane::of::<excerpt::ReadExcerpt>(),
    Lane::of::<custom::Attempt>(),
];

pub trait Probe: Send + 'static {
    /// What the probe needs from other facts. A change brings another run at once.
    type Input: Clone + PartialEq + Send + Sync + 'static;
    type Output: PartialEq + Send;

    const PERIOD: Duration;

    /// In place of the period while the node is ready. Each is a multiple of 3 s, so that the probes wake together.
    const CALM_PERIOD: Option<Duration> = None;

    /// How long looks may lean on what an earlier one found, unless they are told to `forget`.
    const RECALL: Duration = Duration::from_secs(60);

    /// False for what only explains, or cannot change unless the input does.
    const REPEATS_ON_DEMAND: bool = true;

    /// The pause after a look, when this many in a row have ended in a gap.
    fn pause(&self, _failures: u32) -> Duration {
        Self::PERIOD
    }

    /// True for figures that differ at each look, and that no other probe needs.
    const IS_VOLATILE: bool = false;

    /// Makes the next look read everything again.
    fn invalidate(&mut self) {}

    /// `None` where the probe does not apply.
    fn input(facts: &Facts) -> Option<Self::Input>;

    fn fact(facts: &mut Facts) -> &mut Fact<Self::Output>;

    fn look(&mut self, input: &Self::Input) -> impl Future<Output = Result<Self::Output, ProbeError>> + Send;

    /// Completes when the outside system has signalled a change.
    fn signalled(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Identifies one run of a unit, so that a restart brings a new run.
fn unit_run(facts: &Facts, name: &str) -> (String, String) {
    facts.unit(name).map(|unit| (unit.invocation.clone(), unit.active_state.clone())).unwrap_or_default()
}
