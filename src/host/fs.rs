//! The host's files, as PID 1 sees them. Every call may block, so only the helper makes them.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::{File, Metadata, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::libc;
use procfs::process::MountInfo;
use serde_json::Value;

use super::watcher::{ANY, Callers, Watcher};
use crate::base::text::{join, line_number};
use crate::base::yaml;
use crate::facts::{ErrorKind, ProbeError, if_present};

pub(super) const FILE_LIMIT: u64 = 4 << 20;
const MOUNT_TABLE_LIMIT: u64 = 256 << 20;
const ENTRY_LIMIT: usize = 20_000;
/// The kernel's own limit.
const LINK_LIMIT: usize = 40;
/// They change without a notice, or at each use.
const UNWATCHED: [&str; 3] = ["proc", "sys", "dev"];

#[derive(Clone, Debug)]
pub struct HostFs {
    root: PathBuf,
    /// The paths that are known to be no link.
    plain: Option<Arc<Mutex<BTreeSet<OsString>>>>,
    /// Who is told when a path that was looked at changes.
    watcher: Option<(Arc<Watcher>, Callers)>,
}

impl HostFs {
    /// Our sandbox has mounts of its own, so the default view is PID 1's, where we may enter it.
    pub fn new(root: Option<&str>) -> HostFs {
        let through_init = "/proc/1/root";
        let detected = || if Path::new(through_init).join("proc").exists() { through_init } else { "/" };
        HostFs { root: root.unwrap_or_else(detected).into(), plain: None, watcher: None }
    }

    /// A view that asks only once whether a directory is a link, and so must not be kept.
    pub(super) fn for_one_job(&self, watcher: Option<(Arc<Watcher>, Callers)>) -> HostFs {
        HostFs { root: self.root.clone(), plain: Some(Arc::default()), watcher }
    }

    /// For a path that is this process's own, and not below `host.root`.
    pub fn own(&self) -> HostFs {
        HostFs { root: "/".into(), ..self.clone() }
    }

