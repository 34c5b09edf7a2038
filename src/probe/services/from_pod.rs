//! The same two connections, from inside a canary's network namespace.

use std::fs::File;
use std::time::Duration;

use nix::sched::{CloneFlags, setns};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::dns::Question;
use super::{Effort, api};
use crate::check::{DNS, SERVICES};
use crate::facts::layout::Trust;
use crate::facts::services::{PodTraffic, Service};
use crate::facts::{Facts, ProbeError};
use crate::host::Host;
use crate::net::http::Client;
use crate::probe::api::services::ServiceCache;

/// A network policy's agent may take some seconds to let a new pod through.
const PATIENCE: Duration = Duration::from_secs(12);
const SPACING: Duration = Duration::from_secs(1);

/// What is meant to answer: a Service with endpoints, where there is a proxy.
struct Targets {
    host: Host,
    api: Option<(Service, Trust)>,
    dns: Option<(Service, Question)>,
}

/// `pid` is a process of the pod.
pub async fn try_services(host: &Host, facts: &Facts, pid: u32) -> Result<PodTraffic, ProbeError> {
    let targets = Targets::find(host.for_caller("canary-traffic", Client::JOBS), facts).await?;
    let path = format!("/proc/{pid}/ns/net");
    let namespace = File::open(&path).map_err(|error| ProbeError::io(&path, &error))?;
    let (sender, outcome) = oneshot::channel();
    // A thread of its own, since a thread that has entered the namespace stays there.
    let inside = move || -> std::io::Result<PodTraffic> {
        setns(namespace, CloneFlags::CLONE_NEWNET)?;
        Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(targets.until_reached()))
    };
    let failed = |error: &dyn std::fmt::Display| {
        ProbeError::internal(format!("nodeready cannot enter the canary's network: {error}"))
    };
    std::thread::Builder::new().spawn(move || drop(sender.send(inside()))).map_err(|error| failed(&error))?;
    outcome.await.map_err(|error| failed(&error))?.map_err(|error| failed(&error))
}

impl Targets {
    async fn find(host: Host, facts: &Facts) -> Result<Targets, ProbeError> {
        let target = |check| super::target(facts, check).filter(|_| facts.pods_have_proxy());
        let cache = || ServiceCache::new(Client::new(&host));
        let (mut api, mut dns) = (None, None);
        if let Some(target) = target(SERVICES.id) {
            let service = api::find(&mut cache(), &target, false).await?;
            api = Some((cache().with_endpoints(&target, service).await, target.trust().clone()));
        }
        if let Some((target, question)) = target(DNS.id).zip(Question::of(facts))
            && let Some(&server) = question.servers.first()
        {
            dns = question.service_of(&mut cache(), &target, server).await?.map(|service| (service, question));
        }
        Ok(Targets {
            api: api.filter(|(it, _)| it.has_endpoints()),
            dns: dns.filter(|(it, _)| it.has_endpoints()),
            host,
        })
    }

    async fn until_reached(&self) -> PodTraffic {
        let start = Instant::now();
        loop {
            let api = async {
                let (service, trust) = self.api.as_ref()?;
                let error = api::connect(&self.host, trust, service, Effort::FULL).await.err();
                // Our own error says nothing about the pod's network.
                (!error.as_ref().is_some_and(|error| error.kind.is_ours())).then(|| (service.clone(), error))
            };
            // Any answer shows that the way is open.
            let dns = async {
                let (service, question) = self.dns.as_ref()?;
                let server = question.ask(service.address, Effort::FULL).await;
                Some((service.clone(), server.udp.and(server.tcp).err()))
            };
            let traffic = PodTraffic { tried: <[_; 2]>::from(tokio::join!(api, dns)).into_iter().flatten().collect() };
            if traffic.failures().next().is_none() || start.elapsed() >= PATIENCE {
                return traffic;
            }
            sleep(SPACING).await;
        }
    }
}
