//! Runs the programs that start a pod, each with a question that changes nothing.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use futures_util::future::join_all;
use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, statvfs};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use super::{BACKSTOP, Context, Depth, Probe, Schedule, UnitRun, unit_run};
use crate::base::clock::Tick;
use crate::base::text::bounded;
use crate::facts::layout::Runtime;
use crate::facts::pod_spec::items;
use crate::facts::programs::{Programs, Role, Trial, TrialOutcome};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::program::{self, Ending};
use crate::host::{Host, HostFs, Job, JobKind, Trusted, trust};
use crate::net::environment;

const RUN_DEADLINE: Duration = Duration::from_secs(8);
/// What repairs a program may be in another file.
const WHILE_BROKEN: Schedule = Schedule::every(15);
/// However often root asks.
const LEAST_PERIOD: Duration = Duration::from_secs(60);
const PROGRAM_LIMIT: usize = 16;
/// Changes whenever a package adds or removes a library.
const LIBRARY_CACHE: &str = "/etc/ld.so.cache";
/// Our unit hides these.
const HIDDEN: [&str; 3] = ["/home", "/root", "/run/user"];
/// What glibc's and musl's loaders say of a library or symbol that is not there.
const LOADER_ERRORS: [&str; 7] = [
    "cannot open shared object file: No such file",
    "' not found (required by",
    "symbol lookup error",
    "file too short",
    "invalid ELF header",
    "Error loading shared library",
    "Error relocating",
];

pub struct ProgramsProbe {
    host: Host,
    trials: Trials,
}

/// Runs a program again only when it has changed, is broken, or root asks.
pub struct Trials {
    host: Host,
    /// Each with when it was run, and its files' fingerprint then.
    cache: Vec<(Trial, Tick, u64)>,
    root_asked: watch::Receiver<Tick>,
}

#[derive(Clone, PartialEq)]
pub struct ProgramsInput {
    trials: Vec<Try>,
    run: Option<UnitRun>,
}

impl Probe for ProgramsProbe {
    type Input = ProgramsInput;
    type Output = Programs;
    const SLOT: Slot<Programs> = slots::PROGRAMS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, RUNTIME, NETWORK);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).when_failing(15);
    const JOBS: &[JobKind] =
        &[JobKind::of::<Fingerprint>(), JobKind::of::<Try>(), JobKind::of::<FindParser>(), JobKind::of::<LastChange>()];

    fn new(context: &Context) -> Self {
        ProgramsProbe { host: context.host.clone(), trials: Trials::new(context) }
    }

    fn input(facts: &Facts) -> Option<ProgramsInput> {
        let runtime = &facts.layout.known().filter(|layout| layout.role.runs_pods())?.runtime;
        // An empty list before these have run would pass for a sound one.
        if [facts.runtime.tried, facts.network.tried].contains(&Tick::default()) {
            return None;
        }

        let own =
            facts.runtime.known().into_iter().flat_map(|it| &it.programs).map(|it| (it, Role::of_runtime(&it.name)));
        let plugins = facts.network.known().into_iter().flat_map(|it| &it.cni.plugins).map(|it| (it, Role::CniPlugin));

        let cni_config = facts.network.known().and_then(|it| it.cni.files.first());
        let trials = own.chain(plugins).filter_map(|(program, role)| {
            let named_in = cni_config.filter(|_| role == Role::CniPlugin).unwrap_or(&runtime.config_file);
            Some(Try::of(facts, runtime, program.found.clone()?, role, named_in))
        });
        Some(ProgramsInput { trials: trials.take(PROGRAM_LIMIT).collect(), run: unit_run(facts, &runtime.unit) })
    }

    fn schedule(&self, _: &ProgramsInput) -> Schedule {
        self.trials.schedule(Self::SCHEDULE)
    }

    /// A caller who wants fresh facts has the files looked at. Only root has the programs run.
    async fn run(&mut self, input: &ProgramsInput, depth: Depth) -> Result<Programs, ProbeError> {
        let trials = self.trials.run(&input.trials, depth).await?;
        let changed = self.host.run(LastChange(input.trials.iter().map(|it| it.path.clone()).collect())).await?;
        Ok(Programs { trials, changed, lacks_apparmor_parser: self.host.run(FindParser).await? })
    }
}

impl Trials {
    pub fn new(context: &Context) -> Trials {
        Trials { host: context.host.clone(), cache: Vec::new(), root_asked: context.root_asked.clone() }
    }

