//! Measures on this host, against the tests' fake node. docs/performance.md has the method.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../binary/fake/mod.rs"]
mod fake;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../binary/program.rs"]
mod program;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use fake::{Misbehaviour, Node};
use program::{Daemon, eventually};
use serde_json::{Value, json};

const RUNS: usize = 5;

fn main() {
    if std::env::var("NODEREADY_BENCH").as_deref() == Ok("idle") {
        return idle();
    }
    let is_wanted = |part: &str| std::env::var("NODEREADY_BENCH").map_or(true, |wanted| wanted == part);
    if is_wanted("requests") {
        requests();
    }
    if is_wanted("watchers") {
        watchers(200);
    }
    if is_wanted("check") {
        check();
    }
    if is_wanted("pods") {
        let [few, many] = [110, 1100].map(pods);
        println!("a round grows {:.1} times", many / few);
    }
    if is_wanted("stuck") {
        [110, 1100].into_iter().for_each(stuck);
    }
}

/// For tests/bench/instructions, which runs the program under callgrind.
fn idle() {
    let window = std::env::var("WINDOW").map_or(600, |seconds| seconds.parse().unwrap());
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    let control = |order: &str| {
        let send = |pid: &String| Command::new("vgdb").args([&format!("--pid={pid}"), order]).env_clear().output();
        daemon.pids().iter().for_each(|pid| assert!(send(pid).unwrap().status.success()));
    };
    std::thread::sleep(Duration::from_secs(15));
    control("zero");
    std::thread::sleep(Duration::from_secs(window));
    control("dump");
    assert_eq!(daemon.get("/ready").code, 200);
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn start_nginx(node: &Node, address: &str) -> Nginx {
    let directory = node.host.path("/nginx.conf").parent().unwrap().display().to_string();
    let spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {directory}/spool;"))
        .concat();
    let server = format!("server {{ listen {address}; keepalive_requests 100000000; return 200 ok; }}");
    let config =
        format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {spools} {server} }}");
    node.host.write("/nginx.conf", &config);
    let nginx = Nginx(program::tool("nginx", &["-p", &directory, "-c", "nginx.conf", "-e", "stderr"]).spawn().unwrap());
    eventually("nginx listens", || TcpStream::connect(address).is_ok());
    nginx
}

fn wrk(address: &str) -> f64 {
    let output = Command::new("wrk").args(["-t1", "-c32", "-d4s", &format!("http://{address}/ready")]).output();
    let report = String::from_utf8(output.expect("wrk is needed").stdout).unwrap();
    assert!(!report.contains("Socket errors"), "{report}");
    report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok()).unwrap()
}

fn requests() {
    let node = Node::healthy();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let (_nginx, daemon) = (start_nginx(&node, &address), node.host.serve());
    let compare = |state: &str, code: u16| {
        eventually(state, || daemon.get("/ready").code == code);
        let (ours, theirs): (Vec<f64>, Vec<f64>) = (0..RUNS).map(|_| (wrk(&daemon.address), wrk(&address))).unzip();
        let (ours, theirs) = (median(ours), median(theirs));
        println!("/ready, {state}: {ours:.0} requests a second, nginx {theirs:.0}, ratio {:.2}", ours / theirs);
    };
    compare("healthy", 200);
    let webs = [&node.healthz, &node.kubelet, &node.etcd, &node.api, &node.scheduler].map(|web| &web.saboteur);
    webs.iter()
        .chain(&[&node.bus.saboteur, &node.cri.saboteur])
        .for_each(|peer| peer.misbehave(Some(Misbehaviour::Hang)));
    signal_helper(&daemon, nix::sys::signal::SIGSTOP);
    compare("with every peer and the helper hung", 503);
    signal_helper(&daemon, nix::sys::signal::SIGKILL);
}

