//! The silences and the maintenance that are in force.

use super::{ProbeJob, Schedule};
use crate::facts::silence::Silence;
use crate::facts::{Facts, Slot, slots};
use crate::store::silences::{Paths, ReadSilences};

impl ProbeJob for ReadSilences {
    const SLOT: Slot<Vec<Silence>> = slots::SILENCES;
    const SCHEDULE: Schedule = Schedule::every(10).when_ready(24).not_on_demand();

    fn of(facts: &Facts) -> Option<ReadSilences> {
        Some(ReadSilences(Paths::of(&facts.config), facts.root_asked))
    }
}
