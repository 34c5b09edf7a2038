//! Discovery on the hosts of `tests/layouts`, which were written from each distribution's source.

use std::collections::BTreeMap;
use std::path::Path;

use super::*;
use crate::config::{Config, Value};
use crate::facts::kubelet::{CGROUP_DRIVER, FAIL_SWAP_ON, RESOLV_CONF};
use crate::facts::layout::{EtcdMode, Identity, Trust};
use crate::facts::unit::{Command, Unit};
use crate::host::Job;
use crate::host::fixture::Fixture;

struct Tree {
    host: Fixture,
    units: BTreeMap<String, (Unit, Command)>,
    config: Config,
}

impl Tree {
    fn of(name: &str) -> Tree {
        let mut tree = Tree { host: Fixture::with(&[]), units: BTreeMap::new(), config: Config::default() };
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/layouts/{name}.txt"));
        tree.add(&std::fs::read_to_string(file).unwrap());
        tree
    }

    fn add(&mut self, text: &str) {
        for section in format!("\n{text}").split("\n-- ").skip(1) {
            let (head, body) = section.split_once('\n').unwrap_or((section, ""));
            match head.trim_end_matches(" --").split(' ').collect::<Vec<_>>()[..] {
                ["file", path] => self.host.write(path, body),
                ["link", path, target] => {
                    let path = self.host.fs.locate(path);
                    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                    std::os::unix::fs::symlink(target, path).unwrap();
                }
                ["process", pid, ref parent @ ..] => {
                    self.host
                        .write(&format!("/proc/{pid}/status"), &format!("PPid:\t{}\n", parent.first().unwrap_or(&"1")));
                    let name = crate::base::text::file_name(body.split_whitespace().next().unwrap());
                    self.host.write(&format!("/proc/{pid}/comm"), &name[..name.len().min(15)]);
                    self.host.write(&format!("/proc/{pid}/cmdline"), &body.replace('\n', "\0"));
                }
                ["unit", name, active, file, ref pid @ ..] => self.add_unit(name, [active, file], pid.first(), body),
                ref other => panic!("{other:?}"),
            }
        }
    }

    fn add_unit(&mut self, name: &str, [active, file]: [&str; 2], pid: Option<&&str>, body: &str) {
        let values = |key| body.lines().filter_map(|line| line.strip_prefix(key)).map(String::from).collect();
        let command = Command {
            argv: shlex::split(body.lines().next().unwrap_or_default()).unwrap(),
            environment: values("Environment="),
            environment_files: values("EnvironmentFile="),
        };
        let unit = Unit {
            load_state: "loaded".into(),
            active_state: active.into(),
            file_state: file.into(),
            main_pid: pid.map_or(0, |pid| pid.parse().unwrap()),
            ..Unit::default()
        };
        self.host.write(&format!("/etc/systemd/system/{name}"), "");
        self.units.insert(name.to_owned(), (unit, command));
    }

    fn stop_all(&mut self) {
        std::fs::remove_dir_all(self.host.fs.locate("/proc")).unwrap();
        self.units.values_mut().for_each(|(unit, _)| (unit.active_state, unit.main_pid) = ("inactive".into(), 0));
    }

    fn discover_after(&self, previous: Option<Layout>) -> Layout {
        let asked = known_units(&self.host.fs, &self.config);
        let units = self.units.clone().into_iter().filter(|(name, _)| asked.contains(name)).collect();
        Discover { config: self.config.clone(), units, previous }.run(&self.host.fs).unwrap()
    }

    fn discover(&self) -> Layout {
        self.discover_after(None)
    }
}

/// The distribution and role, then what would be probed: the kubelet, the runtime, etcd, the API server and other units.
fn outline(layout: &Layout) -> String {
    let (kubelet, runtime, etcd) = (&layout.kubelet, &layout.runtime, &layout.etcd);
    let for_pods = [kubelet.unit.as_str(), &kubelet.root_directory, &runtime.unit, &runtime.socket].join(" ");
    let etcd_unit = if etcd.mode == EtcdMode::Unit { etcd.unit.as_str() } else { "" };
    let parts = [
        format!("{} {}", layout.distribution, layout.role.name()),
        if layout.role.runs_pods() { for_pods } else { String::new() },
        etcd.endpoints.first().map(|first| format!("{:?} {etcd_unit} {}", etcd.mode, first.url)).unwrap_or_default(),
        layout
            .apiserver
            .iter()
            .map(|it| format!("{} {}", it.unit.as_deref().unwrap_or("pod"), it.endpoint.url))
            .collect(),
        layout.services.iter().map(|service| service.unit.as_str()).collect::<Vec<_>>().join(" "),
    ];
    parts.join(" | ").replace(".service", "").split_whitespace().collect::<Vec<_>>().join(" ")
}

