//! The names and versions of the operating system and the kernel.

use serde::{Deserialize, Serialize};

use super::{BACKSTOP, ProbeJob, Schedule};
use crate::base::text::bounded;
use crate::facts::system::System;
use crate::facts::{Facts, ProbeError, Slot, SlotSet, if_present, slot_set, slots};
use crate::host::{HostFs, Job};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadSystem;

impl ProbeJob for ReadSystem {
    const SLOT: Slot<System> = slots::SYSTEM;
    const READS: SlotSet = slot_set!();
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).not_on_demand();

    fn of(_: &Facts) -> Option<ReadSystem> {
        Some(ReadSystem)
    }
}

impl Job for ReadSystem {
    const NAME: &'static str = "system";
    type Output = System;

    fn run(self, fs: &HostFs) -> Result<System, ProbeError> {
        let release = if_present(fs.text("/etc/os-release").or_else(|_| fs.text("/usr/lib/os-release")))?;
        let name = release.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix("PRETTY_NAME="));
        Ok(System {
            os: name.and_then(shlex::split).map(|words| bounded(&words.join(" "))),
            kernel: if_present(fs.text("/proc/sys/kernel/osrelease"))?.as_deref().map(bounded),
            nodeready: env!("CARGO_PKG_VERSION").to_owned(),
        })
    }
}
