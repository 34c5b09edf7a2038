//! etcd's voting members, and which of them one member is in touch with.

use std::time::Duration;

use serde_json::Value;

use super::{Context, Depth, Probe, SWEEP, Schedule};
use crate::base::text::bounded;
use crate::facts::cluster::Voter;
use crate::facts::layout::Endpoint;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::{Client, refusal};

const MEMBER_LIMIT: usize = 64;
const DEADLINE: Duration = Duration::from_secs(4);

pub struct PeersProbe(Client);

impl Probe for PeersProbe {
    /// A member that answers, if any does.
    type Input = Option<Endpoint>;
    type Output = Vec<Voter>;
    const SLOT: Slot<Self::Output> = slots::ETCD_VOTERS;
    const READS: SlotSet = slot_set!(LAYOUT, ETCD);
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(15);
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        PeersProbe(Client::new(&context.host))
    }

    fn input(facts: &Facts) -> Option<Option<Endpoint>> {
        let clients = &facts.layout.known()?.etcd.clients;
        let answering =
            facts.etcd.known()?.iter().zip(clients).find(|(member, _)| member.health.is_ok() || member.answers_alone);
        Some(answering.map(|(_, client)| client.clone()))
    }

    async fn run(&mut self, member: &Option<Endpoint>, _: Depth) -> Result<Vec<Voter>, ProbeError> {
        let member = member.as_ref().ok_or_else(|| ProbeError::new(ErrorKind::Refused, "no member answers"))?;
        let list = read_gateway(&mut self.0, member, "/v3/cluster/member/list").await?;
        let Some(members) = list["members"].as_array().filter(|members| members.len() <= MEMBER_LIMIT) else {
            return Err(ProbeError::new(
                ErrorKind::Invalid,
                format!("{}: the reply is no list of members", member.url),
            ));
        };
        let metrics = if members.len() > 1 {
            body(member, self.0.get(member, "/metrics", DEADLINE).await?)?
        } else {
            Default::default()
        };
        let metrics = String::from_utf8_lossy(&metrics);
        let links: Vec<&str> = metrics
            .lines()
            .filter(|line| line.starts_with("etcd_network_active_peers{") && line.ends_with(" 1"))
            .collect();
        let voter = |listed: &Value| {
            let id = format!("{:x}", listed["ID"].as_str().and_then(|id| id.parse::<u64>().ok()).unwrap_or_default());
            let is_linked = links.iter().any(|line| line.contains(&format!("Remote=\"{id}\"")));
            Voter {
                name: bounded(listed["name"].as_str().or(listed["peerURLs"][0].as_str()).unwrap_or(&id)),
                in_touch: is_linked || listed["ID"] == list["header"]["member_id"],
            }
        };
        Ok(members.iter().filter(|listed| listed["isLearner"] != true).map(voter).collect())
    }
}

/// It takes even a read only as a POST.
pub async fn read_gateway(client: &mut Client, member: &Endpoint, path: &str) -> Result<Value, ProbeError> {
    Ok(serde_json::from_slice(&body(member, client.post(member, path, DEADLINE).await?)?).unwrap_or_default())
}

fn body(member: &Endpoint, (code, body): (u16, hyper::body::Bytes)) -> Result<hyper::body::Bytes, ProbeError> {
    if code == 200 { Ok(body) } else { Err(refusal(&member.url, code, &body)) }
}
