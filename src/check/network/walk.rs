//! Follows a packet through a table. A rule that is not understood may go either way.

use std::collections::HashMap;

use crate::facts::firewall::{Action, Chain, Match, Rule, Table, is_policy};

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

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Forwarded,
    FromPodToHost,
    /// No NetworkPolicy is about these, so what a policy's chain does not accept goes on.
    FromOtherHost,
}

fn base_chains(table: &Table, is_input: bool) -> impl Iterator<Item = (&String, &Chain)> {
    table.chains.iter().filter(move |(_, it)| it.policy.is_some() && it.is_input == is_input)
}

/// Whether the packet is certain to leave each postrouting chain of a NAT table as it came.
pub fn passes_unchanged(table: &Table, meets: Meets<'_>) -> bool {
    let mut walk = Walk { meets, table, way: Way::Forwarded, fates: HashMap::new() };
    base_chains(table, false).all(|(name, _)| matches!(walk.fate(name, 0), Fate::MayReturn))
}

/// `None` unless the drop is certain.
pub fn dropped_in<'t>(table: &'t Table, way: Way, meets: Meets<'_>) -> Option<Dropped<'t>> {
    let mut walk = Walk { meets, table, way, fates: HashMap::new() };
    base_chains(table, way != Way::Forwarded).filter(|_| !is_policy(&table.name)).find_map(|(name, chain)| {
        match walk.fate(name, 0) {
            Fate::Dropped(chain, rule) => Some(Dropped { base_chain: name, chain, rule: Some(rule) }),
            Fate::MayReturn if chain.policy == Some(Action::Drop) => {
                Some(Dropped { base_chain: name, chain: name, rule: None })
            }
            _ => None,
        }
    })
}

struct Walk<'p, 't> {
    meets: Meets<'p>,
    table: &'t Table,
    way: Way,
    /// By chain, so that the work grows only with the number of rules.
    fates: HashMap<&'t str, Fate<'t>>,
}

impl<'t> Walk<'_, 't> {
    fn fate(&mut self, name: &'t str, depth: usize) -> Fate<'t> {
        let is_followed = depth < DEPTH_LIMIT && (self.way == Way::FromOtherHost || !is_policy(name));
        let Some(chain) = self.table.chains.get(name).filter(|_| is_followed) else {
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
                Action::Drop if is_policy(chain) => continue,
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
