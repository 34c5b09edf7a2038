//! Waiting over HTTP: `/v1/watch`, `/v1/history`, and `wait` with `fresh` and `stable-for`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fake::Node;
use crate::program::Daemon;

fn with_own_check() -> (Node, Daemon) {
    let node = Node::healthy();
    node.host.write("/flag", "");
    node.host.configure("[[check]]\nname = 'flag'\nfile = '/flag'");
    let daemon = node.host.serve_until_ready();
    (node, daemon)
}

fn set_flag(node: &Node, daemon: &Daemon, is_there: bool) {
    if is_there {
        node.host.write("/flag", "")
    } else {
        node.host.remove("/flag")
    }
    assert_eq!(daemon.get("/ready?fresh").code == 200, is_there);
}

fn next_change(lines: &mut impl Iterator<Item = String>) -> Value {
    // A keep-alive means that nothing has come for a long time.
    let lines = lines.take_while(|line| !line.starts_with(':'));
    let mut changes = lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    changes.find(|change| change["check"] == "custom.flag").unwrap()
}

#[test]
fn a_watch_streams_each_change_resumes_and_ends_with_the_daemon() {
    let (node, mut daemon) = with_own_check();
    let mut lines = daemon.stream("/v1/watch", "");
    assert_eq!(lines.next().unwrap(), "event: hello");
    set_flag(&node, &daemon, false);
    let failed = next_change(&mut lines);
    assert_eq!([&failed["to"], &failed["ready"]], [&json!("fail"), &json!(false)]);
    set_flag(&node, &daemon, true);

    let seq = &failed["seq"];
    for (path, headers) in [
        (format!("/v1/watch?since={seq}"), String::new()),
        ("/v1/watch?since=0".into(), format!("Last-Event-ID: {seq}\r\n")),
    ] {
        assert_eq!(next_change(&mut daemon.stream(&path, &headers))["to"], "pass");
    }
    assert_eq!(daemon.stream("/v1/watch?since=9999", "").nth(2).unwrap(), "event: gap");
    let history =
        |since: &str| serde_json::from_str::<Value>(&daemon.get(&format!("/v1/history?since={since}")).body).unwrap();
    assert_eq!(
        (history(&seq.to_string())["changes"].as_array().unwrap().len(), &history("9999")["complete"]),
        (1, &json!(false))
    );
    assert_eq!(history("2999-01-01T00:00:00Z")["changes"], json!([]));

    daemon.stop();
    assert_eq!(next_change(&mut lines)["to"], "pass");
    assert_eq!(lines.find(|line| line.starts_with("event")), None);
}

