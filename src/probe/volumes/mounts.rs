//! What the table of mounts says of volumes. It touches no network mount, so none can hang it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::directories;
use crate::config::keys;
use crate::facts::volumes::{Mounts, NetworkMount};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};
use crate::probe::{ProbeJob, SLOW_SWEEP, Schedule};

const NETWORK_KINDS: [&str; 7] = ["nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "fuse.glusterfs"];
const STAGED: &str = "/plugins/kubernetes.io/csi/";
/// The directory in which old kubelets staged every driver's volumes.
const OF_ANY_DRIVER: [&str; 2] = ["pv", "volumeDevices"];
const MOUNT_LIMIT: usize = 1024;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadMounts {
    kubelet_directory: String,
    /// The pids of the kubelet and the runtime.
    processes: Option<[u32; 2]>,
    needed: Vec<String>,
}

/// A line of `mountinfo`. Only these fields are parsed, since the table grows with the pods.
#[derive(Clone, Default)]
pub struct Mount {
    pub device: String,
    pub root: String,
    pub point: String,
    /// Such as `shared:1`.
    tags: Vec<String>,
    pub kind: String,
    pub source: String,
}

/// A space in a path is written in octal, there and in `/etc/fstab`.
pub fn unescaped(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

impl Mount {
    pub fn parse(line: &str) -> Option<Mount> {
        let (head, tail) = line.split_once(" - ")?;
        let (mut head, mut tail) = (head.split(' ').skip(2), tail.split(' '));
        Some(Mount {
            device: head.next()?.to_owned(),
            root: unescaped(head.next()?),
            point: unescaped(head.next()?),
            tags: head.skip(1).map(String::from).collect(),
            kind: tail.next()?.to_owned(),
            source: unescaped(tail.next()?),
        })
    }

    pub fn tag(&self, name: &str) -> Option<&String> {
        self.tags.iter().find(|tag| tag.starts_with(name))
    }

    pub fn holds(&self, path: &str) -> bool {
        Path::new(path).starts_with(&self.point)
    }
}

/// The mount that holds `path`. A later one covers an earlier.
pub fn innermost<'a>(mounts: &'a [Mount], path: &str) -> Option<&'a Mount> {
    mounts.iter().filter(|it| it.holds(path)).max_by_key(|it| it.point.len())
}

impl ProbeJob for ReadMounts {
    const SLOT: Slot<Mounts> = slots::MOUNTS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP);

    fn of(facts: &Facts) -> Option<ReadMounts> {
        let layout = facts.layout.known().filter(|it| it.role.runs_pods())?;
        let runtime = facts.unit(&layout.runtime.unit).map(|unit| unit.main_pid).filter(|pid| *pid != 0);
        Some(ReadMounts {
            kubelet_directory: layout.kubelet.root_directory.clone(),
            processes: layout.kubelet.running.as_ref().map(|it| it.pid).zip(runtime).map(Into::into),
            needed: facts.config.list(&keys::NEEDS_DIRECTORIES).to_vec(),
        })
    }
}

impl Job for ReadMounts {
    const NAME: &'static str = "mounts";
    type Output = Mounts;

    fn run(self, fs: &HostFs) -> Result<Mounts, ProbeError> {
        let root = fs.name_of(&fs.locate(&self.kubelet_directory));
        let (mut mounts, mut own, mut local, mut network) =
            (Mounts::default(), Vec::new(), Vec::new(), BTreeMap::new());
        let below_root = format!("{root}/");
        // Most lines are of the pods' own tmpfs, root filesystems and namespaces.
        let is_of_pod = |line: &str| {
            [" - tmpfs ", " - overlay ", " - nsfs "].iter().any(|it| line.contains(it))
                && (line.contains("/pods/") || line.contains(" /run/"))
        };
        fs.visit_mounts(|line| {
            let Some(mount) = Some(line).filter(|it| !is_of_pod(it)).and_then(Mount::parse) else { return };
            let staged = mount.point.strip_suffix("/globalmount").and_then(|it| it.split_once(STAGED));
            let driver = staged.and_then(|(_, rest)| rest.split('/').next());
            mounts.staged.extend(
                driver.filter(|it| !OF_ANY_DRIVER.contains(it) && mounts.staged.len() < MOUNT_LIMIT).map(String::from),
            );
            if NETWORK_KINDS.contains(&mount.kind.as_str()) && network.len() < MOUNT_LIMIT {
                network.entry(mount.device.clone()).or_insert(mount.clone());
            }
            let list = match mount.point.starts_with(&below_root) {
                true if mount.point.contains("/kubernetes.io~local-volume/") => &mut local,
                true => return,
                false => &mut own,
            };
            list.extend((list.len() < MOUNT_LIMIT).then_some(mount));
        })?;
        let holders = ["/", &root].into_iter().filter_map(|path| innermost(&own, path));
        mounts.unshared = holders.filter(|it| it.tag("shared:").is_none()).map(|it| it.point.clone()).collect();
        mounts.is_runtime_cut_off = self.processes.is_some_and(|pids| is_cut_off(fs, pids, &root) == Some(true));
        // Asking would keep such a mount from ever being unmounted.
        let is_automatic = |mount: &Mount| own.iter().any(|it| it.kind == "autofs" && it.holds(&mount.point));
        let network = network.into_values().filter(|it| !is_automatic(it));
        mounts.network =
            network.map(|Mount { device, point, source, .. }| NetworkMount { device, point, source }).collect();
        mounts.directories = directories::find(fs, &self.needed, &own, &local, &root)?;
        Ok(mounts)
    }
}

