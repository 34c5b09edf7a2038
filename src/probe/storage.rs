//! The filesystems that the node writes to.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::statvfs::{FsFlags, statvfs};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;

use super::volumes::mounts::{Mount, innermost};
use super::{Context, Depth, Probe, SWEEP, Schedule, Strikes};
use crate::check::Focus;
use crate::facts::host::{Amount, Filesystem, Usage};
use crate::facts::layout::{DataDir, DirKind};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind, MOUNTS, Notifier};

pub struct StorageProbe {
    host: Host,
    focus: Focus,
    strikes: Strikes<String>,
    /// By path. The table of mounts grows with the pods, so it is read only when a directory's mount has changed.
    cache: BTreeMap<String, Usage>,
    /// Tells of each change to the table of mounts.
    mounts: Option<Notifier>,
}

impl Probe for StorageProbe {
    type Input = Vec<DataDir>;
    type Output = Vec<Filesystem>;
    const SLOT: Slot<Self::Output> = slots::STORAGE;
    const READS: SlotSet = slot_set!(LAYOUT, RUNTIME);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(10);
    const JOBS: &[JobKind] = &[JobKind::of::<Examine>()];

    fn new(context: &Context) -> Self {
        StorageProbe {
            host: context.host.clone(),
            focus: context.focus,
            strikes: Strikes::default(),
            cache: BTreeMap::new(),
            mounts: std::fs::File::open(MOUNTS)
                .ok()
                .filter(|_| context.mode.follows_changes())
                .and_then(|table| Notifier::new(table.into(), Interest::PRIORITY)),
        }
    }

    fn input(facts: &Facts) -> Option<Vec<DataDir>> {
        let told = facts.runtime.known().and_then(|runtime| runtime.image_directory.clone());
        let mut data_dirs = facts.layout.known()?.data_dirs.clone();
        if let Some(path) = told.filter(|_| facts.layout.known().is_some_and(|layout| layout.role.runs_pods())) {
            // The runtime still writes its database to its root.
            data_dirs
                .iter_mut()
                .filter(|it| it.kind == DirKind::Images)
                .for_each(|root| root.kind = DirKind::RuntimeRoot);
            data_dirs.insert(data_dirs.len().min(1), DataDir { kind: DirKind::Images, path });
        }
        Some(data_dirs)
    }

    async fn run(&mut self, data_dirs: &Vec<DataDir>, depth: Depth) -> Result<Vec<Filesystem>, ProbeError> {
        let wanted = data_dirs.iter().filter(|data_dir| self.focus.has_directory(data_dir.kind));
        let filesystems = join_all(wanted.map(|data_dir| self.examine(data_dir, depth))).await;
        let usages = filesystems.iter().map(|it| (it.data_dir.path.clone(), it.usage.as_ref()));
        self.cache = usages.clone().filter_map(|(path, usage)| Some((path, usage.ok()?.clone()))).collect();
        self.strikes.confirm(usages.filter_map(|(path, usage)| Some((path, usage.err()?))))?;
        Ok(filesystems)
    }

    async fn changed(&self) {
        Notifier::notice_of(self.mounts.as_ref()).await;
    }
}

impl StorageProbe {
    async fn examine(&self, data_dir: &DataDir, depth: Depth) -> Filesystem {
        let path = &data_dir.path;
        let job =
            Examine { path: path.clone(), earlier: self.cache.get(path).filter(|_| depth == Depth::Cached).cloned() };
        let usage = self.host.for_target(path).run(job).await.map_err(|error| error.blaming(path));
        Filesystem { data_dir: data_dir.clone(), usage }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Examine {
    pub path: String,
    pub earlier: Option<Usage>,
}

impl Job for Examine {
    const NAME: &'static str = "storage";
    /// A busy disk can hold a write for seconds and be healthy.
    const DEADLINE: Duration = Duration::from_secs(8);
    type Output = Usage;

    fn run(self, fs: &HostFs) -> Result<Usage, ProbeError> {
        // A directory that does not exist yet will be made on the filesystem of its parent.
        let mut ancestors = Path::new(&self.path).ancestors().filter_map(Path::to_str);
        let path = ancestors.find(|path| !fs.lacks(path)).unwrap_or("/");
        let (located, exists) = (fs.locate(path), path == self.path);
        let failed = |error: std::io::Error| ProbeError::io(path, &error);
        let stats = statvfs(&located).map_err(|errno| failed(errno.into()))?;
        let device = located.metadata().map_err(failed)?.dev();
        let read_only = exists && stats.flags().contains(FsFlags::ST_RDONLY);
        let same_mount = self.earlier.filter(|earlier| (earlier.device, earlier.read_only) == (device, read_only));
        // Only a write shows a filesystem that is frozen or has shut down. This file never has a name.
        let write = || OpenOptions::new().write(true).custom_flags(nix::libc::O_TMPFILE).mode(0o600).open(&located);
        let bytes = |blocks: u64| blocks.saturating_mul(stats.fragment_size());
        Ok(Usage {
            device,
            mount_point: same_mount.map_or_else(|| mount_point(fs, &located), |earlier| earlier.mount_point),
            bytes: Amount { free: bytes(stats.blocks_available()), total: bytes(stats.blocks()) },
            reserved_bytes: bytes(stats.blocks_free().saturating_sub(stats.blocks_available())),
            inodes: Amount { free: stats.files_free(), total: stats.files() },
            read_only,
            write_errno: if exists { write().err().and_then(|error| error.raw_os_error()) } else { None },
        })
    }
}

/// It only words a fix, so where the mounts do not tell, the directory stands for its mount.
fn mount_point(fs: &HostFs, located: &Path) -> String {
    let path = fs.name_of(located);
    let mut above = Vec::new();
    let _ = fs.visit_mounts(|line| above.extend(Mount::parse(line).filter(|mount| mount.holds(&path))));
    innermost(&above, &path).map_or(path, |mount| mount.point.clone())
}
