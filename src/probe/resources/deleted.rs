//! Deleted files that are still open, on filesystems that are filling up.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::census::{Census, user};
use crate::base::text::bounded;
use crate::facts::host::DeletedFile;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};
use crate::probe::{BACKSTOP, ProbeJob, Schedule};

/// The search reads every descriptor, so it is made only with less than this percentage free.
const SCARCE: u64 = 30;
/// It is made again each time that the free percentage moves by this much.
const STEP: u64 = 5;
const FILE_LIMIT: usize = 3;

/// By device, how many steps are free.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindDeleted(BTreeMap<u64, u64>);

impl ProbeJob for FindDeleted {
    const SLOT: Slot<Vec<DeletedFile>> = slots::DELETED_FILES;
    const READS: SlotSet = slot_set!(STORAGE);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).when_failing(30).not_on_demand();

    fn of(facts: &Facts) -> Option<FindDeleted> {
        let usages = facts.storage.known()?.iter().filter_map(|filesystem| filesystem.usage.as_ref().ok());
        let free =
            usages.filter_map(|usage| Some((usage.device, usage.bytes.free.checked_div(usage.bytes.total / 100)?)));
        Some(FindDeleted(
            free.filter(|(_, percent)| *percent < SCARCE).map(|(device, percent)| (device, percent / STEP)).collect(),
        ))
    }
}

impl Job for FindDeleted {
    const NAME: &'static str = "deleted";
    type Output = Vec<DeletedFile>;

    fn run(self, fs: &HostFs) -> Result<Vec<DeletedFile>, ProbeError> {
        let (census, mut by_inode) = (Census::new(fs), BTreeMap::new());
        for process in if self.0.is_empty() { &[] } else { census.processes() } {
            for (number, target) in census.descriptors(process) {
                let Some(path) = target.strip_suffix(" (deleted)") else { continue };
                // Only the kernel can follow this link.
                let Ok(file) = fs.locate("/proc").join(format!("{}/fd/{number}", process.pid)).metadata() else {
                    continue;
                };
                if file.nlink() == 0 && self.0.contains_key(&file.dev()) {
                    let holder = user(process, file.blocks().saturating_mul(512));
                    by_inode.entry((file.dev(), file.ino())).or_insert(DeletedFile {
                        device: file.dev(),
                        path: bounded(path),
                        holder,
                        unit: None,
                    });
                }
            }
        }
        let mut files: Vec<DeletedFile> = by_inode.into_values().collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.holder.amount));
        Ok(files
            .into_iter()
            .take(FILE_LIMIT)
            .map(|file| DeletedFile { unit: service_of(fs, file.holder.pid), ..file })
            .collect())
    }
}

fn service_of(fs: &HostFs, pid: i32) -> Option<String> {
    let table = fs.text(&format!("/proc/{pid}/cgroup")).ok()?;
    let below = table.lines().find_map(|line| line.splitn(3, ':').nth(2)?.strip_prefix("/system.slice/"))?;
    below.split('/').find(|name| name.ends_with(".service")).map(bounded)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn an_open_file_is_found_once_it_is_deleted() {
        let mut file = tempfile::Builder::new().suffix(" a;$(x)").tempfile().unwrap();
        file.write_all(&vec![1; 32 << 20]).and_then(|()| file.as_file().sync_all()).unwrap();
        let (path, device) = (file.path().display().to_string(), file.as_file().metadata().unwrap().dev());
        let find = |device| {
            FindDeleted([(device, 0)].into())
                .run(&HostFs::new(Some("/")))
                .unwrap()
                .into_iter()
                .find(|it| it.path == path)
        };
        assert_eq!(find(device), None);

        let _open = file.into_file();
        let holder = find(device).unwrap().holder;
        assert_eq!((holder.pid as u32, holder.amount >> 20), (std::process::id(), 32));
        assert_eq!(find(device + 1), None);
    }
}
