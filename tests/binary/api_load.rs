//! What one daemon asks of the API server, which 5,000 of them multiply.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::{Node, RETRY_AFTER, list, node_object};
use crate::program::{Daemon, eventually};
use crate::publish::accept_conditions;

const LISTS: [&str; 2] = ["/api/v1/nodes", "/api/v1/pods"];

fn started(node: &Node) -> Daemon {
    let daemon = node.host.serve_until_ready();
    eventually("both watches are open", || node.api.count("watch=true") == 2);
    daemon
}

fn refuse_all(node: &Node, code: u16) {
    LISTS.iter().chain(&["/api/v1/nodes/n1"]).for_each(|path| node.api.answer(path, code, ""));
}

fn answer_again(node: &Node) {
    node.api.answer("/api/v1/nodes/n1", 200, node_object(1, json!([])));
    node.api.answer(LISTS[0], 200, list(&[node_object(1, json!([]))]));
    node.api.answer(LISTS[1], 200, list(&[]));
}

/// `NODEREADY_LOAD_MINUTES` lengthens both phases, for the figures in docs/fleet.md.
#[test]
fn a_daemon_asks_at_most_once_a_minute_and_backs_off_through_an_outage() {
    let minutes: usize = std::env::var("NODEREADY_LOAD_MINUTES").map_or(1, |minutes| minutes.parse().unwrap());
    let node = Node::healthy();
    accept_conditions(&node);
    let daemon = started(&node);
    eventually("the condition is published", || node.api.writes().len() == 2);
    let mut counted = 0;
    let mut count = |phase: &str| {
        let new = node.api.count("/api/") - counted;
        counted += new;
        println!("{phase}: {new} requests");
        new
    };
    assert_eq!(count("start"), 7);
    for _ in 0..minutes * 60 {
        sleep(Duration::from_secs(1));
        assert_eq!(daemon.get("/ready").code, 200);
        let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}});
        LISTS.iter().for_each(|path| node.api.announce(path, &bookmark));
    }
    assert!(count(&format!("{minutes} min of steady state")) <= minutes);

    refuse_all(&node, 503);
    node.api.end_watches();
    sleep(Duration::from_secs(60 * minutes as u64));
    assert!(count(&format!("{minutes} min of outage")) <= 10 + 2 * minutes);
    assert_eq!([daemon.get("/ready").code, daemon.get("/ready?scope=host").code], [503, 200]);

    let watches = node.api.count("watch=true");
    answer_again(&node);
    assert_eq!(daemon.get("/ready?wait=55s&fresh").code, 200);
    eventually("the watches return", || node.api.count("watch=true") == watches + 2);
    assert!(count("recovery") <= 8);
    let targets =
        node.api.requests().into_iter().map(|(target, _)| target).filter(|target| target.contains("fieldSelector"));
    for target in targets {
        assert!(target.ends_with("&resourceVersion=0") != target.contains("allowWatchBookmarks=true"), "{target}");
    }
}

#[test]
fn a_server_that_sheds_load_is_left_alone_and_turns_nobody_red() {
    let node = Node::healthy();
    let daemon = started(&node);
    refuse_all(&node, 429);
    let (before, began) = (node.api.count("/api/"), Instant::now());
    while began.elapsed() < RETRY_AFTER - Duration::from_secs(3) {
        assert_eq!(daemon.get("/ready?fresh").code, 200);
        node.api.end_watches();
    }
    assert_eq!(node.api.count("/api/") - before, 1);
    answer_again(&node);
    eventually("the watches go on", || node.api.count("watch=true") == 4);
    assert!(began.elapsed() >= RETRY_AFTER);
    assert_eq!(node.api.count("resourceVersion=0"), 2, "no list is made again");
}

#[test]
fn a_watch_goes_on_from_its_bookmark_and_lists_again_when_that_is_gone() {
    let node = Node::healthy();
    let daemon = started(&node);
    node.api.announce(LISTS[0], json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "77"}}}));
    node.api.end_watches();
    eventually("it resumes", || node.api.count("resourceVersion=77") == 1);
    assert_eq!(node.api.count("resourceVersion=0"), 2);

    node.api.answer(
        LISTS[0],
        200,
        list(&[node_object(90, json!([{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]))]),
    );
    node.api
        .announce(LISTS[0], json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}));
    eventually("what it missed is seen", || daemon.get("/ready").body.contains("agent-not-ready"));
    assert_eq!(node.api.count("resourceVersion=0"), 3);
}

#[test]
fn a_watch_that_is_cut_twice_after_the_same_silence_is_asked_to_end_sooner() {
    const IDLE_LIMIT: u64 = 10;
    let node = Node::healthy();
    let _daemon = started(&node);
    let lifetimes = || -> Vec<u64> {
        let asked = node.api.requests().into_iter().map(|(target, _)| target).filter(|it| it.contains(LISTS[1]));
        asked.filter_map(|it| it.split_once("timeoutSeconds=")?.1.split('&').next()?.parse().ok()).collect()
    };
    for cuts in 1..=2 {
        sleep(Duration::from_secs(IDLE_LIMIT));
        node.api.hang_up();
        eventually("it opens again", || lifetimes().len() > cuts);
    }
    assert!(
        matches!(lifetimes()[..], [first, second, short] if first.min(second) >= 1800 && short < IDLE_LIMIT),
        "{:?}",
        lifetimes()
    );
    assert_eq!(node.api.count("&resourceVersion=0"), 2);
}
