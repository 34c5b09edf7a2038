//! Tells the daemon when a file that a job has looked at changes, so that its probe need not poll.
//!
//! Each name on the way to the file is watched in its directory. That also shows a file that appears, a link that is
//! turned, and a directory that is moved.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use super::HostFs;
use super::notifier::{MOUNTS, SETTLING};
use crate::base::lock;

/// For a caller whose files cannot be watched, as when the host has run out of inotify watches.
const POLL_PERIOD: Duration = Duration::from_secs(12);
const PATH_LIMIT: usize = 4096;
const READ_LIMIT: usize = 4096;
const MOUNT_LIMIT: usize = 10_000;
/// As a name, it stands for every name in the directory.
pub(super) const ANY: &str = "*";
const CHANGES: AddWatchFlags = AddWatchFlags::IN_CLOSE_WRITE
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_CREATE)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_ONLYDIR)
    .union(AddWatchFlags::from_bits_retain(nix::libc::IN_EXCL_UNLINK));

/// One bit for each.
pub type Callers = u64;

#[derive(Debug, Default)]
struct Watched {
    /// By path: the watch on its directory, and who has looked at it since they were last told of a change.
    paths: HashMap<PathBuf, (WatchDescriptor, Callers)>,
    unwatched: Callers,
}

/// For each mount, a hash of its place and one of its line. `None` for a table that is too large or cannot be read.
type MountTable = Option<HashSet<(u64, u64)>>;

fn hash(path: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(path)
}

fn mount_table(fs: &HostFs) -> MountTable {
    let mut table = HashSet::new();
    let read = fs.visit_mounts(|line| {
        let place = fs.below_root(line.split(' ').nth(4).unwrap_or_default());
        table.extend((table.len() < MOUNT_LIMIT).then(|| (hash(&place), hash(Path::new(line)))));
    });
    Some(table).filter(|table| read.is_ok() && table.len() < MOUNT_LIMIT)
}

#[derive(Debug, Default)]
pub struct Watcher {
    /// A host may have no instance to give at first.
    inotify: OnceLock<Inotify>,
    watched: Mutex<Watched>,
}

impl Watcher {
    pub fn start(fs: HostFs, tell: impl Fn(Callers) + Send + 'static) -> std::io::Result<Arc<Watcher>> {
        let watcher = Watcher::default();
        watcher.take_instance();
        watcher.spawn(fs, tell)
    }

    fn take_instance(&self) {
        if self.inotify.get().is_none() {
            let _ = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).map(|it| self.inotify.set(it));
        }
    }

    fn spawn(self, fs: HostFs, tell: impl Fn(Callers) + Send + 'static) -> std::io::Result<Arc<Watcher>> {
        let (watcher, mounts) = (Arc::new(self), File::open(MOUNTS).ok());
        let (own, table) = (watcher.clone(), mount_table(&fs));
        std::thread::Builder::new().name("watcher".into()).spawn(move || own.follow(&fs, mounts, table, tell))?;
        Ok(watcher)
    }

    /// Comes before the read, so that no change is missed.
    pub(super) fn watch(&self, path: &Path, caller: Callers) {
        if lock(&self.watched).paths.get_mut(path).map(|(_, callers)| *callers |= caller).is_some() {
            return;
        }
        // This looks the directory up, which a dead disk can block, so it holds no lock.
        let added = self.inotify.get().zip(path.parent()).map(|(inotify, parent)| inotify.add_watch(parent, CHANGES));
        let mut watched = lock(&self.watched);
        match added {
            Some(Ok(watch)) if watched.paths.len() < PATH_LIMIT => {
                watched.paths.entry(path.into()).or_insert((watch, 0)).1 |= caller;
            }
            // The watch above it tells when it appears.
            Some(Err(Errno::ENOENT | Errno::ENOTDIR)) => {}
            _ => watched.unwatched |= caller,
        }
    }

    fn follow(&self, fs: &HostFs, mounts: Option<File>, mut table: MountTable, tell: impl Fn(Callers)) {
        let mut polled = Instant::now();
        loop {
            let of_mounts = mounts.iter().map(|table| PollFd::new(table.as_fd(), PollFlags::POLLPRI));
            let of_files = self.inotify.get().map(|inotify| PollFd::new(inotify.as_fd(), PollFlags::POLLIN));
            let mut sources: Vec<PollFd<'_>> = of_mounts.chain(of_files).collect();
            let patience = POLL_PERIOD.saturating_sub(polled.elapsed());
            if poll(&mut sources, PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX)) != Ok(0) {
                std::thread::sleep(SETTLING);
            }
            let has_mounted = mounts.is_some() && sources.first().is_some_and(|it| it.any() == Some(true));
            let mut changed = if has_mounted { self.concerned_by_mounts(fs, &mut table) } else { 0 };
            let reads = (0..READ_LIMIT).map_while(|_| self.inotify.get()?.read_events().ok());
            reads.flatten().for_each(|event| changed |= lock(&self.watched).concerned_by(&event));
            let mut watched = lock(&self.watched);
            if polled.elapsed() >= POLL_PERIOD {
                (changed, polled) = (changed | watched.unwatched, Instant::now());
                self.take_instance();
            }
            if changed != 0 {
                watched.forget(changed);
                drop(watched);
                tell(changed);
            }
        }
    }

    /// Pods mount and unmount all the time, but at no path that is watched.
    fn concerned_by_mounts(&self, fs: &HostFs, table: &mut MountTable) -> Callers {
        let (Some(old), Some(new)) = (std::mem::replace(table, mount_table(fs)), table) else { return Callers::MAX };
        let places: HashSet<u64> = old.symmetric_difference(new).map(|(place, _)| *place).collect();
        let is_concerned = |path: &Path| path.ancestors().any(|above| places.contains(&hash(above)));
        let watched = lock(&self.watched);
        watched.paths.iter().filter(|(path, _)| is_concerned(path)).fold(0, |all, (_, (_, callers))| all | callers)
    }
}

