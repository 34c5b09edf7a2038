//! Tells the taints that something is meant to lift from those that are meant to stay.

use crate::base::Stage;
use crate::base::text::{fits, shell_word};
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, Scope, View, applies, node};
use crate::config::keys;
use crate::facts::cluster::{OWN_TAINT, Taint};

const CORDON: &str = "node.kubernetes.io/unschedulable=:NoSchedule";
/// Set while an autoscaler drains the node.
const DRAINS: &[&str] = &["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The taints that medik8s' tools keep on a Node for as long as they repair it.
const OF_MEDIK8S: &str = "*medik8s.io/*remediation";
const LEAVE_TO_MEDIK8S: &str = "Wait: medik8s is repairing this node, and removes its taints itself. If they stay, read the log of Self Node Remediation, or of the tool that the Node's taints name";
const LIFTED_AT_FIRST_PASS: &str = "nodeready's controller removes it once every other check passes and a canary has started. If it stays, see that the chart has controller.enabled, and that this node publishes its condition";

struct Rule {
    patterns: &'static [&'static str],
    scope: Scope,
    suspects: Parts,
    fix: &'static str,
}

const NODE_HEALTH: Parts = Parts::NODE_READY.and(Parts::KUBELET).and(Parts::CONTROLLER_MANAGER).and(Parts::API);

/// The first that fits counts. A fix shows only while no suspect is broken, so it must not presume that one is.
#[rustfmt::skip]
const TO_BE_LIFTED: &[Rule] = &[
    Rule { patterns: &["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"], scope: Scope::Cluster, suspects: NODE_HEALTH,
           fix: "kube-controller-manager removes it soon after the Node is Ready. If it stays, check that one runs and leads" },
    Rule { patterns: &["node.kubernetes.io/disk-pressure"], scope: Scope::Host, suspects: Parts::DISK,
           fix: "Wait: the kubelet removes it about five minutes after it last saw too little free space. If it stays, free more on the kubelet's and the runtime's filesystems" },
    Rule { patterns: &["node.kubernetes.io/memory-pressure"], scope: Scope::Host, suspects: Parts::MEMORY,
           fix: "Wait: the kubelet removes it about five minutes after it last saw too little memory. If it stays, free more" },
    Rule { patterns: &["node.kubernetes.io/pid-pressure"], scope: Scope::Host, suspects: Parts::PIDS,
           fix: "Wait: the kubelet removes it about five minutes after it last saw too few process ids. If it stays, stop whatever uses them up" },
    Rule { patterns: &["node.kubernetes.io/network-unavailable"], scope: Scope::Cluster, suspects: Parts::SYSTEM_PODS,
           fix: "The network plugin or the cloud's route controller removes it. Check that it runs" },
    Rule { patterns: &[OUT_OF_SERVICE], scope: Scope::Cluster, suspects: Parts::NONE,
           fix: "A repair tool such as Self Node Remediation sets it after a reboot, and removes it itself. Remove it only if a person set it, for a node that was shut down" },
    Rule { patterns: &["node.cloudprovider.kubernetes.io/*"], scope: Scope::Cluster, suspects: Parts::NONE,
           fix: "The cloud controller manager removes it. Start or fix that, or on a host with no cloud, \
                 remove --cloud-provider=external from the kubelet and then the taint" },
    Rule { patterns: &["*/agent-not-ready", "*/not-ready"], scope: Scope::Host, suspects: Parts::SYSTEM_PODS,
           fix: "The network or storage agent that it names removes it. Check that its pod runs on this node" },
    Rule { patterns: &["readiness.k8s.io/*"], scope: Scope::Cluster, suspects: Parts::SYSTEM_PODS,
           fix: "The node readiness controller removes it. Meet the conditions of its NodeReadinessRule" },
    Rule { patterns: &["karpenter.sh/unregistered", "node.cluster.x-k8s.io/uninitialized", "startup-taint.cluster-autoscaler.kubernetes.io/*",
                       "ignore-taint.cluster-autoscaler.kubernetes.io/*"], scope: Scope::Cluster, suspects: Parts::NONE,
           fix: "The controller that provisioned this node removes it. Read that controller's log" },
];

