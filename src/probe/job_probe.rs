//! A probe that is only a job in the helper.

use std::marker::PhantomData;

use super::{Context, Depth, Probe, Schedule};
use crate::facts::{Facts, ProbeError, Slot, SlotSet};
use crate::host::{Host, Job, JobKind};

pub trait ProbeJob: Job<Output: PartialEq + Send + 'static> + Clone + PartialEq + Send + Sync + 'static {
    const SLOT: Slot<Self::Output>;
    const READS: SlotSet;
    const SCHEDULE: Schedule;

    /// `None` where the probe does not apply. Another job than the last runs at once.
    fn of(facts: &Facts) -> Option<Self>;

    fn schedule(&self) -> Schedule {
        Self::SCHEDULE
    }
}

pub struct JobProbe<J>(Host, PhantomData<J>);

impl<J: ProbeJob> Probe for JobProbe<J> {
    type Input = J;
    type Output = J::Output;
    const SLOT: Slot<J::Output> = J::SLOT;
    const READS: SlotSet = J::READS;
    const SCHEDULE: Schedule = J::SCHEDULE;
    const JOBS: &[JobKind] = &[JobKind::of::<J>()];

    fn new(context: &Context) -> Self {
        JobProbe(context.host.clone(), PhantomData)
    }

    fn input(facts: &Facts) -> Option<J> {
        J::of(facts)
    }

    fn schedule(&self, job: &J) -> Schedule {
        job.schedule()
    }

    async fn run(&mut self, job: &J, _: Depth) -> Result<J::Output, ProbeError> {
        Ok(self.0.run(job.clone()).await?)
    }
}
