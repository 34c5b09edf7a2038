//! A fault that hits only some pods warns, and fails where the config says that this node needs the thing.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::check::{Confirm, Finding, View};
use crate::config::keys;
use crate::facts::needs::{Need, STUCK_AFTER};
use crate::facts::slots;

/// A plugin's pod that is replaced is back by then.
pub const AFTER_ROLLOUT: Confirm = Confirm::After(Duration::from_secs(30));

impl View<'_> {
    /// The finding, as the reason why pods cannot have `need`.
    pub fn lacking(&self, need: Need, finding: Finding) -> Finding {
        let named =
            |key: &keys::Key<Vec<String>>, name: &String| self.config.list(key).contains(name).then_some(key.name);
        let key = match &need {
            Need::Registry(name) => named(&keys::NEEDS_REGISTRIES, name),
            Need::CsiDriver(name) => named(&keys::NEEDS_CSI_DRIVERS, name),
            Need::Directory(path) => named(&keys::NEEDS_DIRECTORIES, path),
            Need::RuntimeHandler(name) => named(&keys::NEEDS_RUNTIME_HANDLERS, name),
            Need::Device(name) => {
                self.config.needed_devices().any(|(it, _)| it == name).then_some(keys::NEEDS_DEVICES.name)
            }
            Need::PullQueue | Need::MountHelper(_) | Need::MountPropagation => None,
        };
        match key {
            Some(key) => finding.raised().evidence(format!("{key} in nodeready's config names it")).lacking(need),
            None => finding.lacking(need),
        }
    }

    pub fn needs_of_stuck_pods(&self) -> BTreeSet<Need> {
        let pods = self.last(&slots::PODS).into_iter().flatten().filter(|pod| !pod.is_over());
        let requests = pods.filter_map(|pod| pod.request.as_ref()).filter(|it| !it.uses.is_empty());
        let stuck = requests.filter(|it| self.clock.has_lasted(it.bound, STUCK_AFTER));
        stuck.flat_map(|it| it.uses.resolved(self.last(&slots::LOOKUPS))).collect()
    }
}
