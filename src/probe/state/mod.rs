//! nodeready's own files that outlast a reboot. Like all that touches a disk, they are read and written in the helper.

pub mod history;
pub mod silences;

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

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
