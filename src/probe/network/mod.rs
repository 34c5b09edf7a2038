//! The files and kernel settings that the pod network needs.

pub mod agents;
pub mod cni;
mod delegates;
mod host_local;
pub mod links;
pub mod listener;
mod needs;
pub mod pod_links;
mod routing;
pub mod sysctl;

use serde::{Deserialize, Serialize};

use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::facts::host::User;
use crate::facts::kubelet::RESOLV_CONF;
use crate::facts::links::Links;
use crate::facts::network::{BRIDGE_FILTER, BRIDGE_FILTER_V6, FORWARD_V4, FORWARD_V6, Network};
use crate::facts::runtime::CniSettings;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, HostFs, Job, JobKind};

const SYSCTLS: [&str; 4] = [FORWARD_V4, FORWARD_V6, BRIDGE_FILTER, BRIDGE_FILTER_V6];

pub struct NetworkProbe {
    host: Host,
    cache: Option<Network>,
}

#[derive(Clone, PartialEq)]
pub struct NetworkInput {
    job: ReadFiles,
    /// These two only bring a run: for each new pod, and each change to the addresses of a bridge.
    latest_pod_start: Option<jiff::Timestamp>,
    bridge_addresses: Vec<ipnet::IpNet>,
}

impl Probe for NetworkProbe {
    type Input = NetworkInput;
    type Output = Network;
    const SLOT: Slot<Network> = slots::NETWORK;
    const READS: SlotSet = slot_set!(LAYOUT, RUNTIME, API, NODES, PODS, LINKS);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(5);
    const JOBS: &[JobKind] = &[JobKind::of::<ReadFiles>(), JobKind::of::<ReadKernel>()];

    fn new(context: &Context) -> Self {
        NetworkProbe { host: context.host.clone(), cache: None }
    }

    fn input(facts: &Facts) -> Option<NetworkInput> {
        let layout = facts.layout.known().filter(|layout| layout.role.runs_pods())?;
        let told = facts.runtime.known().and_then(|runtime| runtime.cni.as_ref());
        let job = ReadFiles {
            cni: told.unwrap_or(&layout.runtime.cni).clone(),
            pods: host_local::Pods {
                subnets: facts.node().map(|node| node.pod_subnets.clone()).unwrap_or_default(),
                addresses: facts.links.known().into_iter().flat_map(Links::pod_addresses).collect(),
            },
            resolv_conf: layout.kubelet.settings().text(&RESOLV_CONF).filter(|path| !path.is_empty()),
        };
        let bridges = facts.links.known().into_iter().flat_map(|it| &it.links).filter(|link| link.kind == "bridge");
        let bridge_addresses = bridges.flat_map(|link| link.addresses.clone()).collect();
        Some(NetworkInput { job, latest_pod_start: facts.latest_pod_start(), bridge_addresses })
    }

    async fn run(&mut self, input: &NetworkInput, depth: Depth) -> Result<Network, ProbeError> {
        let mut network = match self.cache.take().filter(|_| depth == Depth::Cached) {
            Some(network) => network,
            None => self.host.run(input.job.clone()).await?,
        };
        let found =
            self.host.run(ReadKernel(network.cni.pools.iter().map(|it| it.directory.clone()).collect())).await?;
        (network.conntrack, network.forwards_on_some_links) = (found.conntrack, found.forwards_on_some_links);
        network.sysctls.iter_mut().zip(found.sysctls).for_each(|(sysctl, value)| sysctl.value = value);
        network.cni.pools.iter_mut().zip(found.lock_holders).for_each(|(pool, holder)| pool.lock_holder = holder);
        Ok(self.cache.insert(network).clone())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadFiles {
    cni: CniSettings,
    pods: host_local::Pods,
    resolv_conf: Option<String>,
}

impl Job for ReadFiles {
    const NAME: &'static str = "network";
    const IS_WATCHED: bool = true;
    type Output = Network;

    fn run(self, fs: &HostFs) -> Result<Network, ProbeError> {
        let name_servers = |text: String| {
            let servers =
                text.lines().filter_map(|line| line.trim_start().strip_prefix("nameserver")?.split_whitespace().next());
            servers.map(crate::base::text::bounded).collect()
        };
        Ok(Network {
            cni: cni::read(fs, &self.cni, &self.pods),
            sysctls: sysctl::at_boot(fs, &SYSCTLS),
            conntrack: None,
            forwards_on_some_links: false,
            resolver: self.resolv_conf.map(|path| {
                // `/dev/null` is a usual way to say that there is none.
                let is_device = fs.metadata(&path).is_ok_and(|meta| !meta.is_file() && !meta.is_dir());
                let servers = if is_device { Ok(Vec::new()) } else { fs.text(&path).map(name_servers) };
                (path, servers)
            }),
        })
    }
}

/// What gives no notice of a change. It has the directories of host-local's pools.
#[derive(Serialize, Deserialize)]
struct ReadKernel(Vec<String>);

#[derive(Serialize, Deserialize)]
struct KernelState {
    sysctls: Vec<Option<String>>,
    conntrack: Option<(u64, u64)>,
    lock_holders: Vec<Option<User>>,
    forwards_on_some_links: bool,
}

impl Job for ReadKernel {
    const NAME: &'static str = "network-settings";
    type Output = KernelState;

    fn run(self, fs: &HostFs) -> Result<KernelState, ProbeError> {
        let tracked = |name| fs.number(&format!("/proc/sys/net/netfilter/nf_conntrack_{name}"));
        let sysctls: Vec<_> = SYSCTLS.iter().map(|key| sysctl::value(fs, key)).collect::<Result<_, _>>()?;
        Ok(KernelState {
            forwards_on_some_links: sysctls[0].as_deref() == Some("0") && sysctl::forwards_on_some_link(fs)?,
            sysctls,
            conntrack: tracked("count")?.zip(tracked("max")?),
            lock_holders: self.0.iter().map(|directory| host_local::lock_holder(fs, directory)).collect(),
        })
    }
}
