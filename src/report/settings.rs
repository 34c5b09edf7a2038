//! The settings that a round of facts shows, without ids, times and amounts that change by themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::facts::Facts;
use crate::facts::cgroup::Cgroups;
use crate::facts::host::{KernelLimit, Resources};
use crate::facts::kubelet::{CLUSTER_DNS, CLUSTER_DOMAIN, DEBUGGING_HANDLERS, FIELDS, SERIAL_PULLS};
use crate::facts::layout::Layout;
use crate::facts::links::{Link, Links};
use crate::facts::network::Network;
use crate::facts::runtime::{Program, Runtime};
use crate::facts::settings::{HostSettings, Values};

type Group = Values;

/// By name.
pub type Settings = BTreeMap<String, Setting>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// `None` where it may be a secret, and in an older recording.
    pub text: Option<String>,
    /// Where there is one, it tells what is alike.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
}

pub const VERSION: &str = "version";
pub const MTU: &str = "MTU";
pub const MODULE: &str = "module";

impl Setting {
    pub fn plain(text: String) -> Setting {
        Setting { text: Some(text), hash: None }
    }

    /// The kernel derives some limits from the memory that it finds at boot, which varies a little.
    pub fn is_like(&self, other: &Setting, group: &str, name: &str) -> bool {
        let number = |it: &Setting| it.text.as_ref()?.parse::<u64>().ok();
        let is_near = || number(self).zip(number(other)).is_some_and(|(one, other)| one.abs_diff(other) < one / 100);
        match (&self.hash, &other.hash) {
            (Some(one), Some(other)) => one == other,
            _ => self.text == other.text || ((group == "host" || name.starts_with("user.")) && is_near()),
        }
    }
}

/// By group, the most telling first. A group is `None` where its probe saw nothing, which says nothing about its settings.
pub fn settings(facts: &Facts, config: &Config) -> Vec<(&'static str, Option<Settings>)> {
    let of_host = |group: fn(&HostSettings) -> &Option<Group>| group(facts.settings.known()?).clone();
    let modules = facts.settings.known().and_then(|it| it.modules.as_ref());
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
    let handlers = facts.runtime.known().and_then(|it| it.handlers.as_ref());
    let old_mirrors = facts.layout.known().map(|it| &it.runtime.registries.mirrors);
    let joined =
        |lists: &BTreeMap<String, Vec<String>>| lists.iter().map(|(name, it)| (name.clone(), it.join(" "))).collect();
    let others: [(_, Option<Group>); _] = [
        ("runtime", facts.runtime.known().map(runtime)),
        ("runtime handler", handlers.map(joined)),
        ("mirror", of_host(|it| &it.mirrors)),
        ("registry.mirrors", old_mirrors.map(joined)),
        ("sysctl", of_host(|it| &it.sysctls)),
        ("kernel argument", of_host(|it| &it.kernel_arguments)),
        ("CNI", of_host(|it| &it.cni)),
        (MTU, facts.links.known().map(mtus)),
        ("mount", of_host(|it| &it.mounts)),
        ("cgroups", facts.cgroups.known().map(cgroups)),
        ("network", facts.network.known().map(network)),
        ("host", facts.resources.known().map(host)),
        ("kernel", facts.kernel_limits.known().map(|all| all.iter().map(limit).collect())),
        ("unit", units),
        ("directory", mounts),
        ("taint", facts.node().map(|node| node.taints.iter().map(|it| (it.key.clone(), it.to_string())).collect())),
        ("config", facts.layout.known().map(discovered)),
        ("nodeready", Some(config.settings().iter().map(|(key, it)| (key.clone(), it.value.to_string())).collect())),
        (MODULE, modules.map(|names| names.iter().map(|name| (name.clone(), "loaded".to_owned())).collect())),
    ];
    let others = others.into_iter().map(|(name, group)| (name, group.map(plain)));
    [("kubelet", facts.layout.known().map(kubelet))].into_iter().chain(others).collect()
}

pub fn plain(group: Group) -> Settings {
    group.into_iter().map(|(name, text)| (name, Setting::plain(text))).collect()
}

/// Pods' links come and go.
fn mtus(Links { links, routes, .. }: &Links) -> Group {
    let is_lasting = |link: &&Link| !["veth", "netkit", "tun"].contains(&link.kind.as_str()) && link.name != "lo";
    let mut mtus: Group = links.iter().filter(is_lasting).map(|it| (it.name.clone(), it.mtu.to_string())).collect();
    // A card's name depends on the machine.
    let default = routes.iter().find(|it| it.to.prefix_len() == 0 && it.table.is_none());
    let uplink = default.and_then(|route| links.iter().find(|it| it.index == route.link));
    mtus.extend(uplink.map(|it| ("of the default route".to_owned(), it.mtu.to_string())));
    mtus
}

fn group<const N: usize>(pairs: [(&str, Option<String>); N]) -> Group {
    pairs.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn discovered(layout: &Layout) -> Group {
    // Two nodes always differ in their names.
    let settings = layout.settings.iter().filter(|(key, _)| *key != crate::config::keys::NODE_NAME.name);
    settings.map(|(key, setting)| (key.clone(), setting.value.to_string().replace(&layout.node, "NODE"))).collect()
}

/// Its files and flags, which are there whether or not it runs.
fn kubelet(layout: &Layout) -> Settings {
    let on_disk = &layout.kubelet.on_disk;
    // An older recording has only the hashes of these, and would seem not to set them.
    let newer = [CLUSTER_DNS, CLUSTER_DOMAIN, DEBUGGING_HANDLERS, SERIAL_PULLS].map(|field| field.name);
    let by_value = || FIELDS.iter().filter(|field| !newer.contains(&field.name));
    let is_field =
        |name: &str| by_value().any(|field| field.name == name || Some(field.flag) == name.strip_prefix("--"));
    let others = on_disk.digests.iter().filter(|(name, _)| !is_field(name)).map(|(name, hash)| {
        (name.clone(), Setting { text: on_disk.values.get(name).cloned(), hash: Some(hash.clone()) })
    });
    let fields = by_value().filter_map(|field| Some((field.name.to_owned(), on_disk.settings.get(field)?.to_string())));
    let proxy = layout.kubelet.proxy.iter().map(|(variable, _)| ("proxy".to_owned(), variable.clone()));
    plain(fields.chain(proxy).collect()).into_iter().chain(others).collect()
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
