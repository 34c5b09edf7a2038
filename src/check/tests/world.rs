//! The facts of a healthy control-plane node, and ways to change them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::base::clock::{Moment, Tick};
use crate::check::Status;
use crate::config::{self, Config};
use crate::facts::cgroup::{Cgroups, Level};
use crate::facts::cluster::{EtcdMember, Node, Pod};
use crate::facts::layout::Layout;
use crate::facts::network::{BRIDGE_FILTER, FORWARD_V4, FORWARD_V6};
use crate::facts::runtime::{Run, RunState, Runtime, Sandbox};
use crate::facts::unit::{ExitMessage, Unit};
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};
use crate::report::{Evaluator, Report, State};

pub const KUBELET: &str = "kubelet.service";
pub const CONTAINERD: &str = "containerd.service";
pub const ETCD: &str = "etcd.service";
pub const CONTAINER_ID: &str = "c0ffee";
pub const POD_CGROUP: usize = 2;
const START: Tick = Tick(10_000_000_000);
const DAWN: &str = "2026-01-01T10:00:00Z";

pub struct World {
    pub facts: Facts,
    pub config: Config,
    pub now: Moment,
    pub state: State,
}

pub fn troubles(report: &Report) -> String {
    let troubled =
        report.checks.iter().filter(|entry| entry.status > Status::Pass).map(|entry| match &entry.blocked_by {
            Some(cause) => format!("{} < {cause}", entry.id),
            None => format!("{} {} {}", entry.id, entry.status.name(), entry.reason.as_deref().unwrap()),
        });
    troubled.collect::<Vec<_>>().join(", ")
}

pub fn value<T>(fact: &mut Fact<T>) -> &mut T {
    &mut fact.last.as_mut().unwrap().value
}

pub fn lose<T>(fact: &mut Fact<T>, kind: ErrorKind) {
    (fact.error, fact.failures) = (Some(ProbeError::new(kind, "the probe's detail")), 2);
}

fn healthy_host() -> Value {
    let data_dir = |kind: &str, path: &str| {
        let usage = json!({"device": path.len(), "mount_point": path, "bytes": {"free": 50_u64 << 30, "total": 100_u64 << 30},
            "inodes": {"free": 5000, "total": 10_000}});
        json!({"store": {"holds": kind, "path": path}, "usage": {"Ok": usage}})
    };
    let certificate = |file: &str, usage: Value| json!({"usage": usage, "file": file, "dates": {"Ok": {"from": "2025-12-01T00:00:00Z", "until": "2026-12-01T00:00:00Z"}}});
    let sysctls = [FORWARD_V4, FORWARD_V6, BRIDGE_FILTER].map(|key| json!({"key": key, "value": "1"}));
    json!({
        "resources": {"memory": {"total": 8_u64 << 30, "available": 4_u64 << 30}, "inotify": {"tried_as_root": true},
            "task_limits": [{"file": "/proc/sys/kernel/pid_max", "limit": 32768, "used": 300}]},
        "storage": [data_dir("kubelet", "/var/lib/kubelet"), data_dir("images", "/var/lib/containerd"), data_dir("run-state", "/run")],
        "network": {"sysctls": sysctls, "conntrack": [10, 1000], "resolver": ["/resolv.conf", {"Ok": ["192.0.2.1"]}],
            "cni": {"bridge_name": "cni0", "bridge": {"name": "cni0", "gateway": "10.1.0.1/24"}, "folder": "/net.d", "files": ["/net.d/10-a.conf"], "pools": [{"subnets": ["10.1.0.0/24"], "size": 253}],
                "plugins": [{"name": "bridge", "found": "/cni/bin/bridge", "searched": ["/cni/bin"]}]}},
        "certificates": [
            certificate("/client.pem", json!({"owner": "kubelet"})),
            certificate("/apiserver.crt", json!({"owner": "kube-apiserver", "purpose": "serving", "url": "https://127.0.0.1:6443"})),
        ],
        "starts": {"successes": {"pod_network": "2026-01-01T08:00:00Z", "container": "2026-01-01T08:00:00Z"}},
    "programs": {"trials": [{"path": "/bin/runc", "role": "oci-runtime", "outcome": {"runs": []}},
            {"path": "/cni/bin/bridge", "role": "cni-plugin", "outcome": {"runs": ["0.4.0", "1.0.0"]}}]},
        "kernel_limits": [{"key": "fs.mount-max", "limit": 100_000, "used": 50}], "lost_layers": {}, "pod_errors": [],
        "served": [], "etcd_voters": [{"name": "e1", "in_touch": true}], "has_sandbox_image": true,
    })
}

