//! Keeps a failure to start pods through a restart of the daemon, and lets `check` know of it. A reboot ends it.

use super::boot_file::BootFile;
use crate::base::Redacted;
use crate::check::StartsPast;
use crate::config::Config;

const NAME: &str = "state";

pub fn load(config: &Config) -> StartsPast {
    BootFile::named(config, NAME).load().unwrap_or_default()
}

pub fn save(config: &Config, starts: &StartsPast) {
    let (file, mut starts) = (BootFile::named(config, NAME), starts.clone());
    let Some(failure) = &mut starts.failure else { return file.remove() };
    failure.error = failure.error.as_deref().map(|error| Redacted::line(error).to_string());
    file.save(&starts);
}
