//! `nodeready gate`, on a directory whose systemctl is a script.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::fake::{Directory, Node};
use crate::program::command;

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/zz-nodeready-gate.conf";
const SYSTEMCTL: &str = r#"
case "$*" in
show*gone*) echo LoadState=not-found ;;
show*alias*) printf 'Id=kubelet.service\nTimeoutStartUSec=10min 30s\n' ;;
show*) echo LoadState=loaded ;;
list-dependencies*kubelet.service*) printf 'kubelet.service\n  storage.service\n' ;;
esac"#;

fn host() -> Directory {
    let host = Directory::bare();
    host.program("/usr/bin/systemctl", SYSTEMCTL);
    host
}

#[test]
fn each_unit_gets_the_latest_stage_that_does_not_need_it() {
    let host = host();
    assert_eq!(host.run(&["gate", "list"]).out, "no unit has a gate\n");
    for unit in ["alias", "containerd.service", "k3s", "storage", "app"] {
        assert_eq!(host.run(&["gate", "add", unit]).code, 0, "{unit}");
    }
    let stages: Vec<String> = (host.run(&["gate", "list"]).out.lines())
        .map(|line| line.split(' ').collect::<Vec<_>>())
        .map(|words| format!("{} {}", words[0], words[4]))
        .collect();
    assert_eq!(
        stages,
        [
            "app.service node",
            "containerd.service host",
            "k3s.service host",
            "kubelet.service runtime",
            "storage.service host"
        ]
    );
    assert!(std::fs::read_to_string(host.path(DROP_IN)).unwrap().contains("TimeoutStartSec=630\n"));

    host.program("/usr/bin/systemctl", "echo TimeoutStartUSec=infinity");
    host.run(&["gate", "add", "kubelet", "--timeout", "20m"]);
    assert!(std::fs::read_to_string(host.path(DROP_IN)).unwrap().ends_with("it is 630\nTimeoutStartSec=1230\n"));

    host.write("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", "");
    assert_eq!(host.run(&["gate", "remove", "kubelet"]).code, 0);
    assert_eq!(host.run(&["gate", "list", "kubelet"]).out, "kubelet.service has no gate\n");
    assert!(host.path("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf").exists());
}

#[test]
fn no_gate_is_written_where_another_user_could_redirect_it() {
    let host = host();
    let directory = host.path(DROP_IN).parent().unwrap().to_owned();
    std::fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    host.run(&["gate", "add", "kubelet"]).is_one_error("kubelet.service.d can be written by others");
    assert_eq!(directory.read_dir().unwrap().count(), 0);
}

#[test]
fn a_gate_that_would_deadlock_or_names_no_service_is_refused() {
    let host = host();
    for (unit, stage) in [
        ("kubelet", "node"),
        ("kubelet", "control-plane"),
        ("containerd", "runtime"),
        ("storage", "kubelet"),
        ("nodeready", "host"),
    ] {
        host.run(&["gate", "add", unit, "--stage", stage]).is_one_error("would wait for itself");
    }
    host.run(&["gate", "add", "gone"]).is_one_error("there is no unit gone.service");
    for name in ["../passwd", "a.timer", "a\nb", "app@"] {
        assert_eq!(host.run(&["gate", "add", name]).code, 2, "{name}");
    }
    assert_eq!(host.run(&["gate", "list"]).out, "no unit has a gate\n");
}

/// Runs the line of a drop-in in format 1, and reads what it says.
fn hold(host: &Directory, subject: &str, stage: &str, timeout: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let line = [
        "--config",
        &host.config,
        "gate",
        "hold",
        "kubelet.service",
        "--subject",
        subject,
        "--stage",
        stage,
        "--timeout",
        timeout,
    ];
    let mut child = command(&line).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines)
}

#[test]
fn a_held_unit_is_told_why_and_goes_on_when_fixed_released_or_out_of_time() {
    let node = Node::healthy();
    node.bus.set("kubelet", "activating", "start-pre");
    type Release = fn(&Directory);
    let releases: [(Release, &str, &str); 3] = [
        (|host| host.remove("/proc/swaps"), "60", "nothing is in its way"),
        (|host| host.remove(DROP_IN), "60", "its gate was removed"),
        (|_| {}, "5", "its gate's time is over"),
    ];
    for (release, timeout, why) in releases {
        node.host.write(DROP_IN, "");
        node.host.write("/proc/swaps", "Filename Type Size Used Priority\n/swap.img file 1024 0 -2\n");
        let (mut child, mut lines) = hold(&node.host, "kubelet", "runtime", timeout);
        let first = lines.next().unwrap();
        assert!(
            first.starts_with("kubelet.service waits for host.swap") && first.contains("swapoff /swap.img"),
            "{first}"
        );
        release(&node.host);
        assert_eq!(lines.collect::<Vec<_>>(), [format!("kubelet.service may start: {why}")]);
        assert!(child.wait().unwrap().success());
    }
    assert!(node.api.requests().is_empty(), "a gate has no business with the API server");
}

#[test]
fn a_workload_waits_for_its_whole_stage() {
    let node = Node::healthy();
    node.healthz.answer("/healthz", 500, "no");
    let (mut child, mut lines) = hold(&node.host, "workload", "node", "60");
    assert!(lines.next().unwrap().contains("waits for kubelet.healthz"));
    node.healthz.answer("/healthz", 200, "ok");
    assert!(lines.last().unwrap().ends_with("nothing is in its way") && child.wait().unwrap().success());
}

#[test]
fn a_workloads_gate_holds_unless_it_is_or_was_given_a_timeout() {
    let host = host();
    let add = |arguments: &[&str]| host.run(&[&["gate", "add"], arguments].concat()).out;
    assert!(add(&["app"]).contains("however long that takes"));
    assert!(add(&["kubelet"]).contains("for 300 s at most"));
    assert!(add(&["app", "--timeout", "2m"]).contains("for 120 s at most"));
    assert!(add(&["app", "--stage", "host"]).contains("for 120 s at most"));
}

#[test]
fn a_wait_gives_up_only_on_a_unit_that_it_both_needs_and_holds_back() {
    const WAIT: &str = "nodeready-wait@node.service";
    let node = Node::healthy();
    node.bus.set("kubelet", "inactive", "dead");
    let wait = |own: &str, jobs: &str, stage: &str| {
        node.host.write("/proc/self/cgroup", &format!("0::/system.slice/{own}\n"));
        let script = format!(
            r#"case "$*" in
list-jobs*) printf '{jobs}' ;;
show*nodeready-wait*) echo nodeready.target shutdown.target ;;
show*nodeready.target*) echo app.service kubelet.service ;;
esac"#
        );
        node.host.program("/usr/bin/systemctl", &script);
        node.host.run(&["wait", "--timeout", "10s", "--stage", stage])
    };
    let own_jobs = format!("1 {WAIT} start running\\n2 nodeready.target start waiting\\n");
    let with_kubelet = format!("{own_jobs}3 kubelet.service start waiting\\n");
    for (own, jobs) in [(WAIT, &*with_kubelet), ("kubelet.service", "3 kubelet.service start running\\n")] {
        let outcome = wait(own, jobs, "node");
        assert!(outcome.code == 1 && outcome.err.contains("kubelet.service would wait for itself"), "{}", outcome.err);
    }
    assert_eq!(wait(WAIT, &with_kubelet, "runtime").code, 0);
    for (own, jobs) in [(WAIT, &format!("{own_jobs}3 app.service start waiting\\n")), ("app.service", &with_kubelet)] {
        let outcome = wait(own, jobs, "node");
        assert!(outcome.err.contains("timed out"), "{}", outcome.err);
    }
}
