//! The health endpoints of the API server, the controller manager and the scheduler.

use std::time::Duration;

use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::facts::layout::{Component, Endpoint, Layout};
use crate::facts::{Facts, ProbeError, Reply, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::Client;

const DEADLINE: Duration = Duration::from_secs(5);

struct Part {
    path: &'static str,
    period: u64,
    of: fn(&Layout) -> &Option<Component>,
    slot: Slot<Reply>,
}

/// Load balancers go by the first, so it is asked more often.
const PARTS: [Part; 3] = [
    Part { path: "/readyz", period: SWEEP / 2, of: |layout| &layout.apiserver, slot: slots::APISERVER },
    Part { path: "/healthz", period: SWEEP, of: |it| &it.controller_manager, slot: slots::CONTROLLER_MANAGER },
    Part { path: "/healthz", period: SWEEP, of: |layout| &layout.scheduler, slot: slots::SCHEDULER },
];

pub type ApiserverProbe = ComponentProbe<0>;
pub type ControllerManagerProbe = ComponentProbe<1>;
pub type SchedulerProbe = ComponentProbe<2>;

pub struct ComponentProbe<const PART: usize> {
    client: Client,
    turned_away: bool,
}

impl<const PART: usize> Probe for ComponentProbe<PART> {
    type Input = Component;
    type Output = Reply;
    const SLOT: Slot<Self::Output> = Slot { ..PARTS[PART].slot };
    const READS: SlotSet = slot_set!(LAYOUT);
    const SCHEDULE: Schedule = Schedule::every(PARTS[PART].period).when_failing(5);
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        ComponentProbe { client: Client::new(&context.host), turned_away: false }
    }

    fn input(facts: &Facts) -> Option<Component> {
        (PARTS[PART].of)(facts.layout.known()?).clone()
    }

    /// Asks anonymously where it may, so that the kubelet's expired certificate is not this server's fault.
    async fn run(&mut self, component: &Component, _: Depth) -> Result<Reply, ProbeError> {
        if !self.turned_away {
            let reply = self.client.health(&component.endpoint, PARTS[PART].path, DEADLINE).await?;
            if !matches!(reply.code, 401 | 403) || component.fallback_identity.is_none() {
                return Ok(reply);
            }
        }
        let signed = Endpoint { identity: component.fallback_identity.clone(), ..component.endpoint.clone() };
        let reply = self.client.health(&signed, PARTS[PART].path, DEADLINE).await;
        self.turned_away = reply.as_ref().is_ok_and(|reply| reply.code == 200);
        reply
    }

    fn changed(&self) -> impl Future<Output = ()> + Send {
        self.client.hung_up()
    }
}
