//! A caller's handle on the helper.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::helper::{BLOCKED, DONE};
use super::relay::{self, Request};
use super::watcher::Callers;
use super::{Job, JobError, JobKind};
use crate::facts::{ProbeError, SlotSet};

/// The helper answers a question about a caller without any I/O.
const QUESTION_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Host {
    requests: mpsc::Sender<Request>,
    caller: u64,
    jobs: &'static [JobKind],
    /// This caller's bit in `changed`, if it wants to hear of changes.
    watcher: Callers,
    changed: watch::Sender<Callers>,
}

impl Host {
    pub fn start(root: Option<&str>) -> std::io::Result<Host> {
        let changed = watch::Sender::default();
        Ok(Host { requests: relay::start(root, changed.clone())?, caller: 0, jobs: &[], watcher: 0, changed })
    }

    /// One on which every job fails, for tests that run none.
    #[cfg(test)]
    pub fn without_helper() -> Host {
        Host { requests: mpsc::channel(1).0, caller: 0, jobs: &[], watcher: 0, changed: Default::default() }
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

    /// For the probe of that slot, which then hears of changes to the files of its watched jobs.
    pub fn watching_for(self, slot: SlotSet) -> Host {
        Host { watcher: slot.bits(), ..self }
    }

    /// Completes once one of those files has changed. The jobs must then all run again, or it tells of no more.
    pub async fn files_changed(&self) {
        let _ = self.changed.subscribe().wait_for(|changed| changed & self.watcher != 0).await;
    }

    /// Whether one has changed since the last call.
    pub fn take_file_change(&self) -> bool {
        let has_changed = *self.changed.borrow() & self.watcher != 0;
        self.changed.send_if_modified(|changed| {
            *changed &= !self.watcher;
            false
        });
        has_changed
    }

    pub async fn run<J: Job>(&self, job: J) -> Result<J::Output, JobError> {
        let garbled = |error: serde_json::Error| JobError::Helper(format!("garbled its {} job: {error}", J::NAME));
        let request = serde_json::to_string(&job).map_err(garbled)?;
        let watcher = if J::IS_WATCHED { self.watcher } else { 0 };
        let json = self.exchange(J::NAME, &format!("{watcher} {} {request}", J::NAME), job.deadline()).await?;
        let outcome: Result<J::Output, ProbeError> = serde_json::from_slice(json.as_bytes()).map_err(garbled)?;
        outcome.map_err(JobError::Failed)
    }

    async fn exchange(&self, job: &'static str, request: &str, deadline: Duration) -> Result<String, JobError> {
        if !self.jobs.iter().any(|kind| kind.name == job) {
            return Err(JobError::Helper(format!("was given the unlisted job {job}, which is a bug in nodeready")));
        }
        let line = format!("{} {} {request}", self.caller, deadline.as_millis());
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
