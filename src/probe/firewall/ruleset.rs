//! Gathers a table's rules within a fixed size. What is left out can only make a drop less certain.

use std::collections::BTreeMap;

use crate::facts::firewall::{Action, Chain, Match, Rule};
use crate::facts::{ErrorKind, ProbeError};

const CHAIN_LIMIT: usize = 512;
const RULE_LIMIT: usize = 2048;
const RULES_OF_A_CHAIN: usize = 128;
/// kube-proxy adds one for each Service that has no endpoints.
const NARROW_DROPS_OF_A_CHAIN: usize = 16;

/// The hooks whose chains are wanted.
pub type Hooks = &'static [&'static str];
pub const FILTERING: Hooks = &["forward", "input"];
pub const POSTROUTING: Hooks = &["postrouting"];

pub struct Ruleset {
    hooks: Hooks,
    chains: BTreeMap<String, Chain>,
    rules: usize,
}

impl Ruleset {
    pub fn of(hooks: Hooks) -> Ruleset {
        Ruleset { hooks, chains: BTreeMap::new(), rules: 0 }
    }

    /// A jump to a chain that is not kept has an unknown outcome.
    pub fn add_chain(&mut self, name: &str, hook: &str, policy: Action) {
        let policy = self.hooks.contains(&hook).then_some(policy);
        if self.chains.len() < CHAIN_LIMIT || (policy.is_some() && self.chains.len() < 2 * CHAIN_LIMIT) {
            let chain = self.chains.entry(name.to_owned()).or_default();
            (chain.policy, chain.is_input) = (policy, hook == "input");
        }
    }

    pub fn add_rule(&mut self, chain: &str, rule: Rule) {
        let Some(Chain { rules, .. }) = self.chains.get_mut(chain) else { return };
        let is_narrow = |rule: &Rule| {
            rule.action == Action::Drop
                && rule.matches.iter().any(|(it, _)| matches!(it, Match::Unknown | Match::Ports(_)))
        };
        let is_closed = rules.last().is_some_and(|last| last.matches.is_empty() && last.action == Action::Unknown);
        if is_closed || (is_narrow(&rule) && rules.iter().filter(|it| is_narrow(it)).count() >= NARROW_DROPS_OF_A_CHAIN)
        {
            return;
        }
        self.rules += 1;
        let is_full = rules.len() >= RULES_OF_A_CHAIN || self.rules > RULE_LIMIT;
        let rest = || Rule {
            text: "more rules than nodeready reads".to_owned(),
            matches: Vec::new(),
            action: Action::Unknown,
        };
        rules.push(if is_full { rest() } else { rule });
    }

    /// The chains of its hooks, and those that they lead to.
    pub fn reachable(mut self) -> Result<BTreeMap<String, Chain>, ProbeError> {
        let mut ahead: Vec<String> =
            self.chains.iter().filter(|(_, it)| it.policy.is_some()).map(|(name, _)| name.clone()).collect();
        let mut kept = BTreeMap::new();
        while let Some(name) = ahead.pop() {
            let Some(chain) = self.chains.remove(&name) else { continue };
            ahead.extend(chain.rules.iter().filter_map(|rule| match &rule.action {
                Action::Jump(target) | Action::Goto(target) => Some(target.clone()),
                _ => None,
            }));
            kept.insert(name, chain);
        }
        Some(kept).filter(|kept| !kept.is_empty()).ok_or_else(|| {
            ProbeError::new(ErrorKind::Invalid, format!("no {} chain is listed", self.hooks.join(" or ")))
        })
    }
}

/// An address, or a range.
pub fn range(text: &str) -> Option<ipnet::IpNet> {
    text.parse().ok().or_else(|| text.parse::<std::net::IpAddr>().ok().map(Into::into))
}
