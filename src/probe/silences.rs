//! The silences and the maintenance that are in force.

use std::time::Duration;

use super::{BACKSTOP, Caller, ProbeJob, Retry, Schedule};
use crate::facts::silence::Silence;
use crate::facts::{Facts, Slot, SlotSet, slot_set, slots};
use crate::store::silences::ReadSilences;

impl ProbeJob for ReadSilences {
    const SLOT: Slot<Vec<Silence>> = slots::SILENCES;
    const READS: SlotSet = slot_set!();
    const SCHEDULE: Schedule =
        Schedule::every(BACKSTOP).retry(Retry::After(Duration::from_secs(10))).fresh_for(Caller::Root);

    fn of(facts: &Facts) -> Option<ReadSilences> {
        Some(ReadSilences::of_config(&facts.config))
    }
}
