//! Keeps the layout up to date, since nodeready is often installed before Kubernetes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::clock::Tick;
use crate::config::Config;
use crate::facts::unit::Unit;
use crate::facts::{Fact, Facts, Gap};
use crate::host::{Host, HostFs, Job};
use crate::layout::{Discover, Layout};

pub struct LayoutProbe {
    host: Host,
    config: Config,
    previous: Option<Layout>,
}

impl LayoutProbe {
    pub fn new(host: Host, config: Config) -> LayoutProbe {
        LayoutProbe { host, config, previous: None }
    }
}

impl Probe for LayoutProbe {
    type Input = BTreeMap<String, Unit>;
    type Output = Layout;
    const PERIOD: Duration = Duration::from_secs(5);

    fn input(facts: &Facts) -> Option<Self::Input> {
        let asked_systemd = facts.systemd.tried != Tick::default();
        asked_systemd.then(|| facts.systemd.known().map(|systemd| systemd.units.clone()).unwrap_or_default())
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Layout> {
        &mut facts.layout
    }

    async fn look(&mut self, units: &Self::Input) -> Result<Layout, Gap> {
        let units = units.iter().map(|(name, unit)| (name.clone(), (unit.clone(), unit.command.clone()))).collect();
        let layout =
            self.host.run(Discover { config: self.config.clone(), units, previous: self.previous.clone() }).await?;
        self.previous = Some(layout.clone());
        Ok(layout)
    }
}

/// The path by which this process reaches one of the host's sockets.
#[derive(Serialize, Deserialize)]
pub struct Locate(pub String);

impl Job for Locate {
    const NAME: &'static str = "locate";
    type Output = PathBuf;

    fn run(self, fs: &HostFs) -> Result<PathBuf, Gap> {
        fs.metadata(&self.0).map_err(|error| Gap::io(&self.0, &error))?;
        Ok(fs.locate(&self.0))
    }
}
