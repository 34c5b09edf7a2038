//! Follows a packet through a table. A rule that is not understood may go either way.

use std::collections::HashMap;

use crate::facts::firewall::{Action, Match, Rule, Table};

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
/// The kernel allows 16.
const DEPTH_LIMIT: usize = 32;

/// Whether the packet meets a test. `None` where that is not known.
pub type Meets<'p> = &'p dyn Fn(&Match) -> Option<bool>;

/// Where the packet is dropped at the latest.
#[derive(Clone, Copy)]
pub struct Dropped<'a> {
    /// The forward or input chain.
    pub base_chain: &'a str,
    pub chain: &'a str,
    /// `None` for the chain's policy.
    pub rule: Option<&'a Rule>,
}

/// The best that can happen to the packet in a chain.
#[derive(Clone, Copy)]
enum Fate<'a> {
    MayPass,
    MayReturn,
    Dropped(&'a str, &'a Rule),
}

fn is_policy(name: &str) -> bool {
    POLICY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// `None` unless the drop is certain.
pub fn dropped_in<'t>(table: &'t Table, is_input: bool, meets: Meets<'_>) -> Option<Dropped<'t>> {
    let mut walk = Walk { meets, table, fates: HashMap::new() };
    let mut base =
        table.chains.iter().filter(|(_, it)| it.policy.is_some() && it.is_input == is_input && !is_policy(&table.name));
    base.find_map(|(name, chain)| match walk.fate(name, 0) {
        Fate::Dropped(chain, rule) => Some(Dropped { base_chain: name, chain, rule: Some(rule) }),
        Fate::MayReturn if chain.policy == Some(Action::Drop) => {
            Some(Dropped { base_chain: name, chain: name, rule: None })
        }
        _ => None,
    })
}

struct Walk<'p, 't> {
    meets: Meets<'p>,
    table: &'t Table,
    /// By chain, so that the work grows only with the number of rules.
    fates: HashMap<&'t str, Fate<'t>>,
}

impl<'t> Walk<'_, 't> {
    fn fate(&mut self, name: &'t str, depth: usize) -> Fate<'t> {
        let Some(chain) = self.table.chains.get(name).filter(|_| depth < DEPTH_LIMIT && !is_policy(name)) else {
            return Fate::MayPass;
        };
        if let Some(known) = self.fates.get(name) {
            return *known;
        }
        let fate = self.through(name, &chain.rules, depth);
        self.fates.insert(name, fate);
        fate
    }

    fn through(&mut self, chain: &'t str, rules: &'t [Rule], depth: usize) -> Fate<'t> {
        let mut may_return = false;
        for rule in rules {
            let met = rule.matches.iter().map(|(test, is_negated)| (self.meets)(test).map(|it| it != *is_negated));
            let met: Vec<Option<bool>> = met.collect();
            if met.contains(&Some(false)) {
                continue;
            }
            let fate = match &rule.action {
                Action::Accept | Action::Unknown => Fate::MayPass,
                Action::Drop => Fate::Dropped(chain, rule),
                Action::Return => Fate::MayReturn,
                Action::Jump(target) | Action::Goto(target) => self.fate(target, depth + 1),
            };
            match fate {
                Fate::MayPass => return fate,
                Fate::MayReturn if matches!(rule.action, Action::Jump(_)) => continue,
                Fate::MayReturn => may_return = true,
                Fate::Dropped(..) => {}
            }
            if !met.contains(&None) {
                return if may_return { Fate::MayReturn } else { fate };
            }
        }
        Fate::MayReturn
    }
}
