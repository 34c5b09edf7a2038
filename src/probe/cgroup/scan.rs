//! Walks the hierarchy from its root to every pod.

use std::fs::OpenOptions;
use std::io::Write as _;
use std::path::PathBuf;

use procfs::process::MountInfo;
use procfs::{CGroupControllers, FromRead};
use serde::{Deserialize, Serialize};

use super::rehearsal::rehearse;
use crate::facts::cgroup::{Cgroups, Level, MOUNT, Tree, V1Mount, Version, Write};
use crate::facts::kubelet::Driver;
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::{HostFs, Job, read_regular_file};

const DRIVERS: [Driver; 2] = [Driver::Systemd, Driver::Cgroupfs];
const V1_CONTROLLERS: &[&str] =
    &["cpu", "cpuacct", "cpuset", "memory", "pids", "hugetlb", "devices", "freezer", "blkio"];
/// QoS class, pod and container lie below the top of the kubelet's tree.
const TOP_HEIGHT: u32 = 3;
const FILE_LIMIT: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CgroupScan {
    /// The kubelet's `cgroupRoot`.
    pub cgroup_root: String,
    /// A cgroup that is ours to change.
    pub rehearse_in: Option<String>,
}

impl Job for CgroupScan {
    const NAME: &'static str = "cgroups";
    type Output = Cgroups;

    fn run(self, fs: &HostFs) -> Result<Cgroups, ProbeError> {
        let mounts = cgroup_mounts(fs)?;
        let walker = Walker { base: fs.locate(MOUNT) };
        let mut cgroups = Cgroups {
            version: version(&mounts),
            privileged: nix::unistd::geteuid().is_root(),
            disabled_at_boot: disabled_at_boot(fs),
            disabled_in_kernel: disabled_in_kernel(fs),
            ..Cgroups::default()
        };
        let chains = DRIVERS.map(|driver| (driver, chain(driver, &self.cgroup_root)));
        let top = |chain: &[String]| chain.last().cloned().unwrap_or_default();
        for mount in mounts.iter().filter(|mount| mount.fs_type == "cgroup") {
            let path = mount.mount_point.to_string_lossy().into_owned();
            let present = chains.iter().filter(|(_, chain)| fs.exists(&format!("{path}{}", top(chain))));
            cgroups.v1_mounts.push(V1Mount {
                controllers: V1_CONTROLLERS
                    .iter()
                    .filter(|name| mount.super_options.contains_key(**name))
                    .map(|name| (*name).into())
                    .collect(),
                read_only: is_read_only(mount),
                trees: present.map(|(driver, _)| *driver).collect(),
                path,
            });
        }
        if cgroups.version != Version::V2 {
            let tree = |(driver, chain): &(Driver, Vec<String>)| {
                let mut needed = cgroups
                    .v1_mounts
                    .iter()
                    .filter(|mount| {
                        mount.controllers.iter().any(|name| ["cpu", "cpuacct", "memory"].contains(&name.as_str()))
                    })
                    .peekable();
                let exists = needed.peek().is_some() && needed.all(|mount| mount.trees.contains(driver));
                Tree { driver: *driver, top: top(chain), exists, levels: Vec::new() }
            };
            cgroups.trees = chains.iter().map(tree).collect();
            return Ok(cgroups);
        }

        let root_height = TOP_HEIGHT + chains[0].1.len() as u32;
        let gone = || ProbeError::new(ErrorKind::Missing, format!("{MOUNT} has no cgroup.controllers"));
        cgroups.root = walker.level("", root_height)?.ok_or_else(gone)?;
        // Only a cgroup that has a parent has a type.
        cgroups.nested = !cgroups.root.kind.is_empty();
        cgroups.root_has_processes =
            cgroups.nested && walker.read("", "cgroup.procs")?.is_some_and(|pids| !pids.is_empty());
        cgroups.trees =
            chains.iter().map(|(driver, chain)| walker.tree(*driver, chain, root_height)).collect::<Result<_, _>>()?;
        let above_pods = cgroups.trees.iter().flat_map(|tree| &tree.levels).filter(|level| !level.is_pod());
        cgroups.writes =
            [&cgroups.root].into_iter().chain(above_pods).map(|level| walker.write_nothing(level, &mounts)).collect();
        cgroups.rehearsal = self.rehearse_in.map(|cgroup| rehearse(&walker.base, &cgroup));
        Ok(cgroups)
    }
}

