//! A caller's handle on the helper.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::helper::{BLOCKED, DONE};
use super::relay::{self, Request};
use super::{Job, JobError, JobKind};
use crate::facts::ProbeError;

/// The helper answers a question about a caller without any I/O.
const QUESTION_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Host {
    requests: mpsc::Sender<Request>,
    caller: u64,
    jobs: &'static [JobKind],
}

impl Host {
    pub fn start(root: Option<&str>) -> std::io::Result<Host> {
        Ok(Host { requests: relay::start(root)?, caller: 0, jobs: &[] })
    }

    /// One on which every job fails, for tests that run none.
    #[cfg(test)]
    pub fn without_helper() -> Host {
        Host { requests: mpsc::channel(1).0, caller: 0, jobs: &[] }
    }

    /// A handle that runs these jobs, one at a time and beside those of all other callers.
    pub fn for_caller(&self, name: &str, jobs: &'static [JobKind]) -> Host {
        Host { jobs, ..self.for_target(name) }
    }

    /// For a caller of many targets, so that one that hangs holds up no other.
    pub fn for_target(&self, name: &str) -> Host {
        let mut hasher = DefaultHasher::new();
        (self.caller, name).hash(&mut hasher);
        Host { caller: hasher.finish(), ..self.clone() }
    }

    pub async fn run<J: Job>(&self, job: J) -> Result<J::Output, JobError> {
        let garbled = |error: serde_json::Error| JobError::Helper(format!("garbled its {} job: {error}", J::NAME));
        let request = serde_json::to_string(&job).map_err(garbled)?;
        let json = self.exchange(J::NAME, &request, job.deadline()).await?;
        let outcome: Result<J::Output, ProbeError> = serde_json::from_slice(json.as_bytes()).map_err(garbled)?;
        outcome.map_err(JobError::Failed)
    }

    async fn exchange(&self, job: &'static str, request: &str, deadline: Duration) -> Result<String, JobError> {
        if !self.jobs.iter().any(|kind| kind.name == job) {
            return Err(JobError::Helper(format!("was given the unlisted job {job}, which is a bug in nodeready")));
        }
        let line = format!("{} {} {job} {request}", self.caller, deadline.as_millis());
        let reply = match timeout(deadline, self.ask(line)).await {
            Ok(reply) => reply,
            // Only the helper can tell a job that hangs from one that it never began.
            Err(_) => timeout(QUESTION_DEADLINE, self.ask(self.caller.to_string())).await.ok().flatten(),
        };
        match reply.as_deref().and_then(|reply| reply.split_once(' ')) {
            Some((DONE, json)) => Ok(json.to_owned()),
            Some((BLOCKED, _)) => Err(JobError::Blocked { job, deadline }),
            Some((_, why)) => Err(JobError::Helper(why.to_owned())),
            None => Err(JobError::Helper("does not answer".to_owned())),
        }
    }

    async fn ask(&self, line: String) -> Option<String> {
        let (reply, replied) = oneshot::channel();
        self.requests.send(Request { line, reply }).await.ok()?;
        replied.await.ok()
    }
}
