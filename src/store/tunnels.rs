//! Keeps which tunnels have been set up through a restart of the daemon, and lets `check` know of them. A reboot ends it.

use super::boot_file::BootFile;
use crate::check::TunnelsPast;
use crate::config::Config;

const NAME: &str = "tunnels";

pub fn load(config: &Config) -> TunnelsPast {
    BootFile::named(config, NAME).load().unwrap_or_default()
}

pub fn save(config: &Config, tunnels: &TunnelsPast) {
    BootFile::named(config, NAME).save(tunnels);
}
