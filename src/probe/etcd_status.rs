//! etcd's version, and the size of its database.

use super::etcd_peers::read_gateway;
use super::{BACKSTOP, Context, Depth, Probe, Schedule, UnitRun, unit_run};
use crate::base::text::bounded;
use crate::facts::cluster::EtcdStatus;
use crate::facts::layout::Endpoint;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::Client;

pub struct StatusProbe(Client);

impl Probe for StatusProbe {
    /// A member that answers, and its code, so that an alarm brings new sizes.
    type Input = (Endpoint, u16, Option<UnitRun>);
    type Output = EtcdStatus;
    const SLOT: Slot<Self::Output> = slots::ETCD_STATUS;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD, ETCD);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).when_failing(30).not_on_demand();
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        StatusProbe(Client::new(&context.host))
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let etcd = &facts.layout.known()?.etcd;
        let mut members = facts.etcd.known()?.iter().zip(&etcd.clients);
        members.find_map(|(member, client)| {
            Some((client.clone(), member.health.as_ref().ok()?.code, unit_run(facts, &etcd.unit)))
        })
    }

    async fn run(&mut self, (member, ..): &Self::Input, _: Depth) -> Result<EtcdStatus, ProbeError> {
        let status = read_gateway(&mut self.0, member, "/v3/maintenance/status").await?;
        let bytes = |name: &str| status[name].as_str()?.parse().ok();
        let read = || {
            let (version, size, size_in_use) =
                (bounded(status["version"].as_str()?), bytes("dbSize")?, bytes("dbSizeInUse")?);
            Some(EtcdStatus { version, size, size_in_use, quota: bytes("dbSizeQuota") })
        };
        read().ok_or_else(|| {
            ProbeError::new(ErrorKind::Invalid, format!("{}: the reply is not etcd's status", member.url))
        })
    }
}
