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

fn owner(name: &str) -> Option<u32> {
    name.trim_start_matches('.').strip_prefix(CANARY_PREFIX)?.split('-').next()?.parse().ok().filter(|pid| *pid > 0)
}

pub fn is_orphan(name: &str) -> bool {
    let pid = owner(name).and_then(|pid| pid.try_into().ok()).map(nix::unistd::Pid::from_raw);
    pid.is_some_and(|pid| nix::sys::signal::kill(pid, None) == Err(nix::errno::Errno::ESRCH))
}

/// Another process follows that canary. One that is only left over must not be waited for, since it may never go.
pub fn is_under_way(manifest: &str) -> bool {
    let name = file_name(manifest);
    owner(name).is_some_and(|pid| pid != std::process::id()) && !is_orphan(name)
}

/// A new manifest is added only once all that are left over have been removed.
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
        let sweep = || {
            for path in fs.list(&self.directory)? {
                let name = file_name(&path).trim_start_matches('.');
                let is_old = || {
                    fs.metadata(&path)
                        .and_then(|meta| meta.modified())
                        .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LONGEST_LIFE))
                };
                let is_callers_last =
                    matches!(&self.action, Action::Add { name: new, .. } if owner(new) == owner(name));
                if name.starts_with(CANARY_PREFIX) && (is_orphan(name) || is_callers_last || is_old()) {
                    remove(&path)?;
                }
            }
            Ok(())
        };
        let path = |name: &str| join(&self.directory, &format!("{name}.json"));
        match &self.action {
            Action::Sweep => sweep(),
            Action::Remove { name } => remove(&path(name)),
            Action::Add { name, uid, image } => {
                sweep()?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn a_leftover_is_not_waited_for_and_no_canary_joins_one_that_cannot_be_removed() {
        let of = |pid: u32| format!("/m/{CANARY_PREFIX}{pid}-0.json");
        let (own, gone, others) = (of(std::process::id()), of(i32::MAX.cast_unsigned()), of(1));
        assert_eq!([&own, &gone, &others].map(|it| is_under_way(it)), [false, false, true]);

        let add = || ChangeManifests {
            directory: "/m".into(),
            action: Action::Add { name: new_name(), uid: "u".into(), image: "i".into() },
        };
        let host = Fixture::with(&[(&format!("{own}/keeps-it"), ""), (&others, "")]);
        assert!(add().run(&host.fs).unwrap_err().detail.starts_with(&own));
        assert_eq!(host.fs.list("/m").unwrap().len(), 2);
        std::fs::remove_dir_all(host.fs.locate(&own)).unwrap();
        for _ in 0..2 {
            add().run(&host.fs).unwrap();
            assert!(host.fs.list("/m").unwrap().len() == 2 && host.fs.exists(&others));
        }
    }
}
