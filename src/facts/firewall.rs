//! The firewall's rules that a forwarded or incoming packet can meet, in one form for iptables and nftables.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::ProbeError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Firewall {
    pub tables: Vec<Table>,
    /// Why a table with a forward or input chain is not among them.
    pub unread: Vec<String>,
    /// The same, where the host has no program that lists it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unlistable: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nat: Option<Result<Nat, ProbeError>>,
}

/// Of IPv4.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nat {
    /// The programs whose tables hold kube-proxy's rules, where that is more than one. The host's usual `iptables` has that name.
    pub with_service_rules: Vec<String>,
    /// With their postrouting chains. They are read only where pods should be masqueraded, or a canary has missed a Service.
    pub tables: Vec<Table>,
    /// The addresses of the pods that had started before those were read.
    pub pods: Vec<std::net::IpAddr>,
}

/// Their tables and chains carry out NetworkPolicies, which may rightly stop all of a node's pods.
const POLICY_PREFIXES: &[&str] = &[
    "cali-",
    "calico",
    "KUBE-ROUTER",
    "KUBE-NWPLCY",
    "KUBE-POD-FW",
    "kube-router",
    "WEAVE-NPC",
    "AZURE-NPM",
    "CILIUM",
    "ANTREA",
    "kube-network-policies",
    "kindnet",
];

pub fn is_policy(name: &str) -> bool {
    POLICY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    /// The program that changes it, such as `iptables-legacy` or `nft`.
    pub program: String,
    pub family: Family,
    pub name: String,
    /// The forward and input chains, and those that they lead to.
    pub chains: BTreeMap<String, Chain>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    #[default]
    Ip,
    Ip6,
    Inet,
    Bridge,
}

impl Family {
    pub fn name(self) -> &'static str {
        crate::base::name_of(self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chain {
    /// Only a forward or input chain has one, or in a table of `Nat` a postrouting chain.
    pub policy: Option<Action>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_input: bool,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// How the operator finds it.
    pub text: String,
    /// Each with whether it is negated.
    pub matches: Vec<(Match, bool)>,
    pub action: Action,
}

/// Each list matches if one of its items does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Match {
    Source(Vec<IpNet>),
    Destination(Vec<IpNet>),
    /// A name that ends in `*` is a prefix.
    InLink(Vec<String>),
    OutLink(Vec<String>),
    /// States and statuses of the connection, in small letters.
    State(Vec<String>),
    Protocol(Vec<String>),
    /// The first and the last of each range of destination ports.
    Ports(Vec<(u16, u16)>),
    IsIpv6(bool),
    /// The packet's mark has one of these bits.
    MarkBits(u32),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Accept,
    /// Or reject.
    Drop,
    Return,
    Jump(String),
    Goto(String),
    Unknown,
}
