//! What another user could have made or changed is not believed.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::{Directory, Node};
use crate::program::{Daemon, command};
use crate::real_nodes::write_kubeconfig;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

fn chmod(host: &Directory, path: &str, mode: u32) {
    set_permissions(host.path(path), Permissions::from_mode(mode)).unwrap();
}

fn send_token_file(node: &Node) {
    node.host.write("/etc/shadow", "only-for-root");
    write_kubeconfig(node, &format!("https://127.0.0.1:{}", node.api.port), json!({"tokenFile": "/etc/shadow"}));
}

fn runs(host: &Directory, file: &str) -> usize {
    std::fs::read_to_string(host.path(file)).unwrap_or_default().lines().count()
}

#[test]
fn a_kubeconfig_that_others_can_write_gets_no_file_sent_and_fails_no_node() {
    let node = Node::healthy();
    send_token_file(&node);
    for (path, open, closed) in [(KUBECONFIG, 0o646, 0o644), ("/etc/kubernetes", 0o757, 0o755)] {
        chmod(&node.host, path, open);
        let report = node.host.check();
        assert_eq!(
            (report.0["ready"].as_bool(), node.api.has_seen_token("only-for-root")),
            (Some(true), false),
            "{}",
            report.troubles()
        );
        let warning = report.check("host.layout");
        assert_eq!(
            (&warning["reason"], &warning["commands"]),
            (&json!("Untrusted"), &json!([format!("chmod go-w {path}")]))
        );
        assert_eq!(report.check("node.api")["reason"], "Untrusted");
        chmod(&node.host, path, closed);
    }
    node.host.check().says("", "answers to the kubelet's credentials");
    assert!(node.api.has_seen_token("only-for-root"));
}

#[test]
fn a_key_or_a_ca_that_others_can_write_is_not_used() {
    for file in ["/var/lib/kubelet/pki/client.pem", "/etc/kubernetes/pki/ca.crt"] {
        let node = Node::healthy();
        chmod(&node.host, file, 0o666);
        let report = node.host.check();
        assert_eq!((report.0["ready"].as_bool(), node.api.count("/api/")), (Some(true), 0), "{}", report.troubles());
        assert!(
            report.check("host.layout")["summary"]
                .as_str()
                .unwrap()
                .ends_with(&format!("{file} can be written by others"))
        );
    }
}

#[test]
fn a_program_is_not_run_if_others_can_change_the_config_that_names_it() {
    let node = Node::healthy();
    node.host.program("/opt/cni/bin/ptp", &format!("echo >>{}", node.host.path("/runs").display()));
    chmod(&node.host, "/etc/cni/net.d", 0o777);
    node.host.check().says("", "it is not run, since /etc/cni/net.d can be written by others");
    assert_eq!(runs(&node.host, "/runs"), 0);
    chmod(&node.host, "/etc/cni/net.d", 0o755);
    node.host.check();
    assert_eq!(runs(&node.host, "/runs"), 1);
}

