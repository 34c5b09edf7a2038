//! How far each pod that has yet to start has got, by the kubelet's directories and the runtime's lists.

use super::messages::{self as cri, Container, PodSandbox};
use super::successes::{SuccessCache, has_default_handler};
use super::{Client, RUNTIME_SERVICE, date};
use crate::base::clock::Tick;
use crate::base::text::one_line;
use crate::facts::starts::{CANARY_PREFIX, Creation, Progress, Starts, is_canary};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::probe::api::Target;
use crate::probe::kubelet::ReadPodDirectories;
use crate::probe::layout::Locate;
use crate::probe::{Context, Depth, Probe, Retry, SWEEP, Schedule, UnitRun, unit_run};

pub struct StartsProbe {
    runtime: Client,
    successes: SuccessCache,
}

impl Probe for StartsProbe {
    /// The last is the namespace of the chart.
    type Input = (String, ReadPodDirectories, Option<UnitRun>, bool, Option<String>);
    type Output = Starts;
    const SLOT: Slot<Starts> = slots::STARTS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, PODS, SANDBOXES, RUNTIME);
    /// A pod that arrives or starts changes the input.
    const SCHEDULE: Schedule = Schedule::every(120).retry(Retry::After(std::time::Duration::from_secs(3)));
    const EACH_RUN_IS_NEWS: bool = true;
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<ReadPodDirectories>()];

    fn new(context: &Context) -> Self {
        StartsProbe { runtime: Client::new(&context.host, RUNTIME_SERVICE), successes: SuccessCache::default() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let layout = facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        let has_waited_for_list = facts.pods.tried != Tick::default() || Target::of(facts).is_none();
        let runtime = &layout.runtime;
        has_waited_for_list.then(|| {
            (
                runtime.socket.clone(),
                ReadPodDirectories::of(facts, layout),
                unit_run(facts, &runtime.unit),
                facts.runtime.is_failing(),
                facts.chart_namespace().map(String::from),
            )
        })
    }

    fn schedule(&self, (_, job, ..): &Self::Input) -> Schedule {
        if job.pods.is_empty() { Self::SCHEDULE } else { Schedule::every(5).slowing_to(SWEEP).when_failing(5) }
    }

    async fn run(&mut self, (socket, job, .., chart): &Self::Input, _: Depth) -> Result<Starts, ProbeError> {
        // Read first, so that a call that ends meanwhile is seen to have ended.
        let mut pods = if job.pods.is_empty() { Vec::new() } else { self.runtime.host.run(job.clone()).await? };
        let (mut sandboxes, mut containers) = self.runtime.lists(socket).await?;
        pods.iter_mut().for_each(|progress| add_runtime_state(progress, &sandboxes, &containers));
        let is_own = |cri::PodSandboxMetadata { namespace, name, .. }: &cri::PodSandboxMetadata| {
            is_canary(namespace, name) || (Some(namespace) == chart.as_ref() && name.starts_with(CANARY_PREFIX))
        };
        // A canary tells its own result, and may have failed though it has started.
        for canary in sandboxes.extract_if(.., |it| is_own(&it.metadata)) {
            containers.retain(|it| it.pod_sandbox_id != canary.id);
        }
        let ready = || sandboxes.iter().filter(|sandbox| sandbox.state == cri::SANDBOX_READY);
        Ok(Starts {
            pods,
            successes: self.successes.read(&mut self.runtime, socket, &sandboxes, &containers).await?,
            newest_sandbox: ready()
                .filter(|it| has_default_handler(it))
                .max_by_key(|it| it.created_at)
                .map(|it| it.id.clone()),
            ready_sandboxes: ready().count() as u64,
            handlers: ready()
                .filter(|it| !it.runtime_handler.is_empty())
                .map(|it| one_line(&it.runtime_handler))
                .collect(),
        })
    }
}

fn add_runtime_state(progress: &mut Progress, sandboxes: &[PodSandbox], containers: &[Container]) {
    let own: Vec<&PodSandbox> = sandboxes.iter().filter(|sandbox| sandbox.metadata.uid == progress.uid).collect();
    progress.has_sandbox = own.iter().any(|sandbox| sandbox.state == cri::SANDBOX_READY);
    progress.containers.retain_mut(|creation: &mut Creation| {
        let is_its = |it: &&Container| {
            it.metadata.name == creation.name && own.iter().any(|sandbox| sandbox.id == it.pod_sandbox_id)
        };
        let newest = containers.iter().filter(is_its).max_by_key(|container| container.created_at);
        creation.is_under_way = newest.is_none_or(|container| container.state == cri::CONTAINER_CREATED);
        if let Some(created) = newest.filter(|_| creation.is_under_way).and_then(|container| date(container.created_at))
        {
            creation.asked = created;
        }
        newest.is_none_or(|container| container.state != cri::CONTAINER_RUNNING)
    });
}
