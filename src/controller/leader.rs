//! What the copy that leads does: one change at a time, each from a new plan.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::api::{Api, patch};
use super::nodes::{self, List, Update};
use crate::base::Redacted;
use crate::base::text::one_line;
use crate::facts::ProbeError;
use crate::facts::cluster::OWN_TAINT;
use crate::fleet::taints::{Brake, Change, FleetCause, Member, Members, Policy};
use crate::net::backoff::{LONGEST_PAUSE, backoff};
use crate::probe::api::ServerClock;
use crate::publish::event_message;
use crate::render::Event;

/// Unless the Node changes sooner.
const AFTER_REFUSAL: SignedDuration = SignedDuration::from_mins(1);
const QUEUE_LIMIT: usize = 256;
const CONFLICT: u16 = 409;
const NOT_FOUND: u16 = 404;
/// A kubelet may change a Node between our list and our patch.
const LIFT_TRIES: usize = 5;

struct Leader {
    api: Api,
    members: Members,
    clock: ServerClock,
}

/// It never returns. After any write that may or may not have happened, it begins again with a list.
pub async fn lead(api: &Api, policy: Policy, brake: &watch::Sender<Option<Brake>>) {
    let mut failures = 0;
    loop {
        let began = Instant::now();
        if let Err(error) = follow(api, policy, brake).await {
            brake.send_replace(None);
            tracing::warn!("cannot follow or change the Nodes, and will go on trying: {error}");
        }
        failures = if began.elapsed() > 2 * LONGEST_PAUSE { 0 } else { failures + 1 };
        sleep(backoff(failures)).await;
    }
}

async fn follow(api: &Api, policy: Policy, brake: &watch::Sender<Option<Brake>>) -> Result<(), ProbeError> {
    let (mut reader, (sender, updates)) = (api.another("watch"), mpsc::channel(QUEUE_LIMIT));
    let List { members, version, clock } = nodes::list(&mut reader).await?;
    tracing::info!("following {} Nodes", members.len());
    let mut leader = Leader { api: api.another("writes"), members, clock };
    tokio::select! {
        outcome = nodes::watch(&mut reader, version, sender) => outcome,
        outcome = leader.act(policy, updates, brake) => outcome,
    }
}

pub async fn lift_all(mut api: Api) -> Result<(), ProbeError> {
    let mut refusal = Ok(());
    for _ in 0..LIFT_TRIES {
        let List { members, clock, .. } = nodes::list(&mut api).await?;
        let marked: Vec<String> =
            members.iter().filter(|(_, it)| it.has_mark()).map(|(name, _)| name.clone()).collect();
        let mut leader = Leader { api, members, clock };
        refusal = Ok(());
        for name in marked {
            refusal = refusal.and(leader.change(&name, &Change::Lift).await?);
        }
        if refusal.is_ok() {
            break;
        }
        api = leader.api;
    }
    refusal
}

impl Leader {
    async fn act(
        &mut self,
        policy: Policy,
        mut updates: mpsc::Receiver<Update>,
        shown: &watch::Sender<Option<Brake>>,
    ) -> Result<(), ProbeError> {
        let contact = self.clock.now();
        loop {
            while let Ok(update) = updates.try_recv() {
                self.note(update);
            }
            let now = self.clock.now();
            let plan = policy.plan(&self.members, contact, now);
            let before = shown.send_replace(Some(plan.brake.clone())).unwrap_or_default();
            self.announce(&before, &plan.brake).await;
            if let Some((name, change)) = plan.next {
                // A refusal is logged, and that Node is tried again later.
                let _ = self.change(&name, &change).await?;
                continue;
            }
            let due_in = plan.due.map_or(Duration::MAX, |due| due.duration_since(now).unsigned_abs());
            match timeout(due_in, updates.recv()).await {
                Ok(Some(update)) => self.note(update),
                Ok(None) => return Ok(()),
                Err(_) => {}
            }
        }
    }

    /// The watch may not have shown our last write yet.
    fn note(&mut self, (name, member): Update) {
        let number = |it: &Member| it.version.parse::<u64>().ok();
        match member {
            Some(new)
                if self.members.get(&name).and_then(number).zip(number(&new)).is_some_and(|(old, new)| new < old) => {}
            Some(new) => drop(self.members.insert(name, new)),
            None => drop(self.members.remove(&name)),
        }
    }

    /// The inner error is the server's refusal.
    async fn change(&mut self, name: &str, change: &Change) -> Result<Result<(), ProbeError>, ProbeError> {
        let (now, shown) = (self.clock.now(), one_line(name));
        let Some(member) = self.members.get_mut(name) else { return Ok(Ok(())) };
        let part = if *change == Change::MarkQuiet { "/status" } else { "" };
        let path = format!("/api/v1/nodes/{name}{part}?fieldManager=nodeready-controller");
        let (retry_at, version) = (now.checked_add(AFTER_REFUSAL).ok(), member.version.clone());
        match self.api.send(patch(&path, &member.patch(change, now))).await? {
            Ok(written) => *member = Member::of(self.api.parse(&written)?),
            Err((code, error)) => {
                if ![CONFLICT, NOT_FOUND].contains(&code) {
                    tracing::warn!("{shown}: the API server refuses the change: {error}");
                }
                member.retry_at = retry_at;
                return Ok(Err(error));
            }
        }
        // An admission rule that undoes it must not have it written without rest.
        if member.version == version {
            member.retry_at = retry_at;
            tracing::warn!("{shown}: the API server has taken the change, and has left the Node as it was");
            return Ok(Ok(()));
        }
        let (reason, message) = match change {
            Change::Taint(cause) => ("Tainted", format!("added the taint {OWN_TAINT}, for {cause}")),
            Change::Lift => ("Untainted", format!("lifted the taint {OWN_TAINT}")),
            Change::LiftStartup => {
                ("Untainted", "lifted the start-up taint: the checks and a canary have passed".into())
            }
            Change::MarkQuiet => ("DaemonQuiet", "marked the condition Unknown: the daemon is no longer heard".into()),
        };
        let is_warning = matches!(change, Change::Taint(_) | Change::MarkQuiet);
        self.tell(name, Event { is_warning, reason: reason.into(), message: Redacted::line(message) }, now).await;
        Ok(Ok(()))
    }

    async fn announce(&mut self, before: &Brake, brake: &Brake) {
        let is_new = |it: &&FleetCause| before.fleet_causes.iter().all(|old| old.cause != it.cause);
        for FleetCause { cause, nodes, first: (since, node) } in brake.fleet_causes.iter().filter(is_new) {
            let message = format!(
                "{nodes} nodes have {cause}, and at most {} may be tainted. So the cause is the fleet's, and no node is tainted while it lasts",
                brake.limit
            );
            let event = Event { is_warning: true, reason: "FleetFault".into(), message: Redacted::line(message) };
            // The next leader gives it the same name.
            self.tell(node, event, *since).await;
        }
        if brake.held > 0 && before.held == 0 && brake.fleet_causes.is_empty() {
            tracing::warn!("more nodes are broken than the {} that may be tainted", brake.limit);
        }
    }

    async fn tell(&mut self, node: &str, event: Event, at: Timestamp) {
        tracing::info!("{}: {}", one_line(node), event.message);
        if let Err(error) | Ok(Err((..CONFLICT, error))) = self.api.send(event_message(node, &event, at)).await {
            tracing::warn!("cannot post an Event: {error}");
        }
    }
}
