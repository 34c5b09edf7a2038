use serde_json::json;

use super::*;
use crate::facts::cluster::{EtcdMember, Taint, Voter};
use crate::facts::layout::{EtcdMode, Role};
use crate::facts::{ErrorKind, ProbeError, Reply};

fn complain(world: &mut World, reason: &str) {
    world.member().health =
        Ok(Reply { url: "https://e1:2379/health".into(), code: 503, complaints: vec![reason.into()] });
}

fn taint(world: &mut World, key: &str, effect: &str) {
    world.node().taints.push(Taint { key: key.into(), effect: effect.into(), ..Taint::default() });
}

fn report_ready(world: &mut World, status: &str, message: &str) {
    let ready = world.node().ready.as_mut().unwrap();
    (ready.status, ready.message) = (status.into(), message.into());
}

#[test]
#[rustfmt::skip]
fn a_datastore_unit_that_is_installed_but_unused_is_no_fault() {
    fn idle(world: &mut World) {
        let unit = world.unit(ETCD);
        (unit.active_state, unit.file_state) = ("inactive".into(), "disabled".into());
    }
    expect(&[
        (|w| { idle(w); w.layout().etcd.mode = EtcdMode::StaticPod }, "", "runs as a static pod"),
        (|w| { w.unit(ETCD).active_state = "failed".into(); w.layout().etcd.mode = EtcdMode::Remote }, "", "runs on other hosts"),
        (|w| { w.stop(ETCD, "failed", "failed"); (w.layout().etcd.mode, w.layout().role) = (EtcdMode::None, Role::Worker) }, "", "does not apply to this worker"),
        (idle, "", "but not as etcd.service"),
        (|w| { idle(w); w.layout().etcd.unit_configured = true }, "etcd.unit fail Stopped", "enable --now"),
        (|w| { idle(w); w.stop(ETCD, "inactive", "dead"); }, "etcd.unit fail Stopped, etcd.health < etcd.unit", "enable --now"),
    ]);
}

