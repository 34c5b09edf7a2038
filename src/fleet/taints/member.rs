//! The little that the controller keeps of a Node, and the patches that it makes of that.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::later;
use crate::base::Redacted;
use crate::base::clock::whole_second;
use crate::check::Scope;
use crate::facts::cluster::{CHECKS_CONDITION, OWN_MESSAGE, OWN_TAINT, Taint};
use crate::fleet::node::QUIET_AFTER;
use crate::fleet::{Condition, Node};
use crate::render::{DAEMON_QUIET, NAMED_CHECKS_PASSED, NodeStatus, Trouble};

/// A daemon that runs says within this time why its Node is not Ready.
const TIME_TO_EXPLAIN: SignedDuration = SignedDuration::from_mins(2);
const NOT_HEARD: &str = "the daemon on this node is no longer heard";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub check: Redacted,
    pub reason: Redacted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Taint(Cause),
    Lift,
    LiftStartup,
    MarkQuiet,
}

#[derive(PartialEq)]
pub(super) enum Health {
    NoDaemon,
    /// It has no fault of its own that counts.
    Well,
    /// Each cause with the scope `host`, after its start.
    Broken(Vec<(Timestamp, Cause)>),
    Unknown,
}

pub struct Member {
    pub version: String,
    /// The server has refused a change of this version.
    pub retry_at: Option<Timestamp>,
    pub(super) health: Health,
    /// When its daemon's last word stops counting.
    pub(super) quiet_at: Option<Timestamp>,
    /// It has a start-up taint, and has passed with a canary.
    pub(super) may_open: bool,
    taints: Vec<Taint>,
    has_label: bool,
    /// The types of its conditions that say that named checks pass.
    gates: Vec<String>,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} ({})", self.check, self.reason)
    }
}

impl Member {
    pub fn of(node: Node) -> Member {
        let (ours, details) = (node.verdict(), node.details().unwrap_or_default());
        let is_gate = |it: &&Condition| it.reason == NAMED_CHECKS_PASSED && it.message.starts_with(OWN_MESSAGE);
        Member {
            health: ours.map_or(Health::NoDaemon, |ours| health(ours, &details)),
            quiet_at: ours.filter(|it| it.status != "Unknown").map(|ours| quiet_at(ours, node.condition("Ready"))),
            may_open: ours.is_some_and(|it| it.status == "True")
                && details.canary_started
                && node.spec.taints.iter().any(Taint::awaits_first_pass),
            gates: node.conditions().iter().filter(is_gate).map(|it| it.kind.clone()).collect(),
            has_label: node.metadata.labels.contains_key(OWN_TAINT),
            retry_at: None,
            version: node.metadata.version,
            taints: node.spec.taints,
        }
    }

    pub(super) fn is_tainted(&self) -> bool {
        self.taints.iter().any(|it| it.key == OWN_TAINT)
    }

    /// Somebody may have removed only one of the two.
    pub fn has_mark(&self) -> bool {
        self.is_tainted() || self.has_label
    }

    /// A strategic merge patch. The server refuses it if the Node has changed since, so nobody's taint is lost.
    pub fn patch(&self, change: &Change, now: Timestamp) -> Value {
        let taints_but = |is_lifted: fn(&Taint) -> bool| self.taints.iter().filter(move |it| !is_lifted(it)).cloned();
        // Pods that tolerate the taint can avoid the label.
        let marked =
            |taints: Vec<Taint>, label| json!({"metadata": {"labels": {OWN_TAINT: label}}, "spec": {"taints": taints}});
        let mut patch = match change {
            Change::Taint(_) => {
                let own = Taint { key: OWN_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
                marked([&self.taints[..], &[own]].concat(), Some("true"))
            }
            Change::Lift => marked(taints_but(|it| it.key == OWN_TAINT).collect(), None),
            Change::LiftStartup => json!({"spec": {"taints": Vec::from_iter(taints_but(Taint::awaits_first_pass))}}),
            Change::MarkQuiet => {
                let unknown = |kind: &str, message: &str| json!({"type": kind, "status": "Unknown", "reason": DAEMON_QUIET, "message": message, "lastTransitionTime": whole_second(now)});
                let gates = self.gates.iter().map(|kind| unknown(kind, &format!("{OWN_MESSAGE}{NOT_HEARD}")));
                let all = gates.chain([unknown(CHECKS_CONDITION, NOT_HEARD)]);
                json!({"status": {"conditions": Vec::from_iter(all)}})
            }
        };
        patch["metadata"]["resourceVersion"] = self.version.as_str().into();
        patch
    }
}

fn health(ours: &Condition, details: &NodeStatus) -> Health {
    // Counting from the condition too gives a cause that spreads the time to show.
    let of_host = |it: &Trouble| {
        let since = it.since.filter(|_| it.scope == Scope::Host)?.max(ours.last_transition_time.unwrap_or_default());
        Some((since, Cause { check: it.check.clone(), reason: it.reason.clone() }))
    };
    let causes: Vec<_> = details.causes.iter().filter_map(of_host).collect();
    match ours.status.as_str() {
        "True" => Health::Well,
        "False" if !causes.is_empty() => Health::Broken(causes),
        "False" if details.has_every_cause() => Health::Well,
        _ => Health::Unknown,
    }
}

fn quiet_at(ours: &Condition, ready: Option<&Condition>) -> Timestamp {
    let heard = ours.last_heartbeat_time.unwrap_or_default();
    let not_ready =
        ready.filter(|it| it.status != "True" && ours.status == "True").and_then(|it| it.last_transition_time);
    let unexplained = not_ready.filter(|since| *since > heard).map(|since| later(since, TIME_TO_EXPLAIN));
    later(heard, QUIET_AFTER).min(unexplained.unwrap_or(Timestamp::MAX))
}
