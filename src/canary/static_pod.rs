//! Follows a canary's static pod from its manifest until it runs, has failed twice at one step, or hangs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::NoResult;
use super::manifest::{VOLUME, VOLUME_FILE};
use super::runtime::{Running, Runtime, State};
use crate::base::clock::between;
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::layout::Layout;
use crate::facts::starts::{Action, CanaryOutcome, EMPTY_VOLUME, PodError, Step};
use crate::facts::{Facts, ProbeError};
use crate::host::{Host, HostFs, Job};
use crate::monitor::Monitor;
use crate::net::http::Client;
use crate::probe::api::{self, Target};
use crate::probe::kubelet::{ReadPodDirectories, ReadPodErrors};

const POLL_SPACING: Duration = Duration::from_millis(500);
/// Each read starts a program.
const LOG_SPACING: Duration = Duration::from_secs(4);
/// The kubelet tries some steps again at once, which one passing fault can outlast.
const TRY_SPACING: Duration = Duration::from_secs(5);

pub struct StaticPod<'a> {
    pub monitor: &'a Monitor,
    pub host: &'a Host,
    pub runtime: &'a mut Runtime,
    pub layout: &'a Layout,
    /// With the node's name at its end.
    pub name: String,
    pub uid: &'a str,
}

pub enum Ending {
    Runs(Running),
    Stopped(Step, CanaryOutcome),
}

impl StaticPod<'_> {
    pub async fn follow(mut self, began: Timestamp) -> Result<Ending, NoResult> {
        let full_name = format!("{SYSTEM_NAMESPACE}/{}", self.name);
        let mut read_log = ReadPodErrors::new(&self.layout.kubelet, [full_name, self.uid.to_owned()].into());
        read_log.since = began;
        let (mut step, mut step_began, mut next_read) = (Step::Kubelet, Instant::now(), Instant::now() + LOG_SPACING);
        let (step, outcome) = loop {
            sleep(POLL_SPACING).await;
            let mut reached = match self.runtime.state_of(&self.name).await {
                Ok(State::Runs(id)) => match self.runtime.describe(id).await {
                    Ok(Some(running)) => return Ok(self.examine(running).await),
                    _ => Step::Container,
                },
                Ok(State::Exits(why)) => break (Step::Container, CanaryOutcome::Failed(why)),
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
        self.rule_out_own_faults(step, &outcome).await?;
        Ok(Ending::Stopped(step, outcome))
    }

    async fn step_by_directories(&self) -> Step {
        let job = ReadPodDirectories::of_canary(self.layout, &self.name, self.uid, VOLUME);
        match self.host.run(job).await.ok().and_then(|mut pods| pods.pop()) {
            Some(it) if it.sandbox_asked.is_some() => Step::Sandbox,
            Some(it) if it.has_directory && it.volumes_done.is_none() => Step::Volumes,
            _ => Step::Kubelet,
        }
    }

    /// A static pod meets some faults that no other pod would.
    async fn rule_out_own_faults(&self, step: Step, outcome: &CanaryOutcome) -> Result<(), NoResult> {
        let is_not_taken_up = |facts: &Facts| {
            facts.starts.known().into_iter().flat_map(|it| &it.pods).any(|it| it.sandbox_asked.is_none())
        };
        if (step, outcome) == (Step::Kubelet, &CanaryOutcome::TimedOut) && !self.monitor.with_facts(is_not_taken_up) {
            return Err(NoResult::Refused(
                "the kubelet has not taken up its manifest, and no other pod waits".to_owned(),
            ));
        }
        let Some(target) = self.monitor.with_facts(Target::of).filter(|_| step == Step::Sandbox) else { return Ok(()) };
        // A network plugin may look the pod up. A kubelet is forbidden to read one that does not exist.
        let path = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods/{}", self.name);
        let mut client = Client::new(&self.host.for_caller("canary-mirror", Client::JOBS));
        match client.get(&target.endpoint, &path, api::DEADLINE).await {
            Ok((403 | 404, _)) => Err(NoResult::Refused("the API server has not accepted its mirror pod".to_owned())),
            _ => Ok(()),
        }
    }

    async fn examine(&mut self, running: Running) -> Ending {
        let failed = |step, why: String| Ending::Stopped(step, CanaryOutcome::Failed(why));
        if let Some(pid) = running.pid
            && matches!(self.host.run(IsVolumeEmpty(pid)).await, Ok(true))
        {
            return failed(Step::Volumes, EMPTY_VOLUME.to_owned());
        }
        if self.runtime.refuses_exec(&running).await.is_some() {
            sleep(TRY_SPACING).await;
            if let Some(why) = self.runtime.refuses_exec(&running).await {
                return failed(Step::Container, why);
            }
        }
        Ending::Runs(running)
    }
}

fn ending(error: &PodError) -> Option<Result<(Step, CanaryOutcome), NoResult>> {
    let step = match error.action {
        Action::Setup => Step::Kubelet,
        Action::Volume | Action::Tmpfs => Step::Volumes,
        Action::Sandbox => Step::Sandbox,
        Action::Image => Step::Image,
        Action::Container(_) => Step::Container,
        Action::PullPolicy => {
            return Some(Err(NoResult::Refused("the kubelet may not use the pause image without a pull".to_owned())));
        }
        Action::Teardown => return None,
    };
    let is_repeated = between(error.first, error.last) >= Some(TRY_SPACING);
    is_repeated.then(|| Ok((step, CanaryOutcome::Failed(error.text.clone()))))
}

/// Looks at the volume as the container's process sees it. A virtual machine's process has no such directory.
#[derive(Serialize, Deserialize)]
pub struct IsVolumeEmpty(u32);

impl Job for IsVolumeEmpty {
    const NAME: &'static str = "canary-volume";
    type Output = bool;

    fn run(self, fs: &HostFs) -> Result<bool, ProbeError> {
        let volume = fs.locate("/proc").join(format!("{}/root/{VOLUME}", self.0));
        let is_absent = volume.join(VOLUME_FILE).metadata().is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound);
        Ok(is_absent && volume.is_dir())
    }
}
