//! The firewall's forward, input and NAT chains, read with the host's own programs and only when they may have changed.

pub mod iptables;
mod nat;
pub mod nft;
mod programs;
mod ruleset;
mod tables;

use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;

use self::nat::ReadNat;
use self::programs::{Programs, ReadTable};
#[cfg(any(test, fuzzing))]
pub use self::ruleset::{FILTERING, POSTROUTING};
use self::tables::{Listed, Listing};
use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::base::clock::Tick;
use crate::check::{FIREWALL, KUBELET_PORT, NAT};
use crate::config::Severity;
use crate::facts::firewall::{Family, Firewall};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};

const SPACING: Duration = Duration::from_secs(60);
const SPACING_FOR_ROOT: Duration = Duration::from_secs(1);

pub struct FirewallProbe {
    host: Host,
    cache: Option<Cached>,
    root_asked: watch::Receiver<Tick>,
}

struct Cached {
    firewall: Firewall,
    read: Tick,
    /// From just before.
    generation: Option<u32>,
    wanted: Wanted,
}

#[derive(Clone, PartialEq)]
pub struct Wanted {
    /// Whether the pods or the Node have it.
    ipv6: bool,
    nat: bool,
    /// Those whose way through the postrouting chains matters.
    pods: Vec<IpAddr>,
    programs: Programs,
}

impl Probe for FirewallProbe {
    type Input = Wanted;
    type Output = Firewall;
    const SLOT: Slot<Firewall> = slots::FIREWALL;
    const READS: SlotSet = slot_set!(LAYOUT, NETWORK, LINKS, API, NODES);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(5);
    const JOBS: &[JobKind] = &[
        JobKind::of::<tables::Generation>(),
        JobKind::of::<tables::ListTables>(),
        JobKind::of::<ReadTable>(),
        JobKind::of::<ReadNat>(),
    ];

    fn new(context: &Context) -> Self {
        FirewallProbe { host: context.host.clone(), cache: None, root_asked: context.root_asked.clone() }
    }

    fn input(facts: &Facts) -> Option<Wanted> {
        let (cni, links) = (&facts.network.known()?.cni, facts.links.known()?);
        let has_ipv6 =
            cni.subnets().iter().any(|it| it.addr().is_ipv6()) || links.pod_addresses().any(|it| it.is_ipv6());
        let is_on = |id| facts.config.severity(id) != Severity::Off;
        let is_reached_by_ipv6 =
            facts.node().and_then(|node| node.addresses.as_ref()?.first()).is_some_and(|it| it.is_ipv6());
        let has_canary_missed = facts.canary.iter().flat_map(|it| &it.traffic).any(|it| it.failures().next().is_some());
        let asks_masquerading = cni.passes_forward_hook()
            && (cni.agent_masquerades || has_canary_missed || links.pods.iter().any(|pod| pod.is_masqueraded));
        let wanted = Wanted {
            ipv6: has_ipv6 || is_reached_by_ipv6,
            nat: is_on(NAT.id),
            pods: links.pod_addresses().filter(|it| it.is_ipv4() && asks_masquerading).collect(),
            programs: Programs::of(facts.layout.known()?),
        };
        [FIREWALL.id, KUBELET_PORT.id, NAT.id].into_iter().any(is_on).then_some(wanted)
    }

    /// A caller who wants fresh facts has the generation looked at. Only root has the programs run sooner.
    async fn run(&mut self, wanted: &Wanted, _: Depth) -> Result<Firewall, ProbeError> {
        let (generation, now) = (self.host.run(tables::Generation).await?, Tick::now());
        if let Some(known) =
            self.cache.as_ref().filter(|it| (it.wanted.ipv6, it.wanted.nat) == (wanted.ipv6, wanted.nat))
        {
            let spacing = if *self.root_asked.borrow() > known.read { SPACING_FOR_ROOT } else { SPACING };
            let has_error = !known.firewall.unread.is_empty()
                || known.firewall.nat.iter().any(|it| it.as_ref().is_err_and(ProbeError::is_io));
            let is_whole = !has_error && known.wanted.pods.is_empty() == wanted.pods.is_empty();
            if now.since(known.read) < spacing || (generation.is_some() && generation == known.generation && is_whole) {
                return Ok(known.firewall.clone());
            }
        }
        let Listing { mut filtering, nat } = self.host.run(tables::ListTables).await?;
        filtering.retain(|table| wanted.ipv6 || table.family != Family::Ip6);
        let read_nat = async {
            let job = ReadNat { tables: nat, programs: wanted.programs.clone(), pods: wanted.pods.clone() };
            Some(self.host.for_target("nat").run(wanted.nat.then_some(job)?).await.map_err(ProbeError::from))
        };
        let (firewall, nat) = tokio::join!(self.read_filtering(&filtering, &wanted.programs), read_nat);
        let firewall = Firewall { nat, ..firewall };
        self.cache = Some(Cached { firewall: firewall.clone(), read: now, generation, wanted: wanted.clone() });
        Ok(firewall)
    }
}

impl FirewallProbe {
    async fn read_filtering(&self, listed: &[Listed], programs: &Programs) -> Firewall {
        let read = |table: &Listed| {
            let (host, job) = (self.host.for_target(&format!("{table:?}")), ReadTable(table.clone(), programs.clone()));
            async move { host.run(job).await }
        };
        let mut firewall = Firewall::default();
        for (table, outcome) in listed.iter().zip(join_all(listed.iter().map(read)).await) {
            match outcome.map_err(ProbeError::from) {
                Ok(table) => firewall.tables.push(table),
                // Tenants can make a table large and slow, and a host may lack the program or room for a process.
                Err(error) => {
                    let earlier = self.cache.iter().flat_map(|it| &it.firewall.tables);
                    firewall
                        .tables
                        .extend(earlier.filter(|it| (it.family, &it.name) == (table.family, &table.name)).cloned());
                    let reasons =
                        if error.kind == ErrorKind::Missing { &mut firewall.unlistable } else { &mut firewall.unread };
                    reasons.push(format!("the table {} {}: {error}", table.family.name(), table.name));
                }
            }
        }
        firewall
    }
}
