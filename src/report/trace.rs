//! A daemon's rounds over time. Each holds only what has changed in the facts, and what the daemon made of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Report, Round, State};
use crate::base::clock::Moment;
use crate::base::json_of;
use crate::check::{CHECKS, Status};
use crate::config::Config;

pub const FORMAT: u32 = 1;

/// A trace is one of these to a line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line {
    /// Begins a run of the daemon.
    Start { format: u32, checks: Vec<String>, state: Box<State> },
    /// `changes` are by JSON pointer into an object with `config` and `facts`.
    Round { now: Moment, changes: BTreeMap<String, Value>, outcome: Outcome },
    /// Added by whoever acts on the node.
    Mark(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ready: bool,
    pub causes: Vec<String>,
    /// The status and reason of each check that fails, warns or is unknown.
    pub troubles: BTreeMap<String, (Status, String)>,
}

impl Outcome {
    pub fn of(report: &Report) -> Outcome {
        let troubled = report.checks.iter().filter(|it| it.status > Status::Pass && it.status != Status::Blocked);
        let troubles =
            troubled.map(|it| (it.id.clone(), (it.status, it.reason.as_deref().unwrap_or_default().to_owned())));
        Outcome { ready: report.ready, causes: report.causes.clone(), troubles: troubles.collect() }
    }
}

/// What the lines so far add up to.
#[derive(Default)]
pub struct Trace(Value);

impl Trace {
    pub fn start(state: State) -> Line {
        let checks = CHECKS.iter().map(|check| check.id.to_owned()).collect();
        Line::Start { format: FORMAT, checks, state: Box::new(state) }
    }

    pub fn add(&mut self, Round { now, facts }: &Round, outcome: Outcome) -> Line {
        let whole =
            json!({"config": json_of(&Config::clone(&facts.config).without_secrets()), "facts": json_of(facts)});
        let mut changes = BTreeMap::new();
        compare(&self.0, &whole, "", &mut changes);
        self.0 = whole;
        Line::Round { now: *now, changes, outcome }
    }

    #[cfg(test)]
    pub fn apply(&mut self, changes: &BTreeMap<String, Value>) -> &mut Value {
        changes.iter().for_each(|(pointer, value)| *self.0.pointer_mut(pointer).unwrap() = value.clone());
        &mut self.0
    }
}

/// An object or list that gains or loses a member is given whole, so that a change never adds or removes one.
fn compare(old: &Value, new: &Value, pointer: &str, changes: &mut BTreeMap<String, Value>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) if old.keys().eq(new.keys()) => {
            for ((key, old), new) in old.iter().zip(new.values()) {
                compare(old, new, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), changes);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &format!("{pointer}/{index}"), changes);
            }
        }
        _ => _ = changes.insert(pointer.to_owned(), new.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changes_are_small_and_add_up_to_the_whole() {
        let old = json!({"a/b~": [1, {"c": 2}], "same": [3], "list": [4], "object": {"d": 5}});
        let new = json!({"a/b~": [1, {"c": null}], "same": [3], "list": [], "object": {"e": 5}});
        let mut changes = BTreeMap::new();
        compare(&old, &new, "", &mut changes);
        assert_eq!(json!(changes), json!({"/a~1b~0/1/c": null, "/list": [], "/object": {"e": 5}}));
        assert_eq!(*Trace(old).apply(&changes), new);
    }
}
