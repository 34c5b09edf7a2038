//! The files and kernel settings that the pod network needs.

mod cni;
mod host_local;
pub mod links;
mod needs;
pub mod pod_links;
mod sysctl;

use serde::{Deserialize, Serialize};

use super::{ProbeJob, Schedule};
use crate::facts::kubelet::RESOLV_CONF;
use crate::facts::network::{BRIDGE_FILTER, FORWARD_V4, FORWARD_V6, Network};
use crate::facts::runtime::CniSettings;
use crate::facts::{Facts, ProbeError, Slot, slots};
use crate::host::{HostFs, Job};

impl ProbeJob for ReadNetwork {
    const SLOT: Slot<Network> = slots::NETWORK;
    const SCHEDULE: Schedule = Schedule::every(5).when_ready(24).on_file_change();

    fn of(facts: &Facts) -> Option<ReadNetwork> {
        let layout = facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        let told = facts.runtime.known().and_then(|runtime| runtime.cni.as_ref());
        Some(ReadNetwork {
            cni: told.unwrap_or(&layout.runtime.cni).clone(),
            pod_subnets: facts.node().map(|node| node.pod_subnets.clone()).unwrap_or_default(),
            resolv_conf: layout.kubelet.settings().text(&RESOLV_CONF).filter(|path| !path.is_empty()),
            latest_pod_start: facts.latest_pod_start(),
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadNetwork {
    cni: CniSettings,
    pod_subnets: Vec<String>,
    resolv_conf: Option<String>,
    /// Makes each new pod bring a run.
    latest_pod_start: Option<jiff::Timestamp>,
}

impl Job for ReadNetwork {
    const NAME: &'static str = "network";
    type Output = Network;

    fn run(self, fs: &HostFs) -> Result<Network, ProbeError> {
        let tracked = |name| fs.number(&format!("/proc/sys/net/netfilter/nf_conntrack_{name}"));
        let name_servers = |text: String| {
            let servers =
                text.lines().filter_map(|line| line.trim_start().strip_prefix("nameserver")?.split_whitespace().next());
            servers.map(crate::base::text::bounded).collect()
        };
        Ok(Network {
            cni: cni::read(fs, &self.cni, &self.pod_subnets),
            sysctls: sysctl::read(fs, &[FORWARD_V4, FORWARD_V6, BRIDGE_FILTER])?,
            conntrack: tracked("count")?.zip(tracked("max")?),
            resolver: self.resolv_conf.map(|path| {
                // `/dev/null` is a usual way to say that there is none.
                let is_device = fs.metadata(&path).is_ok_and(|meta| !meta.is_file() && !meta.is_dir());
                let servers = if is_device { Ok(Vec::new()) } else { fs.text(&path).map(name_servers) };
                (path, servers)
            }),
        })
    }
}