/// The time runs from the unit's change, so it includes the probe and the checks as well as the delivery.
fn watchers(count: usize) {
    let node = Node::healthy();
    let daemon = node.host.serve_until_ready();
    let memory = || daemon.figure("smaps_rollup", "Anonymous:");
    let watch = |count: usize| {
        let mut streams: Vec<_> = (0..count).map(|_| daemon.stream("/v1/watch", "")).collect();
        streams.iter_mut().for_each(|lines| assert_eq!(lines.next().unwrap(), "event: hello"));
        let change = |turn: usize| {
            let (state, word) =
                if turn.is_multiple_of(2) { (["inactive", "dead"], "fail") } else { (["active", "running"], "pass") };
            std::thread::sleep(Duration::from_secs(1));
            let began = Instant::now();
            node.bus.set("containerd", state[0], state[1]);
            let is_news = |line: &String| {
                line.contains("\"check\":\"runtime.unit\"") && line.contains(&format!("\"to\":\"{word}\""))
            };
            streams.iter_mut().for_each(|lines| assert!(lines.any(|line| is_news(&line))));
            began.elapsed().as_secs_f64() * 1e3
        };
        let times: Vec<f64> = (0..2 * RUNS).map(change).collect();
        (times, memory())
    };
    // The faults cost memory too, whoever watches, so one watcher of the same faults is the baseline.
    let (_, before) = watch(1);
    let (times, after) = watch(count);
    let worst = times.iter().copied().fold(0.0, f64::max);
    println!(
        "a change reaches {count} watchers in {:.0} ms, at worst {worst:.0}; they cost {} KiB",
        median(times),
        after - before
    );
}

fn check() {
    let node = Node::healthy();
    let run = |_| {
        let began = Instant::now();
        assert_eq!(node.host.run(&["check"]).code, 0);
        began.elapsed().as_secs_f64() * 1e3
    };
    println!("check takes {:.0} ms", median((0..3 * RUNS).map(run).collect()));
}

fn signal_helper(daemon: &Daemon, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(daemon.pids()[1].parse().unwrap()), signal).unwrap();
}

