use serde_json::json;

use super::*;
use crate::facts::services::{ApiService, DnsAnswer, DnsServer, PodTraffic, Proxy, Service};
use crate::facts::{ErrorKind, ProbeError, Reply};

fn silence<T>() -> Result<T, ProbeError> {
    Err(ProbeError::new(ErrorKind::Timeout, "no answer"))
}

fn service(address: [u8; 4], pods: u8) -> Service {
    let endpoints = Some(Ok((0..pods).map(|pod| [10, 1, 0, pod].into()).collect()));
    Service { name: "kube-system/kube-dns".into(), address: address.into(), port: 53, endpoints }
}

fn api(world: &mut World, endpoints: u8) -> &mut ApiService {
    let api = value(&mut world.facts.services);
    (api.handshake, api.service) = (silence(), service([10, 96, 0, 1], endpoints));
    api
}

fn dns(world: &mut World, service: Option<Service>) -> &mut DnsServer {
    let server = &mut value(&mut world.facts.dns)[0];
    (server.udp, server.tcp, server.service) = (silence(), silence(), service);
    server
}

pub fn canary(world: &mut World, error: Option<ProbeError>) {
    stuck::start_canary(world).traffic = Some(PodTraffic { tried: vec![(service([10, 96, 0, 10], 1), error)] });
}

pub fn lose_traffic(world: &mut World) {
    canary(world, silence::<()>().err());
}

#[test]
#[rustfmt::skip]
fn services() {
    expect(&[
        (|w| _ = api(w, 1), "network.services warn ServiceUnreachable", "answers directly, but not at its Service's address 10.96.0.1"),
        (|w| _ = api(w, 0), "network.services warn ServiceUnreachable", r#""scope":"cluster","remedy":"restart","summary":"the kubernetes Service does not answer, and it has no endpoints"#),
        (|w| api(w, 1).has_worked = false, "", "no proxy is known"),
        (|w| value(&mut w.facts.services).proxy = Some(Proxy { health: Ok(Reply { code: 503, ..Reply::default() }), mode: Some("nftables".into()), last_sync: w.ago(60) }),
            "network.services warn ProxyUnhealthy", "last wrote its rules at 2026-01-01 09:59:00"),
    ]);
}

#[test]
#[rustfmt::skip]
fn cluster_dns() {
    const USUAL: [u8; 4] = [10, 96, 0, 10];
    expect(&[
        (|w| w.configure_kubelet("clusterDNS", json!([])), "network.dns warn ClusterDnsUnset", "has no clusterDNS"),
        (|w| _ = dns(w, Some(service(USUAL, 0))), "network.dns warn DnsDown", r#""scope":"cluster","remedy":"manual","summary":"the cluster's DNS is down"#),
        (|w| dns(w, Some(service(USUAL, 2))).pod_answers = Some(true), "network.dns warn DnsUnreachable", r#""scope":"host","remedy":"restart","summary":"this node reaches the DNS's pods"#),
        (|w| dns(w, Some(service(USUAL, 2))).tcp = Ok(DnsAnswer::Found), "network.dns warn DnsUnreachable", "10.96.0.10 over UDP"),
        (|w| dns(w, Some(service(USUAL, 2))).udp = Ok(DnsAnswer::Error("ServerFailure".into())), "network.dns warn DnsDown", "answers with ServerFailure"),
        (|w| dns(w, None).udp = Ok(DnsAnswer::NoSuchName), "network.dns warn ClusterDnsUnset", "Set clusterDomain"),
        (|w| _ = dns(w, Some(service([10, 43, 0, 10], 2))), "network.dns warn ClusterDnsUnset", "to 10.43.0.10"),
        (|w| dns(w, None).address = [169, 254, 20, 10].into(), "network.dns warn DnsUnreachable", "own DNS cache"),
        (|w| dns(w, None).has_worked = false, "", "no DNS yet"),
        (|w| { api(w, 1).has_worked = false; dns(w, Some(service(USUAL, 2))).has_worked = false }, "", "no proxy is known"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_canarys_own_connections() {
    expect(&[
        (|w| canary(w, None), "", "a canary reached kube-system/kube-dns"),
        (lose_traffic, "network.pod-traffic warn PodCannotConnect", "perhaps only canaries cannot"),
        (|w| { canary(w, None); lose_traffic(w) }, "network.pod-traffic fail PodCannotConnect", "a new pod cannot reach"),
        (|w| { canary(w, None); lose_traffic(w); canary(w, None) }, "", "a canary reached"),
        (|w| { dns(w, Some(service([10, 96, 0, 10], 2))).pod_answers = Some(true); lose_traffic(w) },
         "network.dns warn DnsUnreachable, network.pod-traffic fail PodCannotConnect", "the host itself does not reach it either"),
        (|w| { canary(w, None); lose_traffic(w); value(&mut w.facts.links).links[2].is_up = false }, "network.links fail LinkDown, network.pod-traffic < network.links", "cni0"),
        (|w| { lose_traffic(w); w.pass(600) }, "", "no canary has tried"),
    ]);
}
