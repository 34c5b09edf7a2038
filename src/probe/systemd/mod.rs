//! systemd's units, read over D-Bus whenever it signals a change.

mod bounded;
mod bus;
mod journal;
mod properties;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::Notify;

use self::bus::Bus;
#[cfg(any(test, fuzzing))]
pub use self::journal::ReadJournal;
pub use self::journal::{JournalProbe, journal_after, journal_lines, journal_since};
use super::layout::Locate;
use super::{Context, Depth, Mode, Probe, Retry, SWEEP, Schedule};
use crate::facts::unit::Systemd;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::net::within;

const DEADLINE: Duration = Duration::from_secs(5);

pub struct SystemdProbe {
    host: Host,
    mode: Mode,
    units: Vec<String>,
    /// Once systemd has answered: its unit's cgroup, if that was given to this process.
    delegated: Option<Option<String>>,
    bus: Option<Bus>,
    signal: Arc<Notify>,
}

impl SystemdProbe {
    async fn connect(&self) -> Result<Bus, ProbeError> {
        let bus = Bus::connect(&self.host, self.signal.clone()).await?;
        if self.mode.follows_changes() {
            within(DEADLINE, "systemd", bus.match_signals(&self.units)).await?;
        }
        Ok(bus)
    }

    async fn read(&mut self, bus: Bus) -> Result<Systemd, ProbeError> {
        if !self.mode.follows_changes() {
            bus.invalidate();
        } else if !bus.has_news() {
            // News would have shown that we are still subscribed.
            bus.subscribe().await?;
        }
        let units = try_join_all(self.units.iter().map(|name| bus.unit(name))).await?;
        // Only a service may take its unit's cgroup for its own. After an error, the next run asks again.
        if self.mode == Mode::Service && self.delegated.is_none() {
            match bus.delegated_cgroup().await {
                Ok(cgroup) => self.delegated = Some(cgroup),
                Err(error) => tracing::debug!("cannot ask for our own cgroup: {}", error.detail),
            }
        }
        self.bus = Some(bus);
        let delegated = self.delegated.clone().flatten();
        Ok(Systemd { units: self.units.iter().cloned().zip(units).collect(), delegated })
    }
}

impl Probe for SystemdProbe {
    type Input = Result<Vec<String>, ProbeError>;
    type Output = Systemd;
    const SLOT: Slot<Self::Output> = slots::SYSTEMD;
    const READS: SlotSet = slot_set!(KNOWN_UNITS);
    /// Signals carry the changes. The period shows that they still can, and a fresh read catches a property that raises none.
    const SCHEDULE: Schedule = Schedule::every(SWEEP).retry(Retry::After(Duration::from_secs(2)));
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>()];

    fn new(context: &Context) -> Self {
        let (host, mode) = (context.host.clone(), context.mode);
        SystemdProbe { host, mode, units: Vec::new(), delegated: None, bus: None, signal: Arc::default() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let units = &facts.known_units;
        units.known().cloned().map(Ok).or_else(|| units.error.clone().map(Err))
    }

    async fn run(&mut self, units: &Self::Input, depth: Depth) -> Result<Systemd, ProbeError> {
        let units = units.as_ref().map_err(Clone::clone)?;
        if self.units != *units {
            // A connection hears signals only for the units that it began with.
            (self.units, self.bus) = (units.clone(), None);
        }
        // A run that fails or is cut short drops the connection, and the next one makes another.
        let bus = match self.bus.take().filter(Bus::is_open) {
            Some(bus) => bus,
            None => self.connect().await?,
        };
        if depth > Depth::Cached {
            bus.invalidate();
        }
        within(DEADLINE, "systemd", self.read(bus)).await
    }

    async fn changed(&self) {
        self.signal.notified().await;
    }
}

pub async fn is_restarting(host: &Host) -> Result<bool, ProbeError> {
    Bus::connect(&host.for_caller("stop", SystemdProbe::JOBS), Arc::default()).await?.is_restarting().await
}

pub async fn is_shutting_down(host: &Host) -> Result<bool, ProbeError> {
    Bus::connect(&host.for_caller("shutdown", SystemdProbe::JOBS), Arc::default()).await?.is_shutting_down().await
}
