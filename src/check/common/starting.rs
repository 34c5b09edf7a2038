//! Faults that are a part of a boot or a rollout that is under way.

use crate::check::container::Container;
use crate::check::reason::ROLLOUT;
use crate::check::view::KUBELET_START;
use crate::check::{BOOT, Reason, View};
use crate::facts::slots;

impl View<'_> {
    /// Whether what would end this fault is under way, however long the fault has lasted.
    pub fn is_being_fixed(&self, reason: Reason) -> bool {
        use Reason::*;
        match reason {
            CniConfigMissing
            | CniConfigInvalid
            | CniPluginMissing
            | CniVersionUnsupported
            | CniCredentialExpired
            | ForwardingOff
            | BridgeFilterOff
            | ForwardDropped
            | NodeNotReady => self.network_is_starting(),
            Stopped => self.is_booting(),
            _ => false,
        }
    }

    /// A network plugin's agent installs its programs, writes its config and sets sysctls.
    fn network_is_starting(&self) -> bool {
        let Some(pods) = self.last(&slots::PODS).filter(|_| self.kubelet_is_older_than(KUBELET_START)) else {
            return true;
        };
        let is_new = |since| !self.clock.has_lasted(since, ROLLOUT);
        let after_reboot = !self.kubelet_is_older_than(ROLLOUT);
        pods.iter().filter(|pod| pod.mounts_cni && !pod.is_over()).any(|pod| {
            let has_just_started = Container::all_of(pod).any(|it| it.has_just_started(self));
            has_just_started || (!pod.ready && (after_reboot || pod.created.is_some_and(is_new)))
        })
    }

    /// An enabled unit that has not run yet waits for those before it, such as network-online.target.
    fn is_booting(&self) -> bool {
        let units = [&self.layout.kubelet.unit, &self.layout.runtime.unit, &self.layout.etcd.unit];
        let waits = units
            .into_iter()
            .filter_map(|name| self.last_unit(name))
            .any(|unit| unit.is_enabled() && unit.started == BOOT);
        waits && !self.clock.has_lasted(BOOT, ROLLOUT)
    }
}
