//! The file of silences. The copy beside the control socket is in force, and can be written when no disk can.
//! The one in the state directory carries them over a reboot.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::{lock, make_directory, remove_drafts, replace, trusted};
use super::versioned::{self, Content};
use crate::base::clock::{Moment, Tick};
use crate::base::text::{join, parent};
use crate::config::Config;
use crate::facts::silence::Silence;
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::{HostFs, Job, JobKind};

pub const JOBS: &[JobKind] = &[
    JobKind::of::<ReadSilences>(),
    JobKind::of::<ChangeSilences>(),
    JobKind::of::<StoreSilences>(),
    JobKind::of::<RemoveStoredSilences>(),
];
const NAME: &str = "silences.json";
const COUNT_LIMIT: usize = 64;

#[derive(Serialize, Deserialize)]
struct Stored {
    silences: List,
}

/// Each with the time for which it was made. The one that ends last comes first.
type List = Vec<(Silence, Duration)>;

enum Found {
    Absent,
    Damaged,
    Sound(List),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Paths {
    in_force: String,
    state_directory: String,
}

impl Paths {
    pub fn of(config: &Config) -> Paths {
        Paths {
            in_force: join(parent(config.control_socket()), NAME),
            state_directory: config.state_directory().to_owned(),
        }
    }

