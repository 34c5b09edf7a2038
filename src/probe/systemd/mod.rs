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
pub use self::journal::{JournalProbe, ReadJournal, journal_lines};
use super::Probe;
use crate::facts::unit::Systemd;
use crate::facts::{Fact, Facts, ProbeError};
use crate::host::Host;
use crate::net::within;

const DEADLINE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);

pub struct SystemdProbe {
    host: Host,
    units: Vec<String>,
    /// Only a service may take its unit's cgroup for its own.
    is_service: bool,
    /// Whether to ask for signals.
    follows: bool,
    delegated: Option<Option<String>>,
    bus: Option<Bus>,
    signal: Arc<Notify>,
}

impl SystemdProbe {
    pub fn new(host: Host, is_service: bool, follows: bool) -> SystemdProbe {
        SystemdProbe {
            host,
            units: Vec::new(),
            is_service,
            follows,
            delegated: None,
            bus: None,
            signal: Arc::default(),
        }
    }

    async fn read(&mut self) -> Result<Systemd, ProbeError> {
        // A run that fails or is cut short drops the connection, and the next one makes another.
        let bus = match self.bus.take().filter(Bus::is_open) {
            Some(bus) => bus,
            None => {
                let bus = Bus::connect(&self.host, self.signal.clone()).await?;
                if self.follows {
                    bus.match_signals(&self.units).await?;
                }
                bus
            }
        };
        if !self.follows {
            bus.invalidate();
        } else if !bus.has_news() {
            // News would have shown that we are still subscribed.
            bus.subscribe().await?;
        }
        let units = try_join_all(self.units.iter().map(|name| bus.unit(name))).await?;
        if self.is_service && self.delegated.is_none() {
            self.delegated = Some(bus.delegated_cgroup().await);
        }
        self.bus = Some(bus);
        Ok(Systemd {
            units: self.units.iter().cloned().zip(units).collect(),
            delegated: self.delegated.clone().flatten(),
        })
    }
}

impl Probe for SystemdProbe {
    type Input = Vec<String>;
    type Output = Systemd;
    /// Signals carry the changes. This shows that they still can, and in time catches a property that raises none.
    const PERIOD: Duration = Duration::from_secs(15);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(24));
    const RECALL: Duration = Duration::from_secs(600);

    fn pause(&self, failures: u32) -> Duration {
        if failures == 0 { Self::PERIOD } else { RETRY }
    }

    fn input(facts: &Facts) -> Option<Vec<String>> {
        let units = &facts.known_units;
        units.known().cloned().or_else(|| units.error.is_some().then(Vec::new))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Systemd> {
        &mut facts.systemd
    }

    fn invalidate(&mut self) {
        self.bus.iter().for_each(Bus::invalidate);
    }

    async fn look(&mut self, units: &Vec<String>) -> Result<Systemd, ProbeError> {
        if self.units != *units {
            // A connection hears signals only for the units that it began with.
            (self.units, self.bus) = (units.clone(), None);
        }
        within(DEADLINE, "systemd", self.read()).await
    }

    async fn signalled(&self) {
        self.signal.notified().await;
    }
}
