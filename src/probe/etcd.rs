//! etcd's health endpoints.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;

use super::{Context, Depth, Probe, SWEEP, Schedule, Strikes, UnitRun, unit_run};
use crate::base::text::bounded;
use crate::facts::cluster::EtcdMember;
use crate::facts::layout::Endpoint;
use crate::facts::{Facts, ProbeError, Reply, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::net::http::Client;

const DEADLINE: Duration = Duration::from_secs(5);
const LOCAL_READ_DEADLINE: Duration = Duration::from_secs(2);

pub struct EtcdProbe {
    host: Host,
    clients: Vec<Client>,
    strikes: Strikes<String>,
}

impl Probe for EtcdProbe {
    type Input = (Vec<Endpoint>, Option<UnitRun>);
    type Output = Vec<EtcdMember>;
    const SLOT: Slot<Self::Output> = slots::ETCD;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD);
    const SCHEDULE: Schedule = Schedule::every(SWEEP / 2).when_failing(5);
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        EtcdProbe { host: context.host.clone(), clients: Vec::new(), strikes: Strikes::default() }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let etcd = &facts.layout.known()?.etcd;
        (!etcd.endpoints.is_empty()).then(|| (etcd.endpoints.clone(), unit_run(facts, &etcd.unit)))
    }

    async fn run(&mut self, (endpoints, _): &Self::Input, _: Depth) -> Result<Vec<EtcdMember>, ProbeError> {
        self.clients.resize_with(endpoints.len(), || Client::new(&self.host));
        let members =
            join_all(self.clients.iter_mut().zip(endpoints).map(|(client, endpoint)| ask(client, endpoint))).await;
        let errors = members.iter().filter_map(|member| Some((member.url.clone(), member.health.as_ref().err()?)));
        self.strikes.confirm(errors)?;
        Ok(members)
    }

    fn changed(&self) -> impl Future<Output = ()> + Send {
        let mut hang_ups: FuturesUnordered<_> = self.clients.iter().map(Client::hung_up).collect();
        async move {
            if hang_ups.next().await.is_none() {
                std::future::pending().await
            }
        }
    }
}

async fn ask(client: &mut Client, endpoint: &Endpoint) -> EtcdMember {
    let mut member = EtcdMember {
        url: endpoint.url.clone(),
        health: health(client, endpoint).await,
        answers_alone: false,
        readyz: None,
    };
    match &member.health {
        Ok(reply) if reply.code == 200 => member.readyz = client.health(endpoint, "/readyz", DEADLINE).await.ok(),
        Err(error) if error.needs_repeating() && !error.kind.is_ours() => {
            let alone = client.health(endpoint, "/health?serializable=true", LOCAL_READ_DEADLINE).await;
            member.answers_alone = alone.is_ok_and(|reply| reply.code == 200);
        }
        _ => {}
    }
    member
}

async fn health(client: &mut Client, endpoint: &Endpoint) -> Result<Reply, ProbeError> {
    let (code, body) = client.get(endpoint, "/health", DEADLINE).await?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    // etcd writes this boolean as a string.
    let complaint = match (&body["health"], body["reason"].as_str()) {
        (healthy, _) if healthy == "true" || healthy == true => None,
        (Value::Null, _) => Some("the reply is not etcd's".to_owned()),
        (_, reason) => Some(bounded(reason.filter(|reason| !reason.is_empty()).unwrap_or("no reason given"))),
    };
    Ok(Reply { url: format!("{}/health", endpoint.url), code, complaints: complaint.into_iter().collect() })
}