/// About 10 KB, as a Deployment's pod is with its managed fields. One in ten is in kube-system.
fn pod(index: usize, uid: &str) -> Value {
    let fields: Value =
        (0..150).map(|field| (format!("f:field-{field}"), json!({".": {}, "f:name": {}, "f:value": {}}))).collect();
    let variables: Value =
        (0..25).map(|at| json!({"name": format!("VARIABLE_{at}"), "value": "v".repeat(20)})).collect();
    let statuses = ["app", "sidecar"]
        .map(|name| json!({"name": name, "state": {"running": {"startedAt": "2025-01-01T00:00:00Z"}}}));
    let namespace = if index.is_multiple_of(10) { "kube-system" } else { "default" };
    json!({"metadata": {"namespace": namespace, "name": format!("app-{uid}"), "uid": uid, "managedFields": [fields]},
        "spec": {"containers": [{"name": "app", "env": variables}, {"name": "sidecar", "env": variables}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": statuses}})
}

/// Returns the seconds that a round takes.
fn pods(count: usize) -> f64 {
    let (node, uids) = (Node::healthy(), (0..count).map(|index| format!("{index:036}")).collect::<Vec<_>>());
    for uid in &uids {
        let cgroup = format!("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice");
        node.host.cgroup(&cgroup, "cpuset cpu memory pids");
        for (file, text) in [("type", "domain"), ("max.depth", "max"), ("max.descendants", "max")] {
            node.host.write(&format!("/sys/fs/cgroup{cgroup}/cgroup.{file}"), text);
        }
    }
    node.cri.add_pods(&uids);
    let list = fake::list(&uids.iter().enumerate().map(|(index, uid)| pod(index, uid)).collect::<Vec<_>>()).to_string();
    node.api.answer("/api/v1/pods", 200, &list);
    let daemon = node.host.serve_until_ready();
    let round = |_| {
        // Sooner, the limit on fresh runs would be measured.
        std::thread::sleep(Duration::from_millis(1100));
        let began = Instant::now();
        assert_eq!(daemon.get("/ready?fresh").code, 200);
        began.elapsed().as_secs_f64()
    };
    let seconds = median((0..3 * RUNS).map(round).collect());
    let [pss, peak] = [("smaps_rollup", "Pss:"), ("status", "VmHWM:")].map(|(file, name)| daemon.figure(file, name));
    println!(
        "{count} pods, a list of {} KB: a round takes {:.1} ms; pss {pss} KiB, peak rss {peak} KiB",
        list.len() / 1000,
        seconds * 1e3
    );
    seconds
}

/// Each pod has a directory, and two failed tries at a sandbox in the kubelet's log.
fn stuck(count: usize) {
    let (node, then) = (Node::healthy(), jiff::Timestamp::now() - Duration::from_secs(60));
    let (mut pods, mut journal) = (Vec::new(), String::new());
    for index in 0..count {
        let (mut pod, uid) = (pod(1, &format!("{index:036}")), format!("{index:036}"));
        pod["metadata"]["creationTimestamp"] = json!(then);
        pod["status"] = json!({"phase": "Pending"});
        pods.push(pod);
        node.host.write(&format!("/var/lib/kubelet/pods/{uid}/etc-hosts"), "");
        node.host.write(&format!("/var/log/pods/default_app-{uid}_{uid}/.keep"), "");
        let words = format!("failed to setup network for sandbox {index:064}: the pool has nothing left to give");
        let error = format!(r#"failed to "CreatePodSandbox" for "app" with CreatePodSandboxError: "{words}""#);
        let message = json!({"msg": "Error syncing pod, skipping", "err": error, "podUID": uid,
            "pod": {"namespace": "default", "name": format!("app-{uid}")}});
        for at in [then, then + Duration::from_secs(12)] {
            let entry =
                json!({"__REALTIME_TIMESTAMP": at.as_microsecond().to_string(), "MESSAGE": message.to_string()});
            journal += &format!("{entry}\n");
        }
    }
    node.api.answer("/api/v1/pods", 200, fake::list(&pods));
    node.host.write("/journal", &journal);
    node.host.program("/usr/bin/journalctl", &format!("exec /bin/cat {}", node.host.path("/journal").display()));
    let daemon = node.host.serve();
    eventually("it is not ready", || daemon.get("/ready").body.contains("pods.start"));
    std::thread::sleep(Duration::from_secs(10));
    let (before, window) = (cpu_time(&daemon), Duration::from_secs(30));
    std::thread::sleep(window);
    let share = (cpu_time(&daemon) - before).as_secs_f64() / window.as_secs_f64();
    let pss = daemon.figure("smaps_rollup", "Pss:");
    println!("{count} stuck pods: the daemon takes {:.2}% of a core, pss {pss} KiB", share * 100.0);
    assert_eq!(node.host.run(&["pods"]).out.matches("step:").count(), count);
    time_interfaces(&node, &daemon);
}

fn time(what: &str, run: impl Fn()) {
    let once = |_| {
        let began = Instant::now();
        run();
        began.elapsed().as_secs_f64() * 1e3
    };
    println!("  {what}: {:.1} ms", median((0..RUNS).map(once).collect()));
}

fn time_interfaces(node: &Node, daemon: &Daemon) {
    let [recording, bundle] = ["/recording.json", "/bundle.tar.gz"].map(|it| node.host.path(it).display().to_string());
    let commands: [&[&str]; 9] = [
        &["status"],
        &["pods"],
        &["history"],
        &["silence", "host.swap", "--for", "1h", "--reason", "a benchmark"],
        &["check"],
        &["check", "--record", &recording],
        &["check", "--from", &recording],
        &["diff", &recording, &recording],
        &["inspect", &bundle],
    ];
    for command in commands {
        time(&command[..command.len().min(2)].join(" "), || assert!(node.host.run(command).code <= 1));
    }
    for route in ["/ready", "/v1/report", "/v1/pods", "/v1/history", "/metrics"] {
        time(route, || assert!([200, 503].contains(&daemon.get(route).code)));
    }
}

/// Of the daemon's and its helper's threads.
fn cpu_time(daemon: &Daemon) -> Duration {
    let threads = daemon.pids().into_iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap());
    let figures = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(figures.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}
