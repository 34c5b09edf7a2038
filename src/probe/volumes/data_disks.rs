//! Whether the data directories answer and take a write.

use futures_util::future::join_all;

use crate::facts::volumes::{DataDirectory, DataDisk};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::probe::storage::Examine;
use crate::probe::{Context, Depth, Probe, SWEEP, Schedule, Strikes};

pub struct DataDisksProbe {
    host: Host,
    strikes: Strikes<String>,
    last: Vec<DataDisk>,
}

impl Probe for DataDisksProbe {
    type Input = Vec<DataDirectory>;
    type Output = Vec<DataDisk>;
    const SLOT: Slot<Self::Output> = slots::DATA_DISKS;
    const READS: SlotSet = slot_set!(MOUNTS);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(10);
    const JOBS: &[JobKind] = &[JobKind::of::<Examine>()];

    fn new(context: &Context) -> Self {
        DataDisksProbe { host: context.host.clone(), strikes: Strikes::default(), last: Vec::new() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        Some(facts.mounts.known()?.directories.clone()).filter(|all| !all.is_empty())
    }

    async fn run(&mut self, directories: &Self::Input, depth: Depth) -> Result<Vec<DataDisk>, ProbeError> {
        let examine = async |directory: &DataDirectory| {
            let (path, known) = (&directory.path, self.last.iter().find(|it| it.directory == *directory));
            let earlier = known.filter(|_| depth == Depth::Cached).and_then(|it| it.usage.clone().ok());
            let usage = self.host.for_target(path).run(Examine { path: path.clone(), earlier }).await;
            DataDisk { directory: directory.clone(), usage: usage.map_err(|error| error.blaming(path)) }
        };
        self.last = join_all(directories.iter().map(examine)).await;
        self.strikes
            .confirm(self.last.iter().filter_map(|it| Some((it.directory.path.clone(), it.usage.as_ref().err()?))))?;
        Ok(self.last.clone())
    }
}