/// `None` where they share a namespace, or one of them has ended or is closed to this user.
fn is_cut_off(fs: &HostFs, pids: [u32; 2], root: &str) -> Option<bool> {
    let [one, other] = pids.map(|pid| fs.locate("/proc").join(format!("{pid}/ns/mnt")).read_link().ok());
    (one? != other?).then_some(())?;
    let [of_kubelet, of_runtime] = pids.map(|pid| {
        let mut above = Vec::new();
        fs.visit_mounts_of(pid, |line| above.extend(Mount::parse(line).filter(|it| it.holds(root)))).ok()?;
        innermost(&above, root).cloned()
    });
    let (of_kubelet, of_runtime) = (of_kubelet?, of_runtime?);
    let receives = |group: &String| of_runtime.tag("shared:") == Some(group) || of_runtime.tag("master:").is_some();
    Some(!of_kubelet.tag("shared:").is_some_and(receives))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::volumes::Owner;
    use crate::host::fixture::Fixture;

    const TABLE: &str = "\
1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
2 1 8:2 / /k rw - ext4 /dev/sda2 rw
3 1 8:16 / /srv/disk\\040b rw shared:2 - xfs /dev/sdb rw
4 1 8:32 / /srv/c rw shared:3 - xfs /dev/sdc rw
5 1 8:48 / /srv/unused rw shared:4 - xfs /dev/sdd rw
6 2 8:32 /vol /k/pods/u/volumes/kubernetes.io~local-volume/pv rw - xfs /dev/sdc rw
7 2 0:50 / /k/plugins/kubernetes.io/csi/d.io/ab/globalmount rw - nfs4 s:/e rw
70 2 8:7 / /k/plugins/kubernetes.io/csi/no-driver rw - ext4 /dev/g rw
8 2 0:50 / /k/pods/u/volumes/kubernetes.io~csi/pv/mount rw - nfs4 s:/e rw
9 1 0:51 / /net rw - autofs auto rw
10 9 0:52 / /net/home rw - nfs s:/home rw
";

    #[test]
    fn the_table_gives_propagation_drivers_network_mounts_and_data_directories() {
        let fstab = "# /dev/x /var/lib/longhorn ext4 defaults\n/dev/sde /var/lib/rook/ xfs nofail 0 0\n";
        let marks = ["/var/lib/longhorn/a", "/var/lib/rook/a", "/srv/disk b/longhorn-disk.cfg"].map(|it| (it, ""));
        let host = Fixture::with(&[&marks[..], &[("/proc/1/mountinfo", TABLE), ("/etc/fstab", fstab)]].concat());
        let job = ReadMounts { kubelet_directory: "/k".into(), processes: None, needed: vec!["/absent".into()] };
        let Mounts { unshared, staged, network, directories, .. } = job.run(&host.fs).unwrap();
        assert_eq!(
            (Vec::from_iter(unshared), Vec::from_iter(staged)),
            (vec!["/k".to_owned()], vec!["d.io".to_owned()])
        );
        assert_eq!(Vec::from_iter(network.iter().map(|it| &it.source)), ["s:/e"]);
        let found = Vec::from_iter(directories.iter().map(|it| (it.path.as_str(), it.owner, it.fstab.as_deref())));
        let rook = ("/var/lib/rook", Owner::Rook, Some("/var/lib/rook"));
        assert_eq!(
            found,
            [
                ("/absent", Owner::Config, None),
                rook,
                ("/srv/disk b", Owner::Longhorn, None),
                ("/srv/c", Owner::LocalVolume, None)
            ]
        );
    }
}
