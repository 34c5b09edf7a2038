//! Keeps a failure to start pods, and what canaries have found, through a restart of the daemon, and lets `check` know of it. A reboot ends it.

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
    if starts.failure.is_none() && starts.canary_began.is_none() {
        return file.remove();
    }
    starts
        .failure
        .iter_mut()
        .flat_map(|it| &mut it.error)
        .for_each(|error| *error = Redacted::line(&*error).to_string());
    file.save(&starts);
}
