//! A process whose flags and environment root has chosen.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::libc::S_ISUID;

use super::{Owners, Trusted};
use crate::facts::trust::Flaw;
use crate::host::HostFs;
use crate::host::fs::{FILE_LIMIT, read_regular_file};

/// No `Debug`, since an environment holds secrets.
pub struct Process {
    pub pid: u32,
    pub argv: Vec<String>,
    /// Empty where we may not read it.
    pub environment: BTreeMap<String, String>,
}

impl Trusted<Process> {
    /// `None` if there is no such process.
    pub fn process(fs: &HostFs, pid: u32, owners: Owners) -> Option<Result<Self, Flaw>> {
        // All is read through one descriptor, which never passes to another process as a pid does.
        let directory = File::open(fs.locate(&format!("/proc/{pid}"))).ok()?;
        let held = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string());
        let text = |file: &str| {
            read_regular_file(&held.join(file), FILE_LIMIT).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let words = |file: &str| -> Vec<String> {
            text(file).iter().flat_map(|text| text.split_terminator('\0')).map(String::from).collect()
        };
        let flaw = || {
            let is_setuid = held.join("exe").metadata().is_ok_and(|program| program.mode() & S_ISUID != 0);
            match () {
                () if !directory.metadata().is_ok_and(|meta| owners.has_user(fs, meta.uid())) => {
                    Some(Flaw::ProcessOwner)
                }
                () if is_setuid => Some(Flaw::Setuid),
                // A whole node may run in a pod, as in CI.
                () => (text("cgroup").is_ok_and(is_in_pod) && !fs.text("/proc/1/cgroup").is_ok_and(is_in_pod))
                    .then_some(Flaw::InPod),
            }
        };
        if let Some(flaw) = flaw() {
            return Some(Err(flaw));
        }
        let (argv, pairs) = (words("cmdline"), words("environ"));
        let environment =
            pairs.iter().filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        let process = Trusted(Process { pid, argv, environment: environment.collect() });
        // It may have become a user's meanwhile, as a login does.
        Some(flaw().map_or(Ok(process), Err))
    }

    /// For a pid that systemd or the kernel has named, where a flaw only means that the pid has passed on.
    pub fn of_root(fs: &HostFs, pid: u32) -> Option<Self> {
        Trusted::process(fs, pid, Owners::Root)?.ok()
    }
}

/// A pod can be root and share the host's pids.
fn is_in_pod(cgroups: String) -> bool {
    cgroups.contains("kubepods")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::host::fixture::Fixture;

    fn argv(host: &Fixture) -> Option<Result<Vec<String>, Flaw>> {
        Some(Trusted::process(&host.fs, 7, Owners::Root)?.map(|process| process.argv.clone()))
    }

    #[test]
    fn a_pods_process_and_a_setuid_program_are_not_roots() {
        let host = Fixture::with(&[]);
        assert_eq!(argv(&host), None);
        host.write("/proc/7/cmdline", "kubelet\0--a\0");
        host.write("/proc/7/exe", "");
        host.write("/proc/7/cgroup", "0::/system.slice/kubelet.service\n");
        assert_eq!(argv(&host), Some(Ok(vec!["kubelet".into(), "--a".into()])));
        for cgroup in [
            "0::/kubepods.slice/kubepods-pod1.slice/a.scope",
            "4:pids:/kubepods/pod1/a",
            "0::/kubelet.slice/kubelet-kubepods.slice/a",
        ] {
            host.write("/proc/7/cgroup", cgroup);
            assert_eq!(argv(&host), Some(Err(Flaw::InPod)));
        }
        std::fs::set_permissions(host.fs.locate("/proc/7/exe"), std::fs::Permissions::from_mode(0o4755)).unwrap();
        assert_eq!(argv(&host), Some(Err(Flaw::Setuid)));
    }
}
