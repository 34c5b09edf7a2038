//! k3s, which runs everything in one process, and RKE2, which starts the same parts as children and static pods.

use super::Distribution;
use super::rancher_options::Options;
use crate::base::Subject;
use crate::base::text::file_name;
use crate::discover::command::Flags;
use crate::discover::control_plane::COMPONENTS;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, Launch, OwnRuntime, Plan, RunsAs};
use crate::facts::layout::{Installation, Role};
use crate::host::HostFs;

pub const K3S: Distribution = Distribution {
    name: "k3s",
    // Its installer takes a name for the unit.
    leads: &["k3s.service", "k3s-*.service"],
    units: &[("k3s.service", Subject::Bundle), ("k3s-*.service", Subject::Bundle)],
    plan: |discovery, leads| {
        let runs_k3s = |unit: &&str| match &discovery.command(unit).argv[..] {
            [program, rest @ ..] => {
                file_name(program) == "k3s" && rest.iter().any(|word| word == "server" || word == "agent")
            }
            // A masked unit has no command.
            [] => matches!(*unit, "k3s.service" | "k3s-agent.service"),
        };
        let unit = if leads.is_empty() { "k3s.service" } else { leads.iter().copied().find(runs_k3s)? };
        Some(Host::new(discovery, "k3s", unit).plan())
    },
};

pub const RKE2: Distribution = Distribution {
    name: "rke2",
    leads: &["rke2-server.service", "rke2-agent.service"],
    units: &[("rke2-server.service", Subject::Bundle), ("rke2-agent.service", Subject::Bundle)],
    plan: |discovery, leads| {
        let idle = Host::new(discovery, "rke2", "rke2-server.service");
        let unit = match leads.first().filter(|unit| discovery.unit_in_use(unit)) {
            Some(unit) => unit,
            None if discovery.fs.exists(&idle.path("server/tls")) => idle.unit,
            None => "rke2-agent.service",
        };
        Some(Host::new(discovery, "rke2", unit).plan())
    },
};

struct Host<'a> {
    fs: &'a HostFs,
    program: &'static str,
    unit: &'a str,
    is_server: bool,
    host_name: Option<String>,
    options: Options,
}

impl<'a> Host<'a> {
    fn new(discovery: &Discovery<'a>, program: &'static str, unit: &'a str) -> Host<'a> {
        let command = discovery.command(unit);
        let subcommand = command.argv.iter().find(|word| *word == "server" || *word == "agent");
        let is_server = subcommand.map_or(!unit.contains("agent"), |word| word == "server");
        Host {
            fs: discovery.fs,
            program,
            unit,
            is_server,
            host_name: discovery.host_name(),
            options: Options::read(discovery, program, &command),
        }
    }

    fn is_k3s(&self) -> bool {
        self.program == K3S.name
    }

    fn path(&self, below: &str) -> String {
        let usual = format!("/var/lib/rancher/{}", self.program);
        crate::base::text::join(self.options.text("data-dir").unwrap_or(&usual), below)
    }

    fn has(&self, part: &str) -> bool {
        self.is_server && !self.options.is_on(&format!("disable-{part}"))
    }

    fn plan(&self) -> Plan {
        let role = match (self.has("apiserver"), !self.is_server || self.has("agent")) {
            (true, true) => Role::ControlPlane,
            (true, false) => Role::Controller,
            (false, true) => Role::Worker,
            (false, false) => Role::Etcd,
        };
        let runs_as = if self.is_k3s() { RunsAs::Embedded } else { RunsAs::Child };
        Plan {
            role: Some((role, format!("the options of {}", self.unit))),
            kubelet: Launch {
                flag_file: Some(self.options.file.clone()),
                ..Launch::new(runs_as, self.unit, self.kubelet_flags())
            },
            kubeconfig: self.path("agent/kubelet.kubeconfig"),
            kubelet_log: (!self.is_k3s()).then(|| self.path("agent/logs/kubelet.log")),
            generates_config: true,
            joins_by_starting: true,
            kubelet_awaits_api: true,
            runtime: Some(self.runtime()),
            control_plane: COMPONENTS.map(|name| self.component(name)),
            datastore: self.datastore(),
            ca: self.path("server/tls/server-ca.crt"),
            installation: Installation {
                config_file: Some(self.options.file.clone()),
                data_directory: self.options.text("data-dir").map(String::from),
                is_stopped: false,
            },
            ..Plan::default()
        }
    }

    fn socket(&self) -> &'static str {
        if self.options.is_on("docker") {
            "/run/k3s/cri-dockerd/cri-dockerd.sock"
        } else {
            "/run/k3s/containerd/containerd.sock"
        }
    }