fn healthy_network() -> Value {
    let link = |index: u32, name: &str, kind: &str, addresses: &[&str]| json!({"index": index, "name": name, "kind": kind, "is_up": true, "has_carrier": true, "mtu": 1500, "addresses": addresses});
    let mut of_pod = link(4, "veth1", "veth", &[]);
    of_pod["master"] = 3.into();
    json!({
        "links": {"links": [link(1, "lo", "", &["127.0.0.1/8"]), link(2, "eth0", "", &["192.0.2.5/24"]), link(3, "cni0", "bridge", &["10.1.0.1/24"]), of_pod],
            "routes": [{"to": "0.0.0.0/0", "link": 2}, {"to": "10.1.0.0/24", "link": 3}],
            "pods": [{"pod": "shop/web", "link": 4, "addresses": ["10.1.0.2"]}]},
        "firewall": {},
        "services": {"service": {"name": "default/kubernetes", "address": "10.96.0.1", "port": 443}, "handshake": {"Ok": null}, "has_worked": true},
        "dns": [{"address": "10.96.0.10", "question": "kubernetes.default.svc.cluster.local", "udp": {"Ok": "found"}, "tcp": {"Ok": "found"}, "has_worked": true}],
    })
}

fn healthy_kernel() -> Value {
    json!({
        "kernel": {"ext4_counted": ["dm-0"]},
        "disks": [{"path": "/var/lib/kubelet", "devices": ["dm-0", "sda2", "sda"]}, {"path": "/", "devices": ["sda1", "sda"]}],
        "time_sync": {"is_synchronised": true, "service": "chrony.service"},
        "silences": [],
    })
}

