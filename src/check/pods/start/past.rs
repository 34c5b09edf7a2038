//! What is remembered of pods' starts, since the pods that failed or started may be gone.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::tries::{Outcome, Role, Try};
use crate::base::clock::{Moment, Tick};
use crate::check::Clock;
use crate::facts::Facts;
use crate::facts::services::PodTraffic;
use crate::facts::starts::{CANARY_POD_RETURNS, Canary, CanaryOutcome, Kind, Step, Successes};

const MEMORY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StartsPast {
    pub successes: Successes,
    /// When each of those came to be seen, which on a busy node is long after it began.
    pub progress: Successes,
    /// The last failure, until something of its kind starts.
    pub failure: Option<Failure>,
    /// When the last canary that was taken in had ended.
    pub canary: Tick,
    pub canary_began: Option<Timestamp>,
    /// Why that one could not be made.
    pub not_made: Option<String>,
    /// When a canary last got through every step.
    pub proven: Option<Timestamp>,
    /// What the last one that tried any Service found, and when.
    pub traffic: Option<(Tick, PodTraffic)>,
    /// The Services that any has reached.
    pub reached: BTreeSet<String>,
    /// The revision of the chart's canary that was last seen running. Another may be broken on every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_revision: Option<String>,
    #[serde(skip)]
    canary_pod: CanaryPod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum CanaryPod {
    #[default]
    Never,
    Present,
    GoneSince(Tick),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    /// Earlier releases stored only the kind.
    #[serde(default)]
    pub step: Option<Step>,
    /// The pod's uid, or `None` for a canary.
    pub uid: Option<String>,
    /// `None` for a call that hangs.
    pub error: Option<String>,
    /// A success after this clears it.
    pub at: Timestamp,
    /// When it last failed the check.
    pub seen: Tick,
}

impl Failure {
    pub fn of(last: Try<'_>, seen: Tick) -> Failure {
        let (uid, error) = (last.pod.map(String::from), last.error().map(String::from));
        Failure { kind: last.kind, step: Some(last.step), uid, error, at: last.began, seen }
    }

    pub fn last_try(&self) -> Try<'_> {
        let usual = if self.kind == Kind::Container { Step::Container } else { Step::Sandbox };
        Try {
            step: self.step.unwrap_or(usual),
            kind: self.kind,
            pod: self.uid.as_deref(),
            role: Role::Proof,
            began: self.at,
            outcome: self.error.as_deref().map_or(Outcome::Hangs, Outcome::Failed),
        }
    }
}

impl StartsPast {
    pub fn has_failed_on(&self, uid: &str) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.uid.as_deref() == Some(uid))
    }

    pub fn has_canary_failed(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.uid.is_none())
    }

    /// Also between one and the next.
    pub fn has_canary_pod(&self, clock: &Clock) -> bool {
        match self.canary_pod {
            CanaryPod::Never => false,
            CanaryPod::Present => true,
            CanaryPod::GoneSince(gone) => !clock.has_lasted(gone, CANARY_POD_RETURNS),
        }
    }

    pub fn observe(&mut self, facts: &Facts, clock: &Clock) {
        let (earlier, now) = (self.successes, clock.reading());
        match facts.canary_pod() {
            Some(pod) => {
                self.canary_pod = CanaryPod::Present;
                self.proven_revision =
                    pod.canary_revision().filter(|_| pod.ready).cloned().or(self.proven_revision.take());
            }
            None if self.canary_pod == CanaryPod::Present => self.canary_pod = CanaryPod::GoneSince(now.tick),
            None => {}
        }
        let told = facts.starts.known().map(|starts| starts.successes).unwrap_or_default();
        // One that is dated in the future counts from then on.
        [told.host_network, told.pod_network, told.container]
            .into_iter()
            .flatten()
            .for_each(|at| _ = clock.has_reached(at));
        self.successes = earlier.and(told, now.wall);
        let if_new =
            |kind| (earlier != Successes::default() && self.successes.of(kind) > earlier.of(kind)).then_some(now.wall);
        let seen = Successes {
            host_network: if_new(Kind::HostNetworkSandbox),
            pod_network: if_new(Kind::PodNetworkSandbox),
            container: if_new(Kind::Container),
        };
        self.progress = self.progress.and(seen, now.wall);
        if let Some(canary) = facts.canary.as_ref().filter(|canary| canary.ended > self.canary) {
            self.take_in(canary, now);
        }
        // These are from before the clock was set back.
        self.proven.take_if(|at| *at > now.wall);
        self.canary_began.take_if(|at| *at > now.wall);
        self.traffic.take_if(|(ended, _)| clock.has_lasted(*ended, MEMORY));
        let is_over = |it: &Failure| it.last_try().is_followed_by_success(self) || clock.has_lasted(it.seen, MEMORY);
        if self.failure.as_ref().is_some_and(is_over) {
            self.failure = None;
        }
    }

    fn take_in(&mut self, canary: &Canary, now: Moment) {
        (self.canary, self.canary_began, self.not_made) = (canary.ended, Some(canary.began), None);
        let (ended, kind, step) = (now.wall_at(canary.ended), canary.reached, canary.step);
        let failure = |error, at| Some(Failure { kind, step, uid: None, error, at, seen: canary.ended });
        match &canary.outcome {
            CanaryOutcome::Started => {
                let whole = (kind == Kind::Container).then_some(ended);
                let own = Successes { host_network: Some(ended), pod_network: whole, container: whole };
                (self.successes, self.proven) = (self.successes.and(own, now.wall), whole.or(self.proven));
                self.failure.take_if(|_| whole.is_some());
            }
            CanaryOutcome::Failed(error) => self.failure = failure(Some(error.clone()), ended),
            CanaryOutcome::TimedOut => self.failure = failure(None, canary.began),
            CanaryOutcome::NotMade(why) => self.not_made = Some(why.clone()),
        }
        if let Some(traffic) = &canary.traffic {
            let reached = traffic.tried.iter().filter(|(_, error)| error.is_none());
            self.reached.extend(reached.map(|(service, _)| service.name.clone()));
            self.traffic = Some((canary.ended, traffic.clone()));
        }
    }
}
