//! Keeps the layout up to date, since nodeready is often installed before Kubernetes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Probe;
use super::file_cache::FileCache;
use crate::base::clock::Tick;
use crate::config::Config;
use crate::discover::{Discover, known_units};
use crate::facts::layout::Layout;
use crate::facts::unit::Unit;
use crate::facts::{Fact, Facts, ProbeError};
use crate::host::{Host, HostFs, Job};

pub struct LayoutProbe {
    host: Host,
    cache: FileCache<Layout>,
}

impl LayoutProbe {
    pub fn new(host: Host) -> LayoutProbe {
        LayoutProbe { host, cache: FileCache::default() }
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

    fn invalidate(&mut self) {
        self.cache.outdate();
    }

    async fn look(&mut self, (units, config): &Self::Input) -> Result<Layout, ProbeError> {
        let discover = |previous: Option<&Layout>| Discover {
            config: Config::clone(config),
            units: units.iter().map(|(name, unit)| (name.clone(), (unit.clone(), unit.command.clone()))).collect(),
            previous: previous.cloned(),
        };
        self.cache.refresh(&self.host, changeable_files, discover).await
    }
}

/// Those whose change matters before a unit restarts.
fn changeable_files(Layout { kubelet, manifests, unparsed, .. }: &Layout) -> BTreeSet<&String> {
    let of_kubelet = kubelet.manifest_directory.iter().chain(&kubelet.config_file).chain([&kubelet.kubeconfig]);
    of_kubelet.chain(manifests.iter().map(|manifest| &manifest.path)).chain(unparsed.keys()).collect()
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

    async fn look(&mut self, config: &Arc<Config>) -> Result<Vec<String>, ProbeError> {
        self.0.run(ListUnits(Config::clone(config))).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListUnits(Config);

impl Job for ListUnits {
    const NAME: &'static str = "units";
    type Output = Vec<String>;

    fn run(self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        Ok(known_units(fs, &self.0))
    }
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
