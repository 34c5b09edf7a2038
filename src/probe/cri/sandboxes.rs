//! What the runtime holds of the pods that the node needs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::log::ReadLog;
use super::messages::{self as cri, Container, Empty, PodSandbox};
use super::{Client, date, with_runtime};
use crate::base::clock::Tick;
use crate::base::text::bounded;
use crate::config::{Config, keys};
use crate::facts::cluster::Pod;
use crate::facts::runtime::{Run, RunState, Sandbox};
use crate::facts::starts::is_canary;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, if_present, slots};
use crate::host::JobKind;
use crate::probe::api::Target;
use crate::probe::layout::Locate;
use crate::probe::{Context, Probe, Schedule, UnitRun, unit_run};

pub struct SandboxProbe {
    client: Client,
    /// A container's details change only with its state. By id.
    runs: HashMap<String, Run>,
}

impl SandboxProbe {
    /// `None` for a container that has been removed since it was listed.
    async fn read_run(&mut self, socket: &str, container: &Container) -> Result<Option<Run>, ProbeError> {
        let is_current = |known: &&Run| known.state == state(container.state) && known.log_error.is_none();
        if let Some(known) = self.runs.get(&container.id).filter(is_current) {
            return Ok(Some(known.clone()));
        }
        let request = cri::ContainerStatusRequest { container_id: container.id.clone() };
        let status = match self.client.call::<_, cri::ContainerStatusResponse>(socket, "ContainerStatus", request).await
        {
            Err(error) if error.kind == ErrorKind::Missing => return Ok(None),
            reply => reply?.status,
        };

        let mut run = Run {
            container: bounded(&container.metadata.name),
            id: container.id.chars().filter(char::is_ascii_alphanumeric).take(13).collect(),
            attempt: container.metadata.attempt,
            state: state(status.state),
            started: date(status.started_at),
            finished: date(status.finished_at),
            exit_code: status.exit_code,
            reason: bounded(&status.reason),
            log_file: crate::base::text::one_line(&status.log_path),
            ..Run::default()
        };
        if run.state == RunState::Exited {
            match self.read_log(status.log_path).await {
                Ok(lines) => run.last_lines = lines,
                Err(error) => run.log_error = Some(error),
            }
            run.last_lines.extend((!status.message.is_empty()).then(|| bounded(&status.message)));
        }
        Ok(Some(run))
    }

    /// A container that never started has no log.
    async fn read_log(&self, file: String) -> Result<Vec<String>, ProbeError> {
        if file.is_empty() {
            return Ok(Vec::new());
        }
        // A log on a disk that hangs must not hold up the next connection to the runtime.
        let lines = self.client.host.for_target("logs").run(ReadLog(file)).await;
        Ok(if_present(lines.map_err(ProbeError::from))?.unwrap_or_default())
    }
}

impl Probe for SandboxProbe {
    /// The socket, and the pods and unit whose every change calls for another run.
    type Input = (String, Vec<Pod>, Arc<Config>, Option<UnitRun>);
    type Output = Vec<Sandbox>;
    const SLOT: Slot<Self::Output> = slots::SANDBOXES;
    const SCHEDULE: Schedule = Schedule::every(5).when_ready(24);
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<ReadLog>()];

    fn new(context: &Context) -> Self {
        SandboxProbe { client: Client::new(&context.host, "RuntimeService"), runs: HashMap::new() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let runtime = &with_runtime(facts)?.runtime;
        // A run from before the list would leave out the critical pods, which would then seem to be gone.
        if facts.pods.tried == Tick::default() && Target::of(facts).is_some() {
            return None;
        }
        let critical = facts
            .pods
            .known()
            .into_iter()
            .flatten()
            .filter(|pod| pod.required_daemon_set().is_some())
            .cloned()
            .collect();
        Some((runtime.socket.clone(), critical, facts.config.clone(), unit_run(facts, &runtime.unit)))
    }

    async fn run(
        &mut self,
        (socket, critical, config, _): &Self::Input,
        _full: bool,
    ) -> Result<Vec<Sandbox>, ProbeError> {
        let listed: cri::ListPodSandboxResponse = self.client.call(socket, "ListPodSandbox", Empty {}).await?;
        let containers: cri::ListContainersResponse = self.client.call(socket, "ListContainers", Empty {}).await?;
        let is_static = |sandbox: &PodSandbox| {
            sandbox.annotations.get("kubernetes.io/config.source").is_some_and(|source| source != "api")
        };
        let own = listed.items.iter().filter(|sandbox| !is_canary(&sandbox.metadata.namespace, &sandbox.metadata.name));
        let wanted = own.filter(|sandbox| {
            let pod = &sandbox.metadata;
            is_static(sandbox)
                || critical.iter().any(|critical| critical.uid == pod.uid)
                || config.matches(&keys::PODS_REQUIRE, &format!("{}/{}", pod.namespace, pod.name))
        });
        let mut by_pod: BTreeMap<(&str, &str), Vec<&PodSandbox>> = BTreeMap::new();
        wanted.for_each(|sandbox| {
            by_pod.entry((&sandbox.metadata.namespace, &sandbox.metadata.name)).or_default().push(sandbox)
        });

        let (mut sandboxes, mut seen) = (Vec::new(), HashMap::new());
        for group in by_pod.values() {
            let Some(newest) =
                group.iter().max_by_key(|sandbox| (sandbox.state == cri::SANDBOX_READY, sandbox.created_at))
            else {
                continue;
            };
            let ready = newest.state == cri::SANDBOX_READY;
            let of_this_pod =
                |id: &str| group.iter().any(|sandbox| sandbox.id == id && sandbox.metadata.uid == newest.metadata.uid);
            let mut runs = Vec::new();
            for container in last_two_of_each(
                containers.containers.iter().filter(|container| of_this_pod(&container.pod_sandbox_id)),
            ) {
                if let Some(run) = self.read_run(socket, container).await? {
                    runs.push(Run { torn_down: !ready || container.pod_sandbox_id != newest.id, ..run.clone() });
                    seen.insert(container.id.clone(), run);
                }
            }
            let pod = &newest.metadata;
            let [namespace, name, uid] =
                [&pod.namespace, &pod.name, &pod.uid].map(|text| crate::base::text::one_line(text));
            sandboxes.push(Sandbox { namespace, name, uid, ready, is_static: is_static(newest), runs });
        }
        self.runs = seen;
        Ok(sandboxes)
    }
}

fn last_two_of_each<'a>(containers: impl Iterator<Item = &'a Container>) -> Vec<&'a Container> {
    let mut containers: Vec<&Container> = containers.collect();
    containers.sort_by_key(|container| (&container.metadata.name, container.metadata.attempt));
    let by_name = containers.chunk_by(|one, other| one.metadata.name == other.metadata.name);
    by_name.flat_map(|runs| &runs[runs.len().saturating_sub(2)..]).copied().collect()
}

fn state(state: i32) -> RunState {
    match state {
        cri::CONTAINER_CREATED => RunState::Created,
        cri::CONTAINER_RUNNING => RunState::Running,
        _ => RunState::Exited,
    }
}
