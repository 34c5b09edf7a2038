//! A canary's manifest, the only file that nodeready ever puts among the kubelet's.

use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::text::{file_name, join};
use crate::facts::cluster::SYSTEM_NAMESPACE;
use crate::facts::starts::{CANARY_CONTAINER, CANARY_NAME, CANARY_PREFIX, NAME_LABEL};
use crate::facts::{ProbeError, if_present};
use crate::host::{HostFs, Job, JobKind, Owners, Trusted};

pub const JOBS: &[JobKind] = &[JobKind::of::<ChangeManifests>()];
/// No canary lasts this long, so the pid in an older one's name is another process's.
const LONGEST_LIFE: Duration = Duration::from_secs(900);
/// The volume's name, which is also its directory in the container, and its one file.
pub const VOLUME: &str = "canary";
pub const VOLUME_FILE: &str = "name";

/// It holds this process's id, by which a leftover is known.
pub fn new_name() -> String {
    format!("{CANARY_PREFIX}{}-{:04x}", std::process::id(), fastrand::u16(..))
}

pub fn is_orphan(name: &str) -> bool {
    let pid =
        name.strip_prefix(CANARY_PREFIX).and_then(|rest| rest.split('-').next()?.parse().ok()).filter(|pid| *pid > 0);
    pid.is_some_and(|pid| {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) == Err(nix::errno::Errno::ESRCH)
    })
}

/// Removes the manifests of canaries whose process is gone, and then adds or removes one.
#[derive(Serialize, Deserialize)]
pub struct ChangeManifests {
    pub directory: String,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Sweep,
    Add { name: String, uid: String, image: String },
    Remove { name: String },
}

impl Job for ChangeManifests {
    const NAME: &'static str = "canary";
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let directory = Trusted::file(fs, &self.directory, Owners::Kubernetes)?;
        // A link among the manifests is never followed.
        let located = |path: &str| directory.join(file_name(path));
        let remove = |path: &str| {
            if_present(std::fs::remove_file(located(path)).map_err(|error| ProbeError::io(path, &error))).map(drop)
        };
        for path in fs.list(&self.directory)? {
            let name = file_name(&path).trim_start_matches('.');
            let is_old = || {
                fs.metadata(&path)
                    .and_then(|meta| meta.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LONGEST_LIFE))
            };
            if name.starts_with(CANARY_PREFIX) && (is_orphan(name) || is_old()) {
                remove(&path)?;
            }
        }
        let path = |name: &str| join(&self.directory, &format!("{name}.json"));
        match &self.action {
            Action::Sweep => Ok(()),
            Action::Remove { name } => remove(&path(name)),
            Action::Add { name, uid, image } => {
                // The kubelet passes over a hidden file, so it never reads half of one.
                let draft = located(&path(&format!(".{name}")));
                let file = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft);
                let written = file.and_then(|file| Ok(serde_json::to_writer(file, &manifest(name, uid, image))?));
                written.and_then(|()| std::fs::rename(&draft, located(&path(name)))).map_err(|error| {
                    let _ = std::fs::remove_file(&draft);
                    ProbeError::io(&path(name), &error)
                })
            }
        }
    }
}

/// It requests nothing, so that the kubelet has no cause to evict another pod for it.
fn manifest(name: &str, uid: &str, image: &str) -> serde_json::Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "uid": uid, "namespace": SYSTEM_NAMESPACE, "labels": {NAME_LABEL: CANARY_NAME}},
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "enableServiceLinks": false,
            "tolerations": [{"operator": "Exists"}],
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": VOLUME, "downwardAPI": {"items": [{"path": VOLUME_FILE, "fieldRef": {"fieldPath": "metadata.name"}}]}}],
            "containers": [{
                "name": CANARY_CONTAINER,
                "image": image,
                "imagePullPolicy": "Never",
                "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "1", "memory": "128Mi"}},
                "volumeMounts": [{"name": VOLUME, "mountPath": format!("/{VOLUME}"), "readOnly": true}],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}
