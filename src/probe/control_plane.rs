//! The health endpoints of the API server, the controller manager and the scheduler.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::facts::layout::{Component, Endpoint, Layout};
use crate::facts::{Facts, ProbeError, Reply, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::Client;

const DEADLINE: Duration = Duration::from_secs(5);

pub trait Part: Send + Sync + 'static {
    const PATH: &'static str;
    const PERIOD: u64 = SWEEP;
    const OF: fn(&Layout) -> &Option<Component>;
    const SLOT: Slot<Reply>;
}

pub struct Apiserver;
pub struct ControllerManager;
pub struct Scheduler;

impl Part for Apiserver {
    const PATH: &'static str = "/readyz";
    /// Load balancers go by this one.
    const PERIOD: u64 = SWEEP / 2;
    const OF: fn(&Layout) -> &Option<Component> = |layout| &layout.apiserver;
    const SLOT: Slot<Reply> = slots::APISERVER;
}

impl Part for ControllerManager {
    const PATH: &'static str = "/healthz";
    const OF: fn(&Layout) -> &Option<Component> = |layout| &layout.controller_manager;
    const SLOT: Slot<Reply> = slots::CONTROLLER_MANAGER;
}

impl Part for Scheduler {
    const PATH: &'static str = "/healthz";
    const OF: fn(&Layout) -> &Option<Component> = |layout| &layout.scheduler;
    const SLOT: Slot<Reply> = slots::SCHEDULER;
}

pub struct ComponentProbe<P> {
    client: Client,
    turned_away: bool,
    part: PhantomData<P>,
}

impl<P: Part> Probe for ComponentProbe<P> {
    type Input = Component;
    type Output = Reply;
    const SLOT: Slot<Self::Output> = P::SLOT;
    const READS: SlotSet = slot_set!(LAYOUT);
    const SCHEDULE: Schedule = Schedule::every(P::PERIOD).when_failing(5);
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        ComponentProbe { client: Client::new(&context.host), turned_away: false, part: PhantomData }
    }

    fn input(facts: &Facts) -> Option<Component> {
        P::OF(facts.layout.known()?).clone()
    }

    /// Asks anonymously where it may, so that the kubelet's expired certificate is not this server's fault.
    async fn run(&mut self, component: &Component, _: Depth) -> Result<Reply, ProbeError> {
        if !self.turned_away {
            let reply = self.client.health(&component.endpoint, P::PATH, DEADLINE).await?;
            if !matches!(reply.code, 401 | 403) || component.fallback_identity.is_none() {
                return Ok(reply);
            }
        }
        let signed = Endpoint { identity: component.fallback_identity.clone(), ..component.endpoint.clone() };
        let reply = self.client.health(&signed, P::PATH, DEADLINE).await;
        self.turned_away = reply.as_ref().is_ok_and(|reply| reply.code == 200);
        reply
    }

    fn changed(&self) -> impl Future<Output = ()> + Send {
        self.client.hung_up()
    }
}