    pub(super) fn below_root(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn watch(&self, located: &Path) {
        let is_kernels =
            || located.strip_prefix(&self.root).is_ok_and(|path| UNWATCHED.iter().any(|it| path.starts_with(it)));
        if let Some((watcher, caller)) = self.watcher.as_ref().filter(|_| !is_kernels()) {
            watcher.watch(located, *caller);
        }
    }

    fn link_at(&self, path: PathBuf) -> Option<PathBuf> {
        let mut plain = self.plain.as_ref().and_then(|plain| plain.lock().ok());
        if plain.as_ref().is_some_and(|plain| plain.contains(path.as_os_str())) {
            return None;
        }
        self.watch(&path);
        let target = std::fs::read_link(&path).ok();
        if let (None, Some(plain)) = (&target, &mut plain) {
            plain.insert(path.into());
        }
        target
    }

    /// The path by which this process reaches the host's `path`.
    ///
    /// Links are followed here, since the kernel would resolve an absolute one in our own root.
    pub fn locate(&self, path: &str) -> PathBuf {
        // The kernel's links are relative, so it can follow them itself, in one call.
        let is_kernels = ["/proc/sys/", "/sys/fs/cgroup/"].iter().any(|directory| path.starts_with(directory))
            || (path.starts_with("/proc/") && path.matches('/').count() == 2);
        if is_kernels && !path.contains("..") {
            return self.below_root(path);
        }
        self.trace(path).0
    }

    /// What `locate` gives, and each link on the way there.
    pub(super) fn trace(&self, path: &str) -> (PathBuf, Vec<PathBuf>) {
        let mut ahead: VecDeque<String> = path.split('/').map(String::from).collect();
        let mut found = self.root.clone();
        let mut links = Vec::new();
        while let Some(part) = ahead.pop_front() {
            match part.as_str() {
                "" | "." => {}
                ".." if found == self.root => {}
                ".." => drop(found.pop()),
                name => match self.link_at(found.join(name)) {
                    Some(target) if links.len() < LINK_LIMIT => {
                        links.push(found.join(name));
                        if target.is_absolute() {
                            found.clone_from(&self.root);
                        }
                        target.to_string_lossy().rsplit('/').for_each(|part| ahead.push_front(part.to_owned()));
                    }
                    _ => found.push(name),
                },
            }
        }
        (found, links)
    }

    /// The host's own name for a path that `locate` gave.
    pub fn name_of(&self, located: &Path) -> String {
        Path::new("/").join(located.strip_prefix(&self.root).unwrap_or(located)).display().to_string()
    }

    pub fn bytes(&self, path: &str) -> Result<Vec<u8>, ProbeError> {
        read_regular_file(&self.locate(path), FILE_LIMIT).map_err(|error| ProbeError::io(path, &error))
    }

    pub fn text(&self, path: &str) -> Result<String, ProbeError> {
        let bytes = self.bytes(path)?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// The whole lines among a file's last `limit` bytes.
    pub fn tail(&self, path: &str, limit: u64) -> io::Result<String> {
        let mut file = open_regular_file(&self.locate(path))?;
        let skipped = file.metadata()?.len().saturating_sub(limit);
        file.seek(SeekFrom::Start(skipped))?;
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(if skipped == 0 { &text } else { text.split_once('\n').map_or("", |(_, rest)| rest) }.to_owned())
    }

    /// `None` for a file that is absent, or holds a word such as `max`.
    pub fn number(&self, path: &str) -> Result<Option<u64>, ProbeError> {
        Ok(if_present(self.text(path))?.and_then(|text| text.trim().parse().ok()))
    }

    pub fn metadata(&self, path: &str) -> io::Result<Metadata> {
        self.locate(path).metadata()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.metadata(path).is_ok()
    }

    /// Known not to exist, as opposed to hidden from us or unreadable.
    pub fn lacks(&self, path: &str) -> bool {
        self.metadata(path).is_err_and(|error| HostFs::is_absence(&error))
    }

    pub fn is_absence(error: &io::Error) -> bool {
        let is_no_path = matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidFilename);
        is_no_path || matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
    }

    /// The paths in a directory, in lexical order.
    pub fn list(&self, directory: &str) -> Result<Vec<String>, ProbeError> {
        let mut paths = Vec::new();
        self.visit(directory, ENTRY_LIMIT, |name| paths.push(join(directory, name)))?;
        paths.sort();
        Ok(paths)
    }

    /// Calls `each` with every name in a directory, which may hold `limit` at most.
    pub fn visit(&self, directory: &str, limit: usize, mut each: impl FnMut(&str)) -> Result<(), ProbeError> {
        let failed = |error: io::Error| ProbeError::io(directory, &error);
        let located = self.locate(directory);
        self.watch(&located.join(ANY));
        for (count, entry) in std::fs::read_dir(located).map_err(failed)?.enumerate() {
            if count == limit {
                return Err(ProbeError::new(
                    ErrorKind::Invalid,
                    format!("{directory}: holds more than {limit} entries"),
                ));
            }
            each(&entry.map_err(failed)?.file_name().to_string_lossy());
        }
        Ok(())
    }

    /// The mounts in PID 1's namespace whose line of `mountinfo` holds `text`. A later one covers an earlier.
    pub fn mounts(&self, text: &str) -> Result<Vec<MountInfo>, ProbeError> {
        let mut mounts = Vec::new();
        self.visit_mounts(|line| {
            mounts
                .extend(Some(line).filter(|line| line.contains(text)).and_then(|line| MountInfo::from_line(line).ok()))
        })?;
        Ok(mounts)
    }

    /// Calls `each` with every line of `mountinfo`, which on a host that leaks mounts is too large to hold.
    pub fn visit_mounts(&self, each: impl FnMut(&str)) -> Result<(), ProbeError> {
        self.visit_mounts_of(1, each)
    }

    /// The same in the namespace of any process.
    pub fn visit_mounts_of(&self, pid: u32, mut each: impl FnMut(&str)) -> Result<(), ProbeError> {
        let file = format!("/proc/{pid}/mountinfo");
        let failed = |error| ProbeError::io(&file, &error);
        let table = open_regular_file(&self.locate(&file)).or_else(|error| match pid {
            1 => open_regular_file(&self.locate("/proc/self/mountinfo")).map_err(|_| error),
            _ => Err(error),
        });
        BufReader::new(table.map_err(failed)?.take(MOUNT_TABLE_LIMIT))
            .split(b'\n')
            .try_for_each(|line| line.map(|line| each(&String::from_utf8_lossy(&line))))
            .map_err(failed)
    }

    /// The first document of a YAML or JSON file.
    pub fn yaml(&self, path: &str) -> Result<Value, ProbeError> {
        yaml::parse_mapping(&self.bytes(path)?)
            .map_err(|why| ProbeError::new(ErrorKind::Invalid, format!("{path}: {why}")))
    }

    /// For a file that may be empty, or hold only comments.
    pub fn yaml_or_null(&self, path: &str) -> Result<Value, ProbeError> {
        yaml::parse(&self.bytes(path)?).map_err(|why| ProbeError::new(ErrorKind::Invalid, format!("{path}: {why}")))
    }

    pub fn toml(&self, path: &str) -> Result<toml::Table, ProbeError> {
        let text = self.text(path)?;
        // The parser's own message quotes the file, which may hold a registry's password.
        text.parse().map_err(|error: toml::de::Error| {
            let line = line_number(&text, error.span().unwrap_or_default().start);
            ProbeError::new(ErrorKind::Invalid, format!("{path}: not valid TOML at line {line}"))
        })
    }

    pub fn modified(&self, path: &str) -> Option<jiff::Timestamp> {
        self.metadata(path).and_then(|meta| meta.modified()).ok()?.try_into().ok()
    }

    /// Changes when one of the files does.
    pub fn fingerprint(&self, files: &[String]) -> u64 {
        let mut hasher = DefaultHasher::new();
        for file in files {
            self.metadata(file)
                .ok()
                .map(|meta| (meta.ino(), meta.len(), meta.mtime(), meta.mtime_nsec(), meta.uid(), meta.mode()))
                .hash(&mut hasher);
        }
        // Small enough for JSON readers that hold numbers as doubles.
        hasher.finish() >> 16
    }
}

/// Refuses pipes and devices, on which a read may never end.
pub(super) fn open_regular_file(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidData, "not a regular file"))
    }
}

