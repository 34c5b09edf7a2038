//! Whether the kernel counts its clock as synchronised. The unit may not ask the kernel itself, so systemd does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ProbeJob, Retry, Schedule};
use crate::facts::kernel::TimeSync;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::program::{find_tool, run_tool};
use crate::host::{HostFs, Job};

const SERVICES: &[&str] = &[
    "chrony",
    "chronyd",
    "ntpd-rs",
    "ntpsec",
    "ntpd",
    "ntp",
    "openntpd",
    "timemaster",
    "phc2sys",
    "phc2sys@",
    "sfptpd",
    "systemd-timesyncd",
];
/// systemd-timesyncd touches it at each answer of its server.
const TIMESYNCD_MARK: &str = "/run/systemd/timesync/synchronized";
/// About as long as the kernel trusts one.
const ANSWER_LASTS: Duration = Duration::from_secs(8 * 3600);
const ENABLED: &[&str] = &["/etc/systemd/system/multi-user.target.wants", "/etc/systemd/system/sysinit.target.wants"];
const INSTALLED: &[&str] = &["/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
const DEADLINE: Duration = Duration::from_secs(6);
/// A run may start systemd-timedated, which logs that.
const WHEN_SYNCHRONISED: Schedule = Schedule::every(3600).retry(Retry::After(Duration::from_secs(600))).not_on_demand();
const WHILE_WAITING: Schedule = Schedule { period: Duration::from_secs(120), ..WHEN_SYNCHRONISED };

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadTimeSync {
    was_unsynchronised: bool,
}

impl ProbeJob for ReadTimeSync {
    const SLOT: Slot<TimeSync> = slots::TIME_SYNC;
    const READS: SlotSet = slot_set!(TIME_SYNC);
    const SCHEDULE: Schedule = WHEN_SYNCHRONISED;

    fn of(facts: &Facts) -> Option<ReadTimeSync> {
        (facts.config.severity(crate::check::TIME_SYNC.id) != crate::config::Severity::Off)
            .then(|| ReadTimeSync { was_unsynchronised: facts.time_sync.known().is_some_and(|it| !it.is_synchronised) })
    }

    fn schedule(&self) -> Schedule {
        if self.was_unsynchronised { WHILE_WAITING } else { WHEN_SYNCHRONISED }
    }
}

impl Job for ReadTimeSync {
    const NAME: &'static str = "time-sync";
    type Output = TimeSync;

    fn run(self, fs: &HostFs) -> Result<TimeSync, ProbeError> {
        find_tool(fs, "timedatectl")?;
        let units = || SERVICES.iter().map(|name| format!("{name}.service"));
        let under =
            |directories: &[&str]| units().find(|unit| directories.iter().any(|it| fs.exists(&format!("{it}/{unit}"))));
        let service = under(ENABLED).or_else(|| under(INSTALLED));
        let marked = fs.metadata(TIMESYNCD_MARK).and_then(|meta| meta.modified());
        let is_marked = marked.is_ok_and(|at| at.elapsed().unwrap_or_default() < ANSWER_LASTS);
        if is_marked || service.is_none() {
            return Ok(TimeSync { is_synchronised: is_marked, service });
        }
        match run_tool(fs, "timedatectl", &["show", "--property=NTPSynchronized", "--value"], DEADLINE)?.text.trim() {
            word @ ("yes" | "no") => Ok(TimeSync { is_synchronised: word == "yes", service }),
            _ => Err(ProbeError::new(ErrorKind::Unimplemented, "timedatectl does not tell")),
        }
    }
}
