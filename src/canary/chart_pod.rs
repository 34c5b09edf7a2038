//! The chart's canary: a pod of a DaemonSet, which is deleted so that the next one can be followed.

use std::time::Duration;

use hyper::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::NoResult;
use super::follow::{Ending, Followed, LOG_SPACING};
use super::runtime::{Running, Runtime};
use crate::base::clock::Moment;
use crate::base::text::one_line;
use crate::facts::cluster::Pod;
use crate::facts::layout::Layout;
use crate::facts::pod_spec::items;
use crate::facts::registries::failed_pulls;
use crate::facts::services::PodTraffic;
use crate::facts::starts::{CANARY_NAME, CANARY_POD_RETURNS, CanaryOutcome, EMPTY_VOLUME, NAME_LABEL, Step};
use crate::facts::{Facts, ProbeError};
use crate::host::Host;
use crate::monitor::Monitor;
use crate::net::http::{Client, Message, refusal};
use crate::probe::api::{DEADLINE, ServerClock, Target, objects};
use crate::probe::services::from_pod;

const LIST_SPACING: Duration = Duration::from_secs(1);
/// The kubelet tries a pull again after 10 s.
const SECOND_PULL: Duration = Duration::from_secs(14);
/// For the probe that tries the registry, which does so twice before it says that one fails.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(20);
const EXEC_LIMIT: Duration = Duration::from_secs(15);
/// Where the image has it.
const PROGRAM: &str = "/usr/bin/nodeready";

pub struct ChartCanary<'a> {
    pub monitor: &'a Monitor,
    pub host: &'a Host,
    pub runtime: &'a mut Runtime,
    pub layout: &'a Layout,
    pub warn: fn(&str),
}

/// The pods of the canary's DaemonSet on this node.
struct Replicas<'a> {
    client: Client,
    target: Target,
    first: &'a Pod,
}

impl ChartCanary<'_> {
    /// `Refused` where it proves nothing, as when the cluster makes no next pod.
    pub async fn replace(&mut self, old: &Pod) -> Result<(Step, CanaryOutcome, Option<PodTraffic>), NoResult> {
        let (monitor, began) = (self.monitor, Timestamp::now());
        let target =
            monitor.with_facts(Target::of).ok_or(NoResult::Refused("the API server is not known".to_owned()))?;
        let client = Client::paced(&monitor.host.for_caller("canary-api", Client::JOBS), &monitor.retry_after);
        let mut replicas = Replicas { client, target, first: old };
        replicas.delete_first().await?;
        let proven = monitor.latest().starts.proven_revision.clone();
        loop {
            let pod = replicas.next().await?;
            let mut followed = Followed {
                monitor,
                host: self.host,
                runtime: self.runtime,
                layout: self.layout,
                namespace: &pod.namespace,
                name: &pod.name,
                uid: &pod.uid,
                volume_marks: pod.request.iter().flat_map(|it| it.volume_marks.iter().flatten()).cloned().collect(),
                pulls: true,
            };
            let warn = self.warn;
            let work = async {
                Ok::<_, NoResult>(match followed.follow(began).await? {
                    Ending::Runs(running) => examine(&followed, &running, warn).await?,
                    Ending::Stopped(step, outcome) => (step, outcome, None),
                })
            };
            let (step, outcome, traffic) = tokio::select! {
                ending = work => ending?,
                error = replicas.until_gone_or_pull_fails(&pod) => match error {
                    Some(error) => (Step::Image, CanaryOutcome::Failed(error), None),
                    // Root, or a rollout, has replaced it once more.
                    None => continue,
                },
            };
            if outcome != CanaryOutcome::Started {
                rule_out_clusters_faults(monitor, &pod, step, proven.as_ref()).await?;
            }
            return Ok((step, outcome, traffic));
        }
    }
}

/// What would fail on every node says nothing of this one.
async fn rule_out_clusters_faults(
    monitor: &Monitor,
    pod: &Pod,
    step: Step,
    proven: Option<&String>,
) -> Result<(), NoResult> {
    let refused = |why: &str| Err(NoResult::Refused(format!("the pod {} {why}", pod.full_name())));
    if step >= Step::Image && pod.canary_revision() != proven {
        return refused("does not start, and none like it has run here, so its image or its spec may be wrong");
    }
    if step == Step::Image {
        monitor.refresh(REGISTRY_PATIENCE).await;
        let is_cut_off = |facts: &Facts| {
            facts.registries.known().is_some_and(|all| pod.registries.iter().any(|name| all.is_cut_off(name)))
        };
        if !monitor.with_facts(is_cut_off) {
            return refused("does not get its image, though this node reaches a registry");
        }
    }
    Ok(())
}