fn healthy_facts() -> Value {
    let level = |path: &str, height| json!({"path": format!("/sys/fs/cgroup{path}"), "height": height, "controllers": ["cpuset", "cpu", "memory", "pids"]});
    let unit = json!({"load_state": "loaded", "active_state": "active", "sub_state": "running", "file_state": "enabled",
        "main_pid": 7, "started": 5_000_000, "changed": 5_000_000});
    let component = |name: &str, port| {
        json!({"endpoint": {"url": format!("https://127.0.0.1:{port}")},
        "pod": {"name": format!("{name}-n1"), "container": name, "manifest": format!("/manifests/{name}.yaml")}})
    };
    let run =
        |name: &str| json!({"container": name, "id": "1d", "state": "running", "started": "2026-01-01T08:00:00Z"});
    let sandbox = |pod: &str, container: &str, is_static: bool| json!({"namespace": "kube-system", "name": pod, "uid": pod, "ready": true, "is_static": is_static, "runs": [run(container)]});
    let statics = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    let mut sandboxes = vec![sandbox("cni-a", "agent", false)];
    sandboxes.extend(statics.map(|name| sandbox(&format!("{name}-n1"), name, true)));
    let kubelet_config = json!({"settings": {"values": {"cgroupDriver": "systemd", "clusterDNS": ["10.96.0.10"]}}, "files": ["/config.yaml"]});
    let node = json!({"kubelet_version": "v1.34.1", "addresses": ["192.0.2.5"], "ready": {"status": "True", "heartbeat": DAWN, "since": "2026-01-01T08:00:00Z"}});
    let ok = |url: &str| json!({"url": url, "code": 200});
    json!({
        "layout": {
            "distribution": "kubeadm", "role": "control-plane", "node": "n1",
            "kubelet": {"unit": KUBELET, "installed": true, "joined": true, "kubeconfig": "/kubelet.conf", "on_disk": kubelet_config,
                "running": {"pid": 7, "config": kubelet_config}, "healthz": {"url": "http://127.0.0.1:10248/healthz"},
                "root_folder": "/k"},
            "runtime": {"name": "containerd", "unit": CONTAINERD, "socket": "/run/c.sock", "installed": true, "config_file": "/c.toml",
                "data_folder": "/var/lib/containerd"},
            "etcd": {"mode": "unit", "unit": ETCD},
            "apiserver": component(statics[0], 6443), "controller_manager": component(statics[1], 10257), "scheduler": component(statics[2], 10259),
            "api": {"Ok": {"url": "https://api:6443"}},
            "manifests": statics.map(|name| json!({"path": format!("/manifests/{name}.yaml"), "namespace": "kube-system",
                "name": format!("{name}-n1"), "containers": [name]})),
        },
        "cgroups": {"version": "v2", "privileged": true, "root": level("", 4),
            "writes": [{"path": "/sys/fs/cgroup/cgroup.subtree_control"}],
            "trees": [{"driver": "systemd", "top": "/kubepods.slice", "exists": true,
                "levels": [level("/kubepods.slice", 3), level("/kubepods.slice/qos.slice", 2), level("/kubepods.slice/qos.slice/pod1.slice", 1)]},
                {"driver": "cgroupfs", "top": "/kubepods"}]},
        "systemd": {"units": {KUBELET: unit, CONTAINERD: unit, ETCD: unit}},
        "journal": {},
        "healthz": ok("http://127.0.0.1:10248/healthz"),
        "configz": {"values": {"cgroupDriver": "systemd", "maxPods": 110, "clusterDNS": ["10.96.0.10"]}},
        "runtime": {"name": "containerd", "version": "1.7", "driver": "systemd", "driver_table": "[options]",
            "programs": [{"name": "runc", "found": "/bin/runc"}]},
        "sandboxes": sandboxes,
        "etcd": [{"url": "https://e1:2379", "health": {"Ok": ok("https://e1:2379/health")}}],
        "apiserver": ok("https://127.0.0.1:6443/readyz"),
        "controller_manager": ok("https://127.0.0.1:10257/healthz"),
        "scheduler": ok("https://127.0.0.1:10259/healthz"),
        "api": node, "nodes": [node],
        "pods": [{"namespace": "kube-system", "name": "cni-a", "uid": "cni-a", "created": "2026-01-01T07:59:00Z", "node_critical": true,
            "host_network": true, "mounts_cni": true, "daemon_set": "cni", "phase": "Running", "ready": true, "containers": [{"name": "agent", "runs": [run("agent")]}]}],
    })
}

impl World {
    pub fn healthy() -> World {
        let seen = |value: &Value| json!({"tried": START, "last": {"at": START, "value": value}});
        let facts = [healthy_facts(), healthy_host(), healthy_network(), healthy_kernel()]
            .iter()
            .flat_map(|part| part.as_object().unwrap())
            .map(|(name, value)| (name.clone(), seen(value)))
            .collect();
        let now = Moment { tick: START, wall: DAWN.parse().unwrap() };
        World {
            facts: serde_json::from_value(Value::Object(facts)).unwrap(),
            config: Config::default(),
            now,
            state: State::default(),
        }
    }

    pub fn report(&mut self) -> Report {
        let (state, report) =
            Evaluator::new(&self.config).advance(std::mem::take(&mut self.state), &self.facts, self.now);
        self.state = state;
        report
    }

    /// Judges the present round, and moves on to one in which no probe has run again.
    pub fn stall(&mut self, seconds: u64) {
        self.report();
        self.now = Moment {
            tick: Tick(self.now.tick.0 + seconds * 1_000_000),
            wall: self.now.wall + Duration::from_secs(seconds),
        };
    }

    /// The same, but every probe has seen the same again.
    pub fn pass(&mut self, seconds: u64) {
        self.stall(seconds);
        let mut facts = serde_json::to_value(&self.facts).unwrap();
        for fact in facts.as_object_mut().unwrap().values_mut().filter(|it| it.get("tried").is_some()) {
            fact["tried"] = self.now.tick.0.into();
            if fact.get("gap").is_none() && fact.get("last").is_some() {
                fact["last"]["at"] = self.now.tick.0.into();
            }
        }
        self.facts = serde_json::from_value(facts).unwrap();
    }

    pub fn ago(&self, seconds: i64) -> Option<Timestamp> {
        Some(self.now.wall - SignedDuration::from_secs(seconds))
    }

    pub fn tick_ago(&self, seconds: u64) -> Tick {
        Tick(self.now.tick.0 - seconds * 1_000_000)
    }

