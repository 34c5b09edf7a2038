//! What the controller has to change next. All that it needs is on the Nodes, so a restart changes nothing.

mod member;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use self::member::Health;
pub use self::member::{Cause, Change, Member};

/// After an outage of the API server, the daemons need this long to be heard again.
const TIME_TO_RETURN: SignedDuration = SignedDuration::from_mins(3);

/// By name.
pub type Members = BTreeMap<String, Member>;

#[derive(Clone, Copy)]
pub struct Policy {
    pub after: Duration,
    pub max_nodes: usize,
    pub max_percent: usize,
}

#[derive(Default)]
pub struct Plan {
    pub next: Option<(String, Change)>,
    /// When time alone brings another plan.
    pub due: Option<Timestamp>,
    pub brake: Brake,
}

#[derive(Clone, Default, PartialEq)]
pub struct Brake {
    pub limit: usize,
    pub tainted: usize,
    /// The nodes that would have the taint but for the brake.
    pub held: usize,
    /// While there is any, no taint is added.
    pub fleet_causes: Vec<FleetCause>,
}

/// One that more nodes have than may be tainted. It has lasted on one of them, since nodes that join together have one too.
#[derive(Clone, PartialEq)]
pub struct FleetCause {
    pub cause: Cause,
    pub nodes: usize,
    /// The node that has had it for longest, and since when.
    pub first: (Timestamp, String),
}

impl Policy {
    /// The share rounds down, but not to none, or a small cluster would have no controller.
    fn limit(&self, nodes: usize) -> usize {
        self.max_nodes.min((nodes * self.max_percent / 100).max(1))
    }

    fn due_from(&self, since: Timestamp) -> Timestamp {
        since.checked_add(self.after).unwrap_or(Timestamp::MAX)
    }

    /// `contact` is since when the Nodes have been followed with no break.
    pub fn plan(&self, members: &Members, contact: Timestamp, now: Timestamp) -> Plan {
        let mut due: Option<Timestamp> = None;
        let mut has_come = |at: Timestamp| {
            due = due.into_iter().chain((at > now).then_some(at)).min();
            at <= now
        };
        let (mut lift, mut mark, mut overdue) = (None, None, Vec::new());
        let mut causes: BTreeMap<&Cause, (usize, (Timestamp, &String))> = BTreeMap::new();
        for (name, member) in members {
            let is_quiet = member.quiet_at.is_some_and(&mut has_come);
            let is_open = member.retry_at.is_none_or(&mut has_come);
            if is_quiet && is_open && has_come(later(contact, TIME_TO_RETURN)) {
                mark.get_or_insert((name, Change::MarkQuiet));
            }
            match &member.health {
                Health::Broken(all) if !is_quiet => {
                    for (since, cause) in all {
                        let (count, first) = causes.entry(cause).or_insert((0, (*since, name)));
                        (*count, *first) = (*count + 1, (*first).min((*since, name)));
                    }
                    let oldest = all.iter().min().filter(|_| !member.is_tainted());
                    let lasted = oldest.filter(|(since, _)| has_come(self.due_from(*since)));
                    overdue.extend(lasted.map(|(since, cause)| (!is_open, *since, name, cause)));
                }
                Health::Well | Health::NoDaemon if member.has_mark() && is_open => lift = Some((name, Change::Lift)),
                Health::Well if member.may_open && !is_quiet && is_open => {
                    lift.get_or_insert((name, Change::LiftStartup));
                }
                _ => {}
            }
        }
        let limit = self.limit(members.values().filter(|it| it.health != Health::NoDaemon).count());
        let tainted = members.values().filter(|it| it.is_tainted()).count();
        let fleet_causes: Vec<FleetCause> = (causes.into_iter())
            .filter(|(_, (nodes, (since, _)))| *nodes > limit.max(1) && has_come(self.due_from(*since)))
            .map(|(cause, (nodes, (since, name)))| FleetCause {
                cause: cause.clone(),
                nodes,
                first: (since, name.clone()),
            })
            .collect();
        let room = if fleet_causes.is_empty() { limit.saturating_sub(tainted) } else { 0 };
        let taint = overdue.iter().min().filter(|(is_refused, ..)| room > 0 && !is_refused);
        let taint = taint.map(|(.., name, cause)| (*name, Change::Taint((*cause).clone())));
        Plan {
            next: taint.or(lift).or(mark).map(|(name, change)| (name.clone(), change)),
            due,
            brake: Brake { limit, tainted, held: overdue.len().saturating_sub(room), fleet_causes },
        }
    }
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
