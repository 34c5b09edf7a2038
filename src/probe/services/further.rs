//! The places besides the Services that a canary tries, where a route or a NAT rule is in doubt. It sends them no data.

use std::net::{IpAddr, SocketAddr};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

use super::Effort;
use crate::base::Url;
use crate::check::Doubts;
use crate::facts::kubelet::PORT;
use crate::facts::services::{DNS_PORT, Service};
use crate::facts::{ErrorKind, Facts, ProbeError};
use crate::net::within;

const ADDRESS_LIMIT: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Further {
    name: String,
    /// It is enough that one answers.
    addresses: Vec<SocketAddr>,
}

impl Further {
    pub async fn find(facts: &Facts, api: Option<&Service>) -> Vec<Further> {
        let (doubts, mut found) = (Doubts::of(facts), Vec::new());
        if doubts.masquerading {
            let outside = outside(facts, api);
            let answers = join_all(outside.iter().map(|address| knock(*address))).await;
            let addresses = outside.into_iter().zip(answers).filter(|(_, it)| it.is_ok()).map(|(it, _)| it).collect();
            found.push(Further { name: "the network outside the cluster".to_owned(), addresses });
        }
        // A firewall between nodes leaves the kubelet's port open.
        let port = facts.layout.known().and_then(|it| u16::try_from(it.kubelet.settings().number(&PORT)).ok());
        let addresses = doubts.other_node.into_iter().filter_map(|it| Some(SocketAddr::new(it, port?))).collect();
        found.push(Further { name: "another node's pods".to_owned(), addresses });
        found.retain(|it| !it.addresses.is_empty());
        found
    }

    /// `None` after an error of our own.
    pub async fn attempt(&self) -> Option<(Service, Option<ProbeError>)> {
        let answers = self.addresses.iter().zip(join_all(self.addresses.iter().map(|address| knock(*address))).await);
        let (address, answer) = answers.min_by_key(|(_, answer)| answer.is_err())?;
        let place = Service { name: self.name.clone(), address: address.ip(), port: address.port(), endpoints: None };
        (!answer.as_ref().is_err_and(|error| error.kind.is_ours())).then(|| (place, answer.err()))
    }
}

/// The name servers that the kubelet gives to pods, and the API server at its own addresses.
fn outside(facts: &Facts, api: Option<&Service>) -> Vec<SocketAddr> {
    let url = facts.layout.known().and_then(|it| Url::parse(&it.api.as_ref()?.as_ref().ok()?.url));
    let endpoints = api.and_then(|it| it.endpoints.as_ref()?.as_ref().ok()).into_iter().flatten().copied();
    let of_api =
        url.iter().flat_map(|url| url.host.parse().ok().into_iter().chain(endpoints.clone()).map(|it| (it, url.port)));
    let servers = facts.network.known().and_then(|it| it.resolver.as_ref()?.1.as_ref().ok()).into_iter().flatten();
    let is_elsewhere = |address: &IpAddr| {
        !address.is_loopback() && facts.links.known().is_some_and(|it| it.holding(*address).is_none())
    };
    let all = servers.filter_map(|it| Some((it.parse().ok()?, DNS_PORT))).chain(of_api);
    all.filter(|(address, _)| is_elsewhere(address) && address.is_ipv4())
        .map(SocketAddr::from)
        .take(ADDRESS_LIMIT)
        .collect()
}

/// A refusal, too, shows that the way there and back is open.
async fn knock(address: SocketAddr) -> Result<(), ProbeError> {
    let subject = address.to_string();
    let connect =
        async || TcpStream::connect(address).await.map(drop).map_err(|error| ProbeError::io(&subject, &error));
    let once = async |limit| match within(limit, &subject, connect()).await {
        Err(error) if error.kind == ErrorKind::Refused => Ok(()),
        outcome => outcome,
    };
    Effort::FULL.attempt(&once).await
}
