//! What checks know of the canary, and how they ask for one.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::check::View;
use crate::facts::cluster::{Pod, Taint};
use crate::facts::slots;
use crate::facts::starts::Step;

/// The kubelet's first run starts the node's pods all at once, and has learnt of them after the shorter time.
const FIRST_STARTS: Duration = Duration::from_secs(120);
const FIRST_PODS: Duration = Duration::from_secs(30);
const RESTART: Duration = Duration::from_secs(15);
/// After one that could not be made, the node's own pods stand in for this long.
const NOT_MADE_COUNTS: Duration = Duration::from_secs(3600);

/// Each kind backs off on its own, so that a tenant's bad pods do not delay the canary for a real fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Stuck(Step),
    /// A pod is stuck, and it looks like its own fault.
    OwnFault,
    /// One that no tenant can cause.
    OfHost,
}

/// Why a report wants a canary.
#[derive(Clone, Debug, PartialEq)]
pub enum CanaryNeed {
    For(BTreeSet<Symptom>),
    /// The last one has failed.
    Again,
}

impl View<'_> {
    pub fn note_symptom(&self, symptom: Symptom) {
        self.symptoms.borrow_mut().insert(symptom);
    }

    /// Whether a canary has got through every step since the kubelet started, and so since it registered.
    pub fn has_proven_start(&self) -> bool {
        let started = self.kubelet_unit().map(|unit| self.clock.date_of(unit.started));
        self.history.starts.proven.is_some_and(|proven| Some(proven) >= started)
    }

    /// Whether the Node has a start-up taint for nodeready's controller to lift.
    pub fn awaits_first_pass(&self) -> bool {
        matches!(self.node(), Ok(Some(node)) if node.taints.iter().any(Taint::awaits_first_pass))
    }

    pub fn can_start_canary(&self) -> bool {
        self.why_no_canary().is_none()
    }

    pub fn why_no_canary(&self) -> Option<String> {
        let past = &self.history.starts;
        let not_made = || past.not_made.clone().filter(|_| !self.clock.has_lasted(past.canary, NOT_MADE_COUNTS));
        self.canary_obstacle().or_else(not_made).map(|why| format!("no canary can decide, since {why}"))
    }

    pub fn is_time_for_canary(&self) -> bool {
        let past = self.history.units.get(&self.layout.kubelet.unit);
        let first = self.kubelet_unit().map(|unit| unit.started.after(FIRST_PODS));
        let is_starting = |pod: &Pod| !pod.is_over() && pod.request.as_ref().is_some_and(|it| Some(it.bound) <= first);
        let age = match self.last(&slots::PODS) {
            _ if past.is_some_and(|it| it.previous_run.is_some()) => RESTART,
            Some(pods) if !pods.iter().any(is_starting) => FIRST_PODS,
            _ => FIRST_STARTS,
        };
        self.canary_obstacle().is_none() && self.kubelet_answers() && self.kubelet_is_older_than(age)
    }
}
