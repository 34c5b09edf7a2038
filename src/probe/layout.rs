//! Keeps the layout up to date, since nodeready is often installed before Kubernetes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::file_cache::{FileCache, Fingerprint};
use super::{Context, Probe, ProbeJob, Schedule};
use crate::config::Config;
use crate::discover::{Discover, known_units};
use crate::facts::layout::Layout;
use crate::facts::unit::Unit;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, slots};
use crate::host::{Host, HostFs, Job, JobKind};

pub struct LayoutProbe {
    host: Host,
    cache: FileCache<Layout>,
}

impl Probe for LayoutProbe {
    type Input = (Result<BTreeMap<String, Unit>, ProbeError>, Arc<Config>);
    type Output = Layout;
    const SLOT: Slot<Self::Output> = slots::LAYOUT;
    const SCHEDULE: Schedule = Schedule::every(5).when_ready(12).full_read_every(600).on_file_change();
    const JOBS: &[JobKind] = &[JobKind::of::<Fingerprint>(), JobKind::of::<Discover>()];

    fn new(context: &Context) -> Self {
        LayoutProbe { host: context.host.clone(), cache: FileCache::default() }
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

    async fn run(&mut self, (units, config): &Self::Input, full: bool) -> Result<Layout, ProbeError> {
        let units = units.as_ref().map_err(Clone::clone)?;
        // No fingerprint shows that one of these has ended.
        let has_error = self
            .cache
            .last()
            .is_some_and(|layout| !layout.untrusted.is_empty() || layout.unparsed.values().any(ProbeError::is_io));
        let discover = |previous: Option<&Layout>| Discover {
            config: Config::clone(config),
            units: units.iter().map(|(name, unit)| (name.clone(), (unit.clone(), unit.command.clone()))).collect(),
            previous: previous.cloned(),
        };
        self.cache.refresh(&self.host, full || has_error, changeable_files, discover).await
    }
}

/// Those whose change matters before a unit restarts.
fn changeable_files(Layout { kubelet, runtime, manifests, unparsed, .. }: &Layout) -> BTreeSet<&String> {
    let of_kubelet = kubelet.manifest_directory.iter().chain(&kubelet.config_file).chain([&kubelet.kubeconfig]);
    of_kubelet
        .chain(manifests.iter().map(|manifest| &manifest.path))
        .chain(unparsed.keys())
        .chain(runtime.next_start.iter().flat_map(|next| &next.files))
        .collect()
}

/// Finds which units are worth asking systemd about. Asking loads a unit, so asking for all would cost.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ListUnits(Config);

impl ProbeJob for ListUnits {
    const SLOT: Slot<Vec<String>> = slots::KNOWN_UNITS;
    const SCHEDULE: Schedule = Schedule::every(5).when_ready(120);

    fn of(facts: &Facts) -> Option<ListUnits> {
        Some(ListUnits(Config::clone(&facts.config)))
    }
}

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
