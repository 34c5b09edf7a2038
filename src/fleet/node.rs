//! What the plugin and the controller read of a Node, and what that says of its daemon.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::clock::date;
use crate::facts::cluster::{CHECKS_CONDITION, STATUS_ANNOTATION, Taint};
use crate::render::{DAEMON_QUIET, DAEMON_STOPPED, MAINTENANCE, NodeStatus};

/// A heartbeat comes every ten minutes at least.
pub(super) const QUIET_AFTER: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    #[serde(rename = "resourceVersion")]
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(deserialize_with = "date_in_range")]
    pub last_heartbeat_time: Option<Timestamp>,
    #[serde(deserialize_with = "date_in_range")]
    pub last_transition_time: Option<Timestamp>,
}

/// The server takes dates that we cannot hold, and one node's must not cost the whole list.
fn date_in_range<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(text)?.and_then(|text| text.parse().ok()))
}

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    NotReady,
    CannotTell,
    /// What the daemon last said no longer counts.
    Quiet,
    NoDaemon,
    Warning,
    Maintenance,
    Silenced,
    Ready,
}

impl Node {
    pub fn conditions(&self) -> &[Condition] {
        &self.status.conditions
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.kind == kind)
    }

    pub fn verdict(&self) -> Option<&Condition> {
        self.condition(CHECKS_CONDITION)
    }

    /// An earlier release publishes none.
    pub fn details(&self) -> Option<NodeStatus> {
        NodeStatus::parse(self.metadata.annotations.get(STATUS_ANNOTATION)?)
    }

    /// With the words for it.
    pub fn state(&self, now: Timestamp) -> (State, String) {
        let ready = self.condition("Ready").filter(|it| it.status != "True");
        let of_kubelet = ready.map(|it| format!(", and the Node's Ready is {}", it.status)).unwrap_or_default();
        let Some(ours) = self.verdict() else {
            return (State::NoDaemon, format!("it has no condition {CHECKS_CONDITION}{of_kubelet}"));
        };
        let heard = ours.last_heartbeat_time.unwrap_or_default();
        let state = match (ours.status.as_str(), ours.reason.as_str()) {
            (_, DAEMON_STOPPED) => {
                return (State::Quiet, format!("its daemon was stopped at {}{of_kubelet}", date(heard)));
            }
            (_, DAEMON_QUIET) => return (State::Quiet, format!("it was last heard at {}{of_kubelet}", date(heard))),
            // A daemon that ran, and reached the API server, would say why the Node is not Ready.
            (status, _) if now.duration_since(heard) > QUIET_AFTER || (status == "True" && ready.is_some()) => {
                return (
                    State::Quiet,
                    format!("it was last heard at {}, with {}{of_kubelet}", date(heard), ours.reason),
                );
            }
            ("True", _) => State::Ready,
            ("False", _) => State::NotReady,
            (_, MAINTENANCE) => State::Maintenance,
            _ => State::CannotTell,
        };
        (state, ours.message.clone())
    }
}
