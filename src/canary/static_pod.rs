//! What is particular to a canary that is a static pod.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::NoResult;
use super::follow::{Ending, Followed};
use super::manifest::{VOLUME, VOLUME_FILE};
use super::runtime::Running;
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::starts::{CanaryOutcome, EMPTY_VOLUME, Step};
use crate::facts::{Facts, ProbeError};
use crate::host::{HostFs, Job};
use crate::net::http::Client;
use crate::probe::api::{self, Target};

/// The image has only its own program, which may not know the flag and never end.
const EXEC_LIMIT: Duration = Duration::from_secs(3);

pub fn volume_marks() -> Vec<String> {
    vec![format!("volumes/kubernetes.io~downward-api/{VOLUME}/..data")]
}

pub async fn follow(mut pod: Followed<'_>, began: Timestamp) -> Result<Ending, NoResult> {
    match pod.follow(began).await? {
        Ending::Runs(running) => Ok(examine(&pod, running).await),
        Ending::Stopped(step, outcome) => {
            rule_out_own_faults(&pod, step, &outcome).await?;
            Ok(Ending::Stopped(step, outcome))
        }
    }
}

/// A static pod meets some faults that no other pod would.
async fn rule_out_own_faults(pod: &Followed<'_>, step: Step, outcome: &CanaryOutcome) -> Result<(), NoResult> {
    let is_not_taken_up =
        |facts: &Facts| facts.starts.known().into_iter().flat_map(|it| &it.pods).any(|it| it.sandbox_asked.is_none());
    if (step, outcome) == (Step::Kubelet, &CanaryOutcome::TimedOut) && !pod.monitor.with_facts(is_not_taken_up) {
        return Err(NoResult::Refused("the kubelet has not taken up its manifest, and no other pod waits".to_owned()));
    }
    let Some(target) = pod.monitor.with_facts(Target::of).filter(|_| step == Step::Sandbox) else { return Ok(()) };
    // A network plugin may look the pod up. A kubelet is forbidden to read one that does not exist.
    let path = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods/{}", pod.name);
    let mut client = Client::new(&pod.host.for_caller("canary-mirror", Client::JOBS));
    match client.get(&target.endpoint, &path, api::DEADLINE).await {
        Ok((403 | 404, _)) => Err(NoResult::Refused("the API server has not accepted its mirror pod".to_owned())),
        _ => Ok(()),
    }
}

async fn examine(pod: &Followed<'_>, running: Running) -> Ending {
    let failed = |step, why: String| Ending::Stopped(step, CanaryOutcome::Failed(why));
    if let Some(pid) = running.pid
        && matches!(pod.host.run(IsVolumeEmpty(pid)).await, Ok(true))
    {
        return failed(Step::Volumes, EMPTY_VOLUME.to_owned());
    }
    if let Some(program) = running.program.clone()
        && let Err(ProbeError { quote: Some(why), .. }) =
            pod.exec(&running, &[program, "-v".to_owned()], EXEC_LIMIT).await
    {
        return failed(Step::Container, why);
    }
    Ending::Runs(running)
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
