//! Past a limit comes a quick refusal that names it, within a cap on memory.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::fake::{Directory, Node, list};
use crate::program::{Outcome, finish, run};

/// With 256 MiB of data and 20 s of CPU.
fn capped(arguments: &[&str]) -> Outcome {
    let script = "ulimit -d 262144 && ulimit -t 20 && exec \"$@\"";
    finish(Command::new("/bin/sh").args(["-c", script, "sh", env!("CARGO_BIN_EXE_nodeready")]).args(arguments))
}

#[test]
fn an_outsize_config_is_refused() {
    let host = Directory::bare();
    let keys: String = (0..40_000).map(|index| format!("k{index} = 1\n")).collect();
    let checks: String = (0..65).map(|index| format!("[[check]]\nname = 'c{index}'\nfile = '/a'\n")).collect();
    for (text, error) in [
        ("#".repeat(2 << 20), "limit of 1024 KiB"),
        (format!("{} = 1", "k".repeat(900_000)), "unknown key"),
        (format!("[{}]\n{keys}", "t".repeat(500_000)), "unknown key"),
        (format!("a = {}", "[".repeat(500_000)), "config.toml:4"),
        (checks, "more than 64 checks"),
    ] {
        host.configure(&text);
        capped(&["config", "--config", &host.config]).is_one_error(error);
    }
}

#[test]
fn an_outsize_recording_or_bundle_is_refused() {
    let file = Directory::bare();
    let recording = |facts: &str, rounds| {
        let round = format!(r#"{{"now": {{"tick": 1, "wall": "2026-01-01T00:00:00Z"}}, "facts": {facts}}}"#);
        format!(r#"{{"format": 1, "checks": [], "config": {{}}, "rounds": [{}]}}"#, vec![round; rounds].join(","))
            .into_bytes()
    };
    let manifests = |count| {
        format!(r#"{{"layout": {{"last": {{"at": 1, "value": {{"manifests": [{}{{}}]}}}}}}}}"#, "{},".repeat(count))
    };
    let mut bomb = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&vec![0; 33 << 20]).unwrap();
    for (bytes, error) in [
        (vec![b' '; 17 << 20], "limit of 16384 KiB"),
        (recording("{}", 17), "more than 16 rounds"),
        (recording(&manifests(500), 1), "more than 500 manifests"),
        (recording(&manifests(3_000_000), 1), "more than 40000 objects"),
        (bomb.finish().unwrap(), "more than 32 MiB"),
    ] {
        std::fs::write(file.path("/r"), bytes).unwrap();
        capped(&["check", "--from", file.path("/r").to_str().unwrap()]).is_one_error(error);
    }
}

#[test]
fn an_outsize_or_alien_reply_costs_its_own_check() {
    let node = Node::healthy();
    let check = || capped(&["check", "--output", "json", "--config", &node.host.config]).report();
    for (reply, words) in [
        (list(&[json!({"a": "x".repeat(5 << 20)})]), "an object is larger than 4 MiB"),
        (json!({"kind": "Status", "metadata": {}}), "not a Kubernetes object"),
    ] {
        node.api.answer("/api/v1/pods", 200, reply);
        check().says("pods.start unknown CannotProbe, pods.system unknown CannotProbe", words);
    }
    node.api.answer("/api/v1/pods", 200, list(&[]));
    node.cri.replies.lock().unwrap().insert("ListImages", Some(b"\x0a\0".repeat(4 << 20)));
    check().says("runtime.sandbox-image unknown CannotProbe", "more than 50000 entries");
}

#[test]
fn an_outsize_request_is_refused() {
    let node = Node::healthy();
    let daemon = node.host.serve();
    assert_eq!(daemon.get(&format!("/ready?exclude={}", "x".repeat(15_000))).code, 400);
    let (mut stream, mut status) = (TcpStream::connect(&daemon.address).unwrap(), [0; 12]);
    write!(stream, "GET /ready HTTP/1.1\r\nA: {}", "x".repeat(16 << 10)).unwrap();
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
}

#[test]
fn a_stranger_on_the_port_cannot_drive_the_terminal() {
    let (host, listener) = (Directory::bare(), TcpListener::bind("127.0.0.1:0").unwrap());
    let report = run(&["check", "--from", "tests/recordings/healthy.json", "--output", "json"]).out;
    let address = listener.local_addr().unwrap().to_string();
    let replies = [report.clone(), report.replace("host.swap", "\\u001b]0;x\\u0007")];
    std::thread::spawn(move || {
        for reply in replies {
            let (mut stream, _) = listener.accept().unwrap();
            let _ = stream.read(&mut [0; 1024]).unwrap();
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len()).unwrap();
        }
    });
    assert_eq!(host.run(&["status", "--listen", &address]).code, 0);
    let outcome = host.run(&["status", "--listen", &address]);
    assert!(outcome.code == 3 && outcome.out.is_empty() && outcome.err.contains("is not nodeready"), "{}", outcome.err);
}