const CONFIGURED: Rule = Rule {
    patterns: &[],
    scope: Scope::Host,
    suspects: Parts::NONE,
    fix: "taints.fail in nodeready's config lists it. Check whatever is meant to remove it",
};

pub const TAINTS: Check = Check {
    id: "node.taints",
    title: "No start-up taint keeps pods off the Node",
    why: "A Ready Node with a start-up taint leaves every ordinary pod Pending. Role taints and the operator's own pass.",
    stage: Stage::Node,
    importance: Importance::Essential,
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::Tainted, Reason::Cordoned],
    judge: taints,
};

fn taints(view: &View<'_>) -> Findings {
    let name = &view.layout.node;
    let node = node::existing(view)?;
    let ignored = |taint: &str| view.config.matches(&keys::TAINTS_IGNORE, taint);
    let repelling =
        node.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule" && !ignored(&taint.to_string()));
    let mut findings: Vec<Finding> = repelling.filter_map(|taint| judge(view, taint, &node.taints)).collect();
    if node.cordoned && !ignored(CORDON) {
        let finding = Finding::warn(Reason::Cordoned, format!("the Node {name} is cordoned, so it takes no new pods"));
        findings.push(finding.fix_with(
            "When the maintenance is done, run",
            format!("{} uncordon {}", view.kubectl(), shell_word(name)),
        ));
    }
    findings.push(Finding::pass("the Node has no start-up taint"));
    Ok(findings)
}

fn judge(view: &View<'_>, taint: &Taint, all: &[Taint]) -> Option<Finding> {
    let (name, key) = (&view.layout.node, taint.key.as_str());
    // It follows the verdict, and so must be no part of it.
    if key == OWN_TAINT {
        let finding = Finding::warn(Reason::Tainted, format!("nodeready's controller keeps pods off the Node {name}"));
        let remove = format!("{} taint node {} {OWN_TAINT}-", view.kubectl(), shell_word(name));
        return Some(
            finding.fix_with("It lifts its taint once the node is ready. If it no longer runs, do that", remove),
        );
    }
    if taint.awaits_first_pass() {
        let summary = format!("the taint {key} keeps pods off the Node {name}");
        let finding = Finding { scope: Scope::Cluster, ..Finding::fail(Reason::Tainted, summary) };
        return Some(finding.fix(LIFTED_AT_FIRST_PASS).evidence(taint.to_string()).evidence_from(view.why_no_canary()));
    }
    let known = TO_BE_LIFTED.iter().find(|rule| rule.patterns.iter().any(|pattern| fits(pattern, key)));
    let finding = match known.or(view.config.matches(&keys::TAINTS_FAIL, &taint.to_string()).then_some(&CONFIGURED)) {
        Some(rule) => {
            let finding = Finding::fail(Reason::Tainted, format!("the taint {key} keeps pods off the Node {name}"));
            let is_repair = key == OUT_OF_SERVICE && all.iter().any(|other| fits(OF_MEDIK8S, &other.key));
            let fix = if is_repair { LEAVE_TO_MEDIK8S } else { rule.fix };
            Finding { scope: rule.scope, ..finding }.fix(fix).suspects(rule.suspects)
        }
        None if DRAINS.contains(&key) => {
            Finding::warn(Reason::Cordoned, format!("an autoscaler is draining the Node {name}"))
                .fix("If it should stay, tell the autoscaler not to remove it")
        }
        None if fits(OF_MEDIK8S, key) => {
            Finding::warn(Reason::Cordoned, format!("medik8s is repairing the Node {name}, so it takes no new pods"))
                .fix(LEAVE_TO_MEDIK8S)
        }
        None => return None,
    };
    Some(finding.evidence(taint.to_string()))
}
