//! Asks each network mount for its size. One that hangs keeps one of the helper's threads, and gets no second one.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::facts::volumes::NetworkMount;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};
use crate::probe::{Context, Depth, Probe, SLOW_SWEEP, SWEEP, Schedule, Strikes};

const AT_ONCE: usize = 8;
/// With this many that do not answer, no other is asked.
const FAILURE_LIMIT: usize = 16;
/// After this, the rest wait for the next run.
const RUN_TIME: Duration = Duration::from_secs(6);

pub struct NetworkMountsProbe {
    host: Host,
    /// By device.
    failing: BTreeMap<String, ProbeError>,
    /// The last device that a run got to, if it did not get to all.
    resume_after: String,
    strikes: Strikes<String>,
}

impl Probe for NetworkMountsProbe {
    type Input = Vec<NetworkMount>;
    type Output = Vec<(NetworkMount, ProbeError)>;
    const SLOT: Slot<Self::Output> = slots::HUNG_MOUNTS;
    const READS: SlotSet = slot_set!(MOUNTS);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP);
    const JOBS: &[JobKind] = &[JobKind::of::<AskMount>()];

    fn new(context: &Context) -> Self {
        let (failing, resume_after, strikes) = Default::default();
        NetworkMountsProbe { host: context.host.clone(), failing, resume_after, strikes }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        Some(facts.mounts.known()?.network.clone()).filter(|all| !all.is_empty())
    }

    fn schedule(&self, _: &Self::Input) -> Schedule {
        if self.failing.is_empty() && self.resume_after.is_empty() { Self::SCHEDULE } else { Schedule::every(SWEEP) }
    }

    async fn run(&mut self, mounts: &Self::Input, _: Depth) -> Result<Self::Output, ProbeError> {
        let (began, earlier) = (Instant::now(), std::mem::take(&mut self.failing));
        let (known, mut others): (Vec<_>, Vec<_>) = mounts.iter().partition(|it| earlier.contains_key(&it.device));
        let resume_after = std::mem::take(&mut self.resume_after);
        others.sort_by_key(|it| it.device <= resume_after);
        self.ask(&known).await?;
        for group in others.chunks(AT_ONCE) {
            if self.failing.len() >= FAILURE_LIMIT || began.elapsed() > RUN_TIME {
                break;
            }
            self.ask(group).await?;
            let last = group.last().filter(|last| Some(*last) != others.last());
            self.resume_after = last.map(|it| it.device.clone()).unwrap_or_default();
        }
        self.strikes.confirm(self.failing.iter().map(|(device, error)| (device.clone(), error)))?;
        // One that a second try has found first has had only one try itself.
        let counts = |it: &&NetworkMount| {
            earlier.contains_key(&it.device) || self.failing.get(&it.device).is_some_and(|it| !it.needs_repeating())
        };
        Ok(mounts
            .iter()
            .filter(counts)
            .filter_map(|it| Some((it.clone(), self.failing.get(&it.device)?.clone())))
            .collect())
    }
}

impl NetworkMountsProbe {
    async fn ask(&mut self, mounts: &[&NetworkMount]) -> Result<(), ProbeError> {
        let ask =
            async |mount: &&NetworkMount| self.host.for_target(&mount.device).run(AskMount(mount.point.clone())).await;
        for (mount, outcome) in mounts.iter().zip(join_all(mounts.iter().map(ask)).await) {
            match outcome.map_err(|error| error.blaming(&mount.point)) {
                Err(error) if error.kind.is_ours() => return Err(error),
                Err(error) => drop(self.failing.insert(mount.device.clone(), error)),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct AskMount(String);

impl Job for AskMount {
    const NAME: &'static str = "network-mount";
    const DEADLINE: Duration = Duration::from_secs(5);
    type Output = ();

    /// The table of mounts has no links in its paths. A mount that is gone or closed to root is no fault.
    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        match statvfs(&fs.locate("/").join(self.0.trim_start_matches('/'))) {
            Err(errno @ (Errno::ESTALE | Errno::EIO | Errno::ETIMEDOUT | Errno::EHOSTDOWN | Errno::ENOTCONN)) => {
                Err(ProbeError::new(ErrorKind::Failed, format!("{}: {}", self.0, errno.desc())))
            }
            _ => Ok(()),
        }
    }
}
