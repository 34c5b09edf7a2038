//! What earlier rounds showed that the present facts do not.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::check::devices::past::DevicesPast;
use crate::check::{Clock, Interval, StartsPast, TunnelsPast};
use crate::facts::Facts;
use crate::facts::cgroup::{Cgroups, Level};

/// How far apart two sightings of a pod's cgroup must be. One that is being made or removed is gone sooner.
pub const SECOND_SIGHTING: Duration = Duration::from_secs(2);
/// A DaemonSet may have been removed on purpose, so its pod is not missed for ever.
const DAEMON_SET_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub units: BTreeMap<String, UnitPast>,
    /// The required DaemonSets that have had a pod here, as `namespace/name`.
    pub daemon_sets: BTreeMap<String, DaemonSetPast>,
    /// The pods' cgroups, at least `SECOND_SIGHTING` before the present scan.
    pub earlier_pod_cgroups: Option<Vec<Level>>,
    later_pod_cgroups: (Tick, Vec<Level>),
    pub starts: StartsPast,
    #[serde(skip_serializing_if = "DevicesPast::is_empty")]
    pub devices: DevicesPast,
    #[serde(skip_serializing_if = "TunnelsPast::is_empty")]
    pub tunnels: TunnelsPast,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnitPast {
    started: Tick,
    ended: Option<Tick>,
    /// systemd's count when the present run began.
    restarts: u32,
    /// The present run began with that count unchanged, so somebody asked for it.
    pub is_deliberate: bool,
    /// How long the run before the present one lasted.
    pub previous_run: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DaemonSetPast {
    /// When it last had an unfinished pod here.
    pub seen: Tick,
    /// It has one in this round.
    #[serde(skip)]
    pub is_present: bool,
    /// When that pod was last ready, and its uid.
    pub ready: Option<(Tick, String)>,
    /// When the pod before that one was last ready.
    pub predecessor_ready: Option<Tick>,
    /// Pods need it for their network. Others come and go in routine work.
    pub serves_network: bool,
}

impl History {
    pub fn extend(&mut self, interval: Interval) {
        for past in self.daemon_sets.values_mut() {
            interval.extend(&mut past.seen);
            past.ready.iter_mut().for_each(|(when, _)| interval.extend(when));
        }
        self.starts.failure.iter_mut().filter(|it| it.uid.is_some()).for_each(|it| interval.extend(&mut it.seen));
    }

    pub fn observe(&mut self, facts: &Facts, clock: &Clock) {
        self.starts.observe(facts, clock);
        let now = clock.reading().tick;
        facts.node().into_iter().for_each(|node| self.devices.observe(&node.devices, clock));
        self.tunnels.observe(facts);
        self.observe_units(facts);
        self.observe_cgroups(facts);
        self.daemon_sets.values_mut().for_each(|past| past.is_present = false);
        for pod in facts.pods.known().into_iter().flatten().filter(|pod| !pod.is_over()) {
            let Some(name) = pod.required_daemon_set() else { continue };
            let past = self.daemon_sets.entry(name).or_default();
            (past.seen, past.is_present) = (now, true);
            past.serves_network = pod.mounts_cni || pod.name.starts_with("kube-proxy");
            if pod.ready {
                let earlier = past.ready.replace((now, pod.uid.clone())).filter(|(_, uid)| *uid != pod.uid);
                past.predecessor_ready = earlier.map(|(when, _)| when).or(past.predecessor_ready);
            }
        }
        self.daemon_sets.retain(|_, past| past.is_present || !clock.has_lasted(past.seen, DAEMON_SET_MEMORY));
    }

    /// Whether both scans that it remembers show the pods' cgroups as these are.
    pub fn has_only_seen(&self, cgroups: &Cgroups) -> bool {
        let later = &self.later_pod_cgroups.1;
        self.earlier_pod_cgroups.as_ref() == Some(later) && of_pods(cgroups).eq(later)
    }

    fn observe_units(&mut self, facts: &Facts) {
        for (name, unit) in facts.systemd.known().into_iter().flat_map(|systemd| &systemd.units) {
            let past = self.units.entry(name.clone()).or_default();
            if unit.started != past.started {
                let lasted = past.ended.unwrap_or(unit.started).since(past.started);
                let previous_run = (past.started != Tick::default()).then_some(lasted);
                let is_deliberate = previous_run.is_some() && unit.restarts == past.restarts;
                *past = UnitPast {
                    started: unit.started,
                    ended: None,
                    restarts: unit.restarts,
                    is_deliberate,
                    previous_run,
                };
            }
            if unit.main_pid == 0 && unit.changed > unit.started {
                past.ended.get_or_insert(unit.changed);
            }
        }
    }

    fn observe_cgroups(&mut self, facts: &Facts) {
        let Some(seen) = &facts.cgroups.last else { return };
        if seen.at.since(self.later_pod_cgroups.0) >= SECOND_SIGHTING {
            let later =
                std::mem::replace(&mut self.later_pod_cgroups, (seen.at, of_pods(&seen.value).cloned().collect()));
            self.earlier_pod_cgroups = (later.0 != Tick::default()).then_some(later.1);
        }
    }
}

fn of_pods(cgroups: &Cgroups) -> impl Iterator<Item = &Level> {
    cgroups.trees.iter().flat_map(|tree| &tree.levels).filter(|level| level.is_pod())
}
