//! A question to each server of the kubelet's `clusterDNS`.

use std::net::IpAddr;

use futures_util::future::join_all;

use super::{AFTER_FAILURE, Effort, USUAL};
use crate::facts::kubelet::{CLUSTER_DNS, CLUSTER_DOMAIN, Settings};
use crate::facts::services::{DNS_PORT, DnsAnswer, DnsServer, Service};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::dns::{self, Transport};
use crate::net::http::Client;
use crate::probe::api::Target;
use crate::probe::api::services::{Listed, ServiceCache};
use crate::probe::{Context, Depth, Probe, Schedule};

/// A pod's resolver asks no more.
const SERVER_LIMIT: usize = 3;

pub struct DnsProbe {
    services: ServiceCache,
    have_worked: Vec<IpAddr>,
}

/// What a pod is told to ask.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) struct Question {
    pub servers: Vec<IpAddr>,
    name: String,
    /// Where the DNS's Service is.
    namespace: String,
}

#[derive(Clone, PartialEq)]
pub struct DnsInput {
    target: Target,
    question: Question,
    effort: Effort,
    has_failed: bool,
}

impl Probe for DnsProbe {
    type Input = DnsInput;
    type Output = Vec<DnsServer>;
    const SLOT: Slot<Self::Output> = slots::DNS;
    const READS: SlotSet = slot_set!(LAYOUT, LINKS, API, NODES, PODS, SERVICES, CONFIGZ, DNS);
    const SCHEDULE: Schedule = USUAL;
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        DnsProbe {
            services: ServiceCache::new(Client::paced(&context.host, &context.retry_after)),
            have_worked: Vec::new(),
        }
    }

    fn input(facts: &Facts) -> Option<DnsInput> {
        let has_failed =
            |it: &DnsServer| !it.works() && (it.has_worked || (it.service.is_some() && facts.host_has_proxy()));
        Some(DnsInput {
            target: super::target(facts, crate::check::DNS.id)?,
            question: Question::of(facts)?,
            effort: Effort::of(facts),
            has_failed: facts.dns.known().is_some_and(|servers| servers.iter().any(has_failed)),
        })
    }

    fn schedule(&self, input: &DnsInput) -> Schedule {
        if input.has_failed { AFTER_FAILURE } else { USUAL }
    }

    async fn run(
        &mut self,
        DnsInput { target, question, effort, .. }: &DnsInput,
        _: Depth,
    ) -> Result<Self::Output, ProbeError> {
        let mut servers = join_all(question.servers.iter().map(|address| question.ask(*address, *effort))).await;
        self.have_worked.retain(|address| question.servers.contains(address));
        for server in &mut servers {
            server.has_worked = server.works() || self.have_worked.contains(&server.address);
        }
        self.have_worked = servers.iter().filter(|it| it.has_worked).map(|it| it.address).collect();
        // The cluster is asked only to explain a failure, and only the first.
        match servers.iter().position(|server| !server.works()) {
            Some(first) => {
                servers.truncate(first + 1);
                self.explain(target, question, &mut servers[first]).await?;
            }
            None => self.services.forget_endpoints(),
        }
        Ok(servers)
    }
}

impl DnsProbe {
    async fn explain(
        &mut self,
        target: &Target,
        question: &Question,
        server: &mut DnsServer,
    ) -> Result<(), ProbeError> {
        server.service = question.service_of(&mut self.services, target, server.address).await?;
        if let Some(Ok(pods)) = server.own_service().and_then(|service| service.endpoints.as_ref()) {
            let ask =
                |pod: &IpAddr| dns::ask((*pod, DNS_PORT).into(), Transport::Udp, &question.name, Effort::LEAST.limit);
            server.pod_answers = Some(join_all(pods.iter().map(ask)).await.iter().any(Result::is_ok));
        }
        Ok(())
    }
}

impl Question {
    pub fn of(facts: &Facts) -> Option<Question> {
        let layout = facts.layout.known()?;
        let served = facts.configz.known().filter(|_| facts.configz.error.is_none());
        let settings = layout.kubelet.settings().overlaid(served.unwrap_or(&Settings::default()));
        let domain = settings.text(&CLUSTER_DOMAIN).unwrap_or("cluster.local".to_owned());
        Some(Question {
            servers: settings.list(&CLUSTER_DNS).iter().filter_map(|it| it.parse().ok()).take(SERVER_LIMIT).collect(),
            name: format!("kubernetes.default.svc.{}", domain.trim_matches('.')),
            namespace: if layout.distribution == "openshift" { "openshift-dns" } else { "kube-system" }.to_owned(),
        })
    }

    pub async fn ask(&self, address: IpAddr, effort: Effort) -> DnsServer {
        let over = async |transport| -> Result<DnsAnswer, ProbeError> {
            effort.attempt(|limit| dns::ask((address, DNS_PORT).into(), transport, &self.name, limit)).await
        };
        let (udp, tcp) = tokio::join!(over(Transport::Udp), over(Transport::Tcp));
        DnsServer {
            address,
            question: self.name.clone(),
            udp,
            tcp,
            has_worked: false,
            service: None,
            pod_answers: None,
        }
    }

    /// The one that has this address, with its endpoints, or else the one that is labelled as the cluster's DNS.
    pub async fn service_of(
        &self,
        cache: &mut ServiceCache,
        target: &Target,
        address: IpAddr,
    ) -> Result<Option<Service>, ProbeError> {
        let listed = cache.list(target, &format!("{}/services?resourceVersion=0", self.namespace), true).await?;
        let is_it = |(service, _): &&Listed| service.address == address;
        Ok(match listed.iter().find(is_it) {
            Some((service, _)) => {
                Some(cache.with_endpoints(target, Service { port: DNS_PORT, ..service.clone() }).await)
            }
            None => listed.into_iter().find(|(_, is_dns)| *is_dns).map(|(service, _)| service),
        })
    }
}
