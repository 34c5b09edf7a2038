//! Whether anybody but root and ourselves can change a file that tells root what to run.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::libc::{S_ISVTX, S_IWGRP, S_IWOTH};

use super::HostFs;

/// The first of the file and the directories above it that others can write, with what is wrong and its cure.
pub fn writable_by_others(fs: &HostFs, path: &str) -> Option<(PathBuf, &'static str, &'static str)> {
    let own = nix::unistd::geteuid().as_raw();
    // Whoever can write the directory of a link can point it elsewhere.
    let (file, link_directories) = fs.trace(path);
    [&file].into_iter().chain(&link_directories).flat_map(|path| path.ancestors()).find_map(|step| {
        let meta = step.metadata().ok()?;
        let open = match meta.is_dir() {
            // In a sticky directory, such as /tmp, only a file's owner can replace it.
            true if meta.mode() & S_ISVTX != 0 => 0,
            true if meta.gid() == 0 => S_IWOTH,
            _ => S_IWGRP | S_IWOTH,
        };
        match meta.uid() {
            owner if owner != 0 && owner != own => Some((step.to_owned(), "belongs to another user", "chown root")),
            _ => (meta.mode() & open != 0).then(|| (step.to_owned(), "can be written by others", "chmod go-w")),
        }
    })
}
