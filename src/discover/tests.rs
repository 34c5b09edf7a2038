use super::*;
use crate::config::{Config, Value};
use crate::facts::ErrorKind;
use crate::facts::kubelet::{CGROUP_DRIVER, MAX_PODS};
use crate::facts::layout::EtcdMode;
use crate::facts::unit::{Command, Unit};
use crate::host::Job;
use crate::host::fixture::Fixture;

const CONFIG: &str = "/var/lib/kubelet/config.yaml";
const KUBELET: &str =
    "/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf";

fn worker() -> Fixture {
    Fixture::with(&[
        ("/etc/hostname", "N1\n"),
        (CONFIG, "staticPodPath: /etc/kubernetes/manifests\n"),
        ("/etc/kubernetes/kubelet.conf", "clusters: [{cluster: {server: 'https://api:6443'}}]\n"),
    ])
}

fn add_manifest(host: &Fixture, name: &str, flags: &str) {
    let pod = format!(
        "kind: Pod\nmetadata: {{name: {name}}}\nspec:\n  containers:\n  - name: {name}\n    command: ['{name}', '{flags}']\n"
    );
    host.write(&format!("/etc/kubernetes/manifests/{name}.yaml"), &pod);
}

/// Each unit is a name, its active state and its command line.
fn discover(host: &Fixture, units: &[(&str, &str, &str)], config: Config) -> Layout {
    let unit = |&(name, state, line): &(&str, &str, &str)| {
        let command = Command { argv: line.split_whitespace().map(String::from).collect(), ..Command::default() };
        (
            format!("{name}.service"),
            (Unit { load_state: "loaded".into(), active_state: state.into(), ..Unit::default() }, command),
        )
    };
    Discover { config, units: units.iter().map(unit).collect(), previous: None }.run(&host.fs).unwrap()
}

fn with_idle_etcd(host: &Fixture) -> Layout {
    discover(host, &[("kubelet", "active", KUBELET), ("etcd", "inactive", "")], Config::default())
}

#[test]
fn an_installed_etcd_unit_counts_only_where_it_is_the_datastore() {
    let host = worker();
    let layout = with_idle_etcd(&host);
    assert_eq!((layout.role, layout.etcd.mode, layout.node.as_str()), (Role::Worker, EtcdMode::None, "n1"));
    add_manifest(&host, "kube-apiserver", "--etcd-servers=https://db1.example:2379,https://db2.example:2379");
    let etcd = with_idle_etcd(&host).etcd;
    assert_eq!((etcd.mode, etcd.endpoints.len()), (EtcdMode::Remote, 2));
    add_manifest(&host, "kube-apiserver", "--etcd-servers=https://127.0.0.1:2379");
    assert_eq!(with_idle_etcd(&host).etcd.mode, EtcdMode::Unit);
    add_manifest(&host, "etcd", "--listen-metrics-urls=http://127.0.0.1:2381");
    let etcd = with_idle_etcd(&host).etcd;
    assert_eq!((etcd.mode, etcd.endpoints[0].url.as_str()), (EtcdMode::StaticPod, "http://127.0.0.1:2381"));
}

#[test]
fn a_control_plane_whose_manifests_were_moved_aside_is_no_worker() {
    let host = worker();
    host.write("/etc/kubernetes/scheduler.conf", "");
    let layout = with_idle_etcd(&host);
    assert_eq!(layout.role, Role::ControlPlane);
    assert_eq!(layout.apiserver.unwrap().pod.unwrap().problem.unwrap().kind, ErrorKind::Missing);
}

#[test]
fn a_host_is_bare_unjoined_or_only_a_datastore() {
    let bare = Fixture::with(&[]);
    let layout = discover(&bare, &[], Config::default());
    assert_eq!(
        (layout.distribution.as_str(), layout.kubelet.installed, layout.runtime.installed),
        ("none", false, false)
    );
    let layout = discover(&bare, &[("kubelet", "activating", KUBELET), ("crio", "active", "")], Config::default());
    assert_eq!(
        (layout.kubelet.installed, layout.kubelet.joined, layout.runtime.unit.as_str()),
        (true, false, "crio.service")
    );
    let layout =
        discover(&bare, &[("etcd", "active", "etcd --listen-client-urls http://0.0.0.0:4001")], Config::default());
    assert_eq!((layout.role, layout.etcd.endpoints[0].url.as_str()), (Role::Etcd, "http://127.0.0.1:4001"));
}

#[test]
fn flags_beat_drop_ins_which_beat_the_file_and_our_config_beats_all() {
    let host = worker();
    host.write(CONFIG, "healthzPort: 1\nmaxPods: 1\ncgroupDriver: systemd\n");
    host.write("/drop/10.conf", "healthzPort: 2\nmaxPods: 2\n");
    host.write("/drop/20.conf.bak", "maxPods: 9\n");
    let units = [("kubelet", "active", &*format!("{KUBELET} --config-dir=/drop --healthz-port 3"))];
    let kubelet = discover(&host, &units, Config::default()).kubelet;
    assert_eq!(
        (kubelet.settings().number(&MAX_PODS), kubelet.healthz.unwrap().url.as_str()),
        (2, "http://127.0.0.1:3/healthz")
    );
    let mut config = Config::default();
    config.set("kubelet.cgroup-driver", Value::Text("cgroupfs".into()), "test");
    assert_eq!(discover(&host, &units, config).kubelet.settings().text(&CGROUP_DRIVER).as_deref(), Some("cgroupfs"));
}

#[test]
fn the_kubelets_file_reads_the_same_however_it_was_saved() {
    let host = worker();
    for text in [
        "maxPods: 7",
        "\u{feff}# note\r\nmaxPods: 7 # few\r\n",
        "---\nmaxPods: 7\n---\nmaxPods: 8\n",
        "{\n\t\"maxPods\": 7\n}",
        "# note\n--- # first\nmaxPods: 7\n---\n[broken\n",
    ] {
        host.write(CONFIG, text);
        let config = with_idle_etcd(&host).kubelet.on_disk;
        assert_eq!((config.settings.number(&MAX_PODS), config.problem), (7, None), "{text:?}");
    }
    let wide: Vec<u8> = "\u{feff}maxPods: 7\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(host.fs.locate(CONFIG), wide).unwrap();
    assert_eq!(with_idle_etcd(&host).kubelet.settings().number(&MAX_PODS), 7);
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a, ".repeat(90));
    for (text, why) in [
        ("maxPods: [7\n", "not valid YAML"),
        ("logging:\n\tformat: text\n", "a tab indents line 2"),
        ("kind: ClusterConfiguration\n---\nmaxPods: 7\n", "not a KubeletConfiguration"),
        (&aliases, "too large"),
    ] {
        host.write(CONFIG, text);
        let detail = with_idle_etcd(&host).kubelet.on_disk.problem.unwrap().detail;
        assert!(detail.starts_with(CONFIG) && detail.contains(why), "{detail}");
    }
}
