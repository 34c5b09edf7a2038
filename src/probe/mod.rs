//! One probe for each outside system. Probes do I/O under a deadline, and never judge.

mod activity;
pub mod all;
pub mod api;
mod certificates;
mod cgroup;
mod control_plane;
pub mod cri;
pub mod custom;
mod etcd;
mod etcd_peers;
mod etcd_status;
pub mod excerpt;
pub mod firewall;
mod handlers;
mod job_probe;
pub mod kernel;
mod kernel_limits;
pub mod kubelet;
mod layers;
pub mod layout;
pub mod log_watch;
pub mod network;
mod nvidia;
mod pressure;
mod programs;
pub mod pulls;
pub mod resources;
mod schedule;
pub mod services;
mod settings;
mod silences;
mod storage;
mod stream;
mod strikes;
mod system;
pub mod systemd;
mod time_sync;
mod volumes;

use tokio::sync::watch;

use self::job_probe::{JobProbe, ProbeJob};
pub use self::schedule::{BACKSTOP, Caller, Depth, RUN_LIMIT, Retry, SLOW_SWEEP, SWEEP, Schedule};
pub use self::stream::{Next, Stream};
use self::strikes::Strikes;
use crate::base::clock::Tick;
use crate::check::Focus;
use crate::facts::{Facts, ProbeError, Slot, SlotSet};
use crate::host::{Host, JobKind};
use crate::net::backoff::RetryAfter;

/// What a process probes for. Each mode runs the probes of those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Mode {
    /// Only works out the layout.
    Detect,
    /// Probes only the host and the runtime, since it runs at each start of a gated unit.
    Gate,
    /// Gathers facts for a caller who judges them and exits.
    Once,
    Command,
    /// The chart's daemon.
    Pod,
    /// The main process of a unit, which may use that unit's cgroup.
    Service,
}

impl Mode {
    /// It is the node's daemon, and not one that somebody runs by hand.
    pub fn is_installed(self) -> bool {
        self >= Mode::Pod
    }

    pub fn follows_changes(self) -> bool {
        !matches!(self, Mode::Detect | Mode::Once)
    }
}

/// What a probe is made from.
#[derive(Clone)]
pub struct Context {
    pub host: Host,
    pub retry_after: RetryAfter,
    /// When root last asked for fresh facts.
    pub root_asked: watch::Receiver<Tick>,
    pub mode: Mode,
    pub focus: Focus,
}

pub trait Probe: Send + 'static {
    /// What the probe needs from other facts. A change brings another run at once.
    type Input: Clone + PartialEq + Send + Sync + 'static;
    type Output: PartialEq + Send + 'static;

    const SLOT: Slot<Self::Output>;
    /// What `input` reads. It is asked again only when one of these changes, or the config does.
    const READS: SlotSet;
    const SCHEDULE: Schedule;
    /// For a probe by whose runs another tells the time.
    const EACH_RUN_IS_NEWS: bool = false;
    /// What it runs in the helper.
    const JOBS: &[JobKind];

    fn new(context: &Context) -> Self;

    /// `None` where the probe does not apply.
    fn input(facts: &Facts) -> Option<Self::Input>;

    /// For a probe that must run more often at some inputs, or after some results.
    fn schedule(&self, _input: &Self::Input) -> Schedule {
        Self::SCHEDULE
    }

    fn run(
        &mut self,
        input: &Self::Input,
        depth: Depth,
    ) -> impl Future<Output = Result<Self::Output, ProbeError>> + Send;

    /// Completes when the outside system has signalled a change.
    fn changed(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Identifies one run of a unit, so that a restart brings a probe's next run.
#[derive(Clone, PartialEq)]
pub struct UnitRun {
    invocation: String,
    active_state: String,
}

fn unit_run(facts: &Facts, name: &str) -> Option<UnitRun> {
    facts
        .unit(name)
        .map(|unit| UnitRun { invocation: unit.invocation.clone(), active_state: unit.active_state.clone() })
}
