//! What the pod network needs of the host.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProbeError;
use super::host::User;
use super::runtime::Program;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub cni: Cni,
    pub sysctls: Vec<Sysctl>,
    /// IPv4 forwarding is off for the host, and on for some of its links.
    pub forwards_on_some_links: bool,
    /// Entries in use and the most allowed, where connections are tracked.
    pub conntrack: Option<(u64, u64)>,
    /// The name servers in the kubelet's `resolvConf`, unless it has none.
    pub resolver: Option<(String, Result<Vec<String>, ProbeError>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cni {
    #[serde(rename = "folder")]
    pub directory: String,
    /// The runtime uses the first, and the other fields describe it.
    pub files: Vec<String>,
    /// How many of the next files it uses as well.
    pub further_configs: usize,
    pub problem: Option<ProbeError>,
    pub plugins: Vec<Program>,
    pub pools: Vec<Pool>,
    /// The version of the specification that the config asks for.
    pub version: Option<String>,
    pub bridge: Option<Bridge>,
    /// A kubeconfig that a plugin signs in with, and when its token expires.
    pub token_expiry: Option<(String, Timestamp)>,
    /// Each kernel module that a plugin needs and that cannot be loaded, with why.
    pub unloadable_modules: Option<Vec<(String, String)>>,
    /// The bridge to which the plugin attaches pods.
    pub bridge_name: Option<String>,
    /// The MTU that the config gives to pods.
    pub mtu: Option<u32>,
    /// The ranges of all nodes' pods, where the plugin has written them down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cluster_ranges: Vec<ipnet::IpNet>,
    /// The plugin's agent is set to masquerade what pods send out of the cluster.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub agent_masquerades: bool,
}

/// They give each pod a route of its own on the host.
const ROUTED_PLUGINS: &[&str] = &["ptp", "calico", "aws-cni"];

impl Cni {
    /// The config was read, and all its plugins were found.
    pub fn is_complete(&self) -> bool {
        self.problem.is_none() && self.missing_plugins().next().is_none()
    }

    pub fn missing_plugins(&self) -> impl Iterator<Item = &Program> {
        self.plugins.iter().filter(|plugin| plugin.found.is_none())
    }

    pub fn uses(&self, names: &[&str]) -> bool {
        self.plugins.iter().any(|plugin| names.contains(&plugin.name.as_str()))
    }

    pub fn is_routed(&self) -> bool {
        self.bridge_name.is_none() && self.uses(ROUTED_PLUGINS)
    }

    /// Cilium's programs may take a chained plugin's packets around it.
    pub fn passes_forward_hook(&self) -> bool {
        (self.bridge_name.is_some() || self.is_routed()) && !self.uses(&["cilium-cni"])
    }

    pub fn subnets(&self) -> Vec<ipnet::IpNet> {
        self.pools.iter().flat_map(|pool| &pool.subnets).filter_map(|subnet| subnet.parse().ok()).collect()
    }
}

/// One that the bridge plugin gives the gateway's address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bridge {
    pub name: String,
    pub gateway: String,
    /// Its IPv4 addresses, in the kernel's order.
    pub addresses: Vec<String>,
    /// The plugin replaces an address of another range.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_forced: bool,
}

/// The addresses from which host-local gives each pod one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub subnets: Vec<String>,
    #[serde(rename = "folder")]
    pub directory: String,
    pub size: u64,
    pub reserved: u64,
    /// With its prefix length, where there is only one.
    pub gateway: Option<String>,
    /// An old process that holds host-local's lock. Its amount is its age in seconds.
    pub lock_holder: Option<User>,
    /// The addresses of pods that have no reservation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unrecorded: Vec<std::net::IpAddr>,
    /// The one of those that the next pod would be given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_in_use: Option<std::net::IpAddr>,
    /// Why the reservations could not be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ProbeError>,
}

pub const FORWARD_V4: &str = "net.ipv4.ip_forward";
pub const FORWARD_V6: &str = "net.ipv6.conf.all.forwarding";
pub const BRIDGE_FILTER: &str = "net.bridge.bridge-nf-call-iptables";
pub const BRIDGE_FILTER_V6: &str = "net.bridge.bridge-nf-call-ip6tables";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sysctl {
    pub key: String,
    /// `None` where the kernel lacks it, as when its module is not loaded.
    pub value: Option<String>,
    /// The file that has the last word at boot, and its value.
    pub at_boot: Option<(String, String)>,
}
