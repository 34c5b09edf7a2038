//! One discovery in progress: what it was given, and what it has chosen so far.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs::Metadata;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::{Expanded, Flags, expand};
use super::manifest::Manifests;
use super::plan::{Launch, RunsAs};
use super::process;
use crate::config::{Config, Key, Setting, Value};
use crate::facts::layout::{Endpoint, Identity, Layout};
use crate::facts::trust::Untrusted;
use crate::facts::unit::{Command, Unit};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::trust::Process;
use crate::host::{HostFs, Trusted};

#[derive(Serialize, Deserialize)]
pub struct Discover {
    pub config: Config,
    pub units: BTreeMap<String, (Unit, Command)>,
    /// Knows what is no longer on disk, such as the config with which the kubelet started.
    pub previous: Option<Layout>,
}

/// One discovery in progress. It notes where each value came from.
pub struct Discovery<'a> {
    pub fs: &'a HostFs,
    pub job: &'a Discover,
    pub settings: BTreeMap<String, Setting>,
    processes: OnceCell<Vec<process::Candidate>>,
    /// By what it would have been used as.
    pub untrusted: RefCell<BTreeMap<String, Untrusted>>,
    pub unparsed: RefCell<BTreeMap<String, ProbeError>>,
}

/// A value that was found, and where.
pub type Candidate<'a> = Option<(String, &'a str)>;

pub fn candidate(value: Option<impl Into<String>>, origin: &str) -> Candidate<'_> {
    value.map(|value| (value.into(), origin))
}

pub const USUAL: &str = "the distribution's default";

