//! Gates: what a unit may wait for before it starts, and the drop-in that makes it wait. No I/O.

mod blockers;
pub mod drop_in;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use blockers::{Decision, decide, focus};

use crate::base::{Stage, Subject};

#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    pub subject: Subject,
    pub stage: Stage,
    /// `None` for a strict gate.
    pub opens_after: Option<Duration>,
}

impl Gate {
    pub fn new(
        unit: &str,
        subject: Subject,
        stage: Option<Stage>,
        opens_after: Option<Duration>,
    ) -> Result<Gate, String> {
        let latest = subject.latest_stage();
        match stage.unwrap_or(latest) {
            stage if latest.holds(stage) => Ok(Gate { subject, stage, opens_after }),
            stage => Err(format!(
                "{unit} would wait for itself, since the {} stage may need it. The latest stage that it can wait for is {}",
                stage.name(),
                latest.name()
            )),
        }
    }

    pub fn describe(&self) -> String {
        let stage = self.stage.name();
        let what = match self.subject {
            Subject::Workload => format!("waits until the {stage} stage is ready"),
            _ => format!("waits while the {stage} stage has a fault that would stop it"),
        };
        match self.opens_after {
            Some(limit) => format!("{what}, for {} s at most", limit.as_secs()),
            None => format!("{what}, however long that takes"),
        }
    }
}
