//! The file of silences. The copy beside the control socket is in force, and can be written when no disk can.
//! The one in the state directory carries them over a reboot.

use std::time::Duration;

use nix::fcntl::{Flock, FlockArg};
use serde::{Deserialize, Serialize};

use super::{make_directory, require_safe};
use crate::base::clock::{Moment, Tick};
use crate::base::text::{join, parent};
use crate::config::Config;
use crate::facts::silence::Silence;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, if_present, slots};
use crate::host::boot_file::{boot_id, replace};
use crate::host::{HostFs, Job, JobKind};
use crate::probe::{ProbeJob, Schedule};

pub const JOBS: &[JobKind] =
    &[JobKind::of::<ReadSilences>(), JobKind::of::<ChangeSilences>(), JobKind::of::<StoreSilences>()];
const FORMAT: u32 = 1;
const NAME: &str = "silences.json";
const COUNT_LIMIT: usize = 64;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    boot: String,
    /// Each with the time for which it was made.
    silences: Vec<(Silence, Duration)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Places {
    in_force: String,
    state_directory: String,
}

/// The control socket's path is our own, and not below `host.root`.
fn own() -> HostFs {
    HostFs::new(Some("/"))
}

impl Places {
    pub fn of(config: &Config) -> Places {
        Places {
            in_force: join(parent(config.control_socket()), NAME),
            state_directory: config.state_directory().to_owned(),
        }
    }

    fn read(&self, fs: &HostFs) -> Result<Vec<(Silence, Duration)>, ProbeError> {
        match read(&own(), &self.in_force)? {
            Some(silences) => Ok(silences),
            None => Ok(read(fs, &join(&self.state_directory, NAME))?.unwrap_or_default()),
        }
    }
}

fn read(fs: &HostFs, path: &str) -> Result<Option<Vec<(Silence, Duration)>>, ProbeError> {
    let Some(bytes) = if_present(fs.bytes(path))? else { return Ok(None) };
    require_safe(fs, path)?;
    let stored = serde_json::from_slice::<Stored>(&bytes)
        .ok()
        .filter(|it| it.format == FORMAT && it.silences.len() <= COUNT_LIMIT);
    let Stored { boot, mut silences, .. } = stored.ok_or_else(|| {
        ProbeError::new(ErrorKind::Invalid, format!("{path} is damaged, or from a newer nodeready; remove it"))
    })?;
    if boot != boot_id() {
        // Nobody knows how much of its time the last boot took, so the wall clock decides, and this bounds it.
        silences.iter_mut().for_each(|(silence, length)| silence.ends = Tick::default().after(*length));
    }
    Ok(Some(silences))
}

/// With when root last asked, which it does after each change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadSilences(Places, Tick);

impl ReadSilences {
    pub fn of_config(config: &Config) -> ReadSilences {
        ReadSilences(Places::of(config), Tick::default())
    }
}

impl ProbeJob for ReadSilences {
    const SLOT: Slot<Vec<Silence>> = slots::SILENCES;
    const SCHEDULE: Schedule = Schedule::every(10).when_ready(24).not_on_demand();

    fn of(facts: &Facts) -> Option<ReadSilences> {
        Some(ReadSilences(Places::of(&facts.config), facts.root_asked))
    }
}

impl Job for ReadSilences {
    const NAME: &'static str = "silences";
    type Output = Vec<Silence>;

    fn run(self, fs: &HostFs) -> Result<Vec<Silence>, ProbeError> {
        Ok(self.0.read(fs)?.into_iter().map(|(silence, _)| silence).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// It takes the place of one that covers the same.
    Add(Silence, Duration),
    End(Option<String>),
    /// Only removes those that are over.
    None,
}

/// Changes the copy that is in force. It gives those that are left, and whether it ended or replaced one.
#[derive(Serialize, Deserialize)]
pub struct ChangeSilences(pub Places, pub Change);

impl Job for ChangeSilences {
    const NAME: &'static str = "change-silences";
    type Output = (Vec<Silence>, bool);

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let (ChangeSilences(places, change), now) = (self, Moment::now());
        let (path, failed) = (&places.in_force, |error: std::io::Error| ProbeError::io(&places.in_force, &error));
        make_directory(&own(), parent(path))?;
        // Only root can open this one, so nobody else can hold it.
        let lock =
            std::os::unix::fs::OpenOptionsExt::mode(std::fs::OpenOptions::new().append(true).create(true), 0o600)
                .open(format!("{path}.lock"));
        let _lock =
            Flock::lock(lock.map_err(failed)?, FlockArg::LockExclusive).map_err(|(_, errno)| failed(errno.into()))?;
        let mut silences = places.read(fs)?;
        silences.retain(|(silence, _)| silence.end(now).is_some());
        let count = silences.len();
        if let Change::Add(Silence { covers, .. }, _) | Change::End(covers) = &change {
            silences.retain(|(silence, _)| silence.covers != *covers);
        }
        let has_ended_one = silences.len() < count;
        if let Change::Add(silence, length) = change {
            silences.push((silence, length));
        }
        if silences.len() > COUNT_LIMIT {
            return Err(ProbeError::new(ErrorKind::Invalid, format!("there are {COUNT_LIMIT} silences already")));
        }
        let stored = Stored { format: FORMAT, boot: boot_id(), silences };
        replace(path.as_ref(), &serde_json::to_vec(&stored).map_err(|error| failed(error.into()))?, 0o644)
            .map_err(failed)?;
        Ok((stored.silences.into_iter().map(|(silence, _)| silence).collect(), has_ended_one))
    }
}

/// Copies those that are in force to the state directory.
#[derive(Serialize, Deserialize)]
pub struct StoreSilences(pub Places);

impl Job for StoreSilences {
    const NAME: &'static str = "store-silences";
    type Output = ();

    fn deadline(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let Places { in_force, state_directory } = &self.0;
        let path = join(state_directory, NAME);
        let Some(bytes) = if_present(own().bytes(in_force))?.filter(|bytes| fs.bytes(&path).as_ref() != Ok(bytes))
        else {
            return Ok(());
        };
        require_safe(&own(), in_force)?;
        make_directory(fs, state_directory)?;
        replace(&fs.locate(&path), &bytes, 0o644).map_err(|error| ProbeError::io(&path, &error))
    }
}
