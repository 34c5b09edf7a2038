//! The checks: pure functions of facts, history and config. They do no I/O and read no clock.

mod cgroup;
mod common;
mod control_plane;
pub mod custom;
mod devices;
mod etcd;
mod host;
mod kernel;
mod kubelet;
mod network;
mod node;
mod pods;
mod runtime;
mod table;
#[cfg(test)]
pub mod tests;
mod volumes;

pub use canary::{CanaryNeed, Symptom};
pub use clock::{BOOT, Clock, Interval};
pub use common::defaults;
use common::*;
pub use finding::{Confirm, Finding, Findings, Scope, Status, Unknown};
pub use history::{History, SECOND_SIGHTING};
pub use host::storage::disk_headroom;
pub use host::time::TIME_SYNC;
pub use measurement::Measurement;
pub use network::agent::AGENT;
pub use network::dns::DNS;
pub use network::firewall::FIREWALL;
pub use network::kubelet_port::KUBELET_PORT;
pub use network::nat::NAT;
pub use network::pod_traffic::{Doubts, POD_TRAFFIC};
pub use network::services::SERVICES;
pub use network::tunnels::TunnelsPast;
pub use parts::Parts;
pub use pods::start::{Blame, Fault, START, StartsPast, blame_pods, start_failure};
pub use reason::{Reason, ReportedReason};
pub use redact::{redacted, redacted_whole};
pub use step::{FixStep, ShownStep};
pub use table::CHECKS;
pub use view::{Focus, View};

use crate::base::Stage;
use crate::config::{Config, Severity};
use crate::facts::layout::Layout;

pub struct Check {
    pub id: &'static str,
    pub title: &'static str,
    pub why: &'static str,
    /// The first stage that holds it.
    pub stage: Stage,
    pub importance: Importance,
    pub applies: fn(&Layout) -> bool,
    /// What stops working when it fails, unless the finding says otherwise.
    pub breaks: Parts,
    /// Its reasons, besides those for `unknown`, which all checks share.
    pub reasons: &'static [Reason],
    pub judge: fn(&View<'_>) -> Findings,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Importance {
    Essential,
    CanFail,
    OnlyWarns,
    /// It fails only where another check does, as that one's cause.
    Explains,
    /// It only warns, and no verdict waits even for its first probe, which asks what may not be there yet.
    Advises,
    /// It is about what only some pods need. It warns, and fails for what this key of the config names.
    IfNeeded(&'static str),
}

impl Check {
    /// Whether the config makes it fail where it would warn.
    pub fn is_required(&self, config: &Config) -> bool {
        let is_needed = matches!(self.importance, Importance::IfNeeded(key) if config.has_items(key));
        config.raises(self.id) || (is_needed && config.severity(self.id) == Severity::On)
    }
}

impl Importance {
    pub fn name(self) -> &'static str {
        match self {
            Importance::Essential => "essential",
            Importance::CanFail | Importance::Explains | Importance::IfNeeded(_) => "can-fail",
            Importance::OnlyWarns | Importance::Advises => "only-warns",
        }
    }

    pub fn only_warns(self) -> bool {
        matches!(self, Importance::OnlyWarns | Importance::Advises)
    }

    /// Whether what it finds can make a stage not ready that would be ready without it.
    pub fn can_hold(self) -> bool {
        matches!(self, Importance::Essential | Importance::CanFail)
    }

    /// Whether such a check keeps its stage from being ready, by being `unknown` for this reason.
    ///
    /// Losing evidence never improves a verdict. What is absent, unsupported or closed to the caller is no such loss.
    pub fn holds_stage(self, reason: &str) -> bool {
        let is_one_of = |reasons: &[Reason]| reasons.iter().any(|it| it.name() == reason);
        match self {
            // On many healthy hosts a key belongs to whoever copied it there.
            _ if is_one_of(&[Reason::Untrusted]) => false,
            Importance::Essential => true,
            Importance::CanFail => !is_one_of(&[Reason::PermissionDenied, Reason::NothingToProbe]),
            Importance::OnlyWarns | Importance::Explains => is_one_of(&[Reason::NotProbedYet]),
            Importance::Advises | Importance::IfNeeded(_) => false,
        }
    }
}

/// The reasons of a check that shares some with others. A wrong `N` does not compile.
const fn joined<const N: usize>(lists: &[&[Reason]]) -> [Reason; N] {
    let (mut all, mut filled, mut index) = ([Reason::CannotProbe; N], 0, 0);
    while index < lists.len() {
        all.split_at_mut(filled).1.split_at_mut(lists[index].len()).0.copy_from_slice(lists[index]);
        (filled, index) = (filled + lists[index].len(), index + 1);
    }
    assert!(filled == N);
    all
}

pub fn ids() -> Vec<&'static str> {
    CHECKS.iter().map(|check| check.id).collect()
}

/// The ids, and then each with `/` and one of its reasons.
pub fn names() -> Vec<&'static str> {
    static WITH_REASONS: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
        CHECKS
            .iter()
            .flat_map(|check| check.reasons.iter().map(|reason| format!("{}/{}", check.id, reason.name())))
            .collect()
    });
    ids().into_iter().chain(WITH_REASONS.iter().map(String::as_str)).collect()
}

pub fn by_id(id: &str) -> Option<&'static Check> {
    CHECKS.iter().find(|check| check.id == id)
}
