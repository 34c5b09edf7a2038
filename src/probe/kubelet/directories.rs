//! The directories that the kubelet makes on its way to starting a pod.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::text::file_name;
use crate::facts::cluster::Pod;
use crate::facts::kubelet::POD_LOGS_DIR;
use crate::facts::layout::Layout;
use crate::facts::starts::{CANARY_CONTAINER, Creation, Progress, Request};
use crate::facts::{Facts, ProbeError, if_present};
use crate::host::{HostFs, Job};

/// A kubelet accepts no more, and the newest are enough to tell.
const POD_LIMIT: usize = 256;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadPodDirectories {
    root: String,
    logs: String,
    pub pods: Vec<Waiting>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pod: String,
    /// The kubelet makes up that of a static pod.
    uid: Option<String>,
    volume_marks: Option<Vec<String>>,
    containers: Vec<String>,
}

impl ReadPodDirectories {
    pub fn of(facts: &Facts, layout: &Layout) -> ReadPodDirectories {
        let mut listed: Vec<(&Pod, &Request)> =
            facts.pods.known().into_iter().flatten().filter_map(|pod| Some((pod, pod.request.as_ref()?))).collect();
        listed.retain(|(_, request)| request.refusal.is_none());
        listed.sort_by_key(|(pod, request)| (pod.has_finished(), std::cmp::Reverse(request.bound)));
        let listed = listed.into_iter().map(|(pod, request)| Waiting {
            pod: pod.full_name(),
            uid: Some(pod.uid.clone()),
            volume_marks: request.volume_marks.clone(),
            containers: request.containers.iter().map(|it| it.name.clone()).collect(),
        });
        let unstarted = layout.manifests.iter().filter(|manifest| {
            let lacks_it = |all: &Vec<crate::facts::runtime::Sandbox>| {
                !all.iter().any(|it| it.ready && (&it.namespace, &it.name) == (&manifest.namespace, &manifest.name))
            };
            manifest.problem.is_none() && !manifest.finishes && facts.sandboxes.known().is_some_and(lacks_it)
        });
        let unstarted =
            unstarted.map(|it| Waiting { pod: format!("{}/{}", it.namespace, it.name), ..Waiting::default() });
        ReadPodDirectories::in_layout(layout, unstarted.chain(listed).take(POD_LIMIT).collect())
    }

    /// `pod` is its `namespace/name`.
    pub fn of_canary(layout: &Layout, pod: String, uid: &str, volume_marks: Vec<String>) -> ReadPodDirectories {
        let containers = vec![CANARY_CONTAINER.to_owned()];
        let pod = Waiting { pod, uid: Some(uid.to_owned()), volume_marks: Some(volume_marks), containers };
        ReadPodDirectories::in_layout(layout, vec![pod])
    }

    fn in_layout(layout: &Layout, pods: Vec<Waiting>) -> ReadPodDirectories {
        let logs = layout.kubelet.settings().text(&POD_LOGS_DIR).unwrap_or_default();
        ReadPodDirectories { root: layout.kubelet.root_directory.clone(), logs, pods }
    }

    fn progress(&self, fs: &HostFs, waiting: &Waiting) -> Result<Progress, ProbeError> {
        let stem = format!("{}/{}_", self.logs, waiting.pod.replace('/', "_"));
        let uid = match &waiting.uid {
            Some(uid) => uid.clone(),
            None => {
                let own = if_present(fs.list(&self.logs))?
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|path| path.starts_with(&stem));
                own.max_by_key(|path| made(fs, path).ok()).map(|path| path[stem.len()..].to_owned()).unwrap_or_default()
            }
        };
        let (logs, directory) = (format!("{stem}{uid}"), format!("{}/pods/{}", self.root, file_name(&uid)));
        let has_directory = made(fs, &directory)?;
        let mut volumes_done = has_directory.filter(|_| waiting.volume_marks.is_some());
        for mark in waiting.volume_marks.iter().flatten() {
            volumes_done =
                volumes_done.zip(made(fs, &format!("{directory}/{mark}"))?).map(|(earlier, this)| earlier.max(this));
        }
        let mut containers = Vec::new();
        for name in &waiting.containers {
            containers.extend(made(fs, &format!("{logs}/{name}"))?.map(|asked| Creation {
                name: name.clone(),
                asked,
                ..Creation::default()
            }));
        }
        let sandbox_asked = made(fs, &logs)?;
        Ok(Progress {
            pod: waiting.pod.clone(),
            uid,
            has_directory: has_directory.is_some(),
            volumes_done,
            sandbox_asked,
            has_sandbox: false,
            containers,
        })
    }
}

impl Job for ReadPodDirectories {
    const NAME: &'static str = "pod-directories";
    type Output = Vec<Progress>;

    fn run(self, fs: &HostFs) -> Result<Vec<Progress>, ProbeError> {
        self.pods.iter().map(|waiting| self.progress(fs, waiting)).collect()
    }
}

/// `None` for what does not exist, or has a name that no file can have.
fn made(fs: &HostFs, path: &str) -> Result<Option<Timestamp>, ProbeError> {
    match fs.metadata(path).and_then(|meta| meta.created().or_else(|_| meta.modified())) {
        Ok(time) => Ok(Timestamp::try_from(time).ok()),
        Err(error) if HostFs::is_absence(&error) => Ok(None),
        Err(error) => Err(ProbeError::io(path, &error)),
    }
}