#[test]
fn a_caller_on_the_port_waits_for_a_commands_period_and_root_does_not() {
    let host = Directory::bare();
    host.program("/check", &format!("echo >>{}", host.path("/runs").display()));
    host.configure("[[check]]\nname = 'own'\ncommand = ['/check']");
    let (daemon, began) = (host.serve(), Instant::now());
    assert_eq!(daemon.get("/ready/custom.own?wait=30s").code, 200);
    for _ in 0..4 {
        daemon.get("/ready/custom.own?fresh&fresh-limit=1s");
    }
    let (counted, periods) = (runs(&host, "/runs"), began.elapsed().as_secs() / 10);
    // The first period ends at a multiple of its length, and so may be short.
    assert!(counted as u64 <= 2 + periods, "{counted} runs");

    // A fresh answer still rests on a run that began after the question.
    assert_eq!(daemon.get("/ready/custom.own?fresh").code, 200);
    assert!(runs(&host, "/runs") > counted);

    let (counted, began) = (runs(&host, "/runs"), Instant::now());
    (0..4).for_each(|_| assert_eq!(host.run(&["wait", "--stage", "custom.own"]).code, 0));
    assert!(runs(&host, "/runs") >= counted + 4 && began.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_command_that_only_the_sandbox_stops_gives_what_it_gives_outside() {
    let host = Directory::bare();
    host.program("/check", r#"test -n "$OUTSIDE" || { echo not permitted; exit 1; }; echo "$1"; exit $2"#);
    // It stands in for systemd, which runs the unit's three commands in turn.
    let unit = format!(
        r#"while [ "$1" != -- ]; do shift; done; echo nodeready-unit-begun; OUTSIDE=1 {}$2 "$3" "$4"; status=$?; [ $status = 0 ] && echo nodeready-unit-ended-success || echo nodeready-unit-ended-exit-code; exit $status"#,
        host.path("/").display()
    );
    for (systemd_run, code, status, quote) in [
        (unit.as_str(), 0, "pass", "the disk is fine"),
        (&unit, 1, "fail", "the disk has failed"),
        ("echo Failed to connect to bus >&2; exit 1", 0, "fail", "not permitted"),
    ] {
        host.program("/usr/bin/systemd-run", systemd_run);
        host.configure(&format!("[[check]]\nname = 'own'\ncommand = ['/check', '{quote}', '{code}']"));
        let daemon = Daemon::of(&mut command(&["serve", "--config", &host.config]));
        crate::program::eventually("it has run", || daemon.report("").check("custom.own")["status"] != "unknown");
        let report = host.run(&["status", "--output", "json"]).report();
        assert_eq!(
            (&report.check("custom.own")["status"], &report.check("custom.own")["quotes"]),
            (&json!(status), &json!([quote]))
        );
    }
}

#[test]
fn a_unit_without_the_capabilities_warns() {
    let node = Node::healthy();
    let status = |uid, held| node.host.write("/proc/self/status", &format!("Uid:\t{uid}\t{uid}\nCapEff:\t{held}\n"));
    status(0, "0000000000080006");
    node.host.check().says("host.layout warn PermissionDenied", "without CAP_NET_ADMIN, CAP_NET_RAW and CAP_SYSLOG");
    for (uid, held) in [(0, "0000000400083006"), (1000, "0")] {
        status(uid, held);
        node.host.check().says("", "");
    }
}

/// Only root can give a file away, or start a process as another user.
mod as_root {
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::fs::{chown, lchown, symlink};
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::program::Running;

    const STRANGER: Option<u32> = Some(65534);

    #[test]
    #[ignore = "needs root"]
    fn a_users_process_is_no_kubelet() {
        let host = Directory::bare();
        host.write("/proc/77/comm", "kubelet\n");
        host.write(
            "/proc/77/cmdline",
            "kubelet\0--kubeconfig=/var/planted\0--container-runtime-endpoint=unix:///var/planted.sock\0",
        );
        assert!(host.run(&["config"]).out.contains("/var/planted.sock"));
        chown(host.path("/proc/77"), STRANGER, None).unwrap();
        let report = host.check();
        assert!(!host.run(&["config"]).out.contains("planted") && !report.0.to_string().contains("planted"));
        assert_eq!(
            report.check("host.layout")["summary"],
            "nodeready ignores a process named kubelet, since it belongs to another user"
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn a_user_who_listens_at_the_runtimes_socket_is_sent_nothing_and_lends_no_environment() {
        let (node, socket) = (Node::healthy(), "/run/containerd/containerd.sock");
        node.host.program("/opt/cni/bin/ptp", &format!("/usr/bin/env >>{}", node.host.path("/runs").display()));
        node.host.remove(socket);
        [("/", 0o755), ("/run/containerd", 0o1777)].iter().for_each(|(path, mode)| chmod(&node.host, path, *mode));
        let script = r#"$| = 1; $s = IO::Socket::UNIX->new(Local => shift, Listen => 9) or die; print "up\n"; print <$c> while $c = $s->accept"#;
        let mut listener = Command::new("/usr/bin/perl");
        listener
            .args(["-MIO::Socket::UNIX", "-e", script])
            .arg(node.host.path(socket))
            .uid(65534)
            .stdout(Stdio::piped());
        let mut listener = Running(listener.spawn().unwrap());
        let mut printed = BufReader::new(listener.0.stdout.take().unwrap());
        assert_eq!(printed.read_line(&mut String::new()).unwrap(), 3);
        node.host.write(&format!("/proc/{}/environ", listener.0.id()), "PLANTED=1\0");

        let report = node.host.check();
        assert_eq!(
            (&report.0["causes"], &report.check("runtime.cri")["reason"]),
            (&json!(["runtime.cri"]), &json!("Untrusted"))
        );
        drop(listener);
        assert_eq!(printed.bytes().count(), 0);
        let environment = std::fs::read_to_string(node.host.path("/runs")).unwrap();
        assert!(environment.contains("CNI_COMMAND") && !environment.contains("PLANTED"), "{environment}");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_users_link_picks_no_program() {
        let host = Directory::bare();
        host.program("/sbin/danger", &format!("echo >>{}", host.path("/runs").display()));
        symlink("/sbin/danger", host.path("/var/tmp/check")).unwrap();
        chmod(&host, "/var/tmp", 0o1777);
        host.configure("[[check]]\nname = 'own'\ncommand = ['/var/tmp/check']");
        assert_eq!(host.check().check("custom.own")["status"], "pass");
        lchown(host.path("/var/tmp/check"), STRANGER, None).unwrap();
        let summary = "/var/tmp/check is not run, since /var/tmp/check is a link that belongs to another user";
        assert_eq!((&host.check().check("custom.own")["summary"], runs(&host, "/runs")), (&json!(summary), 1));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_distributions_own_account_may_hold_the_keys_and_name_no_file_to_send() {
        let node = Node::healthy();
        node.host.write("/etc/passwd", "kube:x:998:998::/:/sbin/nologin\nwww-data:x:33:33::/:/sbin/nologin\n");
        chown(node.host.path("/etc/kubernetes"), Some(33), None).unwrap();
        assert_eq!(node.host.check().check("host.layout")["commands"], json!(["chown root /etc/kubernetes"]));
        chown(node.host.path("/etc/kubernetes"), Some(998), None).unwrap();
        node.host.check().says("", "answers to the kubelet's credentials");
        send_token_file(&node);
        assert_eq!(node.host.check().check("host.layout")["reason"], "Untrusted");
        assert!(!node.api.has_seen_token("only-for-root"));
    }
}