/// The visible mounts at and below the cgroup mount point, in PID 1's namespace.
fn cgroup_mounts(fs: &HostFs) -> Result<Vec<MountInfo>, ProbeError> {
    let mut visible: Vec<MountInfo> = Vec::new();
    for mount in fs.mounts(MOUNT)?.into_iter().filter(|mount| mount.mount_point.starts_with(MOUNT)) {
        visible.retain(|earlier| earlier.mount_point != mount.mount_point);
        visible.push(mount);
    }
    Ok(visible)
}

fn version(mounts: &[MountInfo]) -> Version {
    let has = |kind: &str| mounts.iter().any(|mount| mount.fs_type == kind);
    match (has("cgroup"), has("cgroup2")) {
        _ if mounts.iter().any(|mount| mount.fs_type == "cgroup2" && mount.mount_point.as_os_str() == MOUNT) => {
            Version::V2
        }
        (true, true) => Version::Hybrid,
        (true, false) => Version::V1,
        (false, _) => Version::Unmounted,
    }
}

fn is_read_only(mount: &MountInfo) -> bool {
    mount.mount_options.contains_key("ro") || mount.super_options.contains_key("ro")
}

/// `cgroup_enable=` undoes an earlier `cgroup_disable=` on Raspberry Pi kernels.
fn disabled_at_boot(fs: &HostFs) -> Vec<String> {
    let mut disabled: Vec<String> = Vec::new();
    for word in fs.text("/proc/cmdline").unwrap_or_default().split_whitespace() {
        match word.split_once('=') {
            Some(("cgroup_disable", names)) => disabled.extend(names.split(',').map(String::from)),
            Some(("cgroup_enable", names)) => disabled.retain(|name| !names.split(',').any(|enabled| enabled == name)),
            _ => {}
        }
    }
    disabled
}

fn disabled_in_kernel(fs: &HostFs) -> Vec<String> {
    let table = fs.bytes("/proc/cgroups").ok().and_then(|bytes| CGroupControllers::from_read(&bytes[..]).ok());
    table.into_iter().flat_map(|table| table.0).filter(|it| !it.enabled).map(|it| it.name).collect()
}

/// Each cgroup from just below the root down to the top of the kubelet's tree.
fn chain(driver: Driver, cgroup_root: &str) -> Vec<String> {
    let (mut path, mut slice) = (String::new(), Vec::new());
    // Under systemd the kubelet takes a root that already names a slice by its last part.
    let names: Vec<String> = match cgroup_root.trim_end_matches('/').strip_suffix(".slice") {
        Some(stem) if driver == Driver::Systemd => {
            crate::base::text::file_name(stem).split('-').map(String::from).collect()
        }
        _ => cgroup_root.split('/').filter(|name| !matches!(*name, "" | "." | "..")).map(String::from).collect(),
    };
    let descend = |name: String| {
        slice.push(name.replace('-', "_"));
        path = match driver {
            Driver::Systemd => format!("{path}/{}.slice", slice.join("-")),
            Driver::Cgroupfs => format!("{path}/{name}"),
        };
        path.clone()
    };
    names.into_iter().chain(["kubepods".to_owned()]).map(descend).collect()
}

/// Paths here are below the mount point and start with a slash; the root's is empty.
struct Walker {
    base: PathBuf,
}

impl Walker {
    fn file(&self, cgroup: &str, name: &str) -> PathBuf {
        self.base.join(cgroup.trim_start_matches('/')).join(name)
    }

    /// `None` for a file that this kernel lacks, or whose cgroup has been removed.
    fn read(&self, cgroup: &str, name: &str) -> Result<Option<String>, ProbeError> {
        let bytes = unless_removed(cgroup, read_regular_file(&self.file(cgroup, name), FILE_LIMIT))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
    }

