//! The kernel's log, for which a plain file stands in, and the operator's own rules for logs.

use std::io::Write;
use std::time::{Duration, Instant};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::json;

use crate::fake::{Directory, Node};
use crate::program::eventually;

/// `priority` is under 8 for the kernel's own lines.
pub fn log(host: &Directory, priority: u8, sequence: u32, text: &str) {
    let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC).unwrap();
    let mut file = std::fs::OpenOptions::new().append(true).create(true).open(host.path("/dev/kmsg")).unwrap();
    file.write_all(
        format!("{priority},{sequence},{},-;{text}\n SUBSYSTEM=a\n", Duration::from(now).as_micros()).as_bytes(),
    )
    .unwrap();
}

#[test]
fn a_restart_neither_forgets_nor_repeats_an_event() {
    const OOM: &str = "Out of memory: Killed process 7 (java)";
    let node = Node::healthy();
    log(&node.host, 11, 1, OOM);
    let daemon = node.host.serve_until_ready();
    daemon.report("?fresh&strict=kernel.oom").says("", "not run out of memory");
    (2..4).for_each(|sequence| log(&node.host, 3, sequence, OOM));
    daemon.report("?fresh&strict=kernel.oom").says("kernel.oom fail HostOutOfMemory", "reported 2 times");
    drop(daemon);

    // The older one has been overwritten by now.
    node.host.remove("/dev/kmsg");
    (3..5).for_each(|sequence| log(&node.host, 3, sequence, OOM));
    node.host.serve_until_ready().report("").says("kernel.oom warn HostOutOfMemory", "reported 3 times");
    node.host.check().says("kernel.oom warn HostOutOfMemory", "(java)");
}

#[test]
fn the_manuals_rule_for_the_kernels_log_counts_its_matches_and_ends() {
    let node = Node::healthy();
    let manual = include_str!("../../docs/node-problem-detector.md");
    node.host.configure(
        &manual.split("```toml\n").skip(1).take(1).map(|it| it.split("```").next().unwrap()).collect::<String>(),
    );
    log(&node.host, 6, 1, "nothing");
    let daemon = node.host.serve_until_ready();
    log(&node.host, 11, 2, "nfs: server filer not responding, still trying");
    daemon.report("?fresh&strict=custom.nfs").says("custom.nfs fail LogMatched", "after 10 min with no new match");
    assert_eq!(daemon.get("/ready").code, 200);

    node.host.configure("[[check]]\nname='nfs'\nlog='kernel'\npattern='not responding'\nend-pattern='OK$'\nuntil='reboot'\ncount=2\nseverity='fail'");
    node.host.check().says("", "no match that counts");
    log(&node.host, 4, 3, "nfs: server filer not responding, timed out");
    node.host.check().says("custom.nfs fail LogMatched", "at the next reboot, or at a line that matches OK$");
    log(&node.host, 4, 4, "nfs: server filer OK");
    node.host.check().says("", "no match that counts");
}

#[test]
fn a_rule_for_a_journal_counts_each_line_once_and_a_rotation_flood_or_hang_costs_only_itself() {
    let node = Node::healthy();
    let journal = |numbers: std::ops::Range<u32>| {
        let entry = |it: u32| {
            json!({"__CURSOR": it.to_string(), "__MONOTONIC_TIMESTAMP": "5", "MESSAGE": format!("token=s3cr3tvalue failed {it}")}).to_string() + "\n"
        };
        node.host.write("/journal", &numbers.map(entry).collect::<String>());
    };
    journal(0..3);
    let after = r#"after=-1; for word; do case $word in --after-cursor=*) after=${word#*=};; esac; done"#;
    let newer = r#"awk -F'"__CURSOR":"' -v after=$after '$2 + 0 > after'"#;
    node.host
        .program("/usr/bin/journalctl", &format!("{after}; exec {newer} {}", node.host.path("/journal").display()));
    node.host.configure("[[check]]\nname='agent'\nlog='agent.service'\npattern='failed \\d'\nuntil='reboot'");
    let daemon = node.host.serve_until_ready();
    let said = || daemon.report("?fresh&strict=custom.agent").check("custom.agent").to_string();
    assert!(said().contains("matched 3 times"), "{}", said());
    journal(1..5);
    assert!(said().contains("matched 5 times"), "{}", said());
    // A rotation has taken the last line that was read.
    journal(7..9);
    assert!(said().contains("matched 7 times"), "{}", said());
    assert!(!std::fs::read_to_string(node.host.path("/log-agent.json")).unwrap().contains("s3cr3tvalue"));
    for script in ["exec yes", "exec sleep 60"] {
        node.host.program("/usr/bin/journalctl", script);
        eventually("the node stays ready", || daemon.get("/ready?fresh").code == 200);
    }
}

