//! The URLs, files and commands of the operator's own checks. Their units are read with all the others.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::RUN_LIMIT;
use crate::base::Url;
use crate::base::text::{bounded, file_name};
use crate::config::custom::{CustomCheck, CustomSubject, KERNEL_LOG};
use crate::config::{Config, Severity};
use crate::facts::custom::{OUTPUT_LIMIT, Outcome};
use crate::facts::layout::{Endpoint, Trust};
use crate::facts::{ErrorKind, ProbeError};
use crate::host::program::{self, Ending};
use crate::host::{Host, HostFs, Job, JobKind, Trusted, sandbox};
use crate::net::http::Client;
use crate::net::resolve::Resolve;
use crate::net::tls::{LoadCredentials, SYSTEM_AUTHORITIES};

const INTERPRETERS: [&str; 8] = ["env", "sh", "bash", "dash", "zsh", "python", "perl", "ruby"];
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin";
/// For the helper to kill a command and say so.
const GRACE: Duration = Duration::from_secs(1);

pub const LABEL: &str = "custom";
pub const JOBS: &[JobKind] = &[
    JobKind::of::<Attempt>(),
    JobKind::of::<super::log_watch::Place>(),
    JobKind::of::<super::layout::Locate>(),
    JobKind::of::<LoadCredentials>(),
    JobKind::of::<Resolve>(),
];

/// Those that have something to probe here.
pub fn checks(config: &Config) -> impl Iterator<Item = &CustomCheck> {
    let checks = config.custom_checks().iter();
    checks.filter(|check| check.severity != Severity::Off && !matches!(check.subject, CustomSubject::Unit(_)))
}

pub fn starts_program(check: &CustomCheck) -> bool {
    match &check.subject {
        CustomSubject::Command(_) => true,
        CustomSubject::Log(rule) => rule.log != KERNEL_LOG,
        _ => false,
    }
}

pub async fn run(host: &Host, check: &CustomCheck) -> Result<Outcome, ProbeError> {
    let (host, timeout) = (host.for_target(&check.name), check.timeout);
    let CustomSubject::Url { url, ca } = &check.subject else {
        let attempt = Attempt { subject: check.subject.clone(), timeout, devices: check.devices.clone() };
        return host.run(attempt).await.map_err(|error| error.blaming(&check.name));
    };
    // The request keeps its own timeout. This one is for the helper's jobs before it.
    let outcome = tokio::time::timeout(RUN_LIMIT + timeout, ask(&host, url, ca.as_ref(), timeout)).await;
    outcome.unwrap_or_else(|_| Err(ProbeError::internal("nodeready took too long to prepare the request")))
}

async fn ask(host: &Host, url: &str, ca: Option<&String>, limit: Duration) -> Result<Outcome, ProbeError> {
    let (origin, uri) = Url::parse(url)
        .zip(url.parse::<hyper::Uri>().ok())
        .ok_or_else(|| ProbeError::new(ErrorKind::Invalid, "not a URL"))?;
    let authorities = ca.map_or_else(|| SYSTEM_AUTHORITIES.map(String::from).into(), |ca| vec![ca.clone()]);
    let endpoint = Endpoint {
        trust: Trust::Files(authorities),
        ..Endpoint::plain(Url { path: String::new(), ..origin }.to_string())
    };
    let target = format!("{}{}", uri.path(), uri.query().map(|query| format!("?{query}")).unwrap_or_default());
    let mut client = Client::new(host);
    let response = client.open(hyper::Method::GET, &endpoint, &target, limit).await?;
    Ok(Outcome::Answered { code: response.status().as_u16() })
}

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    subject: CustomSubject,
    timeout: Duration,
    devices: Vec<String>,
}

impl Job for Attempt {
    const NAME: &'static str = "custom";
    type Output = Outcome;

    fn deadline(&self) -> Duration {
        let is_command = matches!(self.subject, CustomSubject::Command(_));
        self.timeout
            + GRACE
            + if is_command { sandbox::time_outside(self.timeout, &self.devices) } else { Duration::ZERO }
    }

    fn run(self, fs: &HostFs) -> Result<Outcome, ProbeError> {
        match &self.subject {
            CustomSubject::Command(argv) => run_command(fs, argv, &self.devices, self.timeout),
            CustomSubject::File(path) => {
                fs.metadata(path).map(|_| Outcome::Exists).map_err(|error| ProbeError::io(path, &error))
            }
            _ => Err(ProbeError::new(ErrorKind::Unimplemented, "only files and commands are tried here")),
        }
    }
}

fn run_command(fs: &HostFs, argv: &[String], devices: &[String], limit: Duration) -> Result<Outcome, ProbeError> {
    let (program, arguments) =
        argv.split_first().ok_or_else(|| ProbeError::new(ErrorKind::Invalid, "the command is empty"))?;
    let is_interpreter =
        INTERPRETERS.contains(&file_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    // Which argument is the script depends on the interpreter's options, so each that names a file counts.
    // So does the first path, which somebody may be about to create.
    let first_path = arguments.iter().find(|word| word.starts_with('/') && is_interpreter);
    let is_script =
        |word: &&String| fs.metadata(word).map_or(first_path == Some(*word), |meta| is_interpreter && meta.is_file());
    let scripts: Vec<&str> = arguments.iter().filter(is_script).map(String::as_str).collect();
    let mut command = match Trusted::command(fs, program, &scripts) {
        Ok(command) => command,
        Err(why) => return Ok(Outcome::untrusted(why)),
    };
    if fs.metadata(program).is_ok_and(|meta| meta.mode() & 0o111 == 0) {
        return Err(ProbeError::new(ErrorKind::Failed, format!("{program} is not executable")));
    }
    command.args(arguments).env_clear().env("PATH", PATH).current_dir("/");
    let unusable = || program::missing_interpreter(fs, program).map(|why| ProbeError::new(ErrorKind::Invalid, why));
    let outside = |command: &_| sandbox::run_outside(fs, command, argv, devices, limit, OUTPUT_LIMIT);
    // Root's `check` gives it the same devices as the service does.
    let has_systemd = || nix::unistd::geteuid().is_root() && program::find_tool(fs, "systemd-run").is_ok();
    let output = if !devices.is_empty() && (sandbox::is_sandboxed() || has_systemd()) {
        outside(&command)
            .ok_or_else(|| ProbeError::internal("systemd-run has not started the command with its devices"))?
    } else {
        let output = program::run(&mut command, limit, OUTPUT_LIMIT)
            .map_err(|error| unusable().unwrap_or_else(|| ProbeError::io(program, &error)))?;
        // The sandbox may be all that it has found wrong.
        let has_failed = matches!(output.ending, Ending::Exited(status) if !status.success());
        has_failed.then(|| outside(&command)).flatten().unwrap_or(output)
    };
    match output.ending {
        Ending::Exited(status) => {
            // `env` finds no interpreter whose name ends in a carriage return.
            if status.code() == Some(127)
                && let Some(error) = unusable()
            {
                return Err(error);
            }
            let first = output
                .text
                .lines()
                .chain(output.errors.lines())
                .find(|line| !line.trim().is_empty())
                .unwrap_or_default();
            Ok(Outcome::Exited { code: status.code(), message: bounded(first) })
        }
        Ending::Flooded => Ok(Outcome::Flooded),
        Ending::TimedOut => Err(ProbeError::new(ErrorKind::Timeout, format!("{program} was killed after {limit:?}"))),
    }
}
