//! The settings that a round of facts shows, without ids, times and amounts that change by themselves.

use std::collections::BTreeMap;

use crate::facts::Facts;
use crate::facts::cgroup::Cgroups;
use crate::facts::host::{KernelLimit, Resources};
use crate::facts::kubelet::{CLUSTER_DNS, CLUSTER_DOMAIN, DEBUGGING_HANDLERS, FIELDS, SERIAL_PULLS};
use crate::facts::layout::Layout;
use crate::facts::network::Network;
use crate::facts::runtime::{Program, Runtime};

/// Values by name.
pub type Group = BTreeMap<String, String>;

/// Stands for a value that is known only by its hash, since it may be a secret.
pub const HASHED: &str = "hash:";

/// A group is `None` where its probe saw nothing, which says nothing about its settings.
pub fn settings(facts: &Facts) -> Vec<(&'static str, Option<Group>)> {
    let units = facts.systemd.known().map(|systemd| {
        let existing = systemd.units.iter().filter(|(_, unit)| unit.exists());
        existing.map(|(name, unit)| (name.clone(), unit.file_state.clone())).collect()
    });
    let mounts = facts.storage.known().map(|all| {
        let usages = all.iter().filter_map(|it| Some((it.data_dir.path.clone(), it.usage.as_ref().ok()?)));
        usages
            .map(|(path, it)| {
                (path, format!("{} on {}", if it.read_only { "read-only" } else { "writable" }, it.mount_point))
            })
            .collect()
    });
    let limit = |it: &KernelLimit| (it.key.clone(), it.limit.to_string());
    vec![
        ("config", facts.layout.known().map(config)),
        ("kubelet", facts.layout.known().map(kubelet)),
        ("runtime", facts.runtime.known().map(runtime)),
        ("cgroups", facts.cgroups.known().map(cgroups)),
        ("network", facts.network.known().map(network)),
        ("host", facts.resources.known().map(host)),
        ("kernel", facts.kernel_limits.known().map(|all| all.iter().map(limit).collect())),
        ("unit", units),
        ("directory", mounts),
        ("taint", facts.node().map(|node| node.taints.iter().map(|it| (it.key.clone(), it.to_string())).collect())),
    ]
}

fn group<const N: usize>(pairs: [(&str, Option<String>); N]) -> Group {
    pairs.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn config(layout: &Layout) -> Group {
    // Two nodes always differ in their names.
    let settings = layout.settings.iter().filter(|(key, _)| *key != crate::config::keys::NODE_NAME.name);
    settings.map(|(key, setting)| (key.clone(), setting.value.to_string().replace(&layout.node, "NODE"))).collect()
}

/// Its files and flags, which are there whether or not it runs.
fn kubelet(layout: &Layout) -> Group {
    let on_disk = &layout.kubelet.on_disk;
    // An older recording has only the hashes of these, and would seem not to set them.
    let newer = [CLUSTER_DNS, CLUSTER_DOMAIN, DEBUGGING_HANDLERS, SERIAL_PULLS].map(|field| field.name);
    let by_value = || FIELDS.iter().filter(|field| !newer.contains(&field.name));
    let is_field =
        |name: &str| by_value().any(|field| field.name == name || Some(field.flag) == name.strip_prefix("--"));
    let others = on_disk
        .digests
        .iter()
        .filter(|(name, _)| !is_field(name))
        .map(|(name, hash)| (name.clone(), format!("{HASHED}{hash}")));
    let fields = by_value().filter_map(|field| Some((field.name.to_owned(), on_disk.settings.get(field)?.to_string())));
    let proxy = layout.kubelet.proxy.iter().map(|(variable, _)| ("proxy".to_owned(), variable.clone()));
    fields.chain(others).chain(proxy).collect()
}

fn place(program: &Program) -> String {
    program.found.clone().unwrap_or("missing".to_owned())
}

fn runtime(runtime: &Runtime) -> Group {
    let mut settings = group([
        ("cgroup driver", runtime.driver.map(|driver| driver.name().to_owned())),
        ("sandbox image", runtime.sandbox_image.clone()),
        ("image directory", runtime.image_directory.clone()),
    ]);
    settings.extend(runtime.programs.iter().map(|it| (it.name.clone(), place(it))));
    settings
}

fn cgroups(cgroups: &Cgroups) -> Group {
    let mut settings = group([
        ("version", Some(format!("{:?}", cgroups.version).to_lowercase())),
        ("controllers", Some(cgroups.root.controllers.join(" "))),
        ("disabled at boot", Some(cgroups.disabled_at_boot.join(" ")).filter(|names| !names.is_empty())),
    ]);
    for level in cgroups.trees.iter().flat_map(|tree| &tree.levels).filter(|level| !level.is_pod()) {
        let limits = [("cgroup.max.descendants", level.max_descendants), ("cgroup.max.depth", level.max_depth)];
        settings.extend(
            limits.into_iter().filter_map(|(file, limit)| Some((format!("{}/{file}", level.path), limit?.to_string()))),
        );
    }
    settings
}

fn network(network: &Network) -> Group {
    let cni = &network.cni;
    let mut settings = group([
        ("CNI configs", Some(cni.files.join(" "))),
        ("cniVersion", cni.version.clone()),
        ("net.netfilter.nf_conntrack_max", network.conntrack.map(|(_, limit)| limit.to_string())),
        ("name servers", network.resolver.as_ref().and_then(|(_, servers)| Some(servers.as_ref().ok()?.join(" ")))),
    ]);
    settings.extend(cni.plugins.iter().map(|it| (format!("CNI plugin {}", it.name), place(it))));
    settings.extend(network.sysctls.iter().filter_map(|sysctl| Some((sysctl.key.clone(), sysctl.value.clone()?))));
    settings
}

fn host(resources: &Resources) -> Group {
    let swaps: Vec<&str> = resources.swaps.iter().map(|swap| swap.device.as_str()).collect();
    let mut settings = group([
        ("swap", Some(if swaps.is_empty() { "off".to_owned() } else { swaps.join(" ") })),
        ("fs.inotify.max_user_instances", Some(resources.inotify.instances.limit.to_string())),
        ("fs.inotify.max_user_watches", Some(resources.inotify.watches.limit.to_string())),
    ]);
    settings.extend(resources.task_limits.iter().map(|it| (it.file.clone(), it.limit.to_string())));
    settings
}
