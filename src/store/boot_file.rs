//! What has to outlast a restart of the daemon, and not a reboot. It lies in memory, so no disk can hold it up.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::host::{HostFs, Owners, Trusted, read_regular_file};

const FORMAT: u32 = 1;
const SIZE_LIMIT: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    boot: String,
    value: T,
}

#[derive(Clone, PartialEq)]
pub struct BootFile(PathBuf);

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// Replaces a file as a whole. A failure leaves the old one as it was.
pub fn replace(path: &Trusted<PathBuf>, content: &[u8], mode: u32) -> std::io::Result<()> {
    let draft = path.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
    let write = || {
        let mut file = std::fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        // The unit's umask would close it to everybody else.
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        file.write_all(content)?;
        file.sync_data()?;
        std::fs::rename(&draft, &**path)
    };
    write().inspect_err(|_| drop(std::fs::remove_file(&draft)))
}

impl BootFile {
    /// Beside the control socket.
    pub fn named(config: &Config, name: &str) -> BootFile {
        BootFile(Path::new(config.control_socket()).with_file_name(format!("{name}.json")))
    }

    fn trusted(&self) -> std::io::Result<Trusted<PathBuf>> {
        let path = std::path::absolute(&self.0)?;
        Trusted::path(&HostFs::new(Some("/")), &path.to_string_lossy(), Owners::Root)
            .map_err(|why| std::io::Error::other(why.to_string()))
    }

    /// Losing it costs a warning at most.
    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let file = self.trusted().ok()?;
        let stored: Stored<T> = serde_json::from_slice(&read_regular_file(&file, SIZE_LIMIT).ok()?).ok()?;
        (stored.format == FORMAT && stored.boot == boot_id()).then_some(stored.value)
    }

    pub fn save(&self, value: &impl Serialize) {
        let text = serde_json::to_vec(&Stored { format: FORMAT, boot: boot_id(), value });
        if let Err(error) = text.map_err(Into::into).and_then(|text| replace(&self.trusted()?, &text, 0o600)) {
            tracing::debug!("cannot store {}: {error}", self.0.display());
        }
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