impl Watched {
    fn concerned_by(&self, event: &InotifyEvent) -> Callers {
        let is_named = |path: &Path| {
            event.name.as_deref().is_none_or(|name| [Some(name), Some(OsStr::new(ANY))].contains(&path.file_name()))
        };
        let has_overflowed = event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW);
        let concerned =
            self.paths.iter().filter(|(path, (watch, _))| has_overflowed || (*watch == event.wd && is_named(path)));
        concerned.fold(0, |all, (_, (_, callers))| all | callers)
    }

    /// A path may lead elsewhere now. Those callers run their jobs again, which watches it anew.
    fn forget(&mut self, changed: Callers) {
        self.unwatched &= !changed;
        self.paths.retain(|_, (_, callers)| {
            *callers &= !changed;
            *callers != 0
        });
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::sync::mpsc::channel;

    use super::*;
    use crate::host::fixture::Fixture;

    const PATIENCE: Duration = Duration::from_secs(60);
    /// Its file changes after each case, and so shows that all events before it have been read.
    const WITNESS: Callers = 4;

    #[test]
    fn only_the_callers_who_looked_at_a_file_hear_of_its_change() {
        type Change = fn(&dyn Fn(&str) -> PathBuf) -> std::io::Result<()>;
        let cases: [(Change, Callers); 9] = [
            (|at| std::fs::write(at("/etc/app/v1"), "new"), 1),
            (|at| std::fs::set_permissions(at("/etc/app/v1"), PermissionsExt::from_mode(0o666)), 1),
            (|at| std::fs::remove_file(at("/etc/app/now")).and_then(|()| symlink("v2", at("/etc/app/now"))), 1),
            (|at| std::fs::rename(at("/etc/app"), at("/etc/old")), 1),
            (|at| std::fs::create_dir_all(at("/opt/not/yet")), 1),
            (|at| std::fs::write(at("/etc/list.d/b"), ""), 2),
            (|at| std::fs::rename(at("/etc"), at("/old")), 3),
            (|at| std::fs::write(at("/etc/app/v2"), "not in use"), 0),
            (|at| std::fs::read(at("/etc/app/v1")).map(drop), 0),
        ];
        for (number, (change, expected)) in cases.into_iter().enumerate() {
            let host =
                Fixture::with(&[("/etc/app/v1", ""), ("/etc/app/v2", ""), ("/etc/list.d/a", ""), ("/witness", "")]);
            let (at, (tell, told)) = (|path: &str| host.fs.below_root(path), channel());
            symlink("v1", at("/etc/app/now")).unwrap();
            let watcher = Watcher::start(host.fs.clone(), move |callers| _ = tell.send(callers)).unwrap();
            let view = |caller| host.fs.for_one_job(Some((watcher.clone(), caller)));
            assert!(
                view(1).exists("/etc/app/now") && view(1).lacks("/opt/not/yet") && view(WITNESS).exists("/witness")
            );
            view(2).list("/etc/list.d").unwrap();
            change(&at).and_then(|()| std::fs::write(at("/witness"), "x")).unwrap();
            let mut heard = 0;
            while heard & WITNESS == 0 {
                heard |= told.recv_timeout(PATIENCE).unwrap();
            }
            assert_eq!(heard, expected | WITNESS, "case {number}");
        }
    }

    #[test]
    fn a_mount_concerns_only_those_who_looked_at_or_below_its_place() {
        const ROOT: &str = "1 0 8:1 / / rw - ext4 /dev/a rw\n";
        let host = Fixture::with(&[("/proc/1/mountinfo", ROOT), ("/etc/app/a", ""), ("/opt/b", "")]);
        let (watcher, mut table) = (Arc::new(Watcher::default()), mount_table(&host.fs));
        watcher.take_instance();
        let mut after = |lines: String| {
            for (caller, file) in [(1, "/etc/app/a"), (2, "/opt/b")] {
                assert!(host.fs.for_one_job(Some((watcher.clone(), caller))).exists(file));
            }
            host.write("/proc/1/mountinfo", &lines);
            let concerned = watcher.concerned_by_mounts(&host.fs, &mut table);
            lock(&watcher.watched).forget(concerned);
            concerned
        };
        let with = |place: &str| format!("{ROOT}2 1 0:9 / {place} rw - tmpfs t rw\n");
        let tables = [with("/pods/a"), with("/etc/app"), with("/pods/b"), with("/pods/c"), ROOT.replace("rw", "ro")];
        assert_eq!(tables.map(&mut after), [0, 1, 1, 0, 3]);
        assert_eq!(after((0..MOUNT_LIMIT).map(|pod| with(&format!("/pods/{pod}"))).collect()), Callers::MAX);
    }

    #[test]
    fn without_inotify_a_caller_is_told_to_look_again() {
        let (host, (tell, told)) = (Fixture::with(&[]), channel());
        let watcher = Watcher::default().spawn(host.fs.clone(), move |callers| _ = tell.send(callers)).unwrap();
        assert!(host.fs.for_one_job(Some((watcher, 2))).lacks("/etc/app"));
        assert_eq!(told.recv_timeout(PATIENCE), Ok(2));
    }
}
