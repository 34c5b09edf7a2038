//! Lists a table with the program that has made it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ruleset::{FILTERING, Hooks};
use super::tables::{Backend, Listed};
use super::{iptables, nft};
use crate::base::text::{file_name, join};
use crate::facts::firewall::{Family, Table};
use crate::facts::layout::Layout;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::program::{Ending, find_tool, run_tool};
use crate::host::{HostFs, Job};

const RUN_DEADLINE: Duration = Duration::from_secs(8);

/// The directories in which the distribution has an iptables, for a host that has none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Programs(Vec<String>);

impl Programs {
    pub fn of(layout: &Layout) -> Programs {
        let of_k3s = layout.runtime.search_path.iter().filter(|_| layout.distribution == "k3s");
        Programs(of_k3s.map(|directory| join(directory, "aux")).collect())
    }

    /// The other variant would show other rules, and make the table that it is asked for.
    pub fn iptables_for(&self, fs: &HostFs, table: &Listed) -> String {
        let usual = if table.family == Family::Ip6 { "ip6tables" } else { "iptables" };
        let variant = if table.backend == Backend::Legacy { "legacy" } else { "nft" };
        let find = |program: &str| find_tool(fs, &format!("{program}-save"));
        if find(usual)
            .is_ok_and(|it| file_name(&it.get_program().to_string_lossy()).contains("nft") == (variant == "nft"))
        {
            return usual.to_owned();
        }
        let name = format!("{usual}-{variant}");
        let bundled = self.0.iter().map(|directory| join(directory, &name));
        [name.clone()].into_iter().chain(bundled).find(|program| find(program).is_ok()).unwrap_or(name)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadTable(pub Listed, pub Programs);

impl Job for ReadTable {
    const NAME: &'static str = "firewall-table";
    type Output = Table;

    fn run(self, fs: &HostFs) -> Result<Table, ProbeError> {
        let ReadTable(table, programs) = &self;
        let with_iptables = || {
            let program = programs.iptables_for(fs, table);
            let chains = iptables::parse(&output(fs, &format!("{program}-save"), &["-t", &table.name])?, FILTERING)?;
            Ok(Table { program, family: table.family, name: table.name.clone(), chains })
        };
        match table.backend {
            Backend::Legacy => with_iptables(),
            // iptables refuses a table to which nft has added a rule.
            Backend::IptablesNft => with_iptables().or_else(|error: ProbeError| {
                with_nft(fs, table, FILTERING).map_err(|it| if it.kind == ErrorKind::Missing { error } else { it })
            }),
            Backend::Nft => with_nft(fs, table, FILTERING),
        }
    }
}

pub fn with_nft(fs: &HostFs, Listed { family, name, .. }: &Listed, hooks: Hooks) -> Result<Table, ProbeError> {
    let chains = nft::parse(&output(fs, "nft", &["--json", "--terse", "list", "table", family.name(), name])?, hooks)?;
    Ok(Table { program: "nft".to_owned(), family: *family, name: name.clone(), chains })
}

pub fn output(fs: &HostFs, program: &str, arguments: &[&str]) -> Result<String, ProbeError> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn k3s_own_iptables_lists_a_table_only_where_the_host_has_none() {
        let mut layout = Layout { distribution: "k3s".into(), ..Layout::default() };
        layout.runtime.search_path.push("/k3s/bin".into());
        let table = Listed { backend: Backend::IptablesNft, family: Family::Ip, name: "filter".into() };
        let host = Fixture::with(&[]);
        let unread = ReadTable(table.clone(), Programs::of(&layout)).run(&host.fs).unwrap_err();
        assert_eq!(unread.kind, ErrorKind::Missing);
        host.write("/k3s/bin/aux/iptables-nft-save", "");
        assert_eq!(Programs::of(&layout).iptables_for(&host.fs, &table), "/k3s/bin/aux/iptables-nft");
        host.write("/usr/sbin/iptables-nft-save", "");
        assert_eq!(Programs::of(&layout).iptables_for(&host.fs, &table), "iptables-nft");
    }
}
