//! What peers and users send, each with a valid sample and all that is done with it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::base::clock::{Moment, parse_past_time};
use crate::base::text::is_unsafe;
use crate::facts::cluster::{CHECKS_CONDITION, STATUS_ANNOTATION};
use crate::fleet::Node;
use crate::fleet::taints::{Member, Policy};
use crate::probe::api::{ServerClock, objects};
use crate::probe::{firewall, kubelet, network, pulls};
use crate::request::Request;

/// A sample, and what reads it. That returns whether it has understood the text.
type Document = (&'static str, fn(&str) -> bool);

const NODE: &str = r#"{"metadata": {"name": "a", "resourceVersion": "7", "labels": {"zone": "1"}, "annotations": {"request.nodeready/0123456789abcdef": "{}"}},
    "spec": {"podCIDRs": ["10.0.0.0/24"], "taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
    "status": {"capacity": {"a.io/gpu": "2"}, "allocatable": {"a.io/gpu": "1", "pods": "110"}, "conditions": [{"type": "Ready", "status": "False",
    "lastHeartbeatTime": "2027-01-01T00:00:00Z", "lastTransitionTime": "2027-01-01T00:00:00Z"}]}}"#;
const POD: &str = r#"{"metadata": {"namespace": "a", "name": "b", "uid": "c", "creationTimestamp": "2027-01-01T00:00:00Z"},
    "spec": {"runtimeClassName": "kata", "tolerations": [{"key": "a", "operator": "Exists"}], "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
    {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Gt", "values": ["0"]}]}]}}},
    "volumes": [{"name": "a", "csi": {"driver": "d.io"}}, {"name": "b", "projected": {"sources": [{"secret": {"name": "s", "items": [{"key": "k", "path": "p"}]}}]}}],
    "containers": [{"name": "a", "image": "r.io:5000/a", "resources": {"limits": {"a.io/gpu": "1"}}, "envFrom": [{"prefix": "A", "secretRef": {"name": "s"}}]}]},
    "status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": "0/1 nodes"}],
    "containerStatuses": [{"name": "a", "state": {"waiting": {"reason": "ErrImagePull", "message": "no"}}}]}}"#;

#[rustfmt::skip]
pub const DOCUMENTS: &[Document] = &[
    (NODE, node),
    (POD, pod),
    (r#"{"format": 1, "causes": [{"check": "host.swap", "reason": "SwapOn", "scope": "host", "summary": "a", "fix": ["b"], "since": "2027-01-01T00:00:00Z"}], "canary_started": true}"#, node_status),
    (r#"{"format": 1, "time": "2027-01-01T00:00:00Z", "by": "a", "arguments": ["wait", "--timeout=5m", "--stable-for=3s", "--exclude=host.swap"]}"#, request),
    (r#"{"format": 1, "time": "2027-01-01T00:00:00Z", "by": "a", "arguments": ["history", "--since=2h"]}"#, request),
    ("2026-12-31 03:00", |text| parse_past_time(text, now()).is_ok()),
    ("yesterday", |text| parse_past_time(text, now()).is_ok()),
    (r#"{"format":1,"run":3,"time":"2027-01-01T00:00:00Z","change":{"seq":1,"time":"2027-01-01T00:00:00Z","check":"host.swap","from":"pass","to":"fail","reason":"SwapOn","scope":"host","summary":"a","ready":false}}"#,
        |text| !crate::store::history::parse(text).0.is_empty()),
    ("[crio.runtime]\ndefault_runtime = 'crun'\n[crio.runtime.runtimes.crun]\nruntime_path = '/bin/crun'\n[crio.network]\nnetwork_dir = '/net.d/'\nplugin_dirs = ['/bin']\n",
        |text| crate::discover::cri_o::CriOConfig::parse(text).and_then(|it| (it.handlers(), it.programs(), it.cni()).2).is_some()),
    (r#"E0101 10:00:00.1 7 pod_workers.go:1] "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"a\" with RunContainerError: \"no\"" pod="a/b" podUID="c""#,
        |text| kubelet::parse_error(text, now(), &Default::default()).is_some()),
    (r#"E0101 10:00:00.1 7 plugin.go:1] "Failed to provide credentials for image" image="r.io/a""#, |text| pulls::providers::provider_error(text).is_some()),
    ("0::/kubepods.slice/kubepods-pod01234567_0123_0123_0123_0123456789ab.slice/a.scope\n", |text| network::listener::pod_uid(text).is_some()),
    ("-P POSTROUTING ACCEPT\n-N OWN-CHAIN\n-A POSTROUTING -s 10.0.0.0/16 ! -d 224.0.0.0/4 -j OWN-CHAIN\n-A OWN-CHAIN -m mark --mark 0x4/0x4 -j MASQUERADE\n",
        |text| firewall::iptables::parse(text, firewall::POSTROUTING).is_ok_and(|chains| chains.len() == 2)),
    (r#"{"nftables": [{"chain": {"name": "in", "hook": "input", "policy": "drop"}}, {"rule": {"chain": "in", "handle": 2, "expr": [
        {"match": {"op": "==", "left": {"payload": {"protocol": "udp", "field": "dport"}}, "right": {"set": [53, {"range": [8472, 8473]}]}}},
        {"match": {"op": "!=", "left": {"payload": {"protocol": "ip", "field": "saddr"}}, "right": {"prefix": {"addr": "10.0.0.0", "len": 8}}}}, {"accept": null}]}}]}"#,
        |text| firewall::nft::parse(text, firewall::FILTERING).is_ok_and(|chains| chains.values().any(|it| !it.rules.is_empty()))),
];

fn now() -> Timestamp {
    Timestamp::constant(1_798_761_720, 0)
}

/// As the daemon, the plugin and the controller read it. Returns whether the controller would change it.
fn changes_to(text: &str) -> Option<bool> {
    objects::node(&serde_json::from_str(text).ok()?);
    let node: Node = serde_json::from_str(text).ok()?;
    node.state(now());
    let members = [(String::new(), Member::of(node))].into();
    let policy = Policy { after: Duration::from_secs(60), max_nodes: 1, max_percent: 1 };
    let next = policy.plan(&members, Timestamp::UNIX_EPOCH, now()).next;
    Some(next.map(|(name, change)| members[&name].patch(&change, now())).is_some())
}

fn node(text: &str) -> bool {
    changes_to(text).is_some()
}

fn node_status(text: &str) -> bool {
    let condition = json!({"type": CHECKS_CONDITION, "status": "False", "lastHeartbeatTime": now()});
    let node = json!({"metadata": {"annotations": {STATUS_ANNOTATION: text}}, "status": {"conditions": [condition]}});
    changes_to(&node.to_string()) == Some(true)
}

fn pod(text: &str) -> bool {
    let _ = serde_json::from_str(text).map(|object| objects::pod(&object, ServerClock(Moment::default())));
    let Ok(pod) = serde_json::from_str::<crate::plugin::scheduling::Pod>(text) else { return false };
    let blame = pod.blame(&[serde_json::from_str(NODE).expect("a Node")], now());
    assert!(!blame.summary.contains(is_unsafe), "{:?}", blame.summary);
    !blame.evidence.is_empty()
}

fn request(text: &str) -> bool {
    Request::parse(text, now()).inspect_err(|why| assert!(!why.contains(is_unsafe), "{why:?}")).is_ok()
}
