//! One discovery in progress: what it was given, and what it has chosen so far.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::command::{Expanded, Flags, expand};
use super::manifest::Manifests;
use super::plan::{Launch, Manner};
use super::process;
use crate::config::{Config, Key, Setting, Value};
use crate::facts::layout::{Endpoint, Identity, Layout, Trust};
use crate::facts::unit::{Command, Unit};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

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
    processes: OnceCell<Vec<(u32, String)>>,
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
        Discovery { fs, job, settings: BTreeMap::new(), processes: OnceCell::new(), unparsed: RefCell::default() }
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

    pub fn process(&self, program: &str) -> Option<u32> {
        process::find(self.processes.get_or_init(|| process::candidates(self.fs)), program)
    }

    /// The flags that `program` runs with, or else would start with.
    pub fn flags_of(&self, launch: &Launch, program: &str, manifests: &Manifests) -> Flags {
        let pid = match launch.manner {
            Manner::StaticPod => return manifests.flags(program),
            Manner::Embedded => None,
            Manner::Child => self.process(program),
            Manner::Unit | Manner::Wrapped => self.unit(&launch.unit).map(|unit| unit.main_pid),
        };
        match pid.map(|pid| self.fs.process_words(pid, "cmdline")).filter(|argv| process::runs(argv, program)) {
            Some(argv) => Flags::parse(&argv),
            None if launch.manner == Manner::Unit => Flags::parse(&self.command(&launch.unit).argv),
            None => launch.flags.clone(),
        }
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
    let mut files = match &endpoint.trust {
        Trust::LocalOnly => Vec::new(),
        Trust::Files(files) => files.clone(),
        Trust::Kubeconfig(file) => vec![file.clone()],
    };
    if let Some(Identity::Files { certificate, key }) = &endpoint.identity {
        files.extend([certificate.clone(), key.clone()]);
    }
    Endpoint { fingerprint: endpoint.fingerprint.wrapping_add(fs.fingerprint(&files)), ..endpoint }
}