#[test]
fn a_wrong_rule_is_refused_with_its_line() {
    let host = Directory::bare();
    for (fields, error) in [
        ("log='kernel'", "has a `log` but no `pattern`"),
        ("log='kernel'\npattern='('", ":7: `pattern` must be a regular expression"),
        ("log='kernel'\npattern='.*'", "does not match every line"),
        ("log='kubelet'\npattern='a'", "or a unit name such as"),
        ("file='/a'\nuntil='1h'", "has `until` but no `log`"),
    ] {
        host.configure(&format!("[[check]]\nname='a'\n{fields}"));
        host.run(&["config", "--quiet"]).is_one_error(error);
    }
}

#[test]
fn a_slow_pattern_holds_up_no_answer_and_no_other_check() {
    let node = Node::healthy();
    (1..3000).for_each(|sequence| log(&node.host, 6, sequence, &"a line of no interest ".repeat(40)));
    log(&node.host, 3, 3000, "Out of memory: Killed process 7 (java)");
    node.host.configure("[[check]]\nname='slow'\nlog='kernel'\npattern='(.*){200}x'");
    let daemon = node.host.serve_until_ready();
    assert_eq!(daemon.report("").check("kernel.oom")["reason"], "HostOutOfMemory");
    let start = Instant::now();
    (0..10).for_each(|_| assert_eq!([daemon.get("/livez").code, daemon.get("/ready").code], [200; 2]));
    assert!(start.elapsed() < Duration::from_secs(5), "{:?}", start.elapsed());
}

#[test]
fn a_rule_counts_each_line_of_a_long_log_once() {
    let node = Node::healthy();
    (1..=1000).for_each(|sequence| log(&node.host, 6, sequence, "nvme nvme0: too hot"));
    node.host.configure("[[check]]\nname='heat'\nlog='kernel'\npattern='.{0,200}too hot'");
    node.host.check().says("custom.heat warn LogMatched", "matched 1000 times");
}

#[test]
fn a_busy_log_has_the_counters_read_once_a_second_at_most() {
    const SECONDS: usize = 6;
    let node = Node::healthy();
    node.host.write("/proc/sys/kernel/tainted", "0\n");
    // Unlike a file, a pipe can be waited on.
    node.host.remove("/dev/kmsg");
    nix::unistd::mkfifo(&node.host.path("/dev/kmsg"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _writer = std::fs::OpenOptions::new().read(true).write(true).open(node.host.path("/dev/kmsg")).unwrap();
    let daemon = node.host.serve_until_ready();
    let reads = Inotify::init(InitFlags::IN_NONBLOCK).unwrap();
    // With the closes between them, the opens are not merged.
    let events = AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE;
    reads.add_watch(&node.host.path("/proc/sys/kernel/tainted"), events).unwrap();
    let (start, mut sequence) = (Instant::now(), 0);
    while start.elapsed().as_secs() < SECONDS as u64 {
        sequence += 1;
        log(&node.host, 4, sequence, "nf_conntrack: table full, dropping packet");
        std::thread::sleep(Duration::from_millis(20));
    }
    let opens = reads.read_events().unwrap().iter().filter(|it| it.mask.contains(AddWatchFlags::IN_OPEN)).count();
    assert!(opens <= SECONDS + 2, "{opens}");
    assert_eq!(daemon.report("").check("kernel.network")["reason"], "ConntrackFull");
}
