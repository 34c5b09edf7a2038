//! Why a pod has no node. Labels and taints decide whose fault that is, and the scheduler's words are only quoted.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use crate::base::clock::between;
use crate::base::text::{list, one_line};
use crate::check::Fault;
use crate::facts::cluster::Taint;
use crate::fleet::{Condition, Node, State};

const SHOWN: usize = 5;
/// The scheduler has looked at a pod by then.
const SCHEDULER_TAKES: Duration = Duration::from_secs(15);
const CORDON: &str = "node.kubernetes.io/unschedulable";
/// Kubernetes sets these itself, for a node's conditions.
const OF_CONDITIONS: [&str; 2] = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub creation_timestamp: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
    scheduler_name: String,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    scheduling_gates: Vec<Gate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Selector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    node_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    /// The only field is the Node's name.
    match_fields: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

#[derive(Deserialize)]
struct Gate {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

pub struct Blame {
    pub fault: Fault,
    pub summary: String,
    pub evidence: Vec<String>,
    pub fix: Vec<String>,
}

impl Requirement {
    fn holds_for(&self, value: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let order = number(value).zip(number(self.values.first())).map(|(value, bound)| value.cmp(&bound));
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order.is_some_and(|it| it.is_gt()),
            "Lt" => order.is_some_and(|it| it.is_lt()),
            // What is not understood rules out no node.
            _ => true,
        }
    }
}

impl Pod {
    fn selects(&self, node: &Node) -> bool {
        let (name, labels) = (&node.metadata.name, &node.metadata.labels);
        let fits = |term: &Term| {
            term.match_expressions.iter().all(|it| it.holds_for(labels.get(&it.key)))
                && term.match_fields.iter().all(|it| it.holds_for(Some(name)))
        };
        self.spec.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self
                .spec
                .affinity
                .node_affinity
                .required
                .as_ref()
                .is_none_or(|it| it.node_selector_terms.iter().any(fits))
    }

