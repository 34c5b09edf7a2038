//! The same two connections from inside a canary's network namespace, and those that decide a symptom.

use std::fs::File;
use std::time::Duration;

use futures_util::future::join_all;
use nix::sched::{CloneFlags, setns};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::dns::Question;
use super::further::Further;
use super::{Effort, api};
use crate::check::{DNS, SERVICES};
use crate::facts::layout::Trust;
use crate::facts::services::{PodTraffic, Service};
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::host::{Host, HostFs, Job, JobKind, Trusted, program, sandbox};
use crate::net::http::Client;
use crate::probe::api::services::ServiceCache;

/// A network policy's agent may take some seconds to let a new pod through.
const PATIENCE: Duration = Duration::from_secs(12);
const SPACING: Duration = Duration::from_secs(1);

pub const ACCOUNT_DIRECTORY: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
pub const RUN_LIMIT: Duration = Duration::from_secs(25);
const OUTPUT_LIMIT: usize = 1 << 20;
pub const JOBS: &[JobKind] = &[JobKind::of::<Targets>()];

/// What is meant to answer a pod: a Service with endpoints, where there is a proxy.
///
/// The chart's canary reads it as JSON, and may be of another release than the daemon.
#[derive(Serialize, Deserialize)]
struct Targets {
    /// A process of the pod, unless they are tried in its own container.
    pid: Option<u32>,
    api: Option<(Service, Trust)>,
    dns: Option<(Service, Question)>,
    further: Vec<Further>,
}

pub async fn try_services(host: &Host, facts: &Facts, pid: u32) -> Result<PodTraffic, ProbeError> {
    let Some(targets) = Targets::find(host, facts, Some(pid)).await? else { return Ok(PodTraffic::default()) };
    Ok(host.for_caller("canary-traffic", JOBS).run(targets).await?)
}

/// The argument for `pod-traffic` in a pod that has a service account. `None` if there is nothing to try.
pub async fn targets_for_exec(host: &Host, facts: &Facts) -> Result<Option<String>, ProbeError> {
    let Some(mut targets) = Targets::find(host, facts, None).await? else { return Ok(None) };
    targets.api.iter_mut().for_each(|(_, trust)| *trust = Trust::Files(vec![format!("{ACCOUNT_DIRECTORY}/ca.crt")]));
    Ok(Some(serde_json::json!(targets).to_string()))
}

/// Entering a namespace takes a right that the service's sandbox lacks, so another process of ours does it.
impl Job for Targets {
    const NAME: &'static str = "pod-traffic";
    const DEADLINE: Duration = Duration::from_secs(35);
    type Output = PodTraffic;

    fn run(self, fs: &HostFs) -> Result<PodTraffic, ProbeError> {
        let failed = |why: &dyn std::fmt::Display| {
            ProbeError::internal(format!("nodeready cannot enter the canary's network: {why}"))
        };
        let own = std::env::current_exe().map_err(|error| failed(&error))?.display().to_string();
        let argv = [own, "pod-traffic".to_owned(), serde_json::to_string(&self).map_err(|error| failed(&error))?];
        if sandbox::is_sandboxed() {
            // systemd will run it by that path.
            Trusted::command(&fs.own(), &argv[0], &[]).map_err(|why| failed(&why))?;
        }
        let mut command = Trusted::own_program();
        command.args(&argv[1..]);
        let output = match sandbox::run_outside(fs, &command, &argv, &[], RUN_LIMIT, OUTPUT_LIMIT) {
            Some(output) => output,
            None => program::run(&mut command, RUN_LIMIT, OUTPUT_LIMIT).map_err(|error| failed(&error))?,
        };
        serde_json::from_str(&output.text).map_err(|_| failed(&output.errors))
    }
}

/// What that process does. It has only one thread, and `targets` is the job's JSON.
pub async fn from_inside(targets: &str) -> Result<PodTraffic, String> {
    let targets: Targets = serde_json::from_str(targets).map_err(|error| error.to_string())?;
    if let Some(path) = targets.pid.map(|pid| format!("/proc/{pid}/ns/net")) {
        File::open(&path)
            .and_then(|it| Ok(setns(it, CloneFlags::CLONE_NEWNET)?))
            .map_err(|error| format!("{path}: {error}"))?;
    }
    let host = Host::start(None).map_err(|error| error.to_string())?;
    Ok(targets.until_reached(&host.for_caller("canary-traffic", Client::JOBS)).await)
}

impl Targets {
    async fn find(host: &Host, facts: &Facts, pid: Option<u32>) -> Result<Option<Targets>, ProbeError> {
        if !facts.pods_have_proxy() {
            return Ok(None);
        }
        let (target, host) = (|check| super::target(facts, check), host.for_caller("canary-services", Client::JOBS));
        let cache = || ServiceCache::new(Client::new(&host));
        let (mut api, mut dns) = (None, None);
        if let Some(target) = target(SERVICES.id) {
            let service = api::find(&mut cache(), &target, false).await?;
            api = Some((cache().with_endpoints(&target, service).await, target.trust().clone()));
        }
        if let Some((target, question)) = target(DNS.id).zip(Question::of(facts))
            && let Some(&server) = question.servers.first()
        {
            let service = question.service_of(&mut cache(), &target, server).await?;
            let service = service.filter(|it| it.address == server && it.has_endpoints());
            // A DNS cache on the node is no Service, and is meant to answer pods if it answers the host.
            let answers_host = facts.dns.known().into_iter().flatten().any(|it| it.address == server && it.works());
            let cache = || Service { name: "clusterDNS".to_owned(), address: server, port: 53, endpoints: None };
            dns = service.or(answers_host.then(cache)).map(|service| (service, question));
        }
        let further = Further::find(facts, api.as_ref().map(|(service, _)| service)).await;
        let api = api.filter(|(it, _)| it.has_endpoints());
        Ok((api.is_some() || dns.is_some() || !further.is_empty()).then_some(Targets { pid, api, dns, further }))
    }

    async fn until_reached(&self, host: &Host) -> PodTraffic {
        let start = Instant::now();
        loop {
            let api = async {
                let (service, trust) = self.api.as_ref()?;
                let error = api::connect(host, trust, service, Effort::FULL).await.err();
                // Our own error says nothing about the pod's network.
                (!error.as_ref().is_some_and(|error| error.kind.is_ours() || error.kind == ErrorKind::Credentials))
                    .then(|| (service.clone(), error))
            };
            // Any answer shows that the way is open.
            let dns = async {
                let (service, question) = self.dns.as_ref()?;
                let server = question.ask(service.address, Effort::FULL).await;
                Some((service.clone(), server.udp.and(server.tcp).err()))
            };
            let (api, dns, further) = tokio::join!(api, dns, join_all(self.further.iter().map(Further::attempt)));
            let traffic =
                PodTraffic { tried: api.into_iter().chain(dns).chain(further.into_iter().flatten()).collect() };
            if traffic.failures().next().is_none() || start.elapsed() >= PATIENCE {
                return traffic;
            }
            sleep(SPACING).await;
        }
    }
}
