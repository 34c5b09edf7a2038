//! Whether the kubelet's queue of pulls moves. It looks only while one pod waits for an image behind another's.

use std::collections::HashSet;

use jiff::Timestamp;
use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};

use crate::base::clock::Tick;
use crate::base::text::{file_name, join};
use crate::facts::cluster::Pod;
use crate::facts::registries::{PullQueue, failed_pulls};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};
use crate::probe::{Context, Depth, Probe, Schedule};

const POD_LIMIT: usize = 64;
const DOWNLOAD_LIMIT: usize = 256;
/// Where containerd and CRI-O keep a layer while it arrives.
const INGEST: &str = "io.containerd.content.v1.content/ingest";
const OF_CRI_O: (&str, &str) = ("/var/tmp", "container_images_storage");
/// More than logs add between two runs, so a layer is being unpacked.
const UNPACKED_BYTES: u64 = 32 << 20;

pub struct QueueProbe {
    host: Host,
    /// The pods with no error at the last run, and the bytes that were free then.
    last: Option<(Vec<String>, u64)>,
    moved: Tick,
}

#[derive(Clone, PartialEq)]
pub struct Waiters {
    silent: Vec<(String, String)>,
    retrying: Vec<(String, String)>,
    /// When the first of `silent` came to this node.
    since: Tick,
    job: ReadDownloads,
}

impl Probe for QueueProbe {
    type Input = Waiters;
    type Output = PullQueue;
    const SLOT: Slot<PullQueue> = slots::PULL_QUEUE;
    const READS: SlotSet = slot_set!(LAYOUT, PODS, STARTS);
    const SCHEDULE: Schedule = Schedule::every(12).not_on_demand();
    const JOBS: &[JobKind] = &[JobKind::of::<ReadDownloads>()];

    fn new(context: &Context) -> Self {
        QueueProbe { host: context.host.clone(), last: None, moved: Tick::default() }
    }

    fn input(facts: &Facts) -> Option<Waiters> {
        let past_sandbox: HashSet<&String> =
            facts.starts.known()?.pods.iter().filter(|it| !it.is_under_way()).map(|it| &it.uid).collect();
        let pods = facts.pods.known()?;
        let mut silent: Vec<_> =
            pods.iter().filter(|pod| past_sandbox.contains(&pod.uid)).filter_map(awaited_image).collect();
        silent.sort();
        let since = silent.first()?.0;
        let silent: Vec<_> = silent.into_iter().take(POD_LIMIT).map(|(_, pod, image)| (pod, image)).collect();
        let retrying: Vec<_> =
            failed_pulls(pods).take(POD_LIMIT).map(|(pod, it, _)| (pod.full_name(), it.image.clone())).collect();
        let has_several = silent.iter().chain(&retrying).any(|(_, image)| *image != silent[0].1);
        let job = ReadDownloads(facts.layout.known()?.runtime.data_directory.clone());
        (has_several && !job.0.is_empty()).then_some(Waiters { silent, retrying, since, job })
    }

    async fn run(
        &mut self,
        Waiters { silent, retrying, since, job }: &Waiters,
        _: Depth,
    ) -> Result<PullQueue, ProbeError> {
        let ((written, free), now) = (self.host.run(job.clone()).await?, Tick::now());
        let names: Vec<String> = silent.iter().map(|(pod, _)| pod.clone()).collect();
        if let Some((earlier, was_free)) = self.last.replace((names.clone(), free))
            && (earlier.iter().any(|pod| !names.contains(pod)) || was_free.saturating_sub(free) > UNPACKED_BYTES)
        {
            self.moved = now;
        }
        let age = written.map(|at| Timestamp::now().duration_since(at).as_secs().max(0).cast_unsigned());
        let written = age.map(|age| Tick((now.0 / 1_000_000).saturating_sub(age) * 1_000_000));
        self.moved = self.moved.max(*since).max(written.unwrap_or_default());
        Ok(PullQueue { pods: [&silent[..], retrying].concat(), moved: self.moved })
    }
}

fn awaited_image(pod: &Pod) -> Option<(Tick, String, String)> {
    let request = pod.request.as_ref().filter(|_| !pod.is_over() && !pod.is_initialising())?;
    let mut reasons = pod.containers.iter().filter_map(|it| it.waiting.as_ref());
    let is_silent = reasons.all(|(reason, _)| ["ContainerCreating", "PodInitializing"].contains(&reason.as_str()));
    let first = request.containers.first().filter(|it| is_silent && it.error.is_none())?;
    Some((request.bound, pod.full_name(), first.image.clone()))
}

/// Below the runtime's directory.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ReadDownloads(String);

impl Job for ReadDownloads {
    const NAME: &'static str = "downloads";
    /// When a layer was last written, and the bytes that are free.
    type Output = (Option<Timestamp>, u64);

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let ingest = join(&self.0, INGEST);
        let directories = match if_present(fs.list(&ingest))? {
            Some(directories) => directories,
            None => fs.list(OF_CRI_O.0)?.into_iter().filter(|it| file_name(it).starts_with(OF_CRI_O.1)).collect(),
        };
        // A download that ends is removed meanwhile.
        let files = directories.iter().flat_map(|it| fs.list(it).into_iter().flatten()).take(DOWNLOAD_LIMIT);
        let written = files.chain([ingest]).filter_map(|file| fs.modified(&file)).max();
        let stats = statvfs(&fs.locate(&self.0)).map_err(|errno| ProbeError::io(&self.0, &errno.into()))?;
        Ok((written, stats.blocks_free().saturating_mul(stats.fragment_size())))
    }
}