async fn examine(
    pod: &Followed<'_>,
    running: &Running,
    warn: fn(&str),
) -> Result<(Step, CanaryOutcome, Option<PodTraffic>), NoResult> {
    let command = |arguments: [&str; 2]| [PROGRAM, arguments[0], arguments[1]].map(String::from);
    let failed = |step, why: String| Ok((step, CanaryOutcome::Failed(why), None));
    match pod.exec(running, &command(["canary-pod", "--has-token"]), EXEC_LIMIT).await {
        Ok(output) if output.exit_code == 0 => {}
        Ok(output) if output.exit_code == 1 && output.stderr.is_empty() => {
            return failed(Step::Volumes, EMPTY_VOLUME.to_owned());
        }
        Ok(output) => {
            return Err(NoResult::Refused(format!("its test of its token ends with status {}", output.exit_code)));
        }
        Err(ProbeError { quote: Some(why), .. }) => return failed(Step::Container, why),
        Err(error) => return Err(error.into()),
    }
    let traffic = async {
        let Some(targets) = from_pod::targets_for_exec(pod.host, &pod.monitor.facts()).await? else {
            return Ok(PodTraffic::default());
        };
        let output = pod.exec(running, &command(["pod-traffic", &targets]), from_pod::RUN_LIMIT).await?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| ProbeError::internal(one_line(&String::from_utf8_lossy(&output.stderr))))
    };
    let traffic = traffic.await.inspect_err(|error| warn(&format!("the canary tried no Service: {error}")));
    Ok((Step::Container, CanaryOutcome::Started, traffic.ok()))
}

impl Replicas<'_> {
    fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.first.namespace)
    }

    /// With no grace, since a broken node may never finish with it, and its DaemonSet would wait for that.
    async fn delete_first(&mut self) -> Result<(), ProbeError> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.first.uid}});
        let path = format!("{}/{}", self.path(), self.first.name);
        let message = Message {
            method: Method::DELETE,
            path: &path,
            body: Some(("application/json", options.to_string().into())),
        };
        match self.client.send(&self.target.endpoint, message, DEADLINE).await? {
            // Somebody else was first.
            (200..300 | 404 | 409, _) => Ok(()),
            (code, body) => Err(refusal(&self.target.endpoint.url, code, &body)),
        }
    }

    /// Those that have come since the first, and that the kubelet has not turned away.
    async fn list(&mut self) -> Result<Vec<Pod>, ProbeError> {
        let selectors =
            format!("fieldSelector=spec.nodeName%3D{}&labelSelector={NAME_LABEL}%3D{CANARY_NAME}", self.target.node);
        let path = format!("{}?{selectors}&resourceVersion=0", self.path());
        let list: Value = match self.client.get(&self.target.endpoint, &path, DEADLINE).await? {
            (200, body) => serde_json::from_slice(&body).map_err(|_| self.target.unreadable())?,
            (code, body) => return Err(refusal(&self.target.endpoint.url, code, &body)),
        };
        let pods = items(&list["items"]).iter().map(|object| objects::pod(object, ServerClock(Moment::now())));
        Ok(pods
            .filter(|it| it.daemon_set == self.first.daemon_set && it.uid != self.first.uid && !it.is_over())
            .collect())
    }

    async fn next(&mut self) -> Result<Pod, NoResult> {
        let began = Instant::now();
        while began.elapsed() < CANARY_POD_RETURNS {
            sleep(LIST_SPACING).await;
            if let Some(pod) = self.list().await?.pop() {
                return Ok(pod);
            }
        }
        let (name, seconds) = (self.first.full_name(), CANARY_POD_RETURNS.as_secs());
        Err(NoResult::Refused(format!("the cluster has not replaced the pod {name} in {seconds} s")))
    }

    /// Gives the error of a pull that has failed for long enough to have been tried twice.
    async fn until_gone_or_pull_fails(&mut self, pod: &Pod) -> Option<String> {
        let mut failed: Option<(Instant, String)> = None;
        loop {
            sleep(LOG_SPACING).await;
            // The runtime goes on telling how far it has got.
            let Ok(mut pods) = self.list().await else { continue };
            pods.retain(|it| it.uid == pod.uid);
            pods.first()?;
            let error = failed_pulls(&pods).next().map(|(.., error)| error.to_owned());
            failed = error.map(|error| failed.take().unwrap_or((Instant::now(), error)));
            if let Some((_, error)) = failed.take_if(|(since, _)| since.elapsed() >= SECOND_PULL) {
                return Some(error);
            }
        }
    }
}
