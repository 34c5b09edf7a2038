//! The URLs, files and commands of the operator's own checks. Their units are read with all the others.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Probe;
use crate::base::Url;
use crate::base::redact::redact;
use crate::base::text::file_name;
use crate::config::Severity;
use crate::config::custom::{CustomCheck, CustomSubject, LONGEST_TIMEOUT};
use crate::facts::custom::Outcome;
use crate::facts::layout::{Endpoint, Trust};
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};
use crate::host::script::Ending;
use crate::host::{Host, HostFs, Job, script, writable_by_others};
use crate::net::http::Client;
use crate::net::within;

const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];
const INTERPRETERS: [&str; 8] = ["env", "sh", "bash", "dash", "zsh", "python", "perl", "ruby"];
/// For the helper to kill a command and say so.
const GRACE: Duration = Duration::from_secs(1);

pub struct CustomProbe {
    host: Host,
    /// The checks that gave no answer last time.
    timed_out: BTreeSet<String>,
    is_second_try: bool,
}

impl CustomProbe {
    pub fn new(host: &Host) -> CustomProbe {
        CustomProbe { host: host.clone(), timed_out: BTreeSet::new(), is_second_try: false }
    }
}

impl Probe for CustomProbe {
    type Input = Vec<CustomCheck>;
    type Output = BTreeMap<String, Result<Outcome, ProbeError>>;
    const PERIOD: Duration = Duration::from_secs(10);

    fn input(facts: &Facts) -> Option<Vec<CustomCheck>> {
        let mut checks = facts.config.custom_checks().to_vec();
        checks.retain(|check| check.severity != Severity::Off && !matches!(check.subject, CustomSubject::Unit(_)));
        Some(checks).filter(|checks| !checks.is_empty())
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Self::Output> {
        &mut facts.custom
    }

    async fn look(&mut self, checks: &Vec<CustomCheck>) -> Result<Self::Output, ProbeError> {
        let outcomes =
            join_all(checks.iter().map(async |check| (check.name.clone(), try_one(&self.host, check).await))).await;
        let timed_out = outcomes.iter().filter_map(|(name, outcome)| {
            Some((name, outcome.as_ref().err().filter(|error| error.needs_repeating())?))
        });
        let awaits_retry =
            timed_out.clone().find(|(name, _)| !self.timed_out.contains(*name)).map(|(_, error)| error.clone());
        let awaits_retry = awaits_retry.filter(|_| !self.is_second_try);
        self.is_second_try = awaits_retry.is_some();
        self.timed_out = timed_out.map(|(name, _)| name.clone()).collect();
        // As a gap, the first timeout is tried again before it counts. Two gaps in a row would cost every check.
        awaits_retry.map_or_else(|| Ok(outcomes.into_iter().collect()), Err)
    }
}

async fn try_one(host: &Host, check: &CustomCheck) -> Result<Outcome, ProbeError> {
    let (name, timeout) = (check.name.clone(), check.timeout);
    match &check.subject {
        CustomSubject::Url { url, ca } => within(timeout, &name, ask(host, url, ca.as_ref(), timeout)).await,
        subject => {
            within(timeout + GRACE, &check.name, host.run(Attempt { name, subject: subject.clone(), timeout })).await
        }
    }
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
    let mut client = Client::for_operator(host);
    let response = client.open(hyper::Method::GET, &endpoint, &target, limit).await?;
    Ok(Outcome::Answered { code: response.status().as_u16() })
}

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    name: String,
    subject: CustomSubject,
    timeout: Duration,
}

/// The checks that are being tried. One that a hung disk holds must not gather threads.
static BUSY: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

impl Job for Attempt {
    const NAME: &'static str = "custom";
    const DEADLINE: Duration = LONGEST_TIMEOUT.saturating_add(GRACE);
    const IS_CONCURRENT: bool = true;
    type Output = Outcome;

    fn run(self, fs: &HostFs) -> Result<Outcome, ProbeError> {
        let busy = || BUSY.lock().unwrap_or_else(PoisonError::into_inner);
        if !busy().insert(self.name.clone()) {
            return Err(ProbeError::new(
                ErrorKind::Timeout,
                "its last try has not ended, as happens when a disk hangs",
            ));
        }
        let outcome = match &self.subject {
            CustomSubject::Command(argv) => run_command(fs, argv, self.timeout),
            CustomSubject::File(path) => {
                fs.metadata(path).map(|_| Outcome::Exists).map_err(|error| ProbeError::io(path, &error))
            }
            _ => Err(ProbeError::new(ErrorKind::Unimplemented, "only files and commands are tried here")),
        };
        busy().remove(&self.name);
        outcome
    }
}

fn run_command(fs: &HostFs, argv: &[String], limit: Duration) -> Result<Outcome, ProbeError> {
    let (program, arguments) =
        argv.split_first().ok_or_else(|| ProbeError::new(ErrorKind::Invalid, "the command is empty"))?;
    let is_interpreter =
        INTERPRETERS.contains(&file_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    // Which argument is the script depends on the interpreter's options, so each that names a file counts.
    let scripts = arguments.iter().filter(|word| is_interpreter && fs.metadata(word).is_ok_and(|meta| meta.is_file()));
    if let Some((path, flaw, cure)) = [program].into_iter().chain(scripts).find_map(|file| writable_by_others(fs, file))
    {
        return Ok(Outcome::Untrusted { path: fs.name_of(&path), flaw: flaw.to_owned(), cure: cure.to_owned() });
    }
    if fs.metadata(program).is_ok_and(|meta| meta.mode() & 0o111 == 0) {
        return Err(ProbeError::new(ErrorKind::Failed, format!("{program} is not executable")));
    }
    match script::run(&fs.locate(program), program, arguments, limit)
        .map_err(|error| ProbeError::io(program, &error))?
    {
        (Ending::Exited(status), output) => {
            let first = output.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
            Ok(Outcome::Exited { code: status.code(), message: redact(first) })
        }
        (Ending::Flooded, _) => Ok(Outcome::Flooded),
        (Ending::TimedOut, _) => {
            Err(ProbeError::new(ErrorKind::Timeout, format!("{program} was killed after {limit:?}")))
        }
    }
}
