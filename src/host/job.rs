//! Blocking work for the helper, and how it can go wrong.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::HostFs;
use crate::facts::ProbeError;

pub trait Job: Serialize + DeserializeOwned {
    const NAME: &'static str;
    /// Its probe runs again when a file that it has looked at changes.
    const IS_WATCHED: bool = false;
    const DEADLINE: Duration = Duration::from_secs(10);
    type Output: Serialize + DeserializeOwned;

    fn deadline(&self) -> Duration {
        Self::DEADLINE
    }

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError>;
}

/// A type of job, in a form that a list can hold.
#[derive(Clone, Copy)]
pub struct JobKind {
    pub name: &'static str,
    pub(super) run: fn(&HostFs, &str) -> serde_json::Result<String>,
}

impl JobKind {
    #[cfg(any(test, fuzzing))]
    pub fn run_here(&self, fs: &HostFs, request: &str) -> serde_json::Result<String> {
        (self.run)(fs, request)
    }

    pub const fn of<J: Job>() -> JobKind {
        JobKind {
            name: J::NAME,
            // As bytes, so that this and a recording share one copy of the facts' parsers.
            run: |fs, request| serde_json::to_string(&serde_json::from_slice::<J>(request.as_bytes())?.run(fs)),
        }
    }
}

#[derive(Debug)]
pub enum JobError {
    /// The job ran, and this is what the host answered.
    Failed(ProbeError),
    /// This job, or the caller's one before it, has started and has not returned.
    Blocked { job: &'static str, deadline: Duration },
    /// The job could not be run.
    Helper(String),
}

impl JobError {
    /// For a job that touches nothing but `subject`, so that its silence is that one's.
    pub fn blaming(self, subject: &str) -> ProbeError {
        match self {
            JobError::Blocked { deadline, .. } => ProbeError::timeout(subject, deadline),
            other => other.into(),
        }
    }
}

impl From<JobError> for ProbeError {
    fn from(error: JobError) -> ProbeError {
        match error {
            JobError::Failed(error) => error,
            JobError::Blocked { job, deadline } => ProbeError::internal(format!(
                "nodeready's helper has not finished its {job} job in {} s, as happens when a disk hangs",
                deadline.as_secs()
            )),
            JobError::Helper(why) => ProbeError::internal(format!("nodeready's helper {why}")),
        }
    }
}