const HOSTS: &str = include_str!("../../tests/layouts/expected");

fn hosts() -> impl Iterator<Item = (&'static str, &'static str)> {
    HOSTS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(": "))
}

#[test]
fn each_distribution_is_known_in_each_role_even_when_it_is_stopped() {
    for (name, expected) in hosts() {
        let mut tree = Tree::of(name);
        assert_eq!(outline(&tree.discover()), expected, "{name}");
        if !name.ends_with("unjoined") {
            tree.stop_all();
            assert_eq!(outline(&tree.discover()), expected, "{name}, stopped");
        }
    }
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layouts");
    assert_eq!(hosts().count() + 1, std::fs::read_dir(directory).unwrap().count());
}

#[test]
fn a_healthy_kubelet_is_found_running_with_its_settings_and_without_drift() {
    for (name, _) in hosts().filter(|(name, _)| !name.ends_with("unjoined")) {
        let layout = Tree::of(name).discover();
        assert!(layout.rivals.is_empty() && layout.unparsed.is_empty(), "{name}: {:?}", layout.unparsed);
        let Some(api) = &layout.api else { continue };
        let (kubelet, running) = (&layout.kubelet, layout.kubelet.running.as_ref().expect(name));
        assert!(api.is_ok() && kubelet.joined && layout.node == "n1", "{name}: {api:?}");
        assert_eq!((&kubelet.on_disk.problem, &kubelet.on_disk.digests), (&None, &running.config.digests), "{name}");
        assert_eq!(
            kubelet.settings().switch(&FAIL_SWAP_ON),
            Some(["kube", "aks", "eks", "gke", "openshift"].iter().any(|start| name.starts_with(start))),
            "{name}"
        );
        assert!(matches!(kubelet.server.as_ref().unwrap().trust, Trust::Files(_)), "{name}");
    }
}

