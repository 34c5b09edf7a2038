//! What the runtime holds of the pods that the node needs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::log::ContainerLog;
use super::messages::{self as cri, Container, Details, PodSandbox};
use super::secrets::{self, Given, MaskLines, Specs};
use super::{Client, RUNTIME_SERVICE, date, with_runtime};
use crate::base::clock::Tick;
use crate::base::text::{bounded, without_escapes};
use crate::config::{Config, keys};
use crate::facts::cluster::Pod;
use crate::facts::runtime::{Run, RunState, Sandbox};
use crate::facts::starts::is_canary;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::JobKind;
use crate::probe::api::Target;
use crate::probe::layout::Locate;
use crate::probe::{Context, Depth, Probe, SLOW_SWEEP, SWEEP, Schedule, UnitRun, unit_run};

pub struct SandboxProbe {
    client: Client,
    /// A container's details change only with its state. By id.
    runs: HashMap<String, Run>,
}

#[derive(Clone, PartialEq)]
pub struct Wanted {
    socket: String,
    /// Each change to these two brings a run.
    critical: Vec<Pod>,
    run: Option<UnitRun>,
    config: Arc<Config>,
    specs: Specs,
    /// The API server tells of each change to the pods that are read.
    is_watched: bool,
}

/// A pod whose runs are being read.
struct Subject<'a> {
    socket: &'a str,
    specs: &'a Specs,
    sandbox: &'a PodSandbox,
    containers: &'a [&'a Container],
    /// Asked for at the first need, and never kept past this run of the probe.
    given: Option<Result<Given, ProbeError>>,
}

impl SandboxProbe {
    /// `None` for a container that has been removed since it was listed.
    async fn read_run(&mut self, pod: &mut Subject<'_>, container: &Container) -> Result<Option<Run>, ProbeError> {
        let is_current = |known: &&Run| known.state == state(container.state) && known.log_error.is_none();
        if let Some(known) = self.runs.get(&container.id).filter(is_current) {
            return Ok(Some(known.clone()));
        }
        let Some(Details { status, .. }) = self.client.container(pod.socket, &container.id, false).await? else {
            return Ok(None);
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
            let given = match pod.given.take() {
                Some(given) => given,
                None => {
                    let has_failed = self.runs.get(&container.id).is_some_and(|known| known.log_error.is_some());
                    let specs = if has_failed { &pod.specs.without_server() } else { pod.specs };
                    secrets::ask(&mut self.client, pod.socket, specs, pod.sandbox, pod.containers).await
                }
            };
            match pod.given.insert(given) {
                Ok(given) => self.read_words(&mut run, status, given).await,
                Err(error) => run.log_error = Some(secrets::withheld(error.clone())),
            }
        }
        Ok(Some(run))
    }

    /// The end of its log, which one that never started lacks, and what the runtime says of its end.
    async fn read_words(&self, run: &mut Run, status: cri::ContainerStatus, given: &Given) {
        let (started, mut parts) = (run.started, Vec::new());
        if !status.log_path.is_empty() {
            let job = ContainerLog { file: status.log_path, given: given.clone(), started };
            // A log on a disk that hangs must not hold up the next connection to the runtime.
            let lines = self.client.host.for_target("logs").run(job).await;
            parts.push(if_present(lines.map_err(ProbeError::from)).map(Option::unwrap_or_default));
        }
        if !status.message.is_empty() {
            let job = MaskLines { given: given.clone(), started, lines: vec![without_escapes(&status.message)] };
            let lines = self.client.host.for_target("messages").run(job).await.map_err(ProbeError::from);
            parts.push(lines.map(|lines| lines.iter().map(|line| bounded(line)).collect()));
        }
        for part in parts {
            match part {
                Ok(lines) => run.last_lines.extend(lines),
                Err(error) => run.log_error = Some(error),
            }
        }
    }
}

impl Probe for SandboxProbe {
    type Input = Wanted;
    type Output = Vec<Sandbox>;
    const SLOT: Slot<Self::Output> = slots::SANDBOXES;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, PODS);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP).when_failing(5);
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<ContainerLog>(), JobKind::of::<MaskLines>()];

    fn new(context: &Context) -> Self {
        SandboxProbe { client: Client::new(&context.host, RUNTIME_SERVICE), runs: HashMap::new() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let layout = with_runtime(facts)?;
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
        let required = facts.config.patterns(&keys::PODS_REQUIRE);
        Some(Wanted {
            socket: layout.runtime.socket.clone(),
            critical,
            run: unit_run(facts, &layout.runtime.unit),
            config: facts.config.clone(),
            specs: Specs::of(facts, |pod| pod.is_required(required)),
            is_watched: layout.manifests.is_empty()
                && required.is_empty()
                && facts.pods.last.is_some()
                && !facts.pods.is_failing(),
        })
    }

    fn schedule(&self, wanted: &Wanted) -> Schedule {
        if wanted.is_watched { Self::SCHEDULE } else { Schedule::every(SWEEP).when_failing(5) }
    }

    async fn run(
        &mut self,
        Wanted { socket, critical, config, specs, .. }: &Wanted,
        _: Depth,
    ) -> Result<Vec<Sandbox>, ProbeError> {
        let (listed, containers) = self.client.lists(socket).await?;
        let own = listed.iter().filter(|sandbox| !is_canary(&sandbox.metadata.namespace, &sandbox.metadata.name));
        let wanted = own.filter(|sandbox| {
            let pod = &sandbox.metadata;
            sandbox.is_static()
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
            let own = last_two_of_each(containers.iter().filter(|it| of_this_pod(&it.pod_sandbox_id)));
            let mut subject = Subject { socket, specs, sandbox: newest, containers: &own, given: None };
            for container in &own {
                if let Some(run) = self.read_run(&mut subject, container).await? {
                    runs.push(Run { torn_down: !ready || container.pod_sandbox_id != newest.id, ..run.clone() });
                    seen.insert(container.id.clone(), run);
                }
            }
            let pod = &newest.metadata;
            let [namespace, name, uid] =
                [&pod.namespace, &pod.name, &pod.uid].map(|text| crate::base::text::one_line(text));
            sandboxes.push(Sandbox { namespace, name, uid, ready, is_static: newest.is_static(), runs });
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
