//! Reads what `nft --json` prints for one table.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::ruleset::{Hooks, Ruleset, range};
use crate::facts::firewall::{Action, Chain, Match, Rule};
use crate::facts::pod_spec::items;
use crate::facts::{ErrorKind, ProbeError};

/// A rule with a longer set is not understood.
const SET_LIMIT: usize = 32;
const ITEM_LIMIT: usize = 64 << 10;

/// Each item is parsed by itself, since the whole would take ten times its size.
#[derive(Deserialize)]
struct Listing<'a> {
    #[serde(borrow)]
    nftables: Vec<&'a RawValue>,
}

pub fn parse(text: &str, hooks: Hooks) -> Result<BTreeMap<String, Chain>, ProbeError> {
    let invalid = |why: &str| ProbeError::new(ErrorKind::Invalid, format!("nft prints {why}"));
    let listing: Listing<'_> = serde_json::from_str(text).map_err(|_| invalid("no valid JSON"))?;
    let mut ruleset = Ruleset::of(hooks);
    for raw in listing.nftables.iter().map(|raw| raw.get()) {
        let item =
            Some(raw).filter(|raw| raw.len() <= ITEM_LIMIT).and_then(|raw| serde_json::from_str::<Value>(raw).ok());
        let item = item.ok_or_else(|| invalid("a rule that is larger than nodeready reads"))?;
        let (chain, rule) = (&item["chain"], &item["rule"]);
        if let Some(name) = chain["name"].as_str() {
            let policy = if chain["policy"] == "drop" { Action::Drop } else { Action::Accept };
            let hook = chain["hook"].as_str().filter(|hook| *hook != "postrouting" || chain["type"] == "nat");
            ruleset.add_chain(name, hook.unwrap_or_default(), policy);
        } else if let Some(chain) = rule["chain"].as_str() {
            rules(rule).into_iter().for_each(|rule| ruleset.add_rule(chain, rule));
        }
    }
    ruleset.reachable()
}

/// A verdict map stands for one rule for each of its entries.
fn rules(rule: &Value) -> Vec<Rule> {
    let text = format!("the rule with handle {}", rule["handle"].as_u64().unwrap_or_default());
    let made = |matches: Vec<(Match, bool)>, action| Rule { text: text.clone(), matches, action };
    let mut matches = Vec::new();
    for statement in items(&rule["expr"]) {
        match statement.as_object().and_then(|it| it.iter().next()).map(|(kind, body)| (kind.as_str(), body)) {
            Some(("counter" | "log", _)) => {}
            Some(("match", body)) => matches.extend(comparison(&body["left"], body["op"].as_str(), &body["right"])),
            Some(("limit" | "quota", _)) => matches.push((Match::Unknown, false)),
            Some(("vmap", body)) if body["data"]["set"].as_array().is_some_and(|it| it.len() <= SET_LIMIT) => {
                let entry = |entry: &Value| {
                    made([&matches[..], &comparison(&body["key"], Some("=="), &entry[0])].concat(), verdict(&entry[1]))
                };
                return items(&body["data"]["set"]).iter().map(entry).collect();
            }
            _ => return vec![made(matches, verdict(statement))],
        }
    }
    Vec::new()
}

fn verdict(statement: &Value) -> Action {
    let target = |body: &Value| body["target"].as_str().unwrap_or_default().to_owned();
    match statement.as_object().and_then(|it| it.iter().next()).map(|(kind, body)| (kind.as_str(), body)) {
        Some(("accept", _)) => Action::Accept,
        Some(("drop" | "reject", _)) => Action::Drop,
        Some(("return", _)) => Action::Return,
        Some(("jump", body)) => Action::Jump(target(body)),
        Some(("goto", body)) => Action::Goto(target(body)),
        _ => Action::Unknown,
    }
}

fn comparison(left: &Value, operator: Option<&str>, right: &Value) -> Vec<(Match, bool)> {
    let values = right["set"].as_array().or(right.as_array()).map_or(std::slice::from_ref(right), Vec::as_slice);
    // `@NAME` is a set that was not listed.
    let word = |value: &Value| value.as_str().filter(|word| !word.starts_with('@')).map(String::from);
    let words = || values.iter().map(word).collect::<Option<Vec<String>>>();
    let ranges = || values.iter().map(prefix).collect::<Option<Vec<IpNet>>>();
    let (header, is_negated) = (left["payload"]["protocol"].as_str(), operator == Some("!="));
    let field = left["payload"]["field"].as_str().filter(|_| matches!(header, Some("ip" | "ip6")));
    let found = match (field, left["meta"]["key"].as_str(), left["ct"]["key"].as_str()) {
        _ if values.len() > SET_LIMIT || !matches!(operator, Some("==" | "!=" | "in")) => None,
        _ if left["payload"]["field"] == "dport" => {
            values.iter().map(port_range).collect::<Option<_>>().map(Match::Ports)
        }
        (Some("saddr"), ..) => ranges().map(Match::Source),
        (Some("daddr"), ..) => ranges().map(Match::Destination),
        (Some("protocol" | "nexthdr"), ..) | (_, Some("l4proto"), _) => words().map(Match::Protocol),
        (_, Some("iifname" | "iif"), _) => words().map(Match::InLink),
        (_, Some("oifname" | "oif"), _) => words().map(Match::OutLink),
        (_, Some("nfproto"), _) => right.as_str().map(|family| Match::IsIpv6(family == "ipv6")),
        (.., Some("state" | "status")) => words().map(Match::State),
        _ => None,
    };
    // A field of a header implies that header.
    let implied = match header {
        Some(family @ ("ip" | "ip6")) => Some(Match::IsIpv6(family == "ip6")),
        Some(protocol @ ("icmp" | "icmpv6" | "esp" | "ah" | "sctp" | "tcp" | "udp")) => {
            Some(Match::Protocol(vec![protocol.to_owned()]))
        }
        _ => None,
    };
    let found = found.map_or((Match::Unknown, false), |found| (found, is_negated));
    implied.map(|it| (it, false)).into_iter().chain([found]).collect()
}

fn port_range(value: &Value) -> Option<(u16, u16)> {
    let port = |value: &Value| u16::try_from(value.as_u64()?).ok();
    port(value).map(|it| (it, it)).or_else(|| port(&value["range"][0]).zip(port(&value["range"][1])))
}

fn prefix(value: &Value) -> Option<IpNet> {
    match value.as_str() {
        Some(address) => range(address),
        None => range(&format!("{}/{}", value["prefix"]["addr"].as_str()?, value["prefix"]["len"])),
    }
}