impl<'a> Discovery<'a> {
    pub fn new(fs: &'a HostFs, job: &'a Discover) -> Discovery<'a> {
        Discovery {
            fs,
            job,
            settings: BTreeMap::new(),
            processes: OnceCell::new(),
            unparsed: RefCell::default(),
            untrusted: RefCell::default(),
        }
    }

    /// The operator's value for `key`, or else the first candidate.
    pub fn choose<'c>(&mut self, key: &Key, candidates: impl IntoIterator<Item = Candidate<'c>>) -> Option<String> {
        if let Some(configured) = self.job.config.text(key) {
            return Some(configured.to_owned());
        }
        let (value, origin) = candidates.into_iter().flatten().next()?;
        self.note(key, Value::Text(value.clone()), origin);
        Some(value)
    }

    /// Like `choose`, for a value that always has a last resort.
    pub fn choose_or<'c>(
        &mut self,
        key: &Key,
        candidates: impl IntoIterator<Item = Candidate<'c>>,
        usual: &str,
    ) -> String {
        self.choose(key, candidates.into_iter().chain([candidate(Some(usual), USUAL)])).unwrap_or_default()
    }

    pub fn choose_identity(&mut self, keys: [&Key; 2], found: Option<([String; 2], &str)>) -> Option<Identity> {
        let part = |index: usize| found.as_ref().map(|(pair, origin)| (pair[index].clone(), *origin));
        let certificate = self.choose(keys[0], [part(0)])?;
        // A certificate that the operator names does not go with a key that we found.
        let found_key = part(1).filter(|_| self.job.config.get(keys[0]).is_none());
        let key = self.choose(keys[1], [found_key, candidate(Some(&certificate), "the certificate's own file")])?;
        Some(Identity::Files { certificate, key })
    }

    pub fn note<T>(&mut self, key: &Key<T>, value: Value, origin: &str) {
        self.settings.insert(key.name.to_owned(), Setting { value, origin: format!("detected: {origin}") });
    }

    /// Reads a config file or directory that may be absent. One that cannot be read or parsed counts as empty, and is noted.
    pub fn optional<T: Default>(&self, path: &str, read: fn(&HostFs, &str) -> Result<T, ProbeError>) -> T {
        read(self.fs, path).unwrap_or_else(|error| {
            if error.kind != ErrorKind::Missing {
                self.unparsed.borrow_mut().insert(path.to_owned(), error);
            }
            T::default()
        })
    }

    /// Also returns the first error that `work` has noted.
    pub fn with_error<T>(&self, work: impl FnOnce() -> T) -> (T, Option<ProbeError>) {
        let earlier = self.unparsed.take();
        let outcome = work();
        let error = self.unparsed.borrow().values().next().cloned();
        self.unparsed.borrow_mut().extend(earlier);
        (outcome, error)
    }

    pub fn unit(&self, name: &str) -> Option<&Unit> {
        self.job.units.get(name).map(|(unit, _)| unit).filter(|unit| unit.exists())
    }

    pub fn unit_in_use(&self, name: &str) -> bool {
        self.unit(name).is_some_and(|unit| unit.is_enabled() || unit.active_state != "inactive")
    }

    pub fn unit_runs(&self, name: &str) -> bool {
        self.unit(name).is_some_and(Unit::is_active)
    }

    /// One that `unit` has started, or any of root's where there is no such unit.
    pub fn process(&self, program: &str, unit: &str) -> Option<Trusted<Process>> {
        let candidates = self.processes.get_or_init(|| process::candidates(self.fs));
        let (found, stranger) = process::find(self.fs, candidates, program, self.unit(unit).map(|it| (unit, it)));
        self.untrusted.borrow_mut().extend(stranger.map(|why| (format!("a process named {program}"), why)));
        found
    }

    /// The unit's main process, once it runs `program`. Until then it is still systemd or a wrapper.
    pub fn main_process(&self, program: &str, unit: &str) -> Option<Trusted<Process>> {
        let found = Trusted::process(self.fs, self.unit(unit)?.main_pid, process::owners_of(program))?.ok();
        found.filter(|it| process::runs(&it.argv, program))
    }

    /// The flags that `program` runs with, or else would start with.
    pub fn flags_of(&self, launch: &Launch, program: &str, manifests: &Manifests) -> Flags {
        let process = match launch.runs_as {
            RunsAs::StaticPod => return manifests.flags(program),
            RunsAs::Embedded => None,
            RunsAs::Child => self.process(program, &launch.unit),
            RunsAs::Unit | RunsAs::Wrapped => self.main_process(program, &launch.unit),
        };
        match process {
            Some(process) => Flags::parse(&process.argv),
            None if launch.runs_as == RunsAs::Unit => Flags::parse(&self.command(&launch.unit).argv),
            None => launch.flags.clone(),
        }
    }

    /// When a file was last changed, if that was after the unit's start.
    pub fn edit_after_start(&self, unit: &str, file: &Metadata) -> Option<Timestamp> {
        let (started, modified) = (self.unit(unit)?.started_wall?, Timestamp::try_from(file.modified().ok()?).ok()?);
        // A date in the future says that the clock was set back, and nothing about the order.
        (started < modified && modified <= Timestamp::now()).then_some(modified)
    }

    pub fn command(&self, unit: &str) -> Expanded {
        self.job.units.get(unit).map(|(_, command)| expand(self.fs, command)).unwrap_or_default()
    }

    /// `STEM.crt` and `STEM.key`, if the certificate exists.
    pub fn pair(&self, stem: &str) -> Option<[String; 2]> {
        Some([format!("{stem}.crt"), format!("{stem}.key")]).filter(|pair| self.fs.exists(&pair[0]))
    }

    pub fn host_name(&self) -> Option<String> {
        let name = self.fs.text("/proc/sys/kernel/hostname").or_else(|_| self.fs.text("/etc/hostname")).ok()?;
        Some(name.trim().to_lowercase())
    }
}

/// Adds the fingerprint of the endpoint's credential files.
pub fn fingerprinted(fs: &HostFs, endpoint: Endpoint) -> Endpoint {
    Endpoint { fingerprint: endpoint.fingerprint.wrapping_add(fs.fingerprint(&endpoint.files())), ..endpoint }
}