    pub fn schedule(&self, usual: Schedule) -> Schedule {
        if self.cache.iter().any(|(trial, ..)| is_broken(trial)) { WHILE_BROKEN } else { usual }
    }

    pub async fn run(&mut self, jobs: &[Try], depth: Depth) -> Result<Vec<Trial>, ProbeError> {
        let results = join_all(jobs.iter().map(|job| self.try_one(job, depth))).await;
        self.cache = results.into_iter().collect::<Result<_, _>>()?;
        Ok(self.cache.iter().map(|(trial, ..)| trial.clone()).collect())
    }

    async fn try_one(&self, job: &Try, depth: Depth) -> Result<(Trial, Tick, u64), ProbeError> {
        let (host, now) = (self.host.for_target(&job.path), Tick::now());
        let fingerprint = host.run(Fingerprint(vec![job.path.clone(), LIBRARY_CACHE.to_owned()])).await?;
        let holds = |(trial, at, known): &&(Trial, Tick, u64)| {
            let is_due = match now.since(*at) {
                age if is_broken(trial) => age >= WHILE_BROKEN.period / 2,
                age => age >= LEAST_PERIOD && (depth == Depth::Thorough || *self.root_asked.borrow() > *at),
            };
            trial.path == job.path && *known == fingerprint && !is_due
        };
        match self.cache.iter().find(holds) {
            Some(known) => Ok(known.clone()),
            None => Ok((
                Trial { path: job.path.clone(), role: job.role, outcome: host.run(job.clone()).await? },
                now,
                fingerprint,
            )),
        }
    }
}

fn is_broken(trial: &Trial) -> bool {
    matches!(trial.outcome, TrialOutcome::CannotExecute(_) | TrialOutcome::CannotLoad(_))
}

#[derive(Serialize, Deserialize)]
struct LastChange(Vec<String>);

impl Job for LastChange {
    const NAME: &'static str = "last-change";
    const IS_WATCHED: bool = true;
    type Output = Option<jiff::Timestamp>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        // A removal shows only in the directory.
        let mount = ["/usr/bin/mount", "/bin/mount"].into_iter().find(|path| fs.exists(path)).unwrap_or("/usr/bin");
        let files = self.0.iter().map(String::as_str).chain([mount]).filter_map(|path| fs.metadata(path).ok());
        Ok(files
            .filter_map(|meta| jiff::Timestamp::from_second(std::os::unix::fs::MetadataExt::ctime(&meta)).ok())
            .max())
    }
}

/// Changes when one of the files does.
#[derive(Serialize, Deserialize)]
pub struct Fingerprint(Vec<String>);

impl Job for Fingerprint {
    const NAME: &'static str = "fingerprint";
    const IS_WATCHED: bool = true;
    type Output = u64;

