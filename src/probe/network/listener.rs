//! Whether the process at an agent's health port is that agent. Any user, and any pod on the host's network, can take a free port.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use crate::base::text::file_name;
use crate::facts::ProbeError;
use crate::host::{HostFs, Job, Trusted};
use crate::probe::resources::census::Census;

/// A static pod's is the shortest.
const UID_LENGTH: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct FindListener {
    pub address: SocketAddr,
    /// Those of the pods that the agent may run in.
    pub uids: Vec<String>,
    pub program: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Listener {
    InPod(String),
    OnHost,
    Other,
}

impl Job for FindListener {
    const NAME: &'static str = "agent-listener";
    type Output = Listener;

    fn run(self, fs: &HostFs) -> Result<Listener, ProbeError> {
        let mut all =
            Census::new(fs).listeners_at(self.address).into_iter().map(|it| self.identify(fs, it.pid.cast_unsigned()));
        Ok(all.next().filter(|first| all.all(|other| other == *first)).unwrap_or(Listener::Other))
    }
}

impl FindListener {
    fn identify(&self, fs: &HostFs, pid: u32) -> Listener {
        let is_program = |argv: &[String]| argv.first().is_some_and(|it| file_name(it) == self.program);
        if Trusted::of_root(fs, pid).is_some_and(|process| is_program(&process.argv)) {
            return Listener::OnHost;
        }
        // A user can give any name to a cgroup of their own.
        let is_roots = fs
            .metadata(&format!("/proc/{pid}"))
            .is_ok_and(|it| [0, nix::unistd::geteuid().as_raw()].contains(&it.uid()));
        let uid = fs.text(&format!("/proc/{pid}/cgroup")).ok().filter(|_| is_roots).and_then(|table| pod_uid(&table));
        uid.filter(|uid| self.uids.contains(uid)).map_or(Listener::Other, Listener::InPod)
    }
}

/// Only the outermost counts, since a container may make cgroups below its own.
pub fn pod_uid(table: &str) -> Option<String> {
    let levels = table.lines().find(|line| line.contains("kubepods"))?.split('/');
    let mut ends = levels.filter_map(|level| Some(level.trim_end_matches(".slice").rsplit_once("pod")?.1));
    ends.find(|end| end.len() >= UID_LENGTH).map(|uid| uid.replace('_', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    const AGENT: &str = "11111111-2222-3333-4444-555555555555";
    const IN_AGENT: &str = "/kubepods.slice/kubepods-pod11111111_2222_3333_4444_555555555555.slice/c.scope";
    const IN_TENANT: &str = "/kubepods/besteffort/pod99999999-2222-3333-4444-555555555555/c";

    /// Each process has its cgroup, its program and the address at which it listens.
    fn found(processes: &[(&str, &str, [u8; 4])]) -> Listener {
        let (host, mut table) = (Fixture::with(&[]), String::new());
        for (pid, (cgroup, program, address)) in (10..).zip(processes) {
            host.write(&format!("/proc/{pid}/stat"), &format!("{pid} (a) S 1{}\n", " 0".repeat(48)));
            host.write(&format!("/proc/{pid}/cgroup"), &format!("0::{cgroup}\n"));
            host.write(&format!("/proc/{pid}/cmdline"), &format!("{program}\0"));
            host.write(&format!("/proc/{pid}/fd/0"), "");
            std::os::unix::fs::symlink(format!("socket:[{pid}]"), host.fs.locate(&format!("/proc/{pid}/fd/3")))
                .unwrap();
            table += &format!("0: {:08X}:2697 00000000:0000 0A 0:0 0:0 0 0 0 {pid} 1\n", u32::from_ne_bytes(*address));
        }
        host.write("/proc/1/net/tcp", &table);
        let job = FindListener {
            address: ([127, 0, 0, 1], 9879).into(),
            uids: vec![AGENT.into()],
            program: "cilium-agent".into(),
        };
        job.run(&host.fs).unwrap()
    }

    #[test]
    fn only_the_agents_pod_or_its_program_on_the_host_is_believed() {
        const LOOPBACK: [u8; 4] = [127, 0, 0, 1];
        let (agent, tenant) = ((IN_AGENT, "a", LOOPBACK), (IN_TENANT, "cilium-agent", LOOPBACK));
        assert_eq!(found(&[agent]), Listener::InPod(AGENT.into()));
        assert_eq!(found(&[(IN_AGENT, "a", [0; 4]), (IN_TENANT, "b", [127, 0, 0, 2])]), Listener::InPod(AGENT.into()));
        assert_eq!(found(&[("/system.slice/cilium.service", "/bin/cilium-agent", LOOPBACK)]), Listener::OnHost);
        let below_tenant = format!("{IN_TENANT}{IN_AGENT}");
        for others in [
            &[][..],
            &[tenant],
            &[agent, tenant],
            &[(&below_tenant, "a", LOOPBACK)],
            &[("/system.slice/a.service", "a", LOOPBACK)],
        ] {
            assert_eq!(found(others), Listener::Other, "{others:?}");
        }
    }
}
