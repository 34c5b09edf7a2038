//! The firewall's forward and input chains, read with the host's own programs and only when they may have changed.

pub mod iptables;
pub mod nft;
mod ruleset;
mod tables;

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::tables::{Backend, Listed};
use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::base::clock::Tick;
use crate::base::text::file_name;
use crate::config::Severity;
use crate::facts::firewall::{Family, Firewall, Table};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::program::{Ending, find_tool, run_tool};
use crate::host::{Host, HostFs, Job, JobKind};

const SPACING: Duration = Duration::from_secs(60);
const SPACING_FOR_ROOT: Duration = Duration::from_secs(1);
const RUN_DEADLINE: Duration = Duration::from_secs(8);

pub struct FirewallProbe {
    host: Host,
    /// With when it was read, and the generation just before.
    cache: Option<(Firewall, Tick, Option<u32>)>,
    had_ipv6: bool,
    root_asked: watch::Receiver<Tick>,
}

impl Probe for FirewallProbe {
    /// Whether the pods or the Node have IPv6.
    type Input = bool;
    type Output = Firewall;
    const SLOT: Slot<Firewall> = slots::FIREWALL;
    const READS: SlotSet = slot_set!(NETWORK, LINKS, NODES);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(5);
    const JOBS: &[JobKind] =
        &[JobKind::of::<tables::Generation>(), JobKind::of::<tables::ListTables>(), JobKind::of::<ReadTable>()];

    fn new(context: &Context) -> Self {
        FirewallProbe {
            host: context.host.clone(),
            cache: None,
            had_ipv6: false,
            root_asked: context.root_asked.clone(),
        }
    }

    fn input(facts: &Facts) -> Option<bool> {
        let cni = &facts.network.known()?.cni;
        let mut of_pods = facts.links.known()?.pods.iter().flat_map(|pod| &pod.addresses);
        let has_ipv6 = cni.subnets().iter().any(|it| it.addr().is_ipv6()) || of_pods.any(|it| it.is_ipv6());
        let is_on = |id| facts.config.severity(id) != Severity::Off;
        let is_reached_by_ipv6 =
            facts.node().and_then(|node| node.addresses.as_ref()?.first()).is_some_and(|it| it.is_ipv6());
        let is_wanted =
            (cni.passes_forward_hook() && is_on(crate::check::FIREWALL.id)) || is_on(crate::check::KUBELET_PORT.id);
        is_wanted.then_some(has_ipv6 || is_reached_by_ipv6)
    }

    /// A caller who wants fresh facts has the generation looked at. Only root has the programs run sooner.
    async fn run(&mut self, &has_ipv6: &bool, _: Depth) -> Result<Firewall, ProbeError> {
        let (generation, now) = (self.host.run(tables::Generation).await?, Tick::now());
        if let Some((firewall, read, known)) = self.cache.as_ref().filter(|_| has_ipv6 == self.had_ipv6) {
            let spacing = if *self.root_asked.borrow() > *read { SPACING_FOR_ROOT } else { SPACING };
            if now.since(*read) < spacing
                || (generation.is_some() && generation == *known && firewall.unread.is_empty())
            {
                return Ok(firewall.clone());
            }
        }
        let mut listed = self.host.run(tables::ListTables).await?;
        listed.retain(|table| has_ipv6 || table.family != Family::Ip6);
        let read = |table: &Listed| {
            let (host, job) = (self.host.for_target(&format!("{table:?}")), ReadTable(table.clone()));
            async move { host.run(job).await }
        };
        let mut firewall = Firewall::default();
        for (table, outcome) in listed.iter().zip(join_all(listed.iter().map(read)).await) {
            match outcome.map_err(ProbeError::from) {
                Ok(table) => firewall.tables.push(table),
                // Tenants can make a table large and slow, and a host may lack the program or room for a process.
                Err(error) => {
                    let earlier = self.cache.iter().flat_map(|(firewall, ..)| &firewall.tables);
                    firewall
                        .tables
                        .extend(earlier.filter(|it| (it.family, &it.name) == (table.family, &table.name)).cloned());
                    firewall.unread.push(format!("the table {} {}: {error}", table.family.name(), table.name));
                }
            }
        }
        (self.cache, self.had_ipv6) = (Some((firewall.clone(), now, generation)), has_ipv6);
        Ok(firewall)
    }
}

#[derive(Serialize, Deserialize)]
struct ReadTable(Listed);

impl Job for ReadTable {
    const NAME: &'static str = "firewall-table";
    type Output = Table;

    fn run(self, fs: &HostFs) -> Result<Table, ProbeError> {
        let Listed { backend, family, name } = &self.0;
        let with_nft = || {
            let chains = nft::parse(&output(fs, "nft", &["--json", "--terse", "list", "table", family.name(), name])?)?;
            Ok(Table { program: "nft".to_owned(), family: *family, name: name.clone(), chains })
        };
        match backend {
            Backend::Legacy => self.with_iptables(fs, "legacy"),
            // iptables refuses a table to which nft has added a rule.
            Backend::IptablesNft => self.with_iptables(fs, "nft").or_else(|_| with_nft()),
            Backend::Nft => with_nft(),
        }
    }
}

impl ReadTable {
    /// The other variant would show other rules, and make the table that it is asked for.
    fn with_iptables(&self, fs: &HostFs, variant: &str) -> Result<Table, ProbeError> {
        let Listed { family, name, .. } = &self.0;
        let usual = if *family == Family::Ip6 { "ip6tables" } else { "iptables" };
        let is_right = find_tool(fs, &format!("{usual}-save"))
            .is_ok_and(|tool| file_name(&tool.get_program().to_string_lossy()).contains("nft") == (variant == "nft"));
        let program = if is_right { usual.to_owned() } else { format!("{usual}-{variant}") };
        let chains = iptables::parse(&output(fs, &format!("{program}-save"), &["-t", name])?)?;
        Ok(Table { program, family: *family, name: name.clone(), chains })
    }
}

fn output(fs: &HostFs, program: &str, arguments: &[&str]) -> Result<String, ProbeError> {
    let output = run_tool(fs, program, arguments, RUN_DEADLINE)?;
    match output.ending {
        Ending::Exited(status) if status.success() => Ok(output.text),
        Ending::Exited(status) => Err(ProbeError::new(ErrorKind::Failed, format!("{program} ended with {status}"))),
        Ending::TimedOut => Err(ProbeError::timeout(program, RUN_DEADLINE)),
        Ending::Flooded => {
            Err(ProbeError::new(ErrorKind::Invalid, format!("{program} prints more than nodeready reads")))
        }
    }
}
