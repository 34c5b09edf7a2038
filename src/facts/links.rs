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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub to: IpNet,
    pub link: u32,
}

/// What the CNI plugin made for a pod, while the host's end of it exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodLink {
    /// As `namespace/name`.
    pub pod: String,
    pub link: u32,
    pub addresses: Vec<IpAddr>,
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

    pub fn has_default_route(&self, link: &Link) -> bool {
        self.routes.iter().any(|route| route.link == link.index && route.to.prefix_len() == 0)
    }
}

pub fn overlap(one: &IpNet, other: &IpNet) -> bool {
    one.contains(other) || other.contains(one)
}
