//! What came of connecting to the `kubernetes` Service and of asking the cluster's DNS.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::{Pod, is_service_proxy};
use super::{Facts, ProbeError, Reply};

/// These network plugins can serve Services themselves.
pub const DNS_PORT: u16 = 53;
const PLUGINS_WITH_PROXY: &[&str] = &["cilium-cni", "ovn-k8s-cni-overlay", "antrea", "calico", "kube-ovn"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// As `namespace/name`.
    pub name: String,
    pub address: IpAddr,
    pub port: u16,
    /// Those that are ready. They are read only after a failure.
    pub endpoints: Option<Result<Vec<IpAddr>, ProbeError>>,
}

impl Service {
    pub fn has_endpoints(&self) -> bool {
        matches!(&self.endpoints, Some(Ok(ready)) if !ready.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiService {
    pub service: Service,
    pub handshake: Result<(), ProbeError>,
    /// It has succeeded since nodeready started.
    pub has_worked: bool,
    /// `None` where nothing listens on kube-proxy's health port.
    pub proxy: Option<Proxy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    pub health: Result<Reply, ProbeError>,
    /// These are read only after a failure.
    pub mode: Option<String>,
    pub last_sync: Option<Timestamp>,
}

/// One server of the kubelet's `clusterDNS`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DnsServer {
    pub address: IpAddr,
    pub question: String,
    pub udp: Result<DnsAnswer, ProbeError>,
    pub tcp: Result<DnsAnswer, ProbeError>,
    pub has_worked: bool,
    /// The Service that has this address, or else the one that is labelled as the cluster's DNS.
    pub service: Option<Service>,
    /// After a failure: whether one of the Service's pods answers at its own address.
    pub pod_answers: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DnsAnswer {
    Found,
    NoSuchName,
    /// With the server's code for it.
    Error(String),
}

impl DnsServer {
    pub fn works(&self) -> bool {
        [&self.udp, &self.tcp].iter().all(|answer| **answer == Ok(DnsAnswer::Found))
    }

    pub fn own_service(&self) -> Option<&Service> {
        self.service.as_ref().filter(|service| service.address == self.address)
    }
}

/// What a canary could not reach from its own network, though it should have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTraffic {
    /// Each Service that it tried, with the error if it failed.
    pub tried: Vec<(Service, Option<ProbeError>)>,
}

impl PodTraffic {
    pub fn failures(&self) -> impl Iterator<Item = (&Service, &ProbeError)> {
        self.tried.iter().filter_map(|(service, error)| Some((service, error.as_ref()?)))
    }
}

pub fn kube_proxy_among(pods: &[Pod]) -> Option<&Pod> {
    pods.iter().find(|pod| is_service_proxy(&pod.namespace, &pod.name) && !pod.is_over())
}

impl Facts {
    /// Whether Services are meant to answer the host itself.
    pub fn host_has_proxy(&self) -> bool {
        self.pods.known().is_some_and(|pods| kube_proxy_among(pods).is_some())
            || self.services.known().is_some_and(|it| it.has_worked || it.proxy.is_some())
    }

    /// The same for pods.
    pub fn pods_have_proxy(&self) -> bool {
        let mut plugins = self.network.known().into_iter().flat_map(|network| &network.cni.plugins);
        self.host_has_proxy() || plugins.any(|plugin| PLUGINS_WITH_PROXY.contains(&plugin.name.as_str()))
    }
}
