//! Files, callers and checks that are unusual, and still have one right answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::{COMPONENTS, Directory, KUBELET_CONFIG, Node, node_object};
use crate::program::{Daemon, command, eventually, finish, run};

fn edit(host: &Directory, path: &str, old: &str, new: &str) {
    let text = std::fs::read_to_string(host.path(path)).unwrap();
    assert!(text.contains(old), "{text}");
    host.write(path, &text.replace(old, new));
}

#[test]
fn a_subnet_that_host_local_refuses_is_named() {
    let node = Node::healthy();
    for (ipam, words) in [
        (r#""subnet": "${POD_CIDR}""#, "${POD_CIDR}"),
        (r#""subnet": "10.1.0.0""#, "10.1.0.0"),
        (r#""subnet": """#, "is no address"),
        (r#""subnet": "10.1.0.1/24""#, "host bits"),
        (r#""ranges": [{"subnet": "10.1.0.0/24"}]"#, "list of lists"),
    ] {
        node.host.write(
            "/etc/cni/net.d/10-a.conf",
            &format!(r#"{{"type": "ptp", "ipam": {{"type": "host-local", {ipam}}}}}"#),
        );
        node.host.check().says("network.cni fail CniConfigInvalid", words);
    }
    node.host.write(
        "/etc/cni/net.d/10-a.conf",
        r#"{"type": "ptp", "capabilities": {"ipRanges": true}, "ipam": {"type": "host-local"}}"#,
    );
    node.host.write("/etc/cni/net.d/00-old.conf/file", "");
    assert_eq!(node.host.check().troubles(), "");
}

#[test]
fn a_taint_fails_as_kubectl_writes_it() {
    let node = Node::healthy();
    node.api.answer(
        "/api/v1/nodes/n1",
        200,
        node_object(2, json!([{"key": "example.com/gpu", "value": "true", "effect": "NoSchedule"}])),
    );
    node.host.configure("taints.fail = ['example.com/gpu=true:NoSchedule']");
    node.host.check().says("node.taints fail Tainted", "example.com/gpu");
    node.host.configure("taints.fail = ['example.com/gpu, other']");
    node.host.run(&["check"]).is_one_error("KEY[=VALUE][:EFFECT]");
}

#[test]
fn a_path_that_looks_like_a_secret_is_read_as_it_is() {
    let node = Node::healthy();
    node.host.write("/etc/resolv.k8sproductioneu1.conf", "nameserver 192.0.2.1\n");
    node.configure_kubelet(node.healthz.port, "resolvConf: /etc/resolv.k8sproductioneu1.conf");
    node.host.check().says("", "/etc/resolv.k8sproductioneu1.conf names no loopback");
}

#[test]
fn a_slow_check_holds_up_only_the_questions_that_it_counts_for() {
    let node = Node::healthy();
    node.host.program("/opt/hang", "exec sleep 60");
    let slow = |severity: &str| {
        format!("[[check]]\nname = '{severity}'\ncommand = ['/opt/hang']\ntimeout = '10s'\nseverity = '{severity}'\n")
    };
    node.host.configure(&(slow("warn") + "[[check]]\nname = 'mark'\nfile = '/etc/resolv.conf'"));
    let (daemon, began) = (node.host.serve(), Instant::now());
    assert_eq!([daemon.get("/ready?wait=30s").code, daemon.get("/ready?fresh").code], [200, 200]);
    assert!(began.elapsed() < Duration::from_secs(9));
    drop(daemon);

    node.host.configure(&slow("fail"));
    assert_eq!(node.host.run(&["wait", "--stage", "host", "--timeout", "8s"]).code, 0);
    let late = node.host.run(&["wait", "--timeout", "5s"]);
    assert!(late.out.starts_with("cannot tell: custom.fail"), "{}", late.out);
}

#[test]
fn a_kubeconfig_with_no_ca_is_no_fault_of_the_host() {
    let node = Node::healthy();
    node.host.write("/etc/ssl/certs/ca-certificates.crt", &node.authority.pem());
    edit(
        &node.host,
        "/etc/kubernetes/kubelet.conf",
        r#""certificate-authority":"pki/ca.crt""#,
        r#""insecure-skip-tls-verify":false"#,
    );
    assert_eq!(node.host.check().troubles(), "");
    edit(&node.host, "/etc/kubernetes/kubelet.conf", "false", "true");
    assert!(node.host.run(&["check"]).out.contains("does not connect unverified"));
    assert_eq!(node.host.run(&["check", "--scope", "host"]).code, 0);
}

#[test]
fn a_break_between_two_polls_restarts_the_count() {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    eventually("the Node is watched", || node.api.count("watch=true") == 2);
    let mut wait = command(&["wait", "--stable-for", "4s", "--config", &node.host.config])
        .stderr(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(wait.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("must stay so"));
    std::thread::sleep(Duration::from_millis(1400));
    let taint = |version, taints| {
        node.api.announce("/api/v1/nodes", json!({"type": "MODIFIED", "object": node_object(version, taints)}))
    };
    taint(2, json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]));
    eventually("it is broken", || daemon.get("/ready").code == 503);
    let broke = Instant::now();
    taint(3, json!([]));
    assert!(wait.wait().unwrap().success() && broke.elapsed() >= Duration::from_secs(4));
}

#[test]
fn a_manifest_that_only_the_kubelet_can_read_warns_while_its_pod_runs() {
    let node = Node::healthy();
    node.host.write("/etc/kubernetes/manifests/kube-proxy.yaml", "kind: Pod\nargs: [cat, -\n");
    node.host.check().says("kubelet.static-pods fail ManifestInvalid", "kube-proxy.yaml");
    node.cri.run_static_pods(&[&COMPONENTS[..], &["kube-proxy"]].concat(), None);
    node.host.check().says("kubelet.static-pods warn ManifestInvalid", "kube-proxy.yaml");
    node.host.remove("/etc/kubernetes/manifests/kube-proxy.yaml");
    node.host.write(
        "/etc/kubernetes/manifests/vip.yaml",
        "{kind: Pod, metadata: {name: vip, namespace: ''}, spec: {containers: [{name: c}]}}",
    );
    assert!(node.host.check().0.to_string().contains("default/vip-n1"));
}

#[test]
fn a_kubelet_config_that_would_not_load_warns() {
    let node = Node::healthy();
    for (more, words) in
        [("maxPods: '110'", "maxPods is not a whole number"), ("evictionHard: {memory.available: 100MB}", "100MB")]
    {
        node.configure_kubelet(node.healthz.port, more);
        node.host.check().says("kubelet.config warn ConfigUnreadable", words);
    }
    node.configure_kubelet(node.healthz.port, "");
    edit(&node.host, KUBELET_CONFIG, "kind: KubeletConfiguration", "");
    node.host.check().says("kubelet.config warn ConfigUnreadable", "it has no kind");
}

#[test]
fn a_bundle_or_recording_goes_through_a_pipe_whole() {
    let node = Node::healthy();
    for writer in [&["inspect", "-"][..], &["inspect", "/dev/stdout"], &["check", "--record", "/dev/stdout"]] {
        let mut written = command(&[writer, &["--config", &node.host.config]].concat())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let read =
            finish(command(&["check", "--from", "-", "--output", "brief"]).stdin(written.stdout.take().unwrap()));
        assert_eq!(
            (written.wait().unwrap().code(), read.out.as_str()),
            (Some(0), "ready\n"),
            "{writer:?}: {}",
            read.err
        );
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    for arguments in [&["explain"][..], &["check", "--from", "tests/recordings/healthy.json", "--output", "json"]] {
        let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        finish(command(arguments).stdout(full)).is_one_error("No space left");
    }
}

#[test]
fn waiters_leave_descriptors_for_the_probes() {
    let node = Node::healthy();
    node.host.configure(&format!("[[check]]\nname = 'web'\nurl = 'http://127.0.0.1:{}/healthz'", node.healthz.port));
    node.bus.set("etcd", "inactive", "dead");
    let serve = command(&["serve", "--config", &node.host.config]);
    let daemon = Daemon::of(
        Command::new("/bin/sh")
            .args(["-c", "ulimit -n 256 && exec \"$@\"", "sh"])
            .arg(serve.get_program())
            .args(serve.get_args()),
    );
    let wait = |_| {
        let mut stream = TcpStream::connect(&daemon.address).unwrap();
        let _ = stream.write_all(b"GET /ready?wait=20s HTTP/1.1\r\n\r\n");
        stream
    };
    let (_crowd, began): (Vec<TcpStream>, _) = ((0..300).map(wait).collect(), Instant::now());
    assert_eq!(daemon.get("/ready/custom.web?fresh").code, 200);
    assert!(began.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_caller_that_half_closes_is_answered() {
    let host = Directory::bare();
    let daemon = host.serve();
    let (mut stream, mut reply) = (TcpStream::connect(&daemon.address).unwrap(), String::new());
    stream.write_all(b"GET /ready/host?fresh HTTP/1.1\r\n\r\n").unwrap();
    stream.shutdown(Shutdown::Write).and_then(|()| stream.read_to_string(&mut reply)).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
}

#[test]
fn a_recording_past_a_limit_is_said_to_be_so_when_it_is_written() {
    let node = Node::healthy();
    (0..501).for_each(|index| node.host.write(&format!("/etc/kubernetes/manifests/{index}.bak"), "x"));
    let outcome = node.host.run(&["check", "--record", node.host.path("/recording").to_str().unwrap()]);
    assert!(outcome.err.contains("more than 500 manifests"), "{}", outcome.err);
    node.host.configure(&format!("pods.ignore = {:?}", vec!["a/b"; 1001]));
    node.host.run(&["check"]).is_one_error("up to 1000 patterns");
}

#[test]
fn a_mistake_is_called_by_its_name() {
    let host = Directory::bare();
    host.configure("[[check]]\nname = 'a'\ncommand = ['/opt/a']");
    host.program("/opt/a", "echo its complaint >&2; exit 1");
    assert!(host.run(&["check"]).out.contains("its complaint"));
    edit(&host, "/opt/a", "\n", "\r\n");
    std::fs::set_permissions(host.path("/opt/a"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    assert!(host.run(&["check"]).out.contains("CRLF"));
    host.configure("checks.'custom.a' = 'off'");
    host.run(&["check"]).is_one_error("`severity`");
    host.write("/config.toml", "host.root = '/no/such/directory'");
    host.run(&["config", "--quiet"]).is_one_error("must be a directory");

    let mut packed =
        flate2::write::GzEncoder::new(std::fs::File::create(host.path("/r.gz")).unwrap(), flate2::Compression::fast());
    packed.write_all(include_bytes!("../recordings/healthy.json")).and_then(|()| packed.finish()).unwrap();
    assert_eq!(run(&["check", "--from", host.path("/r.gz").to_str().unwrap()]).code, 0);
}
