//! The block devices under the node's directories, through partitions, LVM, RAID and NVMe controllers.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::stat::{major, minor};
use procfs::process::MountInfo;
use serde::{Deserialize, Serialize};

use crate::base::text::{file_name, parent};
use crate::facts::kernel::Disk;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};
use crate::probe::{BACKSTOP, ProbeJob, Retry, Schedule};

const DEVICE_LIMIT: usize = 64;

/// Each directory, with what tells that it is on another mount now, and whether it is a data directory.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindDisks(Vec<(String, Option<u64>, bool)>);

impl ProbeJob for FindDisks {
    const SLOT: Slot<Vec<Disk>> = slots::DISKS;
    const READS: SlotSet = slot_set!(STORAGE, DATA_DISKS);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).retry(Retry::Backoff).not_on_demand();

    fn of(facts: &Facts) -> Option<FindDisks> {
        let own = facts
            .storage
            .known()?
            .iter()
            .map(|it| (it.data_dir.path.clone(), it.usage.as_ref().ok().map(|it| it.device), false));
        let of_volumes = facts.data_disks.known().into_iter().flatten();
        let of_volumes =
            of_volumes.map(|it| (it.directory.path.clone(), it.usage.as_ref().ok().map(|it| it.device), true));
        Some(FindDisks(own.chain([("/".to_owned(), None, false)]).chain(of_volumes).collect()))
    }
}

impl Job for FindDisks {
    const NAME: &'static str = "disks";
    type Output = Vec<Disk>;

    /// It goes by the table of mounts, since a filesystem that has shut down answers nothing.
    fn run(self, fs: &HostFs) -> Result<Vec<Disk>, ProbeError> {
        let unread = |(path, _, is_of_volumes): (String, _, _)| {
            (fs.name_of(&fs.locate(&path)), Disk { path, devices: Vec::new(), is_of_volumes }, None)
        };
        let mut found: Vec<(String, Disk, Option<MountInfo>)> = self.0.into_iter().map(unread).collect();
        fs.visit_mounts(|line| {
            let point = line.split(' ').nth(4).unwrap_or_default().replace("\\040", " ");
            for (_, _, innermost) in found.iter_mut().filter(|(real, ..)| Path::new(real).starts_with(&point)) {
                if innermost.as_ref().is_none_or(|known| known.mount_point.as_os_str().len() <= point.len()) {
                    *innermost = MountInfo::from_line(line)
                        .ok()
                        .map(|mount| MountInfo { mount_point: point.clone().into(), ..mount });
                }
            }
        })?;
        let disk =
            |(_, disk, mount): (String, Disk, Option<MountInfo>)| Some(Disk { devices: devices(fs, &mount?), ..disk });
        Ok(found.into_iter().filter_map(disk).filter(|disk| !disk.devices.is_empty()).collect())
    }
}

fn devices(fs: &HostFs, mount: &MountInfo) -> Vec<String> {
    // btrfs has a number of its own, so its source has to tell.
    let source =
        mount.mount_source.as_ref().filter(|source| mount.majmin.starts_with("0:") && source.starts_with("/dev/"));
    let of_source = source
        .and_then(|source| fs.metadata(source).ok())
        .map(|meta| format!("{}:{}", major(meta.rdev()), minor(meta.rdev())));
    let (mut ahead, mut names) =
        (vec![format!("/sys/dev/block/{}", of_source.as_ref().unwrap_or(&mount.majmin))], Vec::new());
    while let Some(link) = ahead.pop().filter(|_| names.len() < DEVICE_LIMIT) {
        let directory = fs.name_of(&fs.locate(&link));
        let name = file_name(&directory).to_owned();
        if !fs.exists(&directory) || names.contains(&name) {
            continue;
        }
        // A partition lies in its disk's directory, and a namespace in its controller's.
        let above = parent(&directory);
        if fs.exists(&format!("{directory}/partition")) || file_name(parent(above)) == "nvme" {
            ahead.push(above.to_owned());
        }
        for below in ["slaves", "multipath"] {
            ahead.extend(fs.list(&format!("{directory}/{below}")).into_iter().flatten());
        }
        if file_name(above).starts_with("nvme-subsys") {
            let is_controller =
                |path: &String| file_name(path).strip_prefix("nvme").is_some_and(|rest| rest.parse::<u32>().is_ok());
            ahead.extend(fs.list(above).into_iter().flatten().filter(is_controller));
        }
        names.push(name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn a_directory_is_followed_through_lvm_raid_and_partitions_to_its_disks() {
        let mounts = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 253:0 / /data rw - xfs /dev/mapper/a rw\n\
            3 2 8:32 / /data/kubelet/pods/a rw - ext4 /dev/sdc rw\n4 1 0:20 / /run rw - tmpfs tmpfs rw\n";
        let host = Fixture::with(&[
            ("/proc/1/mountinfo", mounts),
            ("/sys/devices/block/sda/sda1/partition", "1"),
            ("/sys/devices/block/sdb/size", "1"),
            ("/sys/devices/pci/nvme/nvme0/nvme0n1/nvme0n1p2/partition", "2"),
            ("/data/kubelet/a", ""),
        ]);
        for (link, target) in [
            ("/var/lib/kubelet", "/data/kubelet"),
            ("/sys/dev/block/8:1", "/sys/devices/block/sda/sda1"),
            ("/sys/dev/block/253:0", "/sys/devices/virtual/dm-0"),
            ("/sys/devices/virtual/dm-0/slaves/md0", "../../md0"),
            ("/sys/devices/virtual/md0/slaves/sdb", "/sys/devices/block/sdb"),
            ("/sys/devices/virtual/md0/slaves/nvme0n1p2", "/sys/devices/pci/nvme/nvme0/nvme0n1/nvme0n1p2"),
        ] {
            std::fs::create_dir_all(host.fs.locate(parent(link))).unwrap();
            std::os::unix::fs::symlink(target, host.fs.locate(link)).unwrap();
        }
        let disks = FindDisks(["/var/lib/kubelet", "/run", "/"].map(|it| (it.to_owned(), None, false)).into())
            .run(&host.fs)
            .unwrap();
        let shown: Vec<String> = disks.iter().map(|it| format!("{}: {}", it.path, it.devices.join(" "))).collect();
        assert_eq!(shown, ["/var/lib/kubelet: dm-0 md0 sdb nvme0n1p2 nvme0n1 nvme0", "/: sda1 sda"]);
    }
}
