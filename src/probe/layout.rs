//! Keeps the layout up to date, since nodeready is often installed before Kubernetes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::clock::Tick;
use crate::config::Config;
use crate::facts::unit::Unit;
use crate::facts::{Fact, Facts, Gap};
use crate::host::{Host, HostFs, Job};
use crate::layout::{Discover, Layout, known_units, stamp};

pub struct LayoutProbe {
    host: Host,
    previous: Option<Layout>,
    /// The stamp of the files that can change under a running kubelet, from just before the last discovery.
    stamp: Option<u64>,
}

impl LayoutProbe {
    pub fn new(host: Host) -> LayoutProbe {
        LayoutProbe { host, previous: None, stamp: None }
    }
}

impl Probe for LayoutProbe {
    type Input = (BTreeMap<String, Unit>, Arc<Config>);
    type Output = Layout;
    const PERIOD: Duration = Duration::from_secs(5);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(12));
    const RECALL: Duration = Duration::from_secs(600);

    fn input(facts: &Facts) -> Option<Self::Input> {
        let asked_systemd = facts.systemd.tried != Tick::default();
        asked_systemd.then(|| {
            (facts.systemd.known().map(|systemd| systemd.units.clone()).unwrap_or_default(), facts.config.clone())
        })
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Layout> {
        &mut facts.layout
    }

    fn forget(&mut self) {
        self.stamp = None;
    }

    async fn look(&mut self, (units, config): &Self::Input) -> Result<Layout, Gap> {
        let (earlier, mut stamp) = (self.stamp.take(), None);
        if let Some(layout @ Layout { kubelet, .. }) = &self.previous {
            let files = kubelet.manifest_folder.iter().chain(&kubelet.config_file).chain([&kubelet.kubeconfig]);
            stamp = Some(self.host.run(Stamp(files.cloned().collect())).await?);
            if stamp == earlier {
                self.stamp = stamp;
                return Ok(layout.clone());
            }
        }
        let units = units.iter().map(|(name, unit)| (name.clone(), (unit.clone(), unit.command.clone()))).collect();
        let layout =
            self.host.run(Discover { config: Config::clone(config), units, previous: self.previous.clone() }).await?;
        (self.previous, self.stamp) = (Some(layout.clone()), stamp);
        Ok(layout)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Stamp(pub Vec<String>);

impl Job for Stamp {
    const NAME: &'static str = "stamp";
    type Output = u64;

    fn run(self, fs: &HostFs) -> Result<u64, Gap> {
        Ok(stamp(fs, &self.0))
    }
}

/// Finds which units are worth asking systemd about. Asking loads a unit, so asking for all would cost.
pub struct UnitsProbe(pub Host);

impl Probe for UnitsProbe {
    type Input = Arc<Config>;
    type Output = Vec<String>;
    const PERIOD: Duration = Duration::from_secs(5);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(120));

    fn input(facts: &Facts) -> Option<Arc<Config>> {
        Some(facts.config.clone())
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Vec<String>> {
        &mut facts.known_units
    }

    async fn look(&mut self, config: &Arc<Config>) -> Result<Vec<String>, Gap> {
        self.0.run(ListUnits(Config::clone(config))).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListUnits(Config);

impl Job for ListUnits {
    const NAME: &'static str = "units";
    type Output = Vec<String>;

    fn run(self, fs: &HostFs) -> Result<Vec<String>, Gap> {
        Ok(known_units(fs, &self.0))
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
