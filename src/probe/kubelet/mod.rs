//! The kubelet's healthz and configz, its pods' directories and its log.

mod directories;
mod error_line;
mod log;

use std::time::Duration;

use serde_json::Value;

pub use self::directories::ReadPodDirectories;
pub use self::error_line::parse_error;
pub use self::log::{LOG_WINDOW, PodErrorsProbe, ReadPodErrors, log_since};
use super::activity::{Activity, WHILE_ACTIVE};
use super::{BACKSTOP, Context, Depth, Probe, Schedule, UnitRun, unit_run};
use crate::facts::kubelet::Settings;
use crate::facts::layout::{Endpoint, Identity, Kubelet};
use crate::facts::{ErrorKind, Facts, ProbeError, Reply, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::{Client, refusal};

const DEADLINE: Duration = Duration::from_secs(4);
/// A kubelet that has just started is healthy before its server answers. Few tries, since each can cost the API server a review.
const CONFIGZ_RETRY_SECONDS: [u64; 4] = [5, 10, 20, 40];

fn kubelet(facts: &Facts) -> Option<&Kubelet> {
    facts
        .layout
        .known()
        .filter(|layout| layout.role.runs_pods() && layout.kubelet.installed)
        .map(|layout| &layout.kubelet)
}

pub struct HealthzProbe {
    plain: Client,
    secure: Client,
    activity: Activity,
}

#[derive(Clone, PartialEq)]
pub struct HealthzTarget {
    healthz: Option<Endpoint>,
    /// Asked when the healthz port is off, or may not be where the files say.
    server: Option<Endpoint>,
    run: Option<UnitRun>,
    pid: Option<u32>,
}

impl Probe for HealthzProbe {
    type Input = HealthzTarget;
    type Output = Reply;
    const SLOT: Slot<Self::Output> = slots::HEALTHZ;
    const READS: SlotSet = slot_set!(LAYOUT, SYSTEMD);
    const SCHEDULE: Schedule = WHILE_ACTIVE;
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        HealthzProbe {
            plain: Client::new(&context.host),
            secure: Client::new(&context.host),
            activity: Activity::default(),
        }
    }

    fn input(facts: &Facts) -> Option<HealthzTarget> {
        let kubelet = kubelet(facts)?;
        let unsure = kubelet
            .running
            .as_ref()
            .is_some_and(|running| running.rewritten.is_some() || running.config.problem.is_some());
        let server = kubelet.server.clone().filter(|_| unsure || kubelet.healthz.is_none()).map(|server| Endpoint {
            // The kubelet would ask the API server about its own identity, only to refuse it.
            identity: server.identity.filter(|identity| matches!(identity, Identity::Files { certificate, .. } if Some(certificate) != kubelet.stored_certificate.as_ref())),
            ..server
        });
        let pid = Activity::own_pid(facts, kubelet.running.as_ref().map(|running| running.pid));
        Some(HealthzTarget { healthz: kubelet.healthz.clone(), server, run: unit_run(facts, &kubelet.unit), pid })
    }

    fn schedule(&self, _: &HealthzTarget) -> Schedule {
        self.activity.schedule()
    }

    async fn changed(&self) {
        self.activity.ended().await;
    }

    async fn run(&mut self, target: &HealthzTarget, _: Depth) -> Result<Reply, ProbeError> {
        self.activity.follow(target.pid);
        let plain = match &target.healthz {
            Some(healthz) => self.plain.health(healthz, "", DEADLINE).await,
            None => Err(ProbeError::new(
                ErrorKind::Unimplemented,
                "the kubelet has both its healthz port and its server turned off",
            )),
        };
        match (&plain, &target.server) {
            (Err(ProbeError { kind: ErrorKind::Refused | ErrorKind::Unimplemented, .. }), Some(server)) => {
                self.secure.health(server, "/healthz", DEADLINE).await
            }
            _ => plain,
        }
    }
}

pub struct ConfigzProbe {
    client: Client,
    /// The tries in a row that got neither the config nor a refusal.
    unanswered: usize,
}

impl Probe for ConfigzProbe {
    /// The server, and what tells that this is another run of the kubelet or that it has come up.
    type Input = (Endpoint, Option<u32>, bool);
    type Output = Settings;
    const SLOT: Slot<Self::Output> = slots::CONFIGZ;
    const READS: SlotSet = slot_set!(LAYOUT, HEALTHZ);
    /// Each refusal costs the API server a review, and the answer is the same for a whole run.
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).not_on_demand();
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        ConfigzProbe { client: Client::new(&context.host), unanswered: 0 }
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let kubelet = kubelet(facts)?;
        let is_up = facts.healthz.error.is_none() && facts.healthz.last.is_some();
        Some((kubelet.server.clone()?, kubelet.running.as_ref().map(|running| running.pid), is_up))
    }

    async fn run(&mut self, (server, _, is_up): &Self::Input, _: Depth) -> Result<Settings, ProbeError> {
        let url = format!("{}/configz", server.url);
        let unanswered = std::mem::take(&mut self.unanswered);
        if !is_up {
            return Err(ProbeError::new(ErrorKind::Refused, "the kubelet does not answer"));
        }
        if server.identity.is_none() {
            return Err(ProbeError::new(
                ErrorKind::Credentials,
                format!("{url}: no certificates to verify it and sign in with"),
            ));
        }
        let answer = self.client.get(server, "/configz", DEADLINE).await;
        self.client.close();
        if !matches!(answer, Ok((..500, _))) {
            self.unanswered = unanswered.saturating_add(1);
        }
        match answer? {
            (200, body) => parse_configz(&body)
                .ok_or_else(|| ProbeError::new(ErrorKind::Invalid, format!("{url} holds no kubeletconfig"))),
            (code, _) => Err(refusal(&url, code, b"")),
        }
    }

    async fn changed(&self) {
        match self.unanswered.checked_sub(1).and_then(|tries| CONFIGZ_RETRY_SECONDS.get(tries)) {
            Some(&seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
            None => std::future::pending().await,
        }
    }
}

fn parse_configz(body: &[u8]) -> Option<Settings> {
    let body: Value = serde_json::from_slice(body).ok()?;
    body.get("kubeletconfig").filter(|config| config.is_object()).map(Settings::pick)
}

#[cfg(test)]
mod tests;
