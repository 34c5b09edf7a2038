//! The filesystems that the node writes to.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nix::sys::statvfs::{FsFlags, statvfs};
use serde::{Deserialize, Serialize};

use super::Probe;
use crate::facts::host::{Amount, Filesystem, Usage};
use crate::facts::layout::DataDir;
use crate::facts::{Fact, Facts, ProbeError};
use crate::host::{Host, HostFs, Job};
use crate::net::within;

/// A busy disk can hold a write for seconds and be well.
const DEADLINE: Duration = Duration::from_secs(8);

pub struct StorageProbe {
    host: Host,
    /// Its job may still block the helper's thread, so no other store can be blamed until it answers.
    silent: Option<DataDir>,
}

impl StorageProbe {
    pub fn new(host: &Host) -> StorageProbe {
        StorageProbe { host: host.clone(), silent: None }
    }
}

impl Probe for StorageProbe {
    type Input = Vec<DataDir>;
    type Output = Vec<Filesystem>;
    const PERIOD: Duration = Duration::from_secs(10);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(24));
    const IS_VOLATILE: bool = true;

    fn input(facts: &Facts) -> Option<Vec<DataDir>> {
        Some(facts.layout.known()?.data_dirs.clone())
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Vec<Filesystem>> {
        &mut facts.storage
    }

    async fn look(&mut self, data_dirs: &Vec<DataDir>) -> Result<Vec<Filesystem>, ProbeError> {
        let suspect = self.silent.take();
        let mut data_dirs: Vec<&DataDir> = data_dirs.iter().collect();
        data_dirs.sort_by_key(|data_dir| Some(*data_dir) != suspect.as_ref());
        let mut filesystems = Vec::new();
        for data_dir in data_dirs {
            let usage = within(DEADLINE, &data_dir.path, self.host.run(Examine(data_dir.path.clone()))).await;
            if let Some(error) = usage.as_ref().err().filter(|error| error.needs_repeating()) {
                self.silent = Some(data_dir.clone());
                // As a gap, the first timeout is tried again before it counts.
                return if self.silent == suspect {
                    Ok(vec![Filesystem { data_dir: data_dir.clone(), usage }])
                } else {
                    Err(error.clone())
                };
            }
            filesystems.push(Filesystem { data_dir: data_dir.clone(), usage });
        }
        Ok(filesystems)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Examine(String);

impl Job for Examine {
    const NAME: &'static str = "storage";
    type Output = Usage;

    fn run(self, fs: &HostFs) -> Result<Usage, ProbeError> {
        // A directory that does not exist yet will be made on the filesystem of its parent.
        let mut ancestors =
            Path::new(&self.0).ancestors().filter_map(Path::to_str).skip_while(|path| *path != "/" && fs.lacks(path));
        let path = ancestors.next().unwrap_or("/");
        let located = fs.locate(path);
        let failed = |error: std::io::Error| ProbeError::io(path, &error);
        let (stats, device) =
            (statvfs(&located).map_err(|errno| failed(errno.into()))?, located.metadata().map_err(failed)?.dev());
        let read_only = stats.flags().contains(FsFlags::ST_RDONLY);
        // Only a write shows a filesystem that is frozen or has shut down. This file never has a name.
        let write = || OpenOptions::new().write(true).custom_flags(nix::libc::O_TMPFILE).mode(0o600).open(&located);
        let bytes = |blocks: u64| blocks.saturating_mul(stats.fragment_size());
        Ok(Usage {
            device,
            mount_point: recalled_mount_point(fs, path, (device, read_only)),
            bytes: Amount { free: bytes(stats.blocks_available()), total: bytes(stats.blocks()) },
            inodes: Amount { free: stats.files_free(), total: stats.files() },
            read_only: read_only && path == self.0,
            write_errno: if path == self.0 { write().err().and_then(|error| error.raw_os_error()) } else { None },
        })
    }
}

/// The table of mounts grows with the pods, so it is read only when a directory's mount has changed.
fn recalled_mount_point(fs: &HostFs, path: &str, mount: (u64, bool)) -> String {
    type FileCache = ((u64, bool), String);
    static BY_DIRECTORY: Mutex<BTreeMap<String, FileCache>> = Mutex::new(BTreeMap::new());
    let mut by_directory = BY_DIRECTORY.lock().unwrap_or_else(PoisonError::into_inner);
    let known = by_directory.remove(path).filter(|(earlier, _)| *earlier == mount);
    by_directory.entry(path.to_owned()).or_insert(known.unwrap_or_else(|| (mount, mount_point(fs, path)))).1.clone()
}

fn mount_point(fs: &HostFs, path: &str) -> String {
    let (table, located) = (fs.text("/proc/1/mountinfo").unwrap_or_default(), fs.locate(path));
    let inside = Path::new("/").join(located.strip_prefix(fs.locate("/")).unwrap_or(Path::new(path)));
    let points = table.lines().filter_map(|line| line.split(' ').nth(4)).filter(|point| inside.starts_with(point));
    points.max_by_key(|point| point.len()).unwrap_or("/").to_owned()
}