    /// Gives a fact that a healthy world lacks this value, as seen just now.
    pub fn observe(&mut self, fact: &str, value: Value) {
        let mut facts = serde_json::to_value(&self.facts).unwrap();
        facts[fact] = json!({"tried": self.now.tick, "last": {"at": self.now.tick, "value": value}});
        self.facts = serde_json::from_value(facts).unwrap();
    }

    pub fn set(&mut self, key: &str, value: Value) {
        self.config.set(key, serde_json::from_value::<config::Value>(value).unwrap(), "test");
    }

    pub fn layout(&mut self) -> &mut Layout {
        value(&mut self.facts.layout)
    }

    pub fn cgroups(&mut self) -> &mut Cgroups {
        value(&mut self.facts.cgroups)
    }

    pub fn level(&mut self, index: usize) -> &mut Level {
        &mut self.cgroups().trees[0].levels[index]
    }

    pub fn unit(&mut self, name: &str) -> &mut Unit {
        value(&mut self.facts.systemd).units.get_mut(name).unwrap()
    }

    pub fn runtime(&mut self) -> &mut Runtime {
        value(&mut self.facts.runtime)
    }

    pub fn member(&mut self) -> &mut EtcdMember {
        &mut value(&mut self.facts.etcd)[0]
    }

    pub fn node(&mut self) -> &mut Node {
        &mut value(&mut self.facts.nodes)[0]
    }

    pub fn pods(&mut self) -> &mut Vec<Pod> {
        value(&mut self.facts.pods)
    }

    pub fn sandbox(&mut self, prefix: &str) -> &mut Sandbox {
        value(&mut self.facts.sandboxes).iter_mut().find(|sandbox| sandbox.name.starts_with(prefix)).unwrap()
    }

    /// Sets a kubelet setting on disk, in the running kubelet and in configz.
    pub fn configure_kubelet(&mut self, name: &str, setting: Value) {
        value(&mut self.facts.configz).values.insert(name.into(), setting.clone());
        let kubelet = &mut self.layout().kubelet;
        kubelet.on_disk.settings.values.insert(name.into(), setting);
        kubelet.running.as_mut().unwrap().config = kubelet.on_disk.clone();
    }

    /// Puts a unit in a state, and silences what it serves.
    pub fn stop(&mut self, name: &str, active: &str, sub: &str) -> &mut Unit {
        match name {
            KUBELET => {
                lose(&mut self.facts.healthz, ErrorKind::Refused);
                self.layout().kubelet.running = None;
            }
            CONTAINERD => {
                lose(&mut self.facts.runtime, ErrorKind::Missing);
                lose(&mut self.facts.sandboxes, ErrorKind::Missing);
            }
            _ => self.member().health = Err(ProbeError::new(ErrorKind::Refused, "refused")),
        }
        let unit = self.unit(name);
        (unit.active_state, unit.sub_state, unit.main_pid) = (active.into(), sub.into(), 0);
        unit
    }

    pub fn die(&mut self, name: &str, exit_message: &str) {
        self.stop(name, "activating", "auto-restart").restarts = 4;
        value(&mut self.facts.journal).insert(name.into(), ExitMessage { line: exit_message.into(), fatal: true });
    }

    /// Ends a pod's container `ago` seconds back, after it ran for `lasted`.
    pub fn end(&mut self, pod: &str, exit_code: i32, [lasted, ago]: [i64; 2], log: &str) -> &mut Run {
        let (started, finished) = (self.ago(lasted + ago), self.ago(ago));
        self.pods()[0].containers[0].runs.clear();
        let run = &mut self.sandbox(pod).runs[0];
        let last_lines = log.lines().map(String::from).collect();
        *run = Run {
            id: CONTAINER_ID.into(),
            state: RunState::Exited,
            exit_code,
            started,
            finished,
            last_lines,
            ..run.clone()
        };
        run
    }

    pub fn start_again(&mut self, pod: &str, ago: i64) {
        let started = self.ago(ago);
        let runs = &mut self.sandbox(pod).runs;
        let (container, attempt) = (runs[0].container.clone(), runs[0].attempt + 1);
        runs.push(Run { container, attempt, id: "2d".into(), state: RunState::Running, started, ..Run::default() });
    }
}
