//! The settings in which the nodes of a fleet differ, and which no check reads.

mod kernel;
mod runtime;

use serde::{Deserialize, Serialize};

use super::volumes::mounts::Mount;
use super::{BACKSTOP, ProbeJob, Schedule};
use crate::base::text::bounded;
use crate::facts::settings::{HostSettings, Values};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};

const DIRECTORIES: [&str; 6] = ["/", "/run", "/tmp", "/opt/cni/bin", "/sys/fs/cgroup", "/sys/fs/bpf"];
/// Those that follow from the host's memory, or name its own files and peers.
const OWN_OPTIONS: [&str; 9] =
    ["size", "nr_inodes", "lowerdir", "upperdir", "workdir", "subvolid", "addr", "clientaddr", "mountaddr"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadSettings {
    node: String,
    data_directories: Vec<String>,
    cni_file: Option<String>,
    mirrors: Option<runtime::Mirrors>,
}

impl ProbeJob for ReadSettings {
    const SLOT: Slot<HostSettings> = slots::SETTINGS;
    const READS: SlotSet = slot_set!(LAYOUT, RUNTIME, NETWORK, MIRRORS);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).not_on_demand();

    fn of(facts: &Facts) -> Option<ReadSettings> {
        let layout = facts.layout.known()?;
        Some(ReadSettings {
            node: layout.node.clone(),
            data_directories: layout.data_dirs.iter().map(|it| it.path.clone()).collect(),
            cni_file: facts.network.known().and_then(|it| it.cni.files.first().cloned()),
            mirrors: runtime::Mirrors::of(facts),
        })
    }
}

impl Job for ReadSettings {
    const NAME: &'static str = "settings";
    type Output = HostSettings;

    fn run(self, fs: &HostFs) -> Result<HostSettings, ProbeError> {
        Ok(HostSettings {
            sysctls: kernel::sysctls(fs).ok(),
            kernel_arguments: kernel::arguments(fs).ok(),
            modules: kernel::modules(fs).ok(),
            mirrors: self.mirrors.and_then(|it| it.read(fs).ok()),
            cni: self.cni_file.and_then(|file| runtime::cni(fs, &file, &self.node).ok()),
            mounts: mounts(fs, &self.data_directories).ok(),
        })
    }
}

fn mounts(fs: &HostFs, data_directories: &[String]) -> Result<Values, ProbeError> {
    let all = DIRECTORIES.into_iter().chain(data_directories.iter().map(String::as_str));
    let mut found: Vec<(&str, usize, String)> = all.map(|directory| (directory, 0, String::new())).collect();
    fs.visit_mounts(|line| {
        let Some(mount) = Mount::parse(line) else { return };
        // A later mount covers an earlier.
        for (_, depth, text) in
            found.iter_mut().filter(|(path, depth, _)| mount.holds(path) && mount.point.len() >= *depth)
        {
            (*depth, *text) = (mount.point.len(), described(&mount, line));
        }
    })?;
    Ok(found.into_iter().map(|(directory, _, text)| (directory.to_owned(), text)).collect())
}

fn described(mount: &Mount, line: &str) -> String {
    let (of_mount, of_filesystem) = (line.split(' ').nth(5), line.rsplit(' ').next());
    let all = of_mount.into_iter().chain(of_filesystem).flat_map(|list| list.split(','));
    let mut options: Vec<&str> = all.filter(|it| !OWN_OPTIONS.contains(&it.split('=').next().unwrap_or(it))).collect();
    options.extend(mount.tag("shared:").map(|_| "shared"));
    options.sort_unstable();
    options.dedup();
    bounded(&format!("{} {}", mount.kind, options.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    fn lines(values: Option<Values>) -> String {
        values.unwrap().iter().map(|(name, value)| format!("{name} {value}; ")).collect()
    }

    #[test]
    fn it_keeps_settings_and_leaves_out_secrets_and_what_each_host_has_of_its_own() {
        let cni = r#"{"name": "k", "plugins": [{"type": "calico", "mtu": 1440, "nodename": "n1", "policy": {"k8s_auth_token": "plum"},
            "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.1.2.0/24"}]]}}, {"type": "portmap"}]}"#;
        let host = Fixture::with(&[
            ("/proc/cmdline", "root=UUID=1 quiet console=tty0 console=ttyS0 k3os.token=plum dyndbg=\"a b\"\n"),
            ("/proc/modules", "overlay 1 0 - Live 0x0\n"),
            ("/proc/sys/vm/max_map_count", "65530\n"),
            (
                "/proc/1/mountinfo",
                "1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\n2 1 0:9 / /tmp rw,noexec - tmpfs t rw,size=9k\n",
            ),
            ("/cni.conflist", cni),
            ("/hosts/docker.io/hosts.toml", "[host.'https://bob:plum@m.example']\nheader.authorization = 'plum'"),
        ]);
        let mirrors = Some(runtime::Mirrors::Directories(vec![("docker.io".into(), "/hosts/docker.io".into())]));
        let job = ReadSettings {
            node: "n1".into(),
            data_directories: Vec::new(),
            cni_file: Some("/cni.conflist".into()),
            mirrors,
        };
        let read = job.run(&host.fs).unwrap();
        assert_eq!(lines(read.kernel_arguments), "console tty0 ttyS0; dyndbg a b; k3os.token set; quiet set; ");
        assert_eq!(
            (lines(read.sysctls), read.modules),
            ("vm.max_map_count 65530; ".into(), Some(vec!["overlay".into()]))
        );
        assert_eq!(lines(read.mirrors), "docker.io https://m.example:443; ");
        assert_eq!(
            lines(read.cni),
            "calico.ipam.type host-local; calico.mtu 1440; calico.policy.k8s_auth_token set; name k; plugins calico portmap; "
        );
        let mounts = read.mounts.unwrap();
        assert_eq!([&mounts["/run"], &mounts["/tmp"]], ["ext4 rw,shared", "tmpfs noexec,rw"]);
    }
}
