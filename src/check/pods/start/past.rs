//! What is remembered of pods' starts, since the pods that failed or started may be gone.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::clock::{Moment, Tick};
use crate::check::Clock;
use crate::facts::Facts;
use crate::facts::starts::{Canary, CanaryOutcome, Kind, Successes};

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
    canary: Tick,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    /// The kubelet never asked the runtime.
    #[serde(default)]
    pub is_before_runtime: bool,
    /// The pod's uid, or `None` for a canary.
    pub uid: Option<String>,
    pub error: Option<String>,
    /// A success after this clears it.
    pub at: Timestamp,
    /// When it last failed the check.
    pub seen: Tick,
}

impl StartsPast {
    pub fn has_failed_on(&self, uid: &str) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.uid.as_deref() == Some(uid))
    }

    pub fn observe(&mut self, facts: &Facts, clock: &Clock) {
        let (earlier, now) = (self.successes, clock.reading());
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
        let successes = self.successes;
        self.failure
            .take_if(|failure| successes.of(failure.kind) > Some(failure.at) || clock.has_lasted(failure.seen, MEMORY));
    }

    fn take_in(&mut self, canary: &Canary, now: Moment) {
        self.canary = canary.ended;
        let (ended, kind) = (now.wall_at(canary.ended), canary.reached);
        let failure =
            |error| Some(Failure { kind, is_before_runtime: false, uid: None, error, at: ended, seen: canary.ended });
        match &canary.outcome {
            CanaryOutcome::Started => {
                let whole = (kind == Kind::Container).then_some(ended);
                self.successes = self
                    .successes
                    .and(Successes { host_network: Some(ended), pod_network: whole, container: whole }, now.wall);
            }
            CanaryOutcome::Failed(error) => self.failure = failure(Some(error.clone())),
            CanaryOutcome::TimedOut => self.failure = failure(None),
        }
    }
}
