//! Name lookups, which block.

use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::base::lock;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::program::{Ending, Output, run_tool};
use crate::host::{HostFs, Job};

/// Just over the time after which glibc turns to the second name server.
const DEADLINE: Duration = Duration::from_secs(6);

/// Any local user can have a probe connect again, and must not choose how often root starts a program.
const LEAST_SPACING: Duration = Duration::from_secs(5);

type Outcome = Result<Vec<IpAddr>, ProbeError>;

static RECENT: Mutex<BTreeMap<String, (Instant, Outcome)>> = Mutex::new(BTreeMap::new());
/// Stands in when no process can be started.
static LAST_FOUND: Mutex<BTreeMap<String, Vec<IpAddr>>> = Mutex::new(BTreeMap::new());

#[derive(Serialize, Deserialize)]
pub struct Resolve(pub String);

impl Job for Resolve {
    const NAME: &'static str = "resolve";
    const DEADLINE: Duration = DEADLINE.saturating_add(Duration::from_secs(1));
    type Output = Vec<IpAddr>;

    fn run(self, fs: &HostFs) -> Outcome {
        let began = Instant::now();
        lock(&RECENT).retain(|_, (at, _)| at.elapsed() < LEAST_SPACING);
        if let Some((_, outcome)) = lock(&RECENT).get(&self.0) {
            return outcome.clone();
        }
        let outcome = self.look_up(fs);
        // A second try must be a real one.
        if !outcome.as_ref().is_err_and(ProbeError::needs_repeating) {
            lock(&RECENT).insert(self.0, (began, outcome.clone()));
        }
        outcome
    }
}

impl Resolve {
    /// A static binary cannot safely load another glibc's lookup modules, so the host's own getent does the lookup.
    fn look_up(&self, fs: &HostFs) -> Outcome {
        let name = self.0.clone();
        let mut addresses: Vec<IpAddr> = match run_tool(fs, "getent", &["ahosts", "--", &name], DEADLINE) {
            Ok(Output { ending: Ending::TimedOut, .. }) => {
                return Err(ProbeError::timeout(&format!("the lookup of {name}"), DEADLINE));
            }
            Ok(Output { ending: Ending::Exited(status), .. }) if status.code().is_none() => {
                return Err(ProbeError::internal(format!("nodeready's getent ended with {status}")));
            }
            Ok(table) => table.text.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect(),
            Err(error) if error.kind == ErrorKind::Missing => {
                (name.as_str(), 0).to_socket_addrs().into_iter().flatten().map(|found| found.ip()).collect()
            }
            Err(error) => return lock(&LAST_FOUND).get(&name).cloned().ok_or(error),
        };
        addresses.dedup();
        if addresses.is_empty() {
            return Err(ProbeError::new(ErrorKind::Failed, format!("{name}: the name does not resolve")));
        }
        lock(&LAST_FOUND).insert(name, addresses.clone());
        Ok(addresses)
    }
}
