//! etcd's health endpoints.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;

use super::{Probe, unit_run};
use crate::base::redact::redact;
use crate::facts::cluster::EtcdMember;
use crate::facts::layout::Endpoint;
use crate::facts::{Fact, Facts, ProbeError, Reply};
use crate::host::Host;
use crate::net::http::Client;

const DEADLINE: Duration = Duration::from_secs(5);
const LOCAL_READ_DEADLINE: Duration = Duration::from_secs(2);

pub struct EtcdProbe {
    host: Host,
    clients: Vec<Client>,
    /// The previous look found no member that answered.
    timed_out: bool,
}

impl EtcdProbe {
    pub fn new(host: &Host) -> EtcdProbe {
        EtcdProbe { host: host.clone(), clients: Vec::new(), timed_out: false }
    }
}

impl Probe for EtcdProbe {
    type Input = (Vec<Endpoint>, (String, String));
    type Output = Vec<EtcdMember>;
    const PERIOD: Duration = Duration::from_secs(5);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(12));

    fn input(facts: &Facts) -> Option<Self::Input> {
        let etcd = &facts.layout.known()?.etcd;
        (!etcd.endpoints.is_empty()).then(|| (etcd.endpoints.clone(), unit_run(facts, &etcd.unit)))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<Vec<EtcdMember>> {
        &mut facts.etcd
    }

    async fn look(&mut self, (endpoints, _): &Self::Input) -> Result<Vec<EtcdMember>, ProbeError> {
        self.clients.resize_with(endpoints.len(), || Client::new(self.host.clone()));
        let members =
            join_all(self.clients.iter_mut().zip(endpoints).map(|(client, endpoint)| ask(client, endpoint))).await;
        let silent = members.iter().all(|member| member.health.is_err());
        let awaits_retry = silent && !self.timed_out;
        self.timed_out = silent;
        // As a gap, the first timeout is tried again before it counts.
        match members.iter().filter_map(|member| member.health.as_ref().err()).find(|error| error.needs_repeating()) {
            Some(error) if awaits_retry => Err(error.clone()),
            _ => Ok(members),
        }
    }

    fn signalled(&self) -> impl Future<Output = ()> + Send {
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
        Err(error) if error.needs_repeating() => {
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
        (_, reason) => Some(redact(reason.filter(|reason| !reason.is_empty()).unwrap_or("no reason given"))),
    };
    Ok(Reply { url: format!("{}/health", endpoint.url), code, complaints: complaint.into_iter().collect() })
}
