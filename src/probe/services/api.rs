//! A TLS connection to the `kubernetes` Service, and kube-proxy's own word.

use std::time::Duration;

use jiff::Timestamp;

use super::{AFTER_FAILURE, Effort, USUAL};
use crate::base::text::one_line;
use crate::facts::layout::{Endpoint, Trust};
use crate::facts::services::{ApiService, Proxy, Service, kube_proxy_among};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::net::http::Client;
use crate::probe::api::Target;
use crate::probe::api::services::ServiceCache;
use crate::probe::{Context, Depth, Probe, Schedule};

const LIST: &str = "default/services?fieldSelector=metadata.name%3Dkubernetes";
const PROXY_HEALTH: &str = "http://127.0.0.1:10256";
const PROXY_METRICS: &str = "http://127.0.0.1:10249";
const LAST_SYNC: &str = "kubeproxy_sync_proxy_rules_last_timestamp_seconds";
const PROXY_DEADLINE: Duration = Duration::from_secs(4);
const DETAIL_DEADLINE: Duration = Duration::from_secs(1);
/// They can run kube-proxy outside a pod.
const WITH_OWN_PROXY: &[&str] = &["k3s", "microk8s", "k8s-snap", "charmed", "custom"];

pub struct ServicesProbe {
    host: Host,
    services: ServiceCache,
    has_worked: bool,
}

#[derive(Clone, PartialEq)]
pub struct ServicesInput {
    target: Target,
    may_have_kube_proxy: bool,
    effort: Effort,
    has_failed: bool,
}

impl Probe for ServicesProbe {
    type Input = ServicesInput;
    type Output = ApiService;
    const SLOT: Slot<ApiService> = slots::SERVICES;
    const READS: SlotSet = slot_set!(LAYOUT, LINKS, API, NODES, PODS, SERVICES);
    const SCHEDULE: Schedule = USUAL;
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        let services = ServiceCache::new(Client::paced(&context.host, &context.retry_after));
        ServicesProbe { host: context.host.clone(), services, has_worked: false }
    }

    fn input(facts: &Facts) -> Option<ServicesInput> {
        let has_pod = facts.pods.known().is_some_and(|pods| kube_proxy_among(pods).is_some());
        let has_failed = |it: &ApiService| it.handshake.is_err() || it.proxy.iter().any(|proxy| !is_healthy(proxy));
        Some(ServicesInput {
            target: super::target(facts, crate::check::SERVICES.id)?,
            may_have_kube_proxy: has_pod || WITH_OWN_PROXY.contains(&facts.layout.known()?.distribution.as_str()),
            effort: Effort::of(facts),
            has_failed: facts.host_has_proxy() && facts.services.known().is_some_and(has_failed),
        })
    }

    fn schedule(&self, input: &ServicesInput) -> Schedule {
        if input.has_failed { AFTER_FAILURE } else { USUAL }
    }

    async fn run(&mut self, input: &ServicesInput, _: Depth) -> Result<ApiService, ProbeError> {
        let mut service = find(&mut self.services, &input.target, input.has_failed).await?;
        let ask_proxy = async { if input.may_have_kube_proxy { proxy(&self.host).await } else { None } };
        let (handshake, mut proxy) =
            tokio::join!(connect(&self.host, input.target.trust(), &service, input.effort), ask_proxy);
        if let Some(error) =
            handshake.as_ref().err().filter(|it| it.kind.is_ours() || it.kind == ErrorKind::Credentials)
        {
            return Err(error.clone());
        }
        self.has_worked |= handshake.is_ok();
        if handshake.is_ok() {
            self.services.forget_endpoints();
        } else if input.effort == Effort::FULL || proxy.is_some() {
            service = self.services.with_endpoints(&input.target, service).await;
        }
        if let Some(proxy) = proxy.as_mut().filter(|proxy| handshake.is_err() || !is_healthy(proxy)) {
            (proxy.mode, proxy.last_sync) = tokio::join!(mode(&self.host), last_sync(&self.host));
        }
        Ok(ApiService { service, handshake, has_worked: self.has_worked, proxy })
    }
}

pub(super) async fn find(
    services: &mut ServiceCache,
    target: &Target,
    is_in_doubt: bool,
) -> Result<Service, ProbeError> {
    let listed = services.list(target, LIST, is_in_doubt).await?.into_iter().next();
    listed
        .map(|(service, _)| service)
        .ok_or_else(|| ProbeError::new(ErrorKind::Unimplemented, "the cluster has no kubernetes Service"))
}

pub(super) async fn connect(host: &Host, trust: &Trust, service: &Service, effort: Effort) -> Result<(), ProbeError> {
    let client = Client::new(host);
    effort.attempt(|limit| client.handshake(trust, (service.address, service.port).into(), limit)).await
}

fn is_healthy(proxy: &Proxy) -> bool {
    proxy.health.as_ref().is_ok_and(|reply| reply.code == 200)
}

async fn proxy(host: &Host) -> Option<Proxy> {
    // `/healthz` also fails on a node that is being deleted. An old kube-proxy has nothing else.
    let (mut client, endpoint) = (Client::new(host), Endpoint::plain(PROXY_HEALTH));
    let health = match client.health(&endpoint, "/livez", PROXY_DEADLINE).await {
        Ok(reply) if reply.code == 404 => client.health(&endpoint, "/healthz", DETAIL_DEADLINE).await,
        Err(error) if error.kind == ErrorKind::Refused => return None,
        health => health,
    };
    Some(Proxy { health, mode: None, last_sync: None })
}

async fn detail(host: &Host, path: &str) -> Option<String> {
    let (code, body) = Client::new(host).get(&Endpoint::plain(PROXY_METRICS), path, DETAIL_DEADLINE).await.ok()?;
    (code == 200).then(|| String::from_utf8_lossy(&body).into_owned())
}

async fn mode(host: &Host) -> Option<String> {
    detail(host, "/proxyMode").await.filter(|mode| mode.len() <= 16).as_deref().map(one_line)
}

/// Newer versions have one for each family.
async fn last_sync(host: &Host) -> Option<Timestamp> {
    let metrics = detail(host, "/metrics").await?;
    let seconds =
        metrics.lines().filter_map(|line| line.strip_prefix(LAST_SYNC)?.rsplit(' ').next()?.parse::<f64>().ok());
    Timestamp::from_second(seconds.map(|it| it as i64).max().filter(|it| *it > 0)?).ok()
}
