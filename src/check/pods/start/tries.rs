//! The rule that turns tries into a verdict. It counts them, and reads no error.

use jiff::Timestamp;

use super::StartsPast;
use crate::facts::starts::{Kind, Step};

/// One attempt at one step that has not succeeded. Successes are kept in `StartsPast`.
#[derive(Clone, Copy, Debug)]
pub struct Try<'a> {
    pub step: Step,
    pub kind: Kind,
    /// Its uid, or `None` for a canary.
    pub pod: Option<&'a str>,
    pub role: Role,
    pub began: Timestamp,
    pub outcome: Outcome<'a>,
}

/// What a pod's failure proves about the node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Nothing in its spec can fail this step: a canary, or a pod that stands in for one.
    Proof,
    /// One of the node's own. It takes two of them, since one bad DaemonSet is no fault of the node.
    Own,
    Symptom,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome<'a> {
    Slow,
    Hangs,
    Failed(&'a str),
}

pub enum Health<'a> {
    Works,
    Suspect(Vec<Try<'a>>),
    /// With the newest try that shows it.
    Broken(Try<'a>),
}

impl<'a> Try<'a> {
    pub fn error(&self) -> Option<&'a str> {
        if let Outcome::Failed(error) = self.outcome { Some(error) } else { None }
    }

    pub fn is_followed_by_success(&self, past: &StartsPast) -> bool {
        let success = match (self.pod, self.step, self.outcome) {
            // Another pod starts even if its volumes are empty, and needs no pull for an image that is here.
            (None, Step::Volumes | Step::Image, Outcome::Failed(_)) => past.proven,
            (.., Outcome::Failed(_)) => past.successes.of(self.kind),
            // In a burst a pod waits its turn, behind others that began before it.
            _ => past.successes.of(self.kind).max(past.progress.of(self.kind).filter(|_| self.pod.is_none())),
        };
        success > Some(self.began)
    }
}

/// Two failed tries at one step with no success since, or one that hangs, break it if they prove anything.
pub fn health<'a>(mut tries: Vec<Try<'a>>, past: &StartsPast) -> Health<'a> {
    tries.retain(|it| !it.is_followed_by_success(past));
    let is_telling = |it: &&Try<'a>| it.role != Role::Symptom && it.outcome != Outcome::Slow;
    let breaks = |one: &&Try<'a>| {
        let mut alike = tries.iter().filter(is_telling).filter(|it| (it.step, it.kind) == (one.step, one.kind));
        match one.role {
            Role::Proof => one.outcome == Outcome::Hangs || alike.filter(|it| it.role == Role::Proof).count() >= 2,
            _ => alike.any(|it| it.pod != one.pod),
        }
    };
    let newest = |it: &&Try<'a>| (it.pod.is_none(), it.error().is_some(), it.began);
    match tries.iter().filter(is_telling).filter(breaks).max_by_key(newest) {
        Some(broken) => Health::Broken(*broken),
        None if tries.is_empty() => Health::Works,
        None => Health::Suspect(tries),
    }
}