    fn level(&self, cgroup: &str, height: u32) -> Result<Option<Level>, ProbeError> {
        let optional = |name| self.read(cgroup, name).map(Option::unwrap_or_default);
        let max_descendants = optional("cgroup.max.descendants")?.parse().ok();
        let stat = if max_descendants.is_some() { optional("cgroup.stat")? } else { String::new() };
        let descendants = stat.lines().find_map(|line| line.strip_prefix("nr_descendants ")?.parse().ok());
        let (kind, max_depth) = (optional("cgroup.type")?, optional("cgroup.max.depth")?.parse().ok());
        let is_empty = height == 1 && optional("cgroup.events")?.contains("populated 0");
        // Read last, so that a cgroup removed meanwhile is left out whole.
        Ok(self.read(cgroup, "cgroup.controllers")?.map(|controllers| Level {
            path: format!("{MOUNT}{cgroup}"),
            height,
            kind,
            is_empty,
            descendants: descendants.unwrap_or(0),
            max_descendants,
            max_depth,
            controllers: controllers.split_whitespace().map(String::from).collect(),
        }))
    }

    fn tree(&self, driver: Driver, chain: &[String], root_height: u32) -> Result<Tree, ProbeError> {
        let above = chain.iter().zip((0..root_height).rev());
        let found = above.map_while(|(cgroup, height)| self.level(cgroup, height).transpose());
        let mut levels = found.collect::<Result<Vec<Level>, _>>()?;
        let (exists, top) = (levels.len() == chain.len(), chain.last().cloned().unwrap_or_default());
        if exists {
            self.descend(&top, &mut levels)?;
        }
        Ok(Tree { driver, top, exists, levels })
    }

    /// Guaranteed pods lie beside the two QoS classes, and the others inside them.
    fn descend(&self, cgroup: &str, levels: &mut Vec<Level>) -> Result<(), ProbeError> {
        let entries = unless_removed(cgroup, std::fs::read_dir(self.file(cgroup, "")))?.into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut names: Vec<String> =
            directories.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        for name in names {
            let child = format!("{cgroup}/{name}");
            let own_name = name.strip_suffix(".slice").and_then(|stem| stem.rsplit('-').next()).unwrap_or(&name);
            if own_name.starts_with("pod") {
                levels.extend(self.level(&child, 1)?);
            } else if matches!(own_name, "burstable" | "besteffort") {
                levels.extend(self.level(&child, 2)?);
                self.descend(&child, levels)?;
            }
        }
        Ok(())
    }

    /// A lone newline reaches the kernel's handler and changes nothing.
    fn write_nothing(&self, level: &Level, mounts: &[MountInfo]) -> Write {
        const FILE: &str = "cgroup.subtree_control";
        let file = self.file(level.path.trim_start_matches(MOUNT), FILE);
        let outcome = OpenOptions::new().append(true).open(file).and_then(|mut file| file.write_all(b"\n"));
        let path = format!("{}/{FILE}", level.path);
        let covering = mounts.iter().filter(|mount| std::path::Path::new(&path).starts_with(&mount.mount_point));
        let mount =
            covering.max_by_key(|mount| mount.mount_point.as_os_str().len()).filter(|mount| is_read_only(mount));
        Write {
            errno: outcome.err().map(|error| error.raw_os_error().unwrap_or(nix::libc::EIO)),
            read_only_mount: mount.map(|mount| mount.mount_point.to_string_lossy().into_owned()),
            path,
        }
    }
}

fn unless_removed<T>(cgroup: &str, outcome: std::io::Result<T>) -> Result<Option<T>, ProbeError> {
    match outcome {
        Err(error) if error.raw_os_error() == Some(nix::libc::ENODEV) => Ok(None),
        outcome => if_present(outcome.map_err(|error| ProbeError::io(&format!("{MOUNT}{cgroup}"), &error))),
    }
}