    fn run(self, fs: &HostFs) -> Result<u64, ProbeError> {
        Ok(fs.fingerprint(&self.0))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Try {
    pub path: String,
    pub role: Role,
    /// Whoever can change this config picks the program.
    pub named_in: String,
    /// The runtime, which is its real caller, is found by these.
    pub socket: String,
    pub main_pid: u32,
}

impl Try {
    pub fn of(facts: &Facts, runtime: &Runtime, path: String, role: Role, named_in: &str) -> Try {
        let main_pid = facts.unit(&runtime.unit).map_or(0, |unit| unit.main_pid);
        Try { path, role, named_in: named_in.to_owned(), socket: runtime.socket.clone(), main_pid }
    }
}

impl Job for Try {
    const NAME: &'static str = "trial";
    type Output = TrialOutcome;

    fn run(self, fs: &HostFs) -> Result<TrialOutcome, ProbeError> {
        let (path, unverified) = (&self.path, |why: &str| Ok(TrialOutcome::Unverified(why.to_owned())));
        if let Some(why) = refusal(fs, path)? {
            return Ok(TrialOutcome::CannotExecute(why));
        }
        let mut command = match Trusted::command(fs, path, &[&self.named_in]) {
            Ok(command) => command,
            Err(why) => return unverified(&format!("it is not run, since {why}")),
        };
        // A distribution's unit may run the runtime as a child.
        let caller = trust::listener(fs, &self.socket).unwrap_or(self.main_pid);
        let identity = |meta: std::fs::Metadata| (meta.dev(), meta.ino());
        let callers_root = std::fs::metadata(fs.locate(&format!("/proc/{caller}")).join("root")).map(identity);
        match callers_root {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return Err(ProbeError::io("the runtime's environment", &error));
            }
            Ok(root) if fs.metadata("/").map(identity).is_ok_and(|ours| ours != root) => {
                return unverified("the runtime has other libraries than the host");
            }
            _ => {}
        }
        let mut environment = environment::of_process(fs, caller);
        environment.remove("NOTIFY_SOCKET");
        command.env_clear().envs(&environment);
        let (stdin, mut writer) = std::io::pipe().map_err(|error| ProbeError::internal(error.to_string()))?;
        match self.role {
            Role::OciRuntime => command.arg("--version"),
            Role::Shim => command.arg("-v"),
            Role::CniPlugin => command.env("CNI_COMMAND", "VERSION"),
        };
        let _ = writer.write_all(br#"{"cniVersion":"1.0.0"}"#);
        drop(writer);
        let may_be_hidden = environment
            .iter()
            .filter(|(name, _)| name.starts_with("LD_"))
            .map(|(_, value)| value.as_str())
            .chain([path.as_str()])
            .any(|text| HIDDEN.iter().any(|it| text.contains(it)));
        let output = match program::run_with_input(&mut command, stdin.into(), RUN_DEADLINE, 64 << 10) {
            Ok(output) => output,
            Err(error) => {
                return Ok(match error.raw_os_error().map(Errno::from_raw) {
                    Some(Errno::ENOEXEC) => {
                        TrialOutcome::CannotExecute("it is damaged, or built for another architecture".to_owned())
                    }
                    Some(Errno::ENOENT) if !may_be_hidden && fs.exists(path) => {
                        TrialOutcome::CannotExecute("the loader that it names is missing".to_owned())
                    }
                    _ => TrialOutcome::Unverified(format!("nodeready could not start it: {error}")),
                });
            }
        };
        let complaint = output.errors.lines().find(|line| LOADER_ERRORS.iter().any(|words| line.contains(words)));
        match (output.ending, complaint) {
            (Ending::Exited(status), _) if status.success() => {
                let reply: Value = serde_json::from_str(&output.text).unwrap_or_default();
                Ok(TrialOutcome::Runs(
                    items(&reply["supportedVersions"]).iter().filter_map(Value::as_str).take(32).map(bounded).collect(),
                ))
            }
            (Ending::Exited(_), Some(line)) if !may_be_hidden => {
                Ok(TrialOutcome::CannotLoad(bounded(line).replace(&*fs.locate(path).to_string_lossy(), path)))
            }
            (Ending::Exited(status), _) => unverified(&format!("asked for its version, it ends with {status}")),
            _ => unverified("it does not tell its version in time"),
        }
    }
}

/// Why the kernel would not execute it, as far as that shows without trying.
fn refusal(fs: &HostFs, path: &str) -> Result<Option<String>, ProbeError> {
    let (located, mut head) = (fs.locate(path), Vec::new());
    match File::open(&located)
        .and_then(|file| file.take(4).read_to_end(&mut head))
        .map_err(|error| ProbeError::io(path, &error))
    {
        // The probe that found it will say that it is gone.
        Err(error) if error.kind == ErrorKind::Missing => return Ok(None),
        outcome => outcome?,
    };
    Ok(match &head[..] {
        _ if statvfs(&located).is_ok_and(|stats| stats.flags().contains(FsFlags::ST_NOEXEC)) => {
            Some("its filesystem is mounted with noexec".to_owned())
        }
        [] => Some("it is empty".to_owned()),
        b"\x7fELF" | [b'#', b'!', ..] => None,
        _ => Some("it is neither a program nor a script".to_owned()),
    })
}

#[derive(Serialize, Deserialize)]
struct FindParser;

impl Job for FindParser {
    const NAME: &'static str = "apparmor";
    const IS_WATCHED: bool = true;
    type Output = bool;

    /// A runtime that starts without the parser does without AppArmor, so only a package that has lost it counts.
    fn run(self, fs: &HostFs) -> Result<bool, ProbeError> {
        let is_on = crate::facts::if_present(fs.text("/sys/module/apparmor/parameters/enabled"))?
            .is_some_and(|word| word.starts_with('Y'));
        Ok(is_on
            && fs.exists("/etc/apparmor/parser.conf")
            && fs.exists("/usr/lib/apparmor/apparmor.systemd")
            && fs.lacks("/sbin/apparmor_parser")
            && fs.lacks("/usr/sbin/apparmor_parser"))
    }
}