    /// With whether the stored copy stands in for a damaged one.
    fn read(&self, fs: &HostFs) -> Result<(List, bool), ProbeError> {
        let is_damaged = match read(&fs.own(), &self.in_force)? {
            Found::Sound(silences) => return Ok((silences, false)),
            content => matches!(content, Found::Damaged),
        };
        let stored = join(&self.state_directory, NAME);
        let damaged = |path: &str| Err(ProbeError::new(ErrorKind::Invalid, format!("{path} is damaged; remove it")));
        match read(fs, &stored)? {
            Found::Sound(silences) => Ok((silences, is_damaged)),
            _ if is_damaged => damaged(&self.in_force),
            Found::Damaged => damaged(&stored),
            Found::Absent => Ok((List::new(), false)),
        }
    }
}

fn read(fs: &HostFs, path: &str) -> Result<Found, ProbeError> {
    let Some(bytes) = if_present(fs.bytes(path))? else { return Ok(Found::Absent) };
    trusted(fs, path)?;
    let silences = match versioned::parse(&bytes) {
        Content::OfThisBoot(Stored { silences }) => silences,
        // Nobody knows how much of its time the last boot took, so the wall clock decides, and this bounds it.
        Content::OfEarlierBoot(Stored { silences }) => silences
            .into_iter()
            .map(|(it, length)| (Silence { ends: Tick::default().after(length), ..it }, length))
            .collect(),
        Content::OfNewerRelease => {
            return Err(ProbeError::new(ErrorKind::Invalid, format!("{path} is from a newer nodeready; remove it")));
        }
        Content::Damaged => return Ok(Found::Damaged),
    };
    Ok(if silences.len() <= COUNT_LIMIT { Found::Sound(silences) } else { Found::Damaged })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadSilences(Paths);

impl ReadSilences {
    pub fn of_config(config: &Config) -> ReadSilences {
        ReadSilences(Paths::of(config))
    }
}

impl Job for ReadSilences {
    const NAME: &'static str = "silences";
    const IS_WATCHED: bool = true;
    type Output = Vec<Silence>;

    fn run(self, fs: &HostFs) -> Result<Vec<Silence>, ProbeError> {
        Ok(self.0.read(fs)?.0.into_iter().map(|(silence, _)| silence).collect())
    }
}

/// Several may cover the same, so that nobody's work loses its cover to somebody else's.
#[derive(Serialize, Deserialize)]
pub enum Edit {
    /// It takes the place of the same user's with the same reason.
    Add(Silence, Duration),
    /// Ends one: the user's own before another's, and then the one that would end first.
    End { covers: Option<String>, by: String, why: Option<String> },
    /// Only removes those that are over.
    Expire,
}

impl Edit {
    /// Gives the one that it has ended or replaced.
    fn apply(self, silences: &mut List) -> Result<Option<Silence>, ProbeError> {
        let all = silences.iter().map(|(silence, _)| silence).enumerate();
        let ended = match &self {
            Edit::Add(new, _) => {
                let same =
                    all.clone().find(|(_, it)| (&it.covers, &it.by, &it.why) == (&new.covers, &new.by, &new.why));
                // A script that renews one with a new reason each time must not run out of room.
                let outlasted = || all.rev().find(|(_, it)| it.covers == new.covers && it.until <= new.until);
                same.or_else(|| outlasted().filter(|_| silences.len() == COUNT_LIMIT))
            }
            Edit::End { covers, by, why } => all
                .filter(|(_, it)| it.covers == *covers && why.as_ref().is_none_or(|why| it.why == *why))
                .min_by_key(|(_, it)| (it.by != *by, it.until)),
            Edit::Expire => None,
        };
        let ended = ended.map(|(index, _)| index).map(|index| silences.remove(index).0);
        if let Edit::Add(silence, length) = self {
            silences.push((silence, length));
            silences.sort_by_key(|(silence, _)| Reverse(silence.until));
        }
        if silences.len() > COUNT_LIMIT {
            return Err(ProbeError::new(ErrorKind::Invalid, format!("there are {COUNT_LIMIT} silences already")));
        }
        Ok(ended)
    }
}

/// Changes the copy that is in force.
#[derive(Serialize, Deserialize)]
pub struct ChangeSilences(pub Paths, pub Edit);

#[derive(Serialize, Deserialize)]
pub struct Changed {
    pub left: Vec<Silence>,
    pub ended: Option<Silence>,
    /// Says that the file was damaged.
    pub warning: Option<String>,
}

impl Job for ChangeSilences {
    const NAME: &'static str = "change-silences";
    type Output = Changed;

    fn run(self, fs: &HostFs) -> Result<Changed, ProbeError> {
        let ChangeSilences(paths, change) = self;
        let path = &paths.in_force;
        let directory = make_directory(&fs.own(), parent(path))?;
        let _lock = lock(&fs.own(), &format!("{path}.lock"))?;
        remove_drafts(&directory, |name| name == NAME);
        let ((earlier, was_damaged), now) = (paths.read(fs)?, Moment::now());
        let mut silences: List = earlier.iter().filter(|(silence, _)| silence.end(now).is_some()).cloned().collect();
        let ended = change.apply(&mut silences)?;
        let stored = Stored { silences };
        if was_damaged || stored.silences != earlier {
            versioned::write(&fs.own(), path, &stored, 0o644)?;
        }
        Ok(Changed {
            left: stored.silences.into_iter().map(|(silence, _)| silence).collect(),
            ended,
            warning: was_damaged
                .then(|| format!("{path} was damaged, and is restored from the copy in {}", paths.state_directory)),
        })
    }
}

/// Copies those that are in force to the state directory.
#[derive(Serialize, Deserialize)]
pub struct StoreSilences(pub Paths);

impl Job for StoreSilences {
    const NAME: &'static str = "store-silences";
    const DEADLINE: Duration = Duration::from_secs(5);
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let Paths { in_force, state_directory } = &self.0;
        // A damaged one must not take the place of the copy that stands in for it.
        if !matches!(read(&fs.own(), in_force)?, Found::Sound(_)) {
            return Ok(());
        }
        // Not the lock for a change, which must never wait for a disk.
        let _lock = lock(&fs.own(), &format!("{in_force}.store.lock"))?;
        let (path, bytes) = (join(state_directory, NAME), fs.own().bytes(in_force)?);
        if fs.bytes(&path).as_ref() == Ok(&bytes) {
            return Ok(());
        }
        remove_drafts(&make_directory(fs, state_directory)?, |name| name == NAME);
        replace(fs, &path, &bytes, 0o644)
    }
}

/// For a chart that is uninstalled.
#[derive(Serialize, Deserialize)]
pub struct RemoveStoredSilences(pub Paths);

impl Job for RemoveStoredSilences {
    const NAME: &'static str = "remove-silences";
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let path = join(&self.0.state_directory, NAME);
        if_present(std::fs::remove_file(&*trusted(fs, &path)?).map_err(|error| ProbeError::io(&path, &error))).map(drop)
    }
}
