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
mod http;
pub mod kubelet;
pub mod layout;
pub mod network;
mod resolve;
pub mod resources;
mod stamp;
pub mod storage;
pub mod systemd;
mod tls;

use std::error::Error;
use std::time::Duration;

use crate::facts::{Fact, Facts, Gap, GapKind};
use crate::host::helper::Lane;

/// The jobs that the helper process runs.
pub const LANES: &[Lane] = &[
    Lane::of::<crate::layout::Discover>(),
    Lane::of::<cgroup::Survey>(),
    Lane::of::<tls::LoadCredentials>(),
    Lane::of::<resolve::Resolve>(),
    Lane::of::<resolve::ResolveForOperator>(),
    Lane::of::<layout::Locate>(),
    Lane::of::<stamp::Stamp>(),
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
    /// What the probe needs from other facts. A change brings another look at once.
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
    fn pause(&self, _misses: u32) -> Duration {
        Self::PERIOD
    }

    /// True for figures that differ at each look, and that no other probe needs.
    const IS_VOLATILE: bool = false;

    /// Makes the next look read everything again.
    fn forget(&mut self) {}

    /// `None` where the probe does not apply.
    fn input(facts: &Facts) -> Option<Self::Input>;

    fn fact(facts: &mut Facts) -> &mut Fact<Self::Output>;

    fn look(&mut self, input: &Self::Input) -> impl Future<Output = Result<Self::Output, Gap>> + Send;

    /// Completes when the outside system has signalled a change.
    fn signalled(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Identifies one run of a unit, so that a restart brings a new look.
fn unit_run(facts: &Facts, name: &str) -> (String, String) {
    facts.unit(name).map(|unit| (unit.invocation.clone(), unit.active_state.clone())).unwrap_or_default()
}

async fn within<T>(limit: Duration, subject: &str, work: impl Future<Output = Result<T, Gap>>) -> Result<T, Gap> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(Gap::timeout(subject, limit)))
}

/// Finds the system or TLS error at the bottom of a library's.
fn root_cause(subject: &str, error: &(dyn Error + 'static), otherwise: GapKind) -> Gap {
    let mut cause = error;
    loop {
        if let Some(io) = cause.downcast_ref::<std::io::Error>() {
            return match io.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                Some(tls) => Gap::new(GapKind::Tls, format!("{subject}: {tls}")),
                None => Gap::io(subject, io),
            };
        }
        match cause.source() {
            Some(deeper) => cause = deeper,
            None => return Gap::new(otherwise, format!("{subject}: {cause}")),
        }
    }
}

/// A task that ends with its owner.
struct Owned(tokio::task::AbortHandle);

impl Owned {
    fn spawn(task: impl Future<Output: Send + 'static> + Send + 'static) -> Owned {
        Owned(tokio::spawn(task).abort_handle())
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.abort();
    }
}