pub fn read_regular_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    open_regular_file(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("larger than the limit of {} KiB", limit >> 10),
        ));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn links_resolve_inside_the_host() {
        let host = Fixture::with(&[("/run/a", "inside")]);
        std::fs::create_dir(host.fs.locate("/var")).unwrap();
        for (link, target) in [("var/run", "/run"), ("var/up", "../../../run"), ("var/loop", "loop")] {
            std::os::unix::fs::symlink(target, host.fs.root.join(link)).unwrap();
        }
        assert_eq!(host.fs.text("/var/run/a").unwrap(), "inside");
        assert_eq!(host.fs.text("/var/up/a").unwrap(), "inside");
        assert!(host.fs.text("/var/loop").is_err());
    }

    #[test]
    fn a_pipe_or_a_huge_file_is_refused() {
        let host = Fixture::with(&[("/big", &"x".repeat(FILE_LIMIT as usize + 1))]);
        nix::unistd::mkfifo(&host.fs.locate("/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(host.fs.text("/pipe").unwrap_err().detail, "/pipe: not a regular file");
        assert_eq!(host.fs.text("/big").unwrap_err().detail, "/big: larger than the limit of 4096 KiB");
    }

    #[test]
    fn a_listing_past_its_limit_is_an_error_and_not_a_shorter_one() {
        let host = Fixture::with(&[("/d/a", ""), ("/d/b", "")]);
        assert_eq!(host.fs.visit("/d", 2, |_| {}), Ok(()));
        assert_eq!(host.fs.visit("/d", 1, |_| {}).unwrap_err().detail, "/d: holds more than 1 entries");
    }
}
