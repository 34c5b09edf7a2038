//! The host's links, addresses and routes, and which links lead to pods.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    pub links: Vec<Link>,
    /// All that could lead to a pod of this node, and a few others of each link.
    pub routes: Vec<Route>,
    /// The table is too large to read whole, so a route that is not listed may exist.
    pub has_more_routes: bool,
    pub pods: Vec<PodLink>,
    /// The policy rules that a packet with no mark can meet. `None` where there are too many to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<Rule>>,
    /// For the addresses of this node's pods, and for some of other nodes'.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Lookup>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// Such as `bridge` or `vxlan`. It is empty for a network card.
    pub kind: String,
    pub is_up: bool,
    pub has_carrier: bool,
    pub mtu: u32,
    pub master: Option<u32>,
    /// The link through which a VXLAN sends.
    pub underlay: Option<u32>,
    pub addresses: Vec<IpNet>,
    /// The UDP port of a VXLAN or Geneve tunnel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// Some of the hosts to which a VXLAN has been told to send.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub to: IpNet,
    pub link: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<IpAddr>,
    /// `None` for the main one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<u32>,
}

/// One that leads to another table than the host's own addresses, or to none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub priority: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_link: Option<String>,
    /// `None` for one that refuses the packet.
    pub table: Option<u32>,
}

pub const MAIN_TABLE: u32 = 254;

/// What `ip route get` would answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub to: IpAddr,
    /// A pod's address, or `None` for the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<IpAddr>,
    /// `None` where the kernel refuses the packet.
    pub route: Option<Route>,
}

/// What the CNI plugin made for a pod, while the host's end of it exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodLink {
    /// As `namespace/name`.
    pub pod: String,
    pub link: u32,
    pub addresses: Vec<IpAddr>,
    /// A pod with several cards has a link for each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub further_links: Vec<u32>,
    /// The id under which host-local reserves its addresses.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sandbox: String,
    /// The routing table of each address that the AWS VPC CNI has put on a secondary card.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<(IpAddr, u32)>,
    /// The config that it was made with had the plugin add a rule to masquerade it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_masqueraded: bool,
}

impl PodLink {
    pub fn links(&self) -> impl Iterator<Item = u32> + Clone {
        [self.link].into_iter().chain(self.further_links.iter().copied())
    }
}

impl Link {
    pub fn is_tunnel(&self) -> bool {
        ["vxlan", "geneve", "ipip", "gre", "wireguard"].contains(&self.kind.as_str())
    }
}

impl Links {
    pub fn at(&self, index: u32) -> Option<&Link> {
        self.links.iter().find(|link| link.index == index)
    }

    pub fn named(&self, name: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.name == name)
    }

    pub fn holding(&self, address: IpAddr) -> Option<&Link> {
        let holders = self.links.iter().filter(|link| link.addresses.iter().any(|it| it.addr() == address));
        holders.max_by_key(|link| (link.is_up, link.has_carrier))
    }

    pub fn pod_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.pods.iter().flat_map(|pod| pod.addresses.iter().copied())
    }

    /// The pod's own links, and the bridges that they are on.
    pub fn leading_to(&self, pod: &PodLink) -> Vec<u32> {
        pod.links().chain(pod.links().filter_map(|index| self.at(index)?.master)).collect()
    }

    /// Other nodes' ranges lie beside this one's `subnets`, and have their size.
    pub fn routes_to_other_pods<'a>(&'a self, subnets: &[IpNet]) -> Vec<&'a Route> {
        let is_beside = |own: &IpNet, other: &IpNet| {
            let around = IpNet::new(own.addr(), own.prefix_len().saturating_sub(8));
            own.prefix_len() == other.prefix_len() && !overlap(own, other) && around.is_ok_and(|it| it.contains(other))
        };
        let leads_away = |route: &&Route| self.at(route.link).is_some_and(|link| link.kind != "bridge");
        self.routes
            .iter()
            .filter(|route| subnets.iter().any(|own| is_beside(own, &route.to)))
            .filter(leads_away)
            .collect()
    }

    /// Without the one to its own address, which IPv6 adds.
    pub fn routes_through<'a>(&'a self, link: &'a Link) -> impl Iterator<Item = &'a Route> {
        self.routes.iter().filter(|route| {
            route.link == link.index && !link.addresses.iter().any(|it| IpNet::from(it.addr()) == route.to)
        })
    }

    /// The main table's longest routes come first. Its default routes are left out.
    pub fn main_routes_to(&self, address: IpAddr) -> Vec<&Route> {
        let fits = |route: &&Route| route.table.is_none() && route.to.prefix_len() > 0 && route.to.contains(&address);
        let mut routes: Vec<&Route> = self.routes.iter().filter(fits).collect();
        routes.sort_by_key(|route| std::cmp::Reverse(route.to.prefix_len()));
        routes
    }

    pub fn has_default_route(&self, link: &Link) -> bool {
        self.routes.iter().any(|route| route.link == link.index && route.to.prefix_len() == 0)
    }
}

pub fn overlap(one: &IpNet, other: &IpNet) -> bool {
    one.contains(other) || other.contains(one)
}
