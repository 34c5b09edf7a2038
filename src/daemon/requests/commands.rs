//! Carries out one request. What the daemon knows needs no new process; all else is the very command that root would run.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::clock::Tick;
use crate::console::Exit;
use crate::facts::ProbeError;
use crate::host::program::{self, Ending};
use crate::host::{Host, HostFs, Job, JobKind, Trusted};
use crate::monitor::Monitor;
use crate::report::Selection;
use crate::request::{Answer, Body, Command, FILE_LIMIT, Request};
use crate::store::answers::place_for;

pub const JOBS: &[JobKind] = &[JobKind::of::<RunCommand>()];
/// For `inspect` on a sick host, and for a wait to remove its canary.
const LIMIT: Duration = Duration::from_secs(120);

/// `None` for one that takes a process.
pub fn from_memory(monitor: &Monitor, command: &Command) -> Option<Answer> {
    Some(match command {
        Command::Status => {
            let report = monitor.latest().report_since(Tick::default(), &Selection::default());
            Answer::new(Exit::Ready, Body::Report(Box::new(report)))
        }
        Command::Pods { pod } => match monitor.pods(Some(pod)) {
            Ok(pods) => Answer::new(Exit::Ready, Body::Pods(pods)),
            Err(why) => Answer::refusal(Exit::CannotTell, &why),
        },
        _ => return None,
    })
}

pub async fn in_process(host: &Host, id: &str, request: Request, command: &Command, config: Option<PathBuf>) -> Answer {
    let Request { mut arguments, by, .. } = request;
    let mut job = RunCommand { arguments: Vec::new(), config, by, bundle: None, limit: LIMIT };
    match command {
        Command::Wait { terms, .. } => {
            arguments.insert(1, "--output=jsonl".to_owned());
            job.limit += terms.timeout;
        }
        Command::Inspect(_) => job.bundle = Some(id.to_owned()),
        _ => {}
    }
    let (exit, text, messages) = match host.for_caller(id, JOBS).run(RunCommand { arguments, ..job }).await {
        Ok(printed) => printed,
        Err(error) => return Answer::refusal(Exit::CannotTell, &ProbeError::from(error).detail),
    };
    let body = match command {
        Command::Wait { .. } => end_of_wait(text.lines().last().unwrap_or_default(), exit),
        Command::Inspect(_) if exit == Exit::Ready => Body::Bundle,
        _ if matches!(exit, Exit::Usage | Exit::CannotTell) => Body::Nothing,
        _ => Body::Text(text),
    };
    Answer::new(exit, body).saying(messages)
}

fn end_of_wait(line: &str, exit: Exit) -> Body {
    let last: Value = serde_json::from_str(line).unwrap_or_default();
    match serde_json::from_str(line).ok() {
        Some(report) if last["event"] == "timeout" => Body::TimedOut(Some(report)),
        Some(report) => Body::Report(report),
        // It has timed out before its first verdict.
        None if exit == Exit::NotReady => Body::TimedOut(None),
        None => Body::Nothing,
    }
}

#[derive(Serialize, Deserialize)]
struct RunCommand {
    arguments: Vec<String>,
    config: Option<PathBuf>,
    by: Option<String>,
    /// The request's id, if the command writes its file.
    bundle: Option<String>,
    limit: Duration,
}

impl Job for RunCommand {
    const NAME: &'static str = "command";
    /// With its stdout and stderr.
    type Output = (Exit, String, String);

    fn deadline(&self) -> Duration {
        self.limit + Self::DEADLINE
    }

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let failed = |why: &dyn std::fmt::Display| ProbeError::internal(format!("the command on the node {why}"));
        let mut command = Trusted::own_program();
        if let Some(file) = &self.config {
            command.arg("--config").arg(file);
        }
        command.args(&self.arguments).args(self.bundle.map(|id| place_for(fs, &id)).transpose()?);
        command.env("SUDO_USER", self.by.map_or("a user of kubectl".to_owned(), |by| format!("{by} through kubectl")));
        command.env_remove("RUST_LOG");
        let output = program::run(&mut command, self.limit, FILE_LIMIT as usize)
            .map_err(|error| failed(&format!("cannot be started: {error}")))?;
        match output.ending {
            Ending::Exited(status) => {
                let exit =
                    status.code().and_then(Exit::of_code).ok_or_else(|| failed(&format!("has ended with {status}")))?;
                Ok((exit, output.text, output.errors))
            }
            Ending::TimedOut => Err(failed(&format!("has not ended in {} s", self.limit.as_secs()))),
            Ending::Flooded => Err(failed(&"has printed too much")),
        }
    }
}
