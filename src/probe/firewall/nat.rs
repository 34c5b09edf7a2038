//! The few NAT chains that matter. kube-proxy makes such a table large, so iptables lists one chain at a time.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::iptables;
use super::programs::{Programs, output, with_nft};
use super::ruleset::POSTROUTING;
use super::tables::{Backend, KUBE_PROXY_TABLE, Listed, NAT_TABLE};
use crate::facts::ProbeError;
use crate::facts::firewall::{Action, Nat, Table, is_policy};
use crate::host::{HostFs, Job};

/// What a chain past these does is not known.
const CHAIN_LIMIT: usize = 6;
/// It masquerades only what is sent to a Service.
const OF_KUBE_PROXY: &str = "KUBE-POSTROUTING";

#[derive(Serialize, Deserialize)]
pub struct ReadNat {
    pub tables: Vec<Listed>,
    pub programs: Programs,
    /// With none, no postrouting chain is read.
    pub pods: Vec<IpAddr>,
}

impl Job for ReadNat {
    const NAME: &'static str = "firewall-nat";
    type Output = Nat;

    fn run(self, fs: &HostFs) -> Result<Nat, ProbeError> {
        let mut tables = Vec::new();
        for table in self.tables.iter().filter(|it| it.name != KUBE_PROXY_TABLE && !self.pods.is_empty()) {
            let is_native = table.backend == Backend::Nft;
            tables.push(if is_native { with_nft(fs, table, POSTROUTING)? } else { self.postrouting(fs, table)? });
        }
        Ok(Nat { with_service_rules: self.with_service_rules(fs)?, tables, pods: self.pods })
    }
}

impl ReadNat {
    fn chain(fs: &HostFs, program: &str, name: &str) -> Result<String, ProbeError> {
        output(fs, program, &["--wait", "1", "-t", NAT_TABLE, "-S", name])
    }

    fn with_service_rules(&self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        let of_iptables = self.tables.iter().filter(|table| table.backend != Backend::Nft);
        let mut programs: Vec<String> = of_iptables.map(|table| self.programs.iptables_for(fs, table)).collect();
        // The usual one comes last, and so is not asked on a host that has no second.
        programs.sort_by_key(|program| program == "iptables");
        let mut holders =
            Vec::from_iter(self.tables.iter().any(|it| it.name == KUBE_PROXY_TABLE).then(|| "nft".to_owned()));
        for (index, program) in programs.iter().enumerate() {
            let can_be_several = holders.len() + programs.len() - index > 1;
            if can_be_several && ReadNat::chain(fs, program, "PREROUTING")?.contains("-j KUBE-SERVICES") {
                holders.push(program.clone());
            }
        }
        Ok(if holders.len() > 1 { holders } else { Vec::new() })
    }

    fn postrouting(&self, fs: &HostFs, table: &Listed) -> Result<Table, ProbeError> {
        let program = self.programs.iptables_for(fs, table);
        let mut text = format!("-N {OF_KUBE_PROXY}\n{}", ReadNat::chain(fs, &program, "POSTROUTING")?);
        let chains = iptables::parse(&text, POSTROUTING)?;
        let mut targets: Vec<&String> = Vec::new();
        for rule in chains.values().flat_map(|chain| &chain.rules) {
            // The plugins' chain for one pod does nothing but masquerade, and iptables' own targets are no chains.
            if let Action::Jump(target) = &rule.action
                && target.contains(['-', '_'])
                && !(chains.contains_key(target)
                    || targets.contains(&target)
                    || is_policy(target)
                    || rule.text.contains(" id: "))
            {
                targets.push(target);
            }
        }
        for target in targets.into_iter().take(CHAIN_LIMIT) {
            text += &ReadNat::chain(fs, &program, target)?;
        }
        Ok(Table {
            chains: iptables::parse(&text, POSTROUTING)?,
            program,
            family: table.family,
            name: table.name.clone(),
        })
    }
}