#[test]
fn an_api_server_that_refuses_strangers_is_never_asked_as_an_administrator() {
    for (name, kubeconfig) in [
        ("k0s-controller", "/var/lib/k0s/pki/scheduler.conf"),
        ("k3s-controller", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"),
        ("k8s-snap-etcd", "/etc/kubernetes/kubelet.conf"),
    ] {
        let identity = Tree::of(name).discover().apiserver.unwrap().fallback_identity;
        assert_eq!(identity, Some(Identity::Kubeconfig(kubeconfig.into())));
    }
}

#[test]
fn each_distributions_own_rules_are_followed() {
    let mut snap = Tree::of("k8s-snap-etcd");
    snap.add("-- file /etc/resolv.conf --\nnameserver 127.0.0.53\n-- file /run/systemd/resolve/resolv.conf --\nnameserver 192.0.2.1");
    assert_eq!(
        snap.discover().kubelet.settings().text(&RESOLV_CONF).as_deref(),
        Some("/run/systemd/resolve/resolv.conf")
    );

    let mut k0s = Tree::of("k0s-controller");
    k0s.add("-- unit k0scontroller.service active enabled 800 --\nk0s controller --disable-components=helm,kube-scheduler --disable-components=autopilot");
    assert!(matches!(k0s.discover(), Layout { scheduler: None, controller_manager: Some(_), .. }));

    let mut k3s = Tree::of("k3s-server-sqlite");
    k3s.add("-- file /etc/rancher/k3s/config.yaml --\nwith-node-id: true\nservice-cidr: 2001:db8::/112,10.43.0.0/16\n-- file /etc/rancher/node/id --\n5c1e");
    let layout = k3s.discover();
    assert_eq!([layout.node, layout.apiserver.unwrap().endpoint.url], ["n1-5c1e", "https://[::1]:6444"]);

    let mut charmed = Tree::of("charmed-worker");
    charmed.add("-- unit snap.etcd.etcd.service failed enabled --\nsnap run etcd");
    assert_eq!(charmed.discover().etcd.mode, EtcdMode::Unit);
}

#[test]
fn k3s_options_add_up_from_files_and_flags_under_any_unit_name() {
    let mut tree = Tree::of("k3s-agent");
    assert_eq!(tree.discover().kubelet.healthz.unwrap().url, "http://127.0.0.1:10348/healthz");
    tree.units.clear();
    tree.add(
        "-- unit k3s-edge.service active enabled 800 --\n/usr/local/bin/k3s agent -d /other --kubelet-arg=port=1 --kubelet-arg --cgroup-driver=cgroupfs\n\
         -- unit k3s-backup.service active enabled 900 --\n/usr/local/bin/k3s etcd-snapshot save\n\
         -- file /etc/rancher/k3s/config.yaml.d/10.YML --\nkubelet-arg+: healthz-port=2\r\nnode-name: Edge",
    );
    let Layout { kubelet, node, .. } = tree.discover();
    assert_eq!([kubelet.unit.as_str(), &kubelet.root_directory, &node], ["k3s-edge.service", "/srv/kubelet", "edge"]);
    assert_eq!(kubelet.manifest_directory.as_deref(), Some("/other/agent/pod-manifests"));
    assert_eq!(kubelet.settings().text(&CGROUP_DRIVER).as_deref(), Some("cgroupfs"));
    assert_eq!(
        [kubelet.healthz.unwrap().url, kubelet.server.unwrap().url],
        ["http://127.0.0.1:2/healthz", "https://127.0.0.1:1"]
    );
    assert!(kubelet.joined, "a start that fails before there are credentials is the unit's fault");
}

#[test]
fn of_two_installations_the_joined_one_is_checked_until_the_config_says_otherwise() {
    let mut tree = Tree::of("k3s-agent");
    tree.add("-- unit kubelet.service inactive disabled --\n/usr/bin/kubelet");
    assert!(tree.discover().rivals.is_empty());
    tree.add("-- unit kubelet.service active enabled 5 --\n/usr/bin/kubelet");
    let first = tree.discover();
    assert_eq!(
        (first.distribution.as_str(), &first.rivals[..]),
        ("k3s", &[("kubeadm".into(), "kubelet.service".into())][..])
    );
    tree.add("-- file /etc/kubernetes/kubelet.conf --\n-- unit k3s-agent.service failed enabled --\n/usr/local/bin/k3s agent");
    assert_eq!(tree.discover_after(Some(first)).distribution, "k3s", "its failure must not turn us to the other");
    tree.config.set("node.distribution", Value::Text("kubeadm".into()), "test");
    let chosen = tree.discover();
    assert_eq!((chosen.kubelet.unit.as_str(), chosen.rivals.len()), ("kubelet.service", 0));
}

#[test]
fn an_unknown_installation_says_so_and_can_be_described() {
    let mut tree = Tree { host: Fixture::with(&[]), units: BTreeMap::new(), config: Config::default() };
    tree.add(
        "-- unit kubelet.service active enabled --\n/opt/kubelet --kubeconfig=/opt/kubeconfig\n\
         -- unit api.service active enabled --\n/opt/kube-apiserver --secure-port 8443 --etcd-servers=http://127.0.0.1:4001",
    );
    let layout = tree.discover();
    assert_eq!(layout.distribution, "unknown");
    for (key, value) in [("node.distribution", "custom"), ("control-plane.apiserver-unit", "api.service")] {
        tree.config.set(key, Value::Text(value.into()), "test");
    }
    let described = outline(&tree.discover());
    assert!(described.starts_with("custom control-plane"), "{described}");
    assert!(described.ends_with("| Unit etcd http://127.0.0.1:4001 | api https://127.0.0.1:8443 |"), "{described}");
}

#[test]
fn a_config_that_cannot_be_parsed_is_named_and_an_empty_one_is_not() {
    let yaml = ("a: 1\nb:\n\tc: s3cret\n", "not valid YAML: a tab indents line 3");
    let toml = ("version = 2\r\npassword = s3cret\r\n", "not valid TOML at line 2");
    for (name, file, (text, why)) in [
        ("k3s-agent", "/etc/rancher/k3s/config.yaml", yaml),
        ("rke2-server", "/etc/rancher/rke2/config.yaml.d/9.yaml", ("- a\n", "holds no YAML mapping")),
        ("k0s-controller", "/etc/k0s/k0s.yaml", yaml),
        ("k0s-worker", "/etc/k0s/containerd.toml", toml),
        ("kubeadm-crio-worker", "/etc/crio/crio.conf.d/9.conf", toml),
    ] {
        let tree = Tree::of(name);
        tree.host.write("/etc/k0s/containerd.toml.d/README", "not imported");
        let unparsed = |text| {
            tree.host.write(file, text);
            tree.discover().unparsed.into_values().map(|error| error.detail).collect::<Vec<_>>()
        };
        assert_eq!(unparsed(text), [format!("{file}: {why}")]);
        assert_eq!([unparsed(""), unparsed("\u{feff}# nothing yet\r\n")].concat(), [""; 0], "{name}");
    }
}

#[test]
fn each_runtimes_config_is_read_by_its_own_rules() {
    let docker = Tree::of("kubeadm-docker-worker").discover().runtime;
    assert_eq!(
        (docker.data_directory.as_str(), docker.sandbox_image.as_deref()),
        ("/srv/docker", Some("registry.k8s.io/pause:3.10"))
    );

    let mut crio = Tree::of("kubeadm-crio-worker");
    crio.add("-- file /etc/crio/conf.d/a.toml --\nroot = '/only/containerd/would/read/this'");
    assert_eq!(crio.discover().runtime.data_directory, "/var/lib/containers/storage");

    crio.config.set("runtime.socket", Value::Text("/run/other.sock".into()), "test");
    let other = crio.discover();
    assert_eq!([other.runtime.name, other.runtime.unit], ["other", "other.service"]);
    assert!(other.data_dirs.iter().all(|data_dir| data_dir.kind != DirKind::Images));
    crio.add("-- file /etc/containerd/config.toml --\n[grpc]\naddress = '/run/other.sock'");
    assert_eq!(crio.discover().runtime.name, "containerd");
}

#[test]
fn a_distributions_config_that_breaks_changes_nothing_until_it_restarts() {
    let mut tree = Tree::of("k3s-agent");
    let before = tree.discover();
    tree.add("-- file /etc/rancher/k3s/config.yaml --\na: [");
    let after = tree.discover_after(Some(before.clone()));
    assert_eq!((&after.kubelet, after.unparsed.len()), (&before.kubelet, 1));
    tree.stop_all();
    assert_ne!(tree.discover_after(Some(after)).kubelet.healthz, before.kubelet.healthz);
}

#[test]
fn a_stored_certificate_comes_before_the_plugin_and_before_the_seed() {
    let identity = |tree: &Tree| tree.discover().api.unwrap().unwrap().identity.unwrap();
    let files = |certificate: &str, key: &str| Identity::Files {
        certificate: format!("/var/lib/kubelet/pki/{certificate}"),
        key: format!("/var/lib/kubelet/pki/{key}"),
    };
    assert_eq!(identity(&Tree::of("eks-worker")), Identity::Plugin("/var/lib/kubelet/kubeconfig".into()));
    assert_eq!(identity(&Tree::of("gke-worker")), files("kubelet-client.crt", "kubelet-client.key"));
    let mut rotating = Tree::of("aks-worker");
    assert_eq!(identity(&rotating), Identity::Kubeconfig("/var/lib/kubelet/kubeconfig".into()));
    rotating.add("-- file /var/lib/kubelet/kubeconfig --\nclusters: [{cluster: {server: 'https://a'}}]\nusers: [{user: {client-certificate-data: b2xk}}]");
    assert_eq!(identity(&rotating), files("kubelet-client-current.pem", "kubelet-client-current.pem"));
}

#[test]
fn openshifts_pods_are_found_under_their_own_names() {
    let layout = Tree::of("openshift-control-plane").discover();
    let scheduler = layout.scheduler.unwrap().pod.unwrap();
    assert_eq!((scheduler.name.as_str(), scheduler.problem), ("openshift-kube-scheduler-n1", None));
    assert_eq!(layout.apiserver.unwrap().endpoint.trust, Trust::LocalOnly);
}

#[test]
fn an_etcd_that_only_came_with_a_package_is_no_workers_datastore() {
    let mut tree = Tree::of("kubespray-etcd-worker");
    tree.add("-- file /etc/etcd.env --\n");
    assert_eq!(tree.discover().etcd.mode, EtcdMode::None);
}

#[test]
fn what_wrappers_and_other_units_add_is_seen() {
    let mut microk8s = Tree::of("microk8s-ha");
    let pid = microk8s.discover().kubelet.running.unwrap().pid;
    microk8s.add(&format!("-- process {pid} --\n/bin/bash\nrun-kubelite-with-args"));
    assert_eq!(microk8s.discover().kubelet.running, None);

    let mut charmed = Tree::of("charmed-worker");
    charmed.add("-- unit flannel.service failed enabled --\nflanneld");
    assert!(outline(&charmed.discover()).ends_with(" flannel"));
    let mut docker = Tree::of("kubeadm-docker-worker");
    docker.add("-- unit docker.service failed enabled --\ndockerd");
    assert!(outline(&docker.discover()).ends_with("| docker") && docker.discover().runtime.cni.skips_unusable);

    let mut k3s = Tree::of("k3s-server-sqlite");
    k3s.add("-- file /etc/rancher/k3s/config.yaml --\ndocker: true\n-- file /var/lib/rancher/k3s/agent/etc/cni/net.d/10-flannel.conflist --\n\
        -- file /var/lib/rancher/k3s/agent/etc/kubelet.conf.d/99.conf --\ncontainerRuntimeEndpoint: unix:///run/k3s/cri-dockerd/cri-dockerd.sock");
    assert_eq!(k3s.discover().runtime.cni.directory, "/var/lib/rancher/k3s/agent/etc/cni/net.d");
}

#[test]
fn a_runtimes_version_and_flags_decide_which_settings_count() {
    let image = |version: u8| {
        let mut tree = Tree::of("kind-worker");
        tree.add(&format!("-- file /etc/containerd/config.toml --\nversion = {version}\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'old'"));
        tree.discover().runtime.sandbox_image
    };
    assert_eq!([image(2), image(3)], [Some("old".into()), None]);
    let mut crio = Tree::of("kubeadm-crio-worker");
    crio.add("-- unit crio.service active enabled 800 --\ncrio --config-dir /own --cni-config-dir /nets\n-- file /own/1 --\n[crio.network]\ncni_default_network = 'b'");
    let cni = crio.discover().runtime.cni;
    assert_eq!((cni.directory.as_str(), cni.network.as_deref()), ("/nets", Some("b")));
}

#[test]
fn cri_os_drop_ins_tell_only_its_next_start() {
    let with = |drop_in: &str| {
        let mut tree = Tree::of("kubeadm-crio-worker");
        tree.add(&format!(
            "-- file /etc/crio/crio.conf.d/9.conf --\n[crio.runtime]\ndefault_runtime = 'nvidia'\n{drop_in}"
        ));
        let runtime = tree.discover().runtime;
        assert_eq!(runtime.settings_place.unwrap(), "/etc/crio/crio.conf.d/9.conf");
        runtime.next_start.map(|next| (next.missing_handler, next.missing_program.unwrap())).unwrap()
    };
    assert_eq!(with(""), (Some("nvidia".into()), "nvidia".into()));
    assert_eq!(with("runtimes.nvidia.runtime_path = '/gone'"), (None, "/gone".into()));
}

#[test]
fn a_file_that_is_no_pod_is_stray_unless_a_flag_names_it() {
    let mut tree = Tree::of("openshift-worker");
    for (name, text) in [
        ("a.yaml", "# all gone"),
        ("b.yaml", "kind: Policy"),
        ("c.yaml", "kind: pod\nspec: {containers: []}"),
        ("named.yaml", "kind: Policy"),
        (
            "p.yaml",
            "{kind: Pod, metadata: {name: p}, spec: {containers: [{args: [--policy=/etc/kubernetes/manifests/named.yaml]}]}}",
        ),
    ] {
        tree.add(&format!("-- file /etc/kubernetes/manifests/{name} --\n{text}"));
    }
    assert_eq!(tree.discover().manifests.iter().map(|it| it.is_stray).collect::<Vec<_>>(), [true, true, false, false]);
}

#[test]
fn only_the_units_own_child_is_its_kubelet_whatever_the_pids() {
    for name in ["rke2-agent", "k0s-worker"] {
        let (mut tree, real) = (Tree::of(name), Tree::of(name).discover());
        tree.add("-- process 2 --\nkubelet\n--kubeconfig=/tmp/k\n--container-runtime-endpoint=unix:///tmp/s");
        assert_eq!(
            (outline(&tree.discover()), tree.discover().kubelet.kubeconfig),
            (outline(&real), real.kubelet.kubeconfig.clone())
        );

        // One that a killed supervisor has left is still in the unit's cgroup.
        let pid = real.kubelet.running.unwrap().pid;
        tree.host.write(&format!("/proc/{pid}/status"), "PPid:\t1\n");
        assert_eq!(tree.discover().kubelet.running, None);
        tree.host.write(&format!("/proc/{pid}/cgroup"), &format!("0::/system.slice/{}\n", real.kubelet.unit));
        assert_eq!(tree.discover().kubelet.running.unwrap().pid, pid);
    }
}
