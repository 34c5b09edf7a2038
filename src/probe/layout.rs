//! Keeps the layout up to date, since nodeready is often installed before Kubernetes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Bytes;
use serde::{Deserialize, Serialize};

use super::{BACKSTOP, Context, Depth, Probe, ProbeJob, Retry, SWEEP, Schedule};
use crate::config::Config;
use crate::discover::{Discover, known_units};
use crate::facts::layout::Layout;
use crate::facts::unit::Unit;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};
use crate::net::http::Client;

pub struct LayoutProbe {
    host: Host,
    last: Option<Layout>,
}

impl Probe for LayoutProbe {
    type Input = (Result<BTreeMap<String, Unit>, ProbeError>, Arc<Config>);
    type Output = Layout;
    const SLOT: Slot<Self::Output> = slots::LAYOUT;
    const READS: SlotSet = slot_set!(SYSTEMD);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).when_failing(120).retry(Retry::After(Duration::from_secs(5)));
    const JOBS: &[JobKind] = &[JobKind::of::<Discover>()];

    fn new(context: &Context) -> Self {
        LayoutProbe { host: context.host.clone(), last: None }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let units = match (facts.systemd.known(), &facts.systemd.error) {
            (Some(systemd), _) => Ok(systemd.units.clone()),
            (None, Some(error)) if error.kind == ErrorKind::Internal => Err(error.clone()),
            // Without systemd, the files and processes have to tell.
            (None, Some(_)) => Ok(BTreeMap::new()),
            (None, None) => return None,
        };
        Some((units, facts.config.clone()))
    }

    /// Neither a process that starts or ends, nor a read that works again, gives a notice.
    fn schedule(&self, (units, _): &Self::Input) -> Schedule {
        let may_change = |Layout { kubelet, untrusted, unparsed, role, .. }: &Layout| {
            let unit = units.as_ref().ok().and_then(|units| units.get(&kubelet.unit)).filter(|unit| unit.exists());
            let lacks_process =
                role.runs_pods() && unit.is_none_or(|unit| unit.is_active() && kubelet.running.is_none());
            lacks_process || !untrusted.is_empty() || unparsed.values().any(ProbeError::is_io)
        };
        if self.last.as_ref().is_none_or(may_change) { Schedule::every(SWEEP).when_failing(5) } else { Self::SCHEDULE }
    }

    async fn run(&mut self, (units, config): &Self::Input, _: Depth) -> Result<Layout, ProbeError> {
        let units = units.as_ref().map_err(Clone::clone)?;
        let discover = Discover {
            config: Config::clone(config),
            units: units.iter().map(|(name, unit)| (name.clone(), (unit.clone(), unit.command.clone()))).collect(),
            previous: self.last.clone(),
        };
        Ok(self.last.insert(self.host.run(discover).await?).clone())
    }
}

/// Finds which units are worth asking systemd about. Asking loads a unit, so asking for all would cost.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ListUnits(Config);

impl ProbeJob for ListUnits {
    const SLOT: Slot<Vec<String>> = slots::KNOWN_UNITS;
    const READS: SlotSet = slot_set!();
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).retry(Retry::After(Duration::from_secs(5)));

    fn of(facts: &Facts) -> Option<ListUnits> {
        Some(ListUnits(Config::clone(&facts.config)))
    }
}

impl Job for ListUnits {
    const NAME: &'static str = "units";
    const IS_WATCHED: bool = true;
    type Output = Vec<String>;

    fn run(self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        Ok(known_units(fs, &self.0))
    }
}

/// Asks root's HTTP server at one of the host's sockets. It runs `Locate`.
pub async fn get_at_socket(host: &Host, socket: &str, path: &str, limit: Duration) -> Result<(u16, Bytes), ProbeError> {
    let located = host.run(Locate(socket.to_owned())).await?;
    Client::new(host).get_at_socket(&located, socket, path, limit).await
}

/// The path by which this process reaches one of the host's sockets.
#[derive(Serialize, Deserialize)]
pub struct Locate(pub String);

impl Job for Locate {
    const NAME: &'static str = "locate";
    type Output = PathBuf;

    fn run(self, fs: &HostFs) -> Result<PathBuf, ProbeError> {
        fs.metadata(&self.0).map_err(|error| ProbeError::io(&self.0, &error))?;
        Ok(fs.locate(&self.0))
    }
}
