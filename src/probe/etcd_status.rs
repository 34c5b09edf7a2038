//! etcd's version, and the size of its database.

use std::time::Duration;

use serde_json::Value;

use super::{BACKSTOP, Context, Depth, Probe, Schedule, UnitRun, unit_run};
use crate::base::text::bounded;
use crate::facts::cluster::EtcdStatus;
use crate::facts::layout::Endpoint;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::{Client, refusal};

const DEADLINE: Duration = Duration::from_secs(4);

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
        // The gateway takes this read only as a POST.
        let (code, body) = self.0.post(member, "/v3/maintenance/status", DEADLINE).await?;
        if code != 200 {
            return Err(refusal(&member.url, code, &body));
        }
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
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
