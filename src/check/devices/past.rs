//! How many of each device the Node has had. The kubelet forgets that five minutes after a plugin has left.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::check::Clock;
use crate::facts::devices::Count;

/// A device or its plugin may have been removed on purpose.
const MEMORY: Duration = Duration::from_secs(86_400);

/// By resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DevicesPast(BTreeMap<String, Past>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub most: u64,
    /// Since when fewer have been allocatable.
    pub short_since: Option<Tick>,
}

fn vendor(resource: &str) -> &str {
    resource.split('/').next().unwrap_or_default()
}

impl DevicesPast {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, resource: &str) -> Past {
        self.0.get(resource).copied().unwrap_or_default()
    }

    pub fn observe(&mut self, devices: &BTreeMap<String, Count>, clock: &Clock) {
        // Splitting or sharing a GPU gives the same cards under another name.
        let grown: Vec<&str> = devices
            .iter()
            .filter(|(name, it)| it.capacity > self.of(name).most)
            .map(|(name, _)| vendor(name))
            .collect();
        let next = |(name, count): (&String, &Count)| {
            let past = self.of(name);
            let is_forgotten =
                grown.contains(&vendor(name)) || past.short_since.is_some_and(|at| clock.has_lasted(at, MEMORY));
            let most = if is_forgotten { count.capacity } else { past.most.max(count.capacity) };
            let short_since = (count.allocatable < most).then(|| past.short_since.unwrap_or(clock.reading().tick));
            (name.clone(), Past { most, short_since })
        };
        self.0 = devices.iter().map(next).collect();
    }
}
