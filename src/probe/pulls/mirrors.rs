//! The directories that root has made for registries, whether or not the runtime reads them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::routes::{HOSTS_FILE, hosts_in};
use crate::base::text::{file_name, join, one_line};
use crate::facts::registries::{ConfigPath, RegistryDirectory, USUAL_DIRECTORY};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{HostFs, Job};
use crate::probe::{BACKSTOP, ProbeJob, Retry, Schedule};

const DIRECTORY_LIMIT: usize = 128;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindMirrors(BTreeSet<String>);

impl ProbeJob for FindMirrors {
    const SLOT: Slot<Self::Output> = slots::MIRRORS;
    const READS: SlotSet = slot_set!(LAYOUT, RUNTIME);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).retry(Retry::Backoff);

    fn of(facts: &Facts) -> Option<FindMirrors> {
        let (layout, running) =
            (&facts.layout.known().filter(|it| it.role.runs_pods())?.runtime, facts.runtime.known()?);
        // Beside a distribution's own runtime, that directory is another containerd's.
        let usual = (!running.is_cri_o() && !layout.bundled).then(|| USUAL_DIRECTORY.to_owned());
        Some(FindMirrors(ConfigPath::of(layout, running)?.directories.into_iter().chain(usual).collect()))
    }
}

impl Job for FindMirrors {
    const NAME: &'static str = "mirrors";
    const IS_WATCHED: bool = true;
    type Output = Vec<RegistryDirectory>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let mut paths = Vec::new();
        for directory in &self.0 {
            paths.extend(if_present(fs.list(directory))?.into_iter().flatten());
        }
        paths.retain(|path| fs.metadata(path).is_ok_and(|meta| meta.is_dir()));
        let describe = |path: String| RegistryDirectory {
            registry: registry_named(file_name(&path)),
            hosts_file: if_present(hosts_in(fs, &join(&path, HOSTS_FILE)).map(drop)).transpose(),
            path,
        };
        Ok(paths.into_iter().take(DIRECTORY_LIMIT).map(describe).collect())
    }
}

/// A port may be written as in `example.com_5000_`.
fn registry_named(directory: &str) -> String {
    let with_port = directory.strip_suffix('_').and_then(|it| it.rsplit_once('_'));
    one_line(&with_port.map_or(directory.to_owned(), |(host, port)| format!("{host}:{port}")))
}
