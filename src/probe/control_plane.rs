//! The health endpoints of the API server, the controller manager and the scheduler.

use std::marker::PhantomData;
use std::time::Duration;

use super::Probe;
use crate::facts::layout::{Component, Endpoint, Layout};
use crate::facts::{Fact, Facts, ProbeError, Reply};
use crate::host::Host;
use crate::net::http::Client;

const DEADLINE: Duration = Duration::from_secs(5);

pub trait Part: Send + Sync + 'static {
    const PATH: &'static str;
    const CALM_PERIOD: Duration = Duration::from_secs(24);
    const OF: fn(&Layout) -> &Option<Component>;
    const FACT: fn(&mut Facts) -> &mut Fact<Reply>;
}

pub struct Apiserver;
pub struct ControllerManager;
pub struct Scheduler;

impl Part for Apiserver {
    const PATH: &'static str = "/readyz";
    /// Load balancers go by this one.
    const CALM_PERIOD: Duration = Duration::from_secs(12);
    const OF: fn(&Layout) -> &Option<Component> = |layout| &layout.apiserver;
    const FACT: fn(&mut Facts) -> &mut Fact<Reply> = |facts| &mut facts.apiserver;
}

impl Part for ControllerManager {
    const PATH: &'static str = "/healthz";
    const OF: fn(&Layout) -> &Option<Component> = |layout| &layout.controller_manager;
    const FACT: fn(&mut Facts) -> &mut Fact<Reply> = |facts| &mut facts.controller_manager;
}

impl Part for Scheduler {
    const PATH: &'static str = "/healthz";
    const OF: fn(&Layout) -> &Option<Component> = |layout| &layout.scheduler;
    const FACT: fn(&mut Facts) -> &mut Fact<Reply> = |facts| &mut facts.scheduler;
}

pub struct ComponentProbe<P> {
    client: Client,
    turned_away: bool,
    part: PhantomData<P>,
}

impl<P> ComponentProbe<P> {
    pub fn new(host: &Host) -> Self {
        ComponentProbe { client: Client::new(host.clone()), turned_away: false, part: PhantomData }
    }
}

impl<P: Part> Probe for ComponentProbe<P> {
    type Input = Component;
    type Output = Reply;
    const PERIOD: Duration = Duration::from_secs(5);
    const CALM_PERIOD: Option<Duration> = Some(P::CALM_PERIOD);

    fn input(facts: &Facts) -> Option<Component> {
        P::OF(facts.layout.known()?).clone()
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Reply> {
        P::FACT(facts)
    }

    /// Asks anonymously where it may, so that the kubelet's expired certificate is not this server's fault.
    async fn look(&mut self, component: &Component) -> Result<Reply, ProbeError> {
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

    fn signalled(&self) -> impl Future<Output = ()> + Send {
        self.client.hung_up()
    }
}
