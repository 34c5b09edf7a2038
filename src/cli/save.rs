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
    let saved = if path.metadata().is_ok_and(|meta| !meta.is_file()) {
        // A pipe or a device, such as /dev/stdout, must not be replaced.
        write(path, false)
    } else {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let draft = target.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
        write(&draft, true)
            .and_then(|()| std::fs::rename(&draft, &target))
            .inspect_err(|_| drop(std::fs::remove_file(&draft)))
    };
    saved.map_err(|error| format!("cannot write {}: {error}", path.display()))
}