    fn kubelet_flags(&self) -> Flags {
        let mut flags = Flags::of([("kubeconfig", self.path("agent/kubelet.kubeconfig"))]);
        let directory = self.path("agent/etc/kubelet.conf.d");
        let is_generated = self.fs.exists(&format!("{directory}/00-{}-defaults.conf", self.program));
        flags.0.extend(
            if is_generated { Flags::of([("config-dir", directory.clone())]) } else { self.built_in_kubelet_flags() }.0,
        );
        for (option, flag) in [
            ("node-name", "hostname-override"),
            ("container-runtime-endpoint", "container-runtime-endpoint"),
            ("resolv-conf", "resolv-conf"),
        ] {
            flags.0.extend(self.options.text(option).map(|value| (flag.to_owned(), value.to_owned())));
        }
        if let (true, Ok(id)) = (self.options.is_on("with-node-id"), self.fs.text("/etc/rancher/node/id")) {
            let name = flags.owned("hostname-override").or(self.host_name.clone()).unwrap_or_default();
            flags.set("hostname-override", format!("{name}-{}", id.trim()));
        }
        let mut flags = self.options.flags("kubelet-arg", flags);
        if is_generated {
            // It has copied the operator's files into its own directory.
            flags.0.remove("config");
            flags.set("config-dir", directory);
        }
        flags
    }

    /// What it passes where it writes no file: before 1.32, and before its first start.
    fn built_in_kubelet_flags(&self) -> Flags {
        let runtime_config = self.fs.text(&self.runtime().config_file).unwrap_or_default();
        let is_cgroupfs = runtime_config.contains("SystemdCgroup = false");
        let resolvers = [self.path("agent/etc/resolv.conf"), "/run/systemd/resolve/resolv.conf".to_owned()];
        Flags::of([
            ("fail-swap-on", "false".to_owned()),
            ("eviction-hard", "imagefs.available<5%,nodefs.available<5%".to_owned()),
            ("pod-manifest-path", self.path("agent/pod-manifests")),
            ("tls-cert-file", self.path("agent/serving-kubelet.crt")),
            ("container-runtime-endpoint", self.socket().to_owned()),
            ("cgroup-driver", if is_cgroupfs { "cgroupfs" } else { "systemd" }.to_owned()),
            (
                "resolv-conf",
                resolvers.into_iter().find(|file| self.fs.exists(file)).unwrap_or("/etc/resolv.conf".into()),
            ),
        ])
    }

    fn runtime(&self) -> OwnRuntime {
        let config_file = self.path("agent/etc/containerd/config.toml");
        let is_third_version = self.fs.text(&config_file).is_ok_and(|text| text.contains("version = 3"));
        let template = if is_third_version { "config-v3.toml.tmpl" } else { "config.toml.tmpl" };
        OwnRuntime {
            unit: self.unit.to_owned(),
            socket: self.socket().to_owned(),
            data_directory: if self.options.is_on("docker") {
                "/var/lib/docker".into()
            } else {
                self.path("agent/containerd")
            },
            program_directory: self.path(if self.is_k3s() { "data/current/bin" } else { "bin" }),
            cni_directories: Some(self.path("agent/etc/cni/net.d"))
                .filter(|directory| self.options.is_on("docker") && self.fs.exists(directory))
                .map(|directory| (directory, ["data/cni", "data/current/bin"].map(|below| self.path(below)).into())),
            settings_place: Some(self.path(&format!("agent/etc/containerd/{template}"))),
            config_file,
        }
    }

    fn component(&self, name: &str) -> Option<Launch> {
        if !self.has(name.trim_start_matches("kube-")) {
            return None;
        }
        if !self.is_k3s() {
            return Some(Launch::static_pod());
        }
        let mut flags = Flags::default();
        if name == COMPONENTS[0] {
            // The port that clients know is a supervisor's, and the API server has the next.
            let public =
                self.options.text("https-listen-port").and_then(|port| port.parse::<u16>().ok()).unwrap_or(6443);
            flags = Flags::of([
                ("secure-port", public.saturating_add(1).to_string()),
                ("tls-cert-file", self.path("server/tls/serving-kube-apiserver.crt")),
                ("client-ca-file", self.path("server/tls/client-ca.crt")),
                ("kubelet-client-certificate", self.path("server/tls/client-kube-apiserver.crt")),
                ("kubelet-client-key", self.path("server/tls/client-kube-apiserver.key")),
            ]);
        }
        // It listens on the loopback address of the family that its services have first.
        let services = self.options.first("service-cidr").or(self.options.first("node-ip"));
        if services.is_some_and(|first| first.contains(':')) {
            flags.set("bind-address", "::1");
        }
        Some(Launch::new(RunsAs::Embedded, self.unit, self.options.flags(&format!("{name}-arg"), flags)))
    }

    fn datastore(&self) -> Datastore {
        let (log, options) = (self.path("server/db/etcd/member/wal"), &self.options);
        let flags = Flags::of([("config-file", self.path("server/db/etcd/config"))]);
        let launch = if self.is_k3s() { Launch::new(RunsAs::Embedded, self.unit, flags) } else { Launch::static_pod() };
        let is_asked_for = !self.is_k3s() || options.is_on("cluster-init") || options.text("server").is_some();
        match () {
            () if !self.has("etcd") => Datastore::Opaque,
            () if self.fs.exists(&log) => Datastore::Member(launch, log),
            () if is_asked_for && options.text("datastore-endpoint").is_none() => {
                Datastore::Member(launch, format!("the options of {}", self.unit))
            }
            () => Datastore::Opaque,
        }
    }
}
