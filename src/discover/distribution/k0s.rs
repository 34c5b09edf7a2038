//! k0s, whose one unit starts each component as a child.

use super::Distribution;
use crate::base::Subject;
use crate::base::text::join;
use crate::discover::command::Flags;
use crate::discover::control_plane::COMPONENTS;
use crate::discover::discovery::Discovery;
use crate::discover::plan::{Datastore, Launch, OwnRuntime, Plan, RunsAs};
use crate::facts::layout::Role;
use crate::host::HostFs;

const CONTROLLER: &str = "k0scontroller.service";
const WORKER: &str = "k0sworker.service";
const SOCKET: &str = "/run/k0s/containerd.sock";

pub const K0S: Distribution = Distribution {
    name: "k0s",
    leads: &[CONTROLLER, WORKER],
    // What stops a controller's kubelet must not hold its etcd.
    units: &[(CONTROLLER, Subject::Datastore), (WORKER, Subject::Bundle)],
    plan: |discovery, leads| Some(plan(discovery, leads.first().unwrap_or(&WORKER))),
};

/// The flags here stand in for those of a child that does not run.
fn plan(discovery: &Discovery<'_>, unit: &str) -> Plan {
    let words =
        discovery.command(unit).argv.into_iter().map(|word| if word == "-c" { "--config".into() } else { word });
    let words: Vec<String> = words.collect();
    let options = Flags::parse(&words);
    let is_off = |name: &str| {
        Flags::pairs(&words)
            .iter()
            .any(|(flag, names)| flag == "disable-components" && names.split(',').any(|it| it == name))
    };
    let data = options.get("data-dir").unwrap_or("/var/lib/k0s");
    let path = |below: &str| join(data, below);
    let role = match unit {
        CONTROLLER if options.is_on("single") || options.is_on("enable-worker") => Role::ControlPlane,
        CONTROLLER => Role::Controller,
        _ => Role::Worker,
    };
    let spec = &discovery.optional(options.get("config").unwrap_or("/etc/k0s/k0s.yaml"), HostFs::yaml_or_null)["spec"];
    let child = |flags: Flags| Launch::new(RunsAs::Child, unit, flags);
    let apiserver = Flags::of([
        ("secure-port", spec["api"]["port"].as_u64().unwrap_or(6443).to_string()),
        ("tls-cert-file", path("pki/server.crt")),
        ("etcd-cafile", path("pki/etcd/ca.crt")),
        ("etcd-certfile", path("pki/apiserver-etcd-client.crt")),
        ("etcd-keyfile", path("pki/apiserver-etcd-client.key")),
    ]);
    let scheduler = Flags::of([("kubeconfig", path("pki/scheduler.conf"))]);
    let etcd =
        child(Flags::of([("listen-client-urls", "https://127.0.0.1:2379".to_owned()), ("data-dir", path("etcd"))]));
    let storage = spec["storage"]["type"].as_str().unwrap_or(if options.is_on("single") { "kine" } else { "etcd" });
    Plan {
        role: Some((role, format!("the command of {unit}"))),
        kubelet: child(kubelet_flags(discovery.fs, &options, data)),
        kubeconfig: path("kubelet.conf"),
        generates_config: true,
        joins_by_starting: true,
        kubelet_awaits_api: role != Role::Worker,
        runtime: Some(OwnRuntime {
            unit: unit.to_owned(),
            socket: SOCKET.into(),
            config_file: "/etc/k0s/containerd.toml".into(),
            data_directory: path("containerd"),
            program_directory: path("bin"),
            cni_directories: None,
            settings_place: Some("/etc/k0s/containerd.d".into()),
        }),
        control_plane: {
            let flags = [apiserver, Flags::default(), scheduler];
            std::array::from_fn(|index| (!is_off(COMPONENTS[index])).then(|| child(flags[index].clone())))
        },
        datastore: match storage {
            "etcd" if spec["storage"]["etcd"]["externalCluster"].is_object() => Datastore::IfUsed(etcd),
            "etcd" if unit == CONTROLLER => Datastore::Member(etcd, "k0s's storage type".into()),
            _ => Datastore::Opaque,
        },
        ca: path("pki/ca.crt"),

        ..Plan::default()
    }
}

fn kubelet_flags(fs: &HostFs, options: &Flags, data: &str) -> Flags {
    let root = options.owned("kubelet-root-dir").unwrap_or(join(data, "kubelet"));
    // The value is `remote:unix:///PATH`.
    let external = options.get("cri-socket").and_then(|socket| socket.split_once(':')).map(|(_, socket)| socket);
    let mut flags = Flags::of([
        ("kubeconfig", join(data, "kubelet.conf")),
        ("cert-dir", join(&root, "pki")),
        ("root-dir", root),
        ("container-runtime-endpoint", external.unwrap_or(SOCKET).to_owned()),
    ]);
    match ["/run/k0s/kubelet/config.yaml".to_owned(), join(data, "kubelet-config.yaml")]
        .into_iter()
        .find(|file| fs.exists(file))
    {
        Some(file) => flags.set("config", file),
        None => {
            flags.set("fail-swap-on", "false");
            let resolved = "/run/systemd/resolve/resolv.conf";
            flags.0.extend(fs.exists(resolved).then(|| ("resolv-conf".to_owned(), resolved.to_owned())));
        }
    }
    let extra = shlex::split(options.get("kubelet-extra-args").unwrap_or_default()).unwrap_or_default();
    flags.0.extend(Flags::parse(&extra).0);
    flags
}
