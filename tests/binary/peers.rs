//! Peers that misbehave cost their own checks, and never give a false yes.

use std::time::{Duration, Instant};

use crate::fake::{Misbehaviour, Node, Saboteur};
use crate::program::{Daemon, eventually};

/// In KiB. The largest reply that is read whole is 4 MiB, and the API server gets four callers at once.
const SWELLING_LIMIT: usize = 24 << 10;
const GROWTH_LIMIT: usize = 4 << 10;

/// A busy machine can delay one answer, but a daemon that waited for a peer would delay the next as well.
fn promptly(daemon: &Daemon, path: &str) -> u16 {
    let ask = |_| {
        let began = Instant::now();
        Some(daemon.get(path).code).filter(|_| began.elapsed() < Duration::from_secs(1))
    };
    (0..2).find_map(ask).unwrap_or_else(|| panic!("{path} is slow"))
}

fn survive(how: Misbehaviour, peer: fn(&Node) -> &Saboteur, own_check: &str, other_check: &str) {
    let node = Node::healthy();
    let daemon = node.host.serve();
    assert_eq!(daemon.get("/ready?wait=50s&fresh").code, 200);
    let figure = |name| daemon.figure("status", name);
    let (tasks, descriptors, memory, peak) =
        (figure("Threads:"), daemon.descriptors(), daemon.heap(), figure("VmHWM:"));

    peer(&node).misbehave(Some(how));
    // Units are trusted for a minute without the bus.
    let (deadline, mut refusals) = (Instant::now() + Duration::from_secs(100), 0);
    std::thread::scope(|scope| {
        let mut fresh = scope.spawn(|| daemon.get("/ready?fresh").code);
        while refusals < 2 {
            assert!(Instant::now() < deadline, "{how:?} is never noticed");
            assert_eq!(promptly(&daemon, "/livez"), 200, "{how:?}");
            assert!(promptly(&daemon, "/ready") == 503 || refusals == 0, "{how:?} turns 200 again");
            if fresh.is_finished() {
                let answer = std::mem::replace(&mut fresh, scope.spawn(|| daemon.get("/ready?fresh").code));
                refusals += usize::from(answer.join().unwrap() == 503);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    });
    // A silent systemd has its own check, which fails before the units are too old to trust.
    let is_silent = own_check == "kubelet.unit" && daemon.get("/ready/host.systemd").code == 503;
    let codes = [if is_silent { "host.systemd" } else { own_check }, other_check]
        .map(|check| daemon.get(&format!("/ready/{check}")).code);
    assert_eq!(codes, [503, 200], "{how:?}: {}", daemon.report("").troubles());
    assert!(daemon.descriptors() <= descriptors + 4, "{how:?}");
    eventually(&format!("{how:?} takes no thread"), || figure("Threads:") <= tasks);
    assert!(figure("VmHWM:") <= peak + SWELLING_LIMIT, "{how:?}: from {peak} to {} KiB", figure("VmHWM:"));

    peer(&node).misbehave(None);
    assert_eq!(daemon.get("/ready?wait=55s&fresh").code, 200, "{how:?}");
    eventually(&format!("the memory for {how:?} is given back"), || daemon.heap() <= memory + GROWTH_LIMIT);
}

fn survive_each(peer: fn(&Node) -> &Saboteur, own_check: &str, other_check: &str) {
    use Misbehaviour::*;
    std::thread::scope(|scope| {
        for how in [Hang, Drip, EndlessBody, Garbage, CloseMidReply] {
            scope.spawn(move || survive(how, peer, own_check, other_check));
        }
    });
}

#[test]
fn the_bus_misbehaves() {
    survive_each(|node| &node.bus.saboteur, "kubelet.unit", "runtime.cri");
}

#[test]
fn the_runtime_misbehaves() {
    survive_each(|node| &node.cri.saboteur, "runtime.cri", "kubelet.healthz");
}

#[test]
fn the_kubelet_misbehaves() {
    survive_each(|node| &node.healthz.saboteur, "kubelet.healthz", "runtime.cri");
}

#[test]
fn etcd_misbehaves() {
    survive_each(|node| &node.etcd.saboteur, "etcd.health", "kubelet.healthz");
}

#[test]
fn the_api_server_misbehaves() {
    survive_each(|node| &node.api.saboteur, "node.api", "etcd.health");
}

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
fn the_daemon_answers_from_its_snapshot_while_a_peer_hangs_and_recovers_by_itself() {
    let node = Node::healthy();
    node.healthz.misbehave(Some(Misbehaviour::Hang));
    let daemon = node.host.serve();
    assert_eq!((daemon.get("/livez").code, daemon.get("/ready").code), (200, 503));
    node.healthz.misbehave(None);
    assert_eq!(daemon.get("/ready?wait=30s").code, 200);
}
