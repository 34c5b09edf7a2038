//! The `kubernetes` Service and the cluster's DNS, as the host reaches them and as a canary does.

pub mod api;
pub mod dns;
pub mod from_pod;
mod further;

use std::time::Duration;

use super::Schedule;
use super::api::Target;
use crate::config::Severity;
use crate::facts::{Facts, ProbeError};

const USUAL: Schedule = Schedule::every(60).jitter(10);
const AFTER_FAILURE: Schedule = Schedule::every(10).jitter(5);

/// How hard to try. Where no proxy is known, silence is expected and must cost a caller little.
#[derive(Clone, Copy, PartialEq)]
pub struct Effort {
    tries: u32,
    limit: Duration,
}

impl Effort {
    const FULL: Effort = Effort { tries: 2, limit: Duration::from_secs(2) };
    const LEAST: Effort = Effort { tries: 1, limit: Duration::from_secs(1) };

    fn of(facts: &Facts) -> Effort {
        if facts.host_has_proxy() { Effort::FULL } else { Effort::LEAST }
    }

    /// One lost packet is no fault.
    async fn attempt<T, F: Future<Output = Result<T, ProbeError>>>(
        self,
        once: impl Fn(Duration) -> F,
    ) -> Result<T, ProbeError> {
        for _ in 1..self.tries {
            if let Ok(value) = once(self.limit).await {
                return Ok(value);
            }
        }
        once(self.limit).await
    }
}

/// `None` unless the check is on, and this host's network is that of a node in a cluster that answers.
fn target(facts: &Facts, check: &str) -> Option<Target> {
    let is_wanted = facts.config.severity(check) != Severity::Off && facts.links.known().is_some();
    Target::of(facts).filter(|_| is_wanted && facts.node().is_some() && !facts.api.is_failing())
}
