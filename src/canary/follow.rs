//! Follows a canary's pod until it runs, has failed twice at one step, or hangs.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::NoResult;
use super::runtime::{Running, Runtime, State};
use crate::base::clock::between;
use crate::facts::layout::Layout;
use crate::facts::starts::{Action, CANARY_CONTAINER, CanaryOutcome, PodError, Step};
use crate::facts::{Facts, ProbeError};
use crate::host::Host;
use crate::monitor::Monitor;
use crate::probe::cri::messages::ExecSyncResponse;
use crate::probe::kubelet::{ReadPodDirectories, ReadPodErrors};

const POLL_SPACING: Duration = Duration::from_millis(500);
/// Each read starts a program.
pub const LOG_SPACING: Duration = Duration::from_secs(4);
/// The kubelet tries some steps again at once, which one passing fault can outlast.
const TRY_SPACING: Duration = Duration::from_secs(5);

pub struct Followed<'a> {
    pub monitor: &'a Monitor,
    pub host: &'a Host,
    pub runtime: &'a mut Runtime,
    pub layout: &'a Layout,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub volume_marks: Vec<String>,
    /// Between its sandbox and its container, it waits for a pull.
    pub pulls: bool,
}

pub enum Ending {
    Runs(Running),
    Stopped(Step, CanaryOutcome),
}

impl Followed<'_> {
    pub async fn follow(&mut self, began: Timestamp) -> Result<Ending, NoResult> {
        let mut read_log = ReadPodErrors::new(&self.layout.kubelet, [self.full_name(), self.uid.to_owned()].into());
        read_log.since = began;
        let (mut step, mut step_began, mut next_read) = (Step::Kubelet, Instant::now(), Instant::now() + LOG_SPACING);
        let (step, outcome) = loop {
            sleep(POLL_SPACING).await;
            let mut reached = match self.runtime.state_of(self.namespace, self.name).await {
                Ok(State::Runs(id)) => match self.runtime.describe(id).await {
                    Ok(Some(running)) => return Ok(Ending::Runs(running)),
                    _ => Step::Container,
                },
                Ok(State::Exits(why)) => break (Step::Container, CanaryOutcome::Failed(why)),
                Ok(State::HasSandbox) if self.pulls => Step::Image,
                Ok(State::HasSandbox) => Step::Container,
                // The time limit speaks for a runtime that stays silent.
                Ok(State::NoSandbox) | Err(_) => step,
            };
            if Instant::now() >= next_read {
                let errors = self.host.run(read_log.clone()).await.unwrap_or_default();
                if let Some(ending) = errors.iter().find_map(ending).transpose()? {
                    break ending;
                }
                (reached, next_read) = (reached.max(self.step_by_directories().await), Instant::now() + LOG_SPACING);
            }
            if reached > step {
                (step, step_began) = (reached, Instant::now());
            } else if step_began.elapsed() >= self.monitor.with_facts(Facts::hang_limit) {
                break (step, CanaryOutcome::TimedOut);
            }
        };
        Ok(Ending::Stopped(step, outcome))
    }

    fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    async fn step_by_directories(&self) -> Step {
        let job = ReadPodDirectories::of_canary(self.layout, self.full_name(), self.uid, self.volume_marks.clone());
        match self.host.run(job).await.ok().and_then(|mut pods| pods.pop()) {
            Some(it) if !it.containers.is_empty() => Step::Container,
            Some(it) if it.sandbox_asked.is_some() => Step::Sandbox,
            Some(it) if it.has_directory && it.volumes_done.is_none() => Step::Volumes,
            _ => Step::Kubelet,
        }
    }

    /// An error with a `quote` is the runtime's second refusal.
    pub async fn exec(
        &self,
        running: &Running,
        program: &[String],
        limit: Duration,
    ) -> Result<ExecSyncResponse, ProbeError> {
        match self.runtime.exec(running, program, limit).await {
            Err(ProbeError { quote: Some(_), .. }) => {
                sleep(TRY_SPACING).await;
                self.runtime.exec(running, program, limit).await
            }
            outcome => outcome,
        }
    }
}

fn ending(error: &PodError) -> Option<Result<(Step, CanaryOutcome), NoResult>> {
    let step = match error.action {
        Action::Setup => Step::Kubelet,
        Action::Volume | Action::Tmpfs => Step::Volumes,
        Action::Sandbox => Step::Sandbox,
        Action::Image => Step::Image,
        Action::Container(ref name) if name == CANARY_CONTAINER => Step::Container,
        Action::PullPolicy => {
            return Some(Err(NoResult::Refused("the kubelet may not use the pause image without a pull".to_owned())));
        }
        // A webhook may have added one.
        Action::Container(_) | Action::Teardown => return None,
    };
    let is_repeated = between(error.first, error.last) >= Some(TRY_SPACING);
    is_repeated.then(|| Ok((step, CanaryOutcome::Failed(error.text.clone()))))
}