#[test]
#[rustfmt::skip]
fn etcd_health() {
    fn remote_with_one_down(world: &mut World) {
        world.layout().etcd.mode = EtcdMode::Remote;
        let down = EtcdMember { url: "https://e2:2379".into(), health: Err(ProbeError::new(ErrorKind::Refused, "")), ..world.member().clone() };
        value(&mut world.facts.etcd).push(down);
    }
    expect(&[
        (|w| complain(w, "ALARM NOSPACE"), "etcd.health fail NoSpace", "alarm disarm"),
        (|w| complain(w, "ALARM CORRUPT"), "etcd.health fail Corrupt", "snapshot"),
        (|w| complain(w, "RAFT NO LEADER"), "etcd.health fail NoQuorum", r#""reason":"NoQuorum","scope":"cluster""#),
        (|w| (w.member().health, w.member().answers_alone) = (Err(ProbeError::new(ErrorKind::Timeout, "")), true), "etcd.health fail NoQuorum", "needs no quorum"),
        (|w| w.member().health = Err(ProbeError::new(ErrorKind::Timeout, "")), "etcd.health fail NotResponding", r#""reason":"NotResponding","scope":"host""#),
        (|w| w.member().health = Err(ProbeError::new(ErrorKind::Tls, "bad certificate")), "etcd.health fail TlsFailed", "bad certificate"),
        (|w| w.member().readyz = Some(Reply { code: 503, complaints: vec!["[-]non_learner failed".into()], ..Reply::default() }), "etcd.health fail Learner", "promote"),
        (remote_with_one_down, "etcd.health warn MemberDown", "e2:2379"),
        (|w| { remote_with_one_down(w); complain(w, "RAFT NO LEADER") }, "etcd.health fail NoQuorum", "e2:2379"),
    ]);
}

#[test]
#[rustfmt::skip]
fn control_plane() {
    fn crash(world: &mut World, log: &str) {
        world.end("kube-scheduler", 1, [2, 5], log);
        lose(&mut world.facts.scheduler, ErrorKind::Refused);
    }
    expect(&[
        (|w| crash(w, "bad policy"), "control-plane.scheduler fail CrashLoop, pods.system < control-plane.scheduler", "container c0ffee exited"),
        (|w| crash(w, "Error: unknown flag: --prot"), "control-plane.scheduler fail UnknownFlag, pods.system < control-plane.scheduler", "--prot in /manifests/kube-scheduler.yaml"),
        (|w| { crash(w, "bad policy"); lose(&mut w.facts.apiserver, ErrorKind::Timeout) },
         "control-plane.apiserver fail NotResponding, control-plane.scheduler fail CrashLoop, pods.system < control-plane.scheduler", "bad policy"),
        (|w| { crash(w, "leaderelection lost"); lose(&mut w.facts.apiserver, ErrorKind::Timeout) },
         "control-plane.apiserver fail NotResponding, control-plane.scheduler < control-plane.apiserver, pods.system < control-plane.apiserver", "6443"),
        (|w| { complain(w, "RAFT NO LEADER"); let reply = value(&mut w.facts.apiserver); (reply.code, reply.complaints) = (500, vec!["[-]etcd failed".into()]) },
         "etcd.health fail NoQuorum, control-plane.apiserver < etcd.health", "[-]etcd failed"),
        (|w| value(&mut w.facts.controller_manager).code = 500, "control-plane.controller-manager fail Unhealthy", "10257"),
        (|w| w.layout().apiserver.as_mut().unwrap().pod.as_mut().unwrap().problem = Some(ProbeError::new(ErrorKind::Missing, "")),
         "control-plane.apiserver fail ManifestMissing", "Put /manifests/kube-apiserver.yaml back"),
    ]);
}

#[test]
#[rustfmt::skip]
fn node_api_and_registration() {
    expect(&[
        (|w| lose(&mut w.facts.api, ErrorKind::Timeout),
         "node.api fail ApiUnreachable, node.registered < node.api, node.ready < node.api, node.taints < node.api", r#""reason":"ApiUnreachable","scope":"cluster""#),
        (|w| lose(&mut w.facts.api, ErrorKind::Unauthorized),
         "node.api fail CredentialsRejected, node.registered < node.api, node.ready < node.api, node.taints < node.api", r#""reason":"CredentialsRejected","scope":"host""#),
        (|w| w.layout().api = Some(Err(ProbeError::new(ErrorKind::Invalid, "names no server"))),
         "node.api fail KubeconfigInvalid, node.registered < node.api, node.ready < node.api, node.taints < node.api", "names no server"),
        (|w| value(&mut w.facts.nodes).clear(), "node.registered fail NotRegistered, node.ready < node.registered, node.taints < node.registered", "no Node named n1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn node_ready() {
    fn restart_kubelet(world: &mut World) {
        world.pass(10);
        world.unit(KUBELET).started = world.tick_ago(5);
    }
    expect(&[
        (|w| report_ready(w, "False", "network plugin is not ready"), "node.ready fail NodeNotReady", "Install a network plugin"),
        (|w| report_ready(w, "Unknown", "Kubelet stopped posting"), "node.ready fail NotReported", "stopped posting"),
        (restart_kubelet, "node.ready fail NotReported", "since it restarted"),
        (|w| { restart_kubelet(w); w.node().ready.as_mut().unwrap().heartbeat = w.ago(2) }, "", "n1 is Ready"),
        (|w| { w.unit(KUBELET).started_wall = w.ago(60); w.now.wall = w.ago(-86_400).unwrap() }, "", "n1 is Ready"),
    ]);
}

#[test]
#[rustfmt::skip]
fn node_taints() {
    expect(&[
        (|w| taint(w, "node-role.kubernetes.io/control-plane", "NoSchedule"), "", "has no start-up taint"),
        (|w| taint(w, "example.com/gpu", "NoExecute"), "", "has no start-up taint"),
        (|w| taint(w, "node.cilium.io/agent-not-ready", "NoExecute"), "node.taints fail Tainted", "node.cilium.io/agent-not-ready"),
        (|w| taint(w, "ebs.csi.aws.com/agent-not-ready", "PreferNoSchedule"), "", "has no start-up taint"),
        (|w| taint(w, "node.kubernetes.io/disk-pressure", "NoSchedule"), "node.taints fail Tainted", r#""fix":["Wait: the kubelet removes it"#),
        (|w| taint(w, "node.kubernetes.io/out-of-service", "NoExecute"), "node.taints fail Tainted", "only if a person set it"),
        (|w| { taint(w, "node.kubernetes.io/out-of-service", "NoExecute"); taint(w, "remediation.medik8s.io/self-node-remediation", "NoSchedule") }, "node.taints fail Tainted", r#""fix":["Wait: medik8s is repairing"#),
        (|w| taint(w, "medik8s.io/remediation", "NoExecute"), "node.taints warn Cordoned", "medik8s is repairing the Node n1"),
        (|w| taint(w, "readiness.k8s.io/network", "NoSchedule"), "node.taints fail Tainted", "NodeReadinessRule"),
        (|w| { taint(w, "node.kubernetes.io/unschedulable", "NoSchedule"); w.node().cordoned = true }, "node.taints warn Cordoned", "kubectl uncordon n1"),
        (|w| { taint(w, "example.com/boot", "NoSchedule"); w.set("taints.fail", json!(["example.com/*"])) }, "node.taints fail Tainted", "taints.fail"),
        (|w| { taint(w, "readiness.k8s.io/x", "NoSchedule"); w.set("taints.ignore", json!(["readiness.*"])) }, "", "has no start-up taint"),
        (|w| { taint(w, "node.cilium.io/agent-not-ready", "NoSchedule"); w.end("cni", 1, [1, 1], "no bpf"); }, "pods.system fail CrashLoop, node.taints < pods.system", "no bpf"),
    ]);
}

#[test]
#[rustfmt::skip]
fn etcd_redundancy() {
    fn voters(world: &mut World, total: usize, absent: usize) {
        *value(&mut world.facts.etcd_voters) = (0..total).map(|index| Voter { name: format!("e{index}"), in_touch: index >= absent }).collect();
    }
    expect(&[
        (|w| voters(w, 2, 0), "", "fewer than three"),
        (|w| voters(w, 3, 0), "", "can lose another"),
        (|w| voters(w, 3, 1), "etcd.redundancy warn NoRedundancy", "Bring e0 back"),
        (|w| voters(w, 4, 1), "etcd.redundancy warn NoRedundancy", "3 of 4"),
        (|w| { voters(w, 2, 1); complain(w, "RAFT NO LEADER") }, "etcd.health fail NoQuorum", "network to them: e0"),
        (|w| voters(w, 5, 1), "", "can lose another"),
    ]);
}
