//! What could not be read never counts as healthy, and is read again.

use std::os::unix::net::UnixDatagram;

use crate::fake::{COMPONENTS, Node, POD_CGROUP};
use crate::program::{Daemon, eventually};

#[test]
fn a_failure_does_not_clear_when_its_probe_stops_answering() {
    const FORWARDING: &str = "/proc/sys/net/ipv4/ip_forward";
    let node = Node::healthy();
    node.host.write(FORWARDING, "0");
    let daemon = node.host.serve();
    assert!(daemon.get("/ready?fresh").body.starts_with("network.forwarding"));
    node.host.spoil(FORWARDING);
    assert_eq!(daemon.get("/ready?fresh").code, 503);
    let check = daemon.report("").check("network.forwarding").to_string();
    for words in ["unknown", "not a regular file", "could not be probed since 2", "net.ipv4.ip_forward is off"] {
        assert!(check.contains(words), "{check}");
    }
    node.host.restore(FORWARDING, "1");
    assert_eq!(daemon.get("/ready?fresh").code, 200);
}

#[test]
fn a_file_that_cannot_be_read_is_not_taken_for_an_absent_one() {
    for (file, check) in [
        ("/proc/swaps", "host.swap"),
        ("/proc/sys/net/netfilter/nf_conntrack_count", "network.conntrack"),
        ("/sys/fs/cgroup/system.slice/pids.max", "host.pids"),
        (&format!("/sys/fs/cgroup{POD_CGROUP}/cgroup.controllers"), "cgroup.kubepods"),
        ("/sys/fs/cgroup/kubepods.slice/cgroup.max.descendants", "cgroup.kubepods"),
    ] {
        let node = Node::healthy();
        node.host.spoil(file);
        let outcome = node.host.run(&["check", "--output", "json"]);
        assert_eq!((outcome.code, outcome.report().check(check)["status"].as_str()), (3, Some("unknown")), "{file}");
    }
}

#[test]
fn a_journal_that_cannot_be_read_is_said_and_read_again() {
    let node = Node::healthy();
    node.kill_kubelet("");
    let calls = node.host.path("/calls");
    node.host.program("/usr/bin/journalctl", &format!("echo >>{}; exit 1", calls.display()));
    let daemon = node.host.serve();
    eventually("it has tried three times", || std::fs::read(&calls).is_ok_and(|calls| calls.len() >= 3));
    daemon.report("").says("kubelet.unit fail Failed", "journalctl ended with exit status: 1");
    node.kill_kubelet("\x1b[31mError: \x1b[0munknown flag: --gone");
    eventually("the cause is found", || daemon.report("").troubles() == "kubelet.unit fail UnknownFlag");
}

#[test]
fn a_containers_log_that_cannot_be_read_blames_nobody_and_is_read_again() {
    const LOG: &str = "/var/log/pods/0.log";
    let node = Node::healthy();
    node.cri.run_static_pods(&COMPONENTS, Some(1));
    node.host.spoil(LOG);
    let daemon = node.host.serve();
    let scheduler = || daemon.report("?fresh").check("control-plane.scheduler").clone();
    assert!(
        scheduler()["status"] == "fail" && scheduler().to_string().contains("its log was not read"),
        "{}",
        scheduler()
    );
    node.host.restore(LOG, "t stderr F Error: unknown flag: --gone\n");
    assert_eq!(scheduler()["reason"], "UnknownFlag");
}

#[test]
fn one_error_of_the_bus_does_not_turn_the_cgroup_rehearsal_off() {
    let node = Node::healthy();
    let notify = node.host.path("/notify");
    let _systemd = UnixDatagram::bind(&notify).unwrap();
    let daemon = Daemon::start(&node.host.config, Some(&notify));
    eventually("it rehearses", || {
        daemon.report("?fresh").check("cgroup.writable")["summary"].as_str().unwrap().ends_with("can be created")
    });
}

#[test]
fn a_runtimes_config_that_cannot_be_read_is_said_and_no_default_is_blamed() {
    const CONFIG: &str = "/etc/containerd/config.toml";
    let node = Node::healthy();
    node.host.write(CONFIG, "[plugins.'io.containerd.grpc.v1.cri'.cni]\nconf_dir = '/own/net.d'");
    std::fs::rename(node.host.path("/etc/cni/net.d"), node.host.path("/own/net.d")).unwrap();
    let daemon = node.host.serve_until_ready();
    node.host.spoil(CONFIG);
    daemon.report("?fresh").says("runtime.config warn NextStartFails", "/own/net.d/10-a.conf is in use");
    node.host.check().says("runtime.config warn NextStartFails, network.cni unknown CannotProbe", "not a regular file");
}
