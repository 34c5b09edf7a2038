//! nodeready's own files that outlast a reboot. Like all that touches a disk, they are read and written in the helper.

pub mod history;
pub mod silences;

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};

use nix::fcntl::{Flock, FlockArg};

use crate::base::text::file_name;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::{HostFs, writable_by_others};

/// Whoever can write there could silence a check, or have root write through a link.
fn require_safe(fs: &HostFs, path: &str) -> Result<(), ProbeError> {
    match writable_by_others(fs, path) {
        Some((step, flaw, _)) => {
            Err(ProbeError::new(ErrorKind::Invalid, format!("{path} is not used, since {} {flaw}", fs.name_of(&step))))
        }
        None => Ok(()),
    }
}

/// The unit does not make it, since it would then not start on a full or read-only disk.
fn make_directory(fs: &HostFs, path: &str) -> Result<(), ProbeError> {
    require_safe(fs, path)?;
    let located = fs.locate(path);
    if located.is_dir() {
        return Ok(());
    }
    let made = DirBuilder::new().recursive(true).mode(0o755).create(&located);
    made.and_then(|()| std::fs::set_permissions(&located, Permissions::from_mode(0o755)))
        .map_err(|error| ProbeError::io(path, &error))
}

/// Only root can open its file, so nobody else can hold it.
fn lock(fs: &HostFs, path: &str) -> Result<Flock<File>, ProbeError> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(fs.locate(path));
    file.and_then(|file| Flock::lock(file, FlockArg::LockExclusive).map_err(|(_, errno)| errno.into()))
        .map_err(|error| ProbeError::io(path, &error))
}

/// Removes what `replace` left of our files when its process was killed. Only their one writer may call it.
fn remove_drafts(fs: &HostFs, directory: &str, is_own: impl Fn(&str) -> bool) {
    for path in fs.list(directory).unwrap_or_default() {
        let draft = file_name(&path).strip_suffix(".tmp").and_then(|name| name.rsplit_once('.'));
        if draft.is_some_and(|(name, mark)| is_own(name) && mark.len() == 8 && u32::from_str_radix(mark, 16).is_ok()) {
            // One that stays costs only its space, and the next write tries again.
            let _ = std::fs::remove_file(fs.locate(&path));
        }
    }
}
