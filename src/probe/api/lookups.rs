//! What the claims, RuntimeClasses and CSI drivers that stuck pods name stand for.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{DEADLINE, Target};
use crate::base::text::one_line;
use crate::facts::needs::{Lookups, Need};
use crate::facts::pod_spec::items;
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::net::http::{Client, refusal};
use crate::probe::{BACKSTOP, Context, Depth, Probe, Retry, Schedule};

const CLAIM_LIMIT: usize = 16;
const LIST_LIMIT: usize = 256;
/// However many pods a tenant makes.
const LIST_SPACING: Duration = Duration::from_secs(25);
const CSI_DRIVERS: &str = "/apis/storage.k8s.io/v1/csidrivers?resourceVersion=0";
const RUNTIME_CLASSES: &str = "/apis/node.k8s.io/v1/runtimeclasses?resourceVersion=0";

pub struct LookupsProbe {
    client: Client,
    known: Lookups,
    drivers_listed: Option<Instant>,
    classes_listed: Option<Instant>,
}

#[derive(Clone, PartialEq)]
pub struct Wanted {
    target: Target,
    claims: BTreeSet<String>,
    drivers: bool,
    classes: bool,
}

impl Probe for LookupsProbe {
    type Input = Wanted;
    type Output = Lookups;
    const SLOT: Slot<Lookups> = slots::LOOKUPS;
    const READS: SlotSet = slot_set!(LAYOUT, PODS, STARTS, CSI, NODES);
    const SCHEDULE: Schedule = Schedule::every(30).slowing_to(BACKSTOP).jitter(5).retry(Retry::Backoff).not_on_demand();
    const JOBS: &[JobKind] = Client::JOBS;

    fn new(context: &Context) -> Self {
        let client = Client::paced(&context.host, &context.retry_after);
        LookupsProbe { client, known: Lookups::default(), drivers_listed: None, classes_listed: None }
    }

    fn input(facts: &Facts) -> Option<Wanted> {
        let uses = || facts.stuck_pods().map(|(_, uses)| uses);
        let has_lost_one = facts.csi.known().is_some_and(|csi| {
            let mut registered = facts.node().into_iter().flat_map(|node| &node.csi_drivers);
            !csi.gone.is_empty() || registered.any(|name| csi.plugins.iter().all(|it| it.driver != *name))
        });
        let claims: BTreeSet<String> = uses().flat_map(|it| &it.claims).take(CLAIM_LIMIT).cloned().collect();
        let drivers = has_lost_one || uses().flat_map(|it| &it.needs).any(|it| matches!(it, Need::CsiDriver(_)));
        let classes = uses().any(|it| it.runtime_class.is_some());
        let target = (drivers || classes || !claims.is_empty()).then(|| Target::of(facts))??;
        Some(Wanted { target, claims, drivers, classes })
    }

    async fn run(&mut self, wanted: &Wanted, _: Depth) -> Result<Lookups, ProbeError> {
        let outcome = self.look_up(wanted).await;
        self.client.close();
        outcome.map(|()| self.known.clone())
    }
}

impl LookupsProbe {
    async fn look_up(&mut self, Wanted { target, claims, drivers, classes }: &Wanted) -> Result<(), ProbeError> {
        let is_due = |listed: Option<Instant>| listed.is_none_or(|at| at.elapsed() >= LIST_SPACING);
        let name = |object: &Value| object["metadata"]["name"].as_str().map(one_line);
        if *drivers && is_due(self.drivers_listed) {
            let list = self.get(target, CSI_DRIVERS).await?;
            self.known.csi_drivers = items(&list["items"]).iter().take(LIST_LIMIT).filter_map(name).collect();
            self.drivers_listed = Some(Instant::now());
        }
        if *classes && is_due(self.classes_listed) {
            let list = self.get(target, RUNTIME_CLASSES).await?;
            let class = |object: &Value| Some((name(object)?, one_line(object["handler"].as_str()?)));
            self.known.handlers = items(&list["items"]).iter().take(LIST_LIMIT).filter_map(class).collect();
            self.classes_listed = Some(Instant::now());
        }
        self.known.claims.retain(|claim, _| claims.contains(claim));
        for claim in claims {
            if self.known.claims.contains_key(claim) {
                continue;
            }
            match self.volume_of(target, claim).await {
                Ok(Some(volume)) => drop(self.known.claims.insert(claim.clone(), Need::of_volume(&volume["spec"]))),
                // A pod may name a claim that does not exist, or is not bound yet.
                Ok(None) | Err(ProbeError { kind: ErrorKind::Missing | ErrorKind::Forbidden, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn volume_of(&mut self, target: &Target, claim: &str) -> Result<Option<Value>, ProbeError> {
        let path = format!("/api/v1/namespaces/{}", claim.replace('/', "/persistentvolumeclaims/"));
        let claim = self.get(target, &path).await?;
        let Some(name) = claim["spec"]["volumeName"].as_str().filter(|_| claim["status"]["phase"] == "Bound") else {
            return Ok(None);
        };
        let name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        self.get(target, &format!("/api/v1/persistentvolumes/{name}")).await.map(Some)
    }

    async fn get(&mut self, target: &Target, path: &str) -> Result<Value, ProbeError> {
        match self.client.get(&target.endpoint, path, DEADLINE).await? {
            (200, body) => serde_json::from_slice(&body).map_err(|_| target.unreadable()),
            (code, body) => Err(refusal(&target.endpoint.url, code, &body)),
        }
    }
}
