//! Keeps a failure to start pods through a restart of the daemon, and lets `check` know of it. A reboot ends it.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::check::StartsPast;
use crate::config::Config;
use crate::host::{HostFs, read_regular_file, writable_by_others};

const FORMAT: u32 = 1;
const SIZE_LIMIT: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    boot: String,
    starts: StartsPast,
}

/// Beside the control socket, which is in memory, so no disk can hold it up.
fn path(config: &Config) -> PathBuf {
    Path::new(config.control_socket()).with_file_name("state.json")
}

fn boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Losing it costs a warning at most.
pub fn load(config: &Config) -> StartsPast {
    let path = Some(path(config))
        .filter(|path| writable_by_others(&HostFs::new(Some("/")), &path.to_string_lossy()).is_none());
    let stored =
        path.and_then(|path| serde_json::from_slice::<Stored>(&read_regular_file(&path, SIZE_LIMIT).ok()?).ok());
    stored.filter(|it| it.format == FORMAT && it.boot == boot()).map(|it| it.starts).unwrap_or_default()
}

pub fn save(config: &Config, starts: &StartsPast) -> std::io::Result<()> {
    let (path, mut starts) = (path(config), starts.clone());
    let Some(failure) = &mut starts.failure else { return std::fs::remove_file(path) };
    failure.error = failure.error.as_deref().map(|error| crate::base::Redacted::line(error).to_string());
    let draft = path.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
    let text = serde_json::to_vec(&Stored { format: FORMAT, boot: boot(), starts })?;
    let written = std::fs::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)
        .and_then(|mut file| file.write_all(&text));
    written.and_then(|()| std::fs::rename(&draft, path)).inspect_err(|_| drop(std::fs::remove_file(&draft)))
}
