//! Whether the kernel counts its clock as synchronised. The unit may not ask the kernel itself, so systemd does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Context, Probe, Retry, Schedule};
use crate::facts::kernel::TimeSync;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, slots};
use crate::host::program::run_tool;
use crate::host::{Host, HostFs, Job, JobKind};

const SERVICES: [&str; 7] = ["chrony", "chronyd", "ntpd-rs", "ntpsec", "ntpd", "ntp", "systemd-timesyncd"];
const ENABLED: [&str; 2] = ["/etc/systemd/system/multi-user.target.wants", "/etc/systemd/system/sysinit.target.wants"];
const INSTALLED: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];
const DEADLINE: Duration = Duration::from_secs(6);
/// Each run starts systemd-timedated, which logs that.
const WHEN_SYNCHRONISED: Schedule = Schedule::every(3600).retry(Retry::After(Duration::from_secs(600))).not_on_demand();
const WITH_NO_SERVICE: Schedule = Schedule { period: Duration::from_secs(600), ..WHEN_SYNCHRONISED };
const WHILE_WAITING: Schedule = Schedule { period: Duration::from_secs(120), ..WHEN_SYNCHRONISED };

pub struct TimeSyncProbe(Host);

impl Probe for TimeSyncProbe {
    /// Unless it is synchronised: whether the host has a time service.
    type Input = Option<bool>;
    type Output = TimeSync;
    const SLOT: Slot<TimeSync> = slots::TIME_SYNC;
    const SCHEDULE: Schedule = WHEN_SYNCHRONISED;
    const JOBS: &[JobKind] = &[JobKind::of::<ReadTimeSync>()];

    fn new(context: &Context) -> Self {
        TimeSyncProbe(context.host.clone())
    }

    fn input(facts: &Facts) -> Option<Option<bool>> {
        (facts.config.severity(crate::check::TIME_SYNC.id) != crate::config::Severity::Off)
            .then(|| facts.time_sync.known().filter(|it| !it.is_synchronised).map(|it| it.service.is_some()))
    }

    fn schedule(has_service: &Option<bool>) -> Schedule {
        has_service.map_or(WHEN_SYNCHRONISED, |has_service| if has_service { WHILE_WAITING } else { WITH_NO_SERVICE })
    }

    async fn run(&mut self, _: &Option<bool>, _full: bool) -> Result<TimeSync, ProbeError> {
        Ok(self.0.run(ReadTimeSync).await?)
    }
}

#[derive(Serialize, Deserialize)]
struct ReadTimeSync;

impl Job for ReadTimeSync {
    const NAME: &'static str = "time-sync";
    type Output = TimeSync;

    fn run(self, fs: &HostFs) -> Result<TimeSync, ProbeError> {
        let output = run_tool(fs, "timedatectl", &["show", "--property=NTPSynchronized", "--value"], DEADLINE)?;
        let units = || SERVICES.into_iter().map(|name| format!("{name}.service"));
        let under = |directories: [&str; 2]| {
            units().find(|unit| directories.iter().any(|it| fs.exists(&format!("{it}/{unit}"))))
        };
        match output.text.trim() {
            word @ ("yes" | "no") => {
                Ok(TimeSync { is_synchronised: word == "yes", service: under(ENABLED).or_else(|| under(INSTALLED)) })
            }
            _ => Err(ProbeError::new(ErrorKind::Unimplemented, "timedatectl does not tell")),
        }
    }
}
