//! How far each pod that has yet to start has got, by the kubelet's directories and the runtime's lists.

use std::collections::HashMap;

use super::messages::{self as cri, Container, PodSandbox};
use super::successes::{SuccessCache, has_default_handler};
use super::{Client, date};
use crate::base::clock::Tick;
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::starts::{Creation, Progress, Starts};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::probe::api::Target;
use crate::probe::kubelet::{ReadPodDirectories, Waiting};
use crate::probe::layout::Locate;
use crate::probe::{Context, Depth, Probe, Retry, SWEEP, Schedule, UnitRun, unit_run};

/// Of the calls that one run makes about images.
const IMAGE_LIMIT: usize = 2;

pub struct StartsProbe {
    runtime: Client,
    images: Client,
    successes: SuccessCache,
    /// The ids of each image that a waiting pod names, while it waits.
    image_ids: HashMap<String, Vec<String>>,
}

impl Probe for StartsProbe {
    type Input = (String, ReadPodDirectories, Option<UnitRun>, bool);
    type Output = Starts;
    const SLOT: Slot<Starts> = slots::STARTS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, PODS, SANDBOXES, RUNTIME);
    /// A pod that arrives or starts changes the input.
    const SCHEDULE: Schedule = Schedule::every(120).retry(Retry::After(std::time::Duration::from_secs(3)));
    const EACH_RUN_IS_NEWS: bool = true;
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>(), JobKind::of::<ReadPodDirectories>()];

    fn new(context: &Context) -> Self {
        let [runtime, images] = ["RuntimeService", "ImageService"].map(|service| Client::new(&context.host, service));
        StartsProbe { runtime, images, successes: SuccessCache::default(), image_ids: HashMap::new() }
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
            )
        })
    }

    fn schedule(&self, (_, job, ..): &Self::Input) -> Schedule {
        if job.pods.is_empty() { Self::SCHEDULE } else { Schedule::every(5).slowing_to(SWEEP).when_failing(5) }
    }

    async fn run(&mut self, (socket, job, ..): &Self::Input, _: Depth) -> Result<Starts, ProbeError> {
        // Read first, so that a call that ends meanwhile is seen to have ended.
        let mut pods = if job.pods.is_empty() { Vec::new() } else { self.runtime.host.run(job.clone()).await? };
        let (sandboxes, containers) = self.runtime.lists(socket).await?;
        let ready = || sandboxes.iter().filter(|sandbox| sandbox.state == cri::SANDBOX_READY);
        let system: Vec<&str> =
            ready().filter(|it| it.metadata.namespace == SYSTEM_NAMESPACE).map(|it| it.id.as_str()).collect();
        let runs_in_system =
            |it: &&Container| it.state == cri::CONTAINER_RUNNING && system.contains(&it.pod_sandbox_id.as_str());
        let system_images: Vec<&String> = containers.iter().filter(runs_in_system).map(|it| &it.image_ref).collect();
        let mut lookups = 0;
        self.image_ids.retain(|image, _| {
            job.pods.iter().flat_map(|pod| &pod.containers).any(|(_, it)| it.as_ref() == Some(image))
        });
        for (progress, waiting) in pods.iter_mut().zip(&job.pods) {
            add_runtime_state(progress, &sandboxes, &containers);
            for creation in &mut progress.containers {
                if let Some(image) = plain_image(waiting, &creation.name) {
                    if self.image_ids.get(image).is_none_or(Vec::is_empty) && lookups < IMAGE_LIMIT {
                        lookups += 1;
                        let ids = self.names_of(socket, image).await;
                        self.image_ids.insert(image.to_owned(), ids);
                    }
                    creation.image_runs =
                        self.image_ids.get(image).into_iter().flatten().any(|id| system_images.contains(&id));
                }
            }
        }
        Ok(Starts {
            pods,
            successes: self.successes.read(&mut self.runtime, socket, &sandboxes, &containers).await?,
            newest_sandbox: ready()
                .filter(|it| has_default_handler(it))
                .max_by_key(|it| it.created_at)
                .map(|it| it.id.clone()),
            ready_sandboxes: ready().count() as u64,
        })
    }
}

impl StartsProbe {
    /// A pod chooses the name, so an error is no fault of the runtime. The image is then not known to be sound.
    async fn names_of(&mut self, socket: &str, image: &str) -> Vec<String> {
        let request = cri::ImageStatusRequest { image: cri::ImageSpec { image: image.to_owned() } };
        let image = self
            .images
            .call::<_, cri::ImageStatusResponse>(socket, "ImageStatus", request)
            .await
            .ok()
            .and_then(|reply| reply.image);
        image.into_iter().flat_map(|image| image.repo_digests.into_iter().chain([image.id])).collect()
    }
}

fn plain_image<'a>(pod: &'a Waiting, container: &str) -> Option<&'a str> {
    pod.containers.iter().find(|(name, _)| name == container)?.1.as_deref()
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
