//! What a report was taken on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::inventory::{Item, inventory};
use crate::base::Redacted;
use crate::base::clock::{Moment, span};
use crate::check::redacted;
use crate::facts::Facts;

/// What is `None` is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub os: Option<Redacted>,
    pub kernel: Option<Redacted>,
    pub uptime_seconds: Option<u64>,
    /// As it last told the API server.
    pub kubelet: Option<Redacted>,
    /// Its name and version.
    pub runtime: Option<Redacted>,
    pub etcd: Option<Redacted>,
    pub nodeready: Option<Redacted>,
    /// An earlier release's report has none.
    pub inventory: Option<Vec<Item>>,
}

impl System {
    pub fn of(facts: &Facts, now: Moment) -> System {
        let (system, known) = (facts.system.known(), |text: &String| (!text.is_empty()).then(|| redacted(text)));
        System {
            os: system.and_then(|it| known(it.os.as_ref()?)),
            kernel: system.and_then(|it| known(it.kernel.as_ref()?)),
            // The monotonic clock begins at boot.
            uptime_seconds: Some(now.tick.since(Default::default()).as_secs()),
            kubelet: facts.node().and_then(|node| known(&node.kubelet_version)),
            runtime: facts.runtime.known().map(|it| redacted(format!("{} {}", it.name, it.version))),
            etcd: facts.etcd_status.known().and_then(|it| known(&it.version)),
            nodeready: system.and_then(|it| known(&it.nodeready)),
            inventory: Some(inventory(facts)),
        }
    }

    /// Each with its name, most telling first.
    pub fn versions(&self) -> [(&'static str, Option<&str>); 6] {
        let System { kubelet, runtime, etcd, nodeready, os, kernel, .. } = self;
        [
            ("kubelet", kubelet),
            ("runtime", runtime),
            ("etcd", etcd),
            ("nodeready", nodeready),
            ("os", os),
            ("kernel", kernel),
        ]
        .map(|(name, version)| (name, version.as_deref()))
    }

    /// All that is known, as phrases.
    pub fn phrases(&self) -> Vec<String> {
        let phrase = |(name, version): (&str, Option<&str>)| match name {
            "runtime" | "os" => version.map(String::from),
            _ => Some(format!("{name} {}", version?)),
        };
        let uptime = self.uptime_seconds.map(|seconds| format!("up {}", span(Duration::from_secs(seconds))));
        self.versions().into_iter().filter_map(phrase).chain(uptime).collect()
    }
}
