//! Peers that misbehave cost their own checks, and never give a false yes.

use crate::fake::{Misbehaviour, Node};

#[test]
fn hung_peers_fail_their_own_checks_after_a_second_try() {
    let node = Node::healthy();
    node.healthz.misbehave(Some(Misbehaviour::Hang));
    node.cri.replies.lock().unwrap().insert("Version", None);
    node.host
        .check()
        .says("runtime.cri fail NotResponding, kubelet.healthz fail NotResponding", "containerd.sock: no answer");
    assert!(node.healthz.count("/healthz") >= 2);
}

#[test]
fn a_broken_reply_is_never_taken_for_health() {
    for how in [Misbehaviour::Garbage, Misbehaviour::CloseMidReply, Misbehaviour::EndlessBody] {
        let node = Node::healthy();
        [&node.healthz, &node.etcd, &node.api].iter().for_each(|server| server.misbehave(Some(how.clone())));
        let report = node.host.check();
        for id in ["kubelet.healthz", "etcd.health", "control-plane.apiserver", "node.api", "node.ready"] {
            assert!(
                ["fail", "blocked", "unknown"].iter().any(|status| report.check(id)["status"] == *status),
                "{}",
                report.check(id)
            );
        }
        assert_eq!((&report.0["ready"], &report.check("runtime.cri")["status"]), (&false.into(), &"pass".into()));
    }
}

#[test]
fn the_daemon_answers_from_its_snapshot_while_a_peer_hangs_and_recovers_by_itself() {
    let node = Node::healthy();
    node.healthz.misbehave(Some(Misbehaviour::Hang));
    let daemon = node.host.serve();
    assert_eq!((daemon.get("/livez").code, daemon.get("/ready").code), (200, 503));
    node.healthz.misbehave(None);
    assert_eq!(daemon.get("/ready?wait=30s").code, 200);
}
