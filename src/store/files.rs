//! How a file is found, locked and replaced.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};

use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;
use crate::host::trust::{Owners, Trusted};

/// For what lies beside the control socket, whose path is not below `host.root`.
pub fn own_root() -> HostFs {
    HostFs::new(Some("/"))
}

/// Whoever can write there could silence a check, or have root write through a link.
pub fn trusted(fs: &HostFs, path: &str) -> Result<Trusted<PathBuf>, ProbeError> {
    Trusted::path(fs, path, Owners::Root).map_err(|why| ProbeError { kind: ErrorKind::Invalid, ..why.refusing(path) })
}

/// The unit does not make it, since it would then not start on a full or read-only disk.
pub fn make_directory(fs: &HostFs, path: &str) -> Result<Trusted<PathBuf>, ProbeError> {
    let directory = trusted(fs, path)?;
    if !directory.is_dir() {
        let made = DirBuilder::new().recursive(true).mode(0o755).create(&*directory);
        made.and_then(|()| std::fs::set_permissions(&*directory, Permissions::from_mode(0o755)))
            .map_err(|error| ProbeError::io(path, &error))?;
    }
    Ok(directory)
}

/// Only root can open its file, so nobody else can hold it.
pub fn lock(fs: &HostFs, path: &str) -> Result<Flock<File>, ProbeError> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&*trusted(fs, path)?);
    file.and_then(|file| Flock::lock(file, FlockArg::LockExclusive).map_err(|(_, errno)| errno.into()))
        .map_err(|error| ProbeError::io(path, &error))
}

pub fn replace(fs: &HostFs, path: &str, content: &[u8], mode: u32) -> Result<(), ProbeError> {
    replace_file(&trusted(fs, path)?, content, mode).map_err(|error| ProbeError::io(path, &error))
}

/// A failure leaves the old file as it was. A link with its name is replaced, and not followed.
pub fn replace_file(path: &Path, content: &[u8], mode: u32) -> std::io::Result<()> {
    let draft = path.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        // The unit's umask would close it to everybody else. A user's file may be on a disk that has no modes.
        if mode != 0o600 {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        file.write_all(content)?;
        file.sync_data()?;
        std::fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(std::fs::remove_file(&draft)))
}

/// Removes what `replace` left of our files when its process was killed. Only their one writer may call it.
pub fn remove_drafts(directory: &Trusted<PathBuf>, is_own: impl Fn(&str) -> bool) {
    // One that stays costs only its space, and the next write tries again.
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let draft = name.to_str().and_then(|name| name.strip_suffix(".tmp")?.rsplit_once('.'));
        if draft.is_some_and(|(name, mark)| is_own(name) && mark.len() == 8 && u32::from_str_radix(mark, 16).is_ok()) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