    fn untolerated<'a>(&self, node: &'a Node) -> Vec<&'a Taint> {
        let tolerates = |it: &Toleration, taint: &Taint| {
            (it.effect.is_empty() || it.effect == taint.effect)
                && (it.key.is_empty() || it.key == taint.key)
                && (it.operator == "Exists" || it.value == taint.value)
        };
        let keeps_off = |taint: &&Taint| {
            taint.effect != "PreferNoSchedule" && !self.spec.tolerations.iter().any(|it| tolerates(it, taint))
        };
        node.spec.taints.iter().filter(keeps_off).collect()
    }

    pub fn blame(&self, nodes: &[Node], now: Timestamp) -> Blame {
        let scheduled = self.status.conditions.iter().find(|it| it.kind == "PodScheduled");
        let selected: Vec<(&Node, Vec<&Taint>)> =
            nodes.iter().filter(|it| self.selects(it)).map(|it| (it, self.untolerated(it))).collect();
        // A taint of the operator's is the node's fault too, where nodeready says that it is.
        let is_of_fault = |node: &Node, taint: &Taint| {
            (taint.key != CORDON && OF_CONDITIONS.iter().any(|start| taint.key.starts_with(start)))
                || (taint.key.contains("not-ready") || taint.key.contains("nodeready"))
                    && node.state(now).0 != State::Ready
        };
        let broken: Vec<_> = selected
            .iter()
            .filter(|(node, taints)| !taints.is_empty() && taints.iter().all(|it| is_of_fault(node, it)))
            .collect();
        let open = selected.iter().filter(|(_, taints)| taints.is_empty()).count();
        let is_cordoned = selected.iter().any(|(_, taints)| taints.iter().map(|it| it.key.as_str()).eq([CORDON]));
        let is_new = between(self.metadata.creation_timestamp, now).is_none_or(|age| age < SCHEDULER_TAKES);
        let gates: Vec<&str> = self.spec.scheduling_gates.iter().map(|it| it.name.as_str()).collect();
        let see_causes = "Fix those nodes. kubectl nodeready has each cause and its fix";
        let (fault, summary, fix) = match () {
            () if !gates.is_empty() => (
                Fault::Pod,
                format!("it waits at the scheduling gate {}", list(&gates)),
                "See the controller that has to remove that gate",
            ),
            () if nodes.is_empty() => (
                Fault::Cluster,
                "no node has registered with this cluster".to_owned(),
                "Join a node, or see why its kubelet does not register",
            ),
            () if scheduled.is_none() && is_new => {
                (Fault::Unknown, "the scheduler has not looked at it yet".to_owned(), "Ask again in a moment")
            }
            () if scheduled.is_none() => (
                Fault::Cluster,
                format!("the scheduler {} has not looked at it", self.spec.scheduler_name),
                "See that this scheduler runs, or correct schedulerName in the pod's spec",
            ),
            () if selected.is_empty() => (
                Fault::Pod,
                "no node has the labels that it asks for".to_owned(),
                "Correct nodeSelector or the node affinity in the pod's spec, or add such a node",
            ),
            () if open == 0 && !broken.is_empty() => {
                (Fault::Node, "each node that could take it has a taint because of a fault".to_owned(), see_causes)
            }
            () if open == 0 && is_cordoned => {
                (Fault::Cluster, "each node that could take it is cordoned".to_owned(), "Uncordon one, or add a node")
            }
            () if open == 0 => (
                Fault::Pod,
                "it does not tolerate the taints of the nodes that it selects".to_owned(),
                "Add a toleration to the pod's spec, or add a node without that taint",
            ),
            () if !broken.is_empty() => (
                Fault::Unknown,
                "it fits on no healthy node, and may fit on one that has a taint because of a fault".to_owned(),
                see_causes,
            ),
            () => (
                Fault::Pod,
                "nodes are open to it, and none has what it asks for".to_owned(),
                "Ask for less in the pod's spec, or add a node that has it",
            ),
        };
        let tainted = broken.iter().copied().chain(selected.iter().filter(|_| open == 0 && broken.is_empty()));
        let of_node = |(node, taints): &(&Node, Vec<&Taint>)| {
            let taints = list(&taints.iter().map(ToString::to_string).collect::<Vec<_>>());
            let (state, words) = node.state(now);
            format!(
                "{} has {taints}{}",
                node.metadata.name,
                if state == State::Ready { String::new() } else { format!(": {words}") }
            )
        };
        let quoted =
            scheduled.filter(|it| !it.message.is_empty()).map(|it| format!("the scheduler says: {}", it.message));
        Blame {
            fault,
            summary: one_line(&summary),
            evidence: tainted.take(SHOWN).map(of_node).chain(quoted).collect(),
            fix: vec![fix.to_owned()],
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn blame(spec: Value, taints: &[&str]) -> (Fault, String) {
        let now = Timestamp::now();
        let node = |key: &&str| {
            let ours = json!({"type": "NodeReadyChecks", "status": "False", "message": "host.disk: full", "lastHeartbeatTime": now});
            let taints: Vec<Value> =
                key.split_whitespace().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
            json!({"metadata": {"name": "n1", "labels": {"zone": "a", "size": "4"}}, "spec": {"taints": taints}, "status": {"conditions": [ours]}})
        };
        let nodes: Vec<Node> = serde_json::from_value(taints.iter().map(node).collect()).unwrap();
        let status = json!({"conditions": [{"type": "PodScheduled", "message": "0/1 nodes are available"}]});
        let blame = serde_json::from_value::<Pod>(json!({"spec": spec, "status": status})).unwrap().blame(&nodes, now);
        (blame.fault, format!("{} {}", blame.summary, blame.evidence.join(" ")))
    }

    #[test]
    fn labels_and_taints_decide_whose_fault_it_is() {
        const PRESSURE: &str = "node.kubernetes.io/disk-pressure";
        let needs = |term: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}});
        let size = |operator: &str| {
            needs(json!({"matchExpressions": [{"key": "size", "operator": operator, "values": ["8"]}]}))
        };
        for (spec, taints, fault, words) in [
            (json!({}), &[][..], Fault::Cluster, "no node has registered"),
            (json!({}), &[PRESSURE, "control-plane"], Fault::Node, "disk-pressure=:NoSchedule: host.disk: full"),
            (json!({}), &[PRESSURE, ""], Fault::Unknown, "may fit on one"),
            (json!({}), &["gpu node.kubernetes.io/not-ready"], Fault::Pod, "does not tolerate"),
            (
                json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
                &["gpu"],
                Fault::Pod,
                "none has what it asks for",
            ),
            (json!({}), &[CORDON], Fault::Cluster, "cordoned"),
            (json!({"nodeSelector": {"zone": "b"}}), &[PRESSURE], Fault::Pod, "no node has the labels"),
            (size("Gt"), &[PRESSURE], Fault::Pod, "no node has the labels"),
            (size("Lt"), &[PRESSURE], Fault::Node, "0/1 nodes are available"),
            (
                needs(json!({"matchFields": [{"operator": "In", "values": ["n2"]}]})),
                &[""],
                Fault::Pod,
                "no node has the labels",
            ),
            (json!({"schedulingGates": [{"name": "quota"}]}), &[PRESSURE], Fault::Pod, "gate quota"),
        ] {
            let (found, said) = blame(spec, taints);
            assert!(found == fault && said.contains(words), "{found:?}: {said}");
        }
    }
}
