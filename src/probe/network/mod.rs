//! The files and kernel settings that the pod network needs.

mod cni;
mod sysctl;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::facts::kubelet::RESOLV_CONF;
use crate::facts::network::{BRIDGE_FILTER, FORWARD_V4, FORWARD_V6, Network};
use crate::facts::runtime::CniSettings;
use crate::facts::{Fact, Facts, ProbeError};
use crate::host::{Host, HostFs, Job};

pub struct NetworkProbe(pub Host);

impl Probe for NetworkProbe {
    /// The job, and what makes each new pod bring a run.
    type Input = (ReadNetwork, Option<jiff::Timestamp>);
    type Output = Network;
    const PERIOD: Duration = Duration::from_secs(5);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(24));
    const IS_VOLATILE: bool = true;

    fn input(facts: &Facts) -> Option<Self::Input> {
        let layout = facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        let job = ReadNetwork {
            cni: facts
                .runtime
                .known()
                .and_then(|runtime| runtime.cni.clone())
                .unwrap_or_else(|| layout.runtime.cni.clone()),
            pod_subnets: facts.node().map(|node| node.pod_subnets.clone()).unwrap_or_default(),
            resolv_conf: layout.kubelet.settings().text(&RESOLV_CONF).filter(|path| !path.is_empty()),
        };
        Some((job, facts.latest_pod_start()))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Network> {
        &mut facts.network
    }

    async fn look(&mut self, (job, _): &Self::Input) -> Result<Network, ProbeError> {
        self.0.run(job.clone()).await
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadNetwork {
    cni: CniSettings,
    pod_subnets: Vec<String>,
    resolv_conf: Option<String>,
}

impl Job for ReadNetwork {
    const NAME: &'static str = "network";
    type Output = Network;

    fn run(self, fs: &HostFs) -> Result<Network, ProbeError> {
        let tracked = |name| fs.number(&format!("/proc/sys/net/netfilter/nf_conntrack_{name}"));
        let name_servers = |text: String| {
            let servers =
                text.lines().filter_map(|line| line.trim_start().strip_prefix("nameserver")?.split_whitespace().next());
            servers.map(crate::base::redact::redact).collect()
        };
        Ok(Network {
            cni: cni::read(fs, &self.cni, &self.pod_subnets),
            sysctls: sysctl::read(fs, &[FORWARD_V4, FORWARD_V6, BRIDGE_FILTER]),
            conntrack: tracked("count").zip(tracked("max")),
            resolver: self.resolv_conf.map(|path| {
                // `/dev/null` is a usual way to say that there is none.
                let is_device = fs.metadata(&path).is_ok_and(|meta| !meta.is_file() && !meta.is_dir());
                let servers = if is_device { Ok(Vec::new()) } else { fs.text(&path).map(name_servers) };
                (path, servers)
            }),
        })
    }
}
