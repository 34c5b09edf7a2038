//! Writes a file that holds lines from logs.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Only the owner may read it. A failed write leaves an older file as it was.
pub fn privately(path: &Path, content: &[u8]) -> Result<(), String> {
    let write = |file: &Path, is_new: bool| {
        OpenOptions::new().write(true).create_new(is_new).mode(0o600).open(file)?.write_all(content)
    };
    let saved = if path.starts_with("/dev")
        && path.symlink_metadata().is_ok_and(|meta| !meta.is_file())
        && !path.starts_with("/dev/shm")
    {
        // /dev/stdout and its like must not be replaced. Anywhere else, a link or pipe may be another user's trap.
        write(path, false)
    } else {
        let draft = path.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
        write(&draft, true)
            .and_then(|()| std::fs::rename(&draft, path))
            .inspect_err(|_| drop(std::fs::remove_file(&draft)))
    };
    saved.map_err(|error| format!("cannot write {}: {error}", path.display()))
}