#[test]
fn each_change_of_the_verdict_is_an_event_also_by_a_silence_or_a_reload() {
    let (node, daemon) = with_own_check();
    let mut lines = daemon.stream("/v1/watch", "");
    let mut next = || {
        ["to", "silenced", "ready"]
            .map({
                let change = next_change(&mut lines);
                move |field| change[field].to_string()
            })
            .join(" ")
    };
    set_flag(&node, &daemon, false);
    node.host.run(&["silence", "custom.flag", "--for", "3s", "--reason", "a"]);
    assert_eq!([next(), next(), next()], [r#""fail" false false"#, r#""fail" true true"#, r#""fail" false false"#]);
    let text = node.host.run(&["history"]).out;
    assert!(text.lines().rfind(|line| line.contains(" -> ")).unwrap().contains("not ready  custom.flag"), "{text}");
    node.host.configure("");
    daemon.reload();
    assert_eq!(next(), r#""skipped" false true"#);
}

#[test]
fn what_an_earlier_run_saw_is_a_gap() {
    let (node, daemon) = with_own_check();
    let mut lines = daemon.stream("/v1/watch", "");
    set_flag(&node, &daemon, false);
    let id = lines.find_map(|line| line.strip_prefix("id: ").map(String::from)).unwrap();
    set_flag(&node, &daemon, true);
    let first_event = |daemon: &Daemon, id: &str| {
        daemon.stream("/v1/watch", &format!("Last-Event-ID: {id}\r\n")).skip(2).find(|it| it.starts_with("event"))
    };
    assert_eq!(first_event(&daemon, &id).unwrap(), "event: change");
    drop(daemon);

    let daemon = node.host.serve_until_ready();
    let now = jiff::Timestamp::now().to_string();
    [false, true, false].into_iter().for_each(|is_there| set_flag(&node, &daemon, is_there));
    assert_eq!([&id, "1"].map(|id| first_event(&daemon, id).unwrap()), ["event: gap"; 2]);
    let complete = |since: &str| {
        serde_json::from_str::<Value>(&daemon.get(&format!("/v1/history?since={since}")).body).unwrap()["complete"]
            .clone()
    };
    assert_eq!([&id, "2020-01-01T00:00:00Z", &now].map(complete), [false, false, true]);
}

#[test]
fn a_caller_who_reads_nothing_is_dropped() {
    let (_node, daemon) = with_own_check();
    let mut stream = std::net::TcpStream::connect(&daemon.address).unwrap();
    // More answers than the kernel's buffers hold.
    stream.write_all("GET /v1/checks HTTP/1.1\r\nHost: a\r\n\r\n".repeat(1000).as_bytes()).unwrap();
    sleep(Duration::from_secs(20));
    assert_eq!(daemon.get("/ready").code, 200);
    let mut all = Vec::new();
    let _ = stream.read_to_end(&mut all);
    assert!(String::from_utf8_lossy(&all).matches("HTTP/1.1 200").count() < 1000);
}

#[test]
fn a_fresh_wait_notices_a_fix_as_soon_as_the_command_does() {
    let (node, daemon) = with_own_check();
    set_flag(&node, &daemon, false);
    scope(|threads| {
        let waiter = threads.spawn(|| daemon.get("/ready?wait=30s&fresh").code);
        sleep(Duration::from_secs(2));
        node.host.write("/flag", "");
        let fixed = Instant::now();
        assert!(waiter.join().unwrap() == 200 && fixed.elapsed() < Duration::from_secs(5), "{:?}", fixed.elapsed());
    });
}

#[test]
fn stable_for_begins_again_at_a_fault_and_a_stop_gives_503() {
    let (node, mut daemon) = with_own_check();
    assert_eq!(daemon.get("/ready?stable-for=5s").code, 400);
    scope(|threads| {
        let (began, patient) = (Instant::now(), threads.spawn(|| daemon.get("/ready?wait=40s&stable-for=6s")));
        let hasty = threads.spawn(|| daemon.get("/ready?wait=7s&stable-for=6s"));
        sleep(Duration::from_secs(1));
        [false, true].into_iter().for_each(|is_there| set_flag(&node, &daemon, is_there));
        assert!(patient.join().unwrap().code == 200 && began.elapsed() > Duration::from_secs(7));
        assert_eq!(hasty.join().unwrap().code, 503);
    });

    set_flag(&node, &daemon, false);
    let mut waiter = std::net::TcpStream::connect(&daemon.address).unwrap();
    waiter.write_all(b"GET /ready?wait=1m HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(daemon.get("/livez").code, 200);
    daemon.stop();
    let answer = std::io::read_to_string(waiter).unwrap();
    assert!(answer.contains(" 503 ") && answer.ends_with("nodeready is stopping\n"), "{answer}");
}

#[test]
#[ignore = "needs Python"]
fn the_example_client_shows_progress_and_the_cause() {
    let (node, daemon) = with_own_check();
    let client = || {
        let mut client = Command::new("python3");
        client.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/wait.py"),
            &format!("http://{}", daemon.address),
            "60",
        ]);
        client.stdout(Stdio::piped()).spawn().unwrap()
    };
    set_flag(&node, &daemon, false);
    let mut waiting = client();
    let mut lines = BufReader::new(waiting.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "not ready: custom.flag: /flag does not exist");
    node.host.write("/flag", "");
    assert_eq!((lines.last().unwrap().as_str(), waiting.wait().unwrap().code()), ("ready", Some(0)));

    node.kill_kubelet("Error: unknown flag: --gone");
    let output = client().wait_with_output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8(output.stdout).unwrap().contains("  Remove --gone from ")
    );
}
