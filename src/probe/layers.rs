//! Finds layers that are gone from the runtime's store, by the mounts of the containers that still run on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ProbeJob, SLOW_SWEEP, Schedule};
use crate::facts::runtime::LostLayers;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};

const LAYER_LIMIT: usize = 4096;
const SHOWN_LIMIT: usize = 8;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindLostLayers {
    store: String,
    sandbox: Option<String>,
}

impl ProbeJob for FindLostLayers {
    const SLOT: Slot<LostLayers> = slots::LOST_LAYERS;
    const READS: SlotSet = slot_set!(LAYOUT, STARTS);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP).when_failing(10);

    fn of(facts: &Facts) -> Option<FindLostLayers> {
        let store = facts.layout.known().filter(|layout| layout.role.runs_pods())?.runtime.data_directory.clone();
        Some(FindLostLayers { store, sandbox: facts.starts.known().and_then(|starts| starts.newest_sandbox.clone()) })
    }
}

impl FindLostLayers {
    /// Each with whether the newest sandbox has it.
    fn mounted(&self, fs: &HostFs) -> Result<BTreeMap<String, bool>, ProbeError> {
        let mut layers = BTreeMap::new();
        fs.visit_mounts(|line| {
            let lower = line.split([' ', ',']).find_map(|option| option.strip_prefix("lowerdir=")).unwrap_or_default();
            for layer in lower
                .split(':')
                .filter(|layer| layer.starts_with('/') && layer.starts_with(&self.store) && !layer.contains('\\'))
            {
                let is_sandboxs = self.sandbox.as_ref().is_some_and(|id| line.contains(id));
                if layers.len() < LAYER_LIMIT || is_sandboxs {
                    *layers.entry(layer.to_owned()).or_default() |= is_sandboxs;
                }
            }
        })?;
        Ok(layers)
    }
}

impl Job for FindLostLayers {
    const NAME: &'static str = "layers";
    type Output = LostLayers;

    fn run(self, fs: &HostFs) -> Result<LostLayers, ProbeError> {
        let (mut gone, mut lost) = (self.mounted(fs)?, LostLayers::default());
        gone.retain(|layer, _| !self.store.is_empty() && fs.lacks(layer));
        if !gone.is_empty() {
            // A container and its image may have been removed in the meantime.
            for (layer, is_sandboxs) in self.mounted(fs)?.into_iter().filter(|(layer, _)| gone.contains_key(layer)) {
                if is_sandboxs { &mut lost.of_sandbox } else { &mut lost.others }.push(layer);
            }
            lost.others.truncate(SHOWN_LIMIT);
        }
        Ok(lost)
    }
}
