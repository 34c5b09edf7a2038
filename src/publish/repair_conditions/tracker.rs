//! Decides what each condition should say, from the report and from what the Node says already. It does no I/O.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::memory::{Memory, Phase};
use crate::base::Redacted;
use crate::base::clock::{Moment, Tick, between};
use crate::base::text::list;
use crate::check::{Importance, Reason, Status};
use crate::config::Config;
use crate::config::conditions::ConditionRule;
use crate::config::custom::CustomSubject;
use crate::facts::cluster::{Condition, OWN_MESSAGE};
use crate::render::DAEMON_STOPPED;
use crate::render::{CHECKS_PASSED, MAINTENANCE, NAMED_CHECKS_PASSED};
use crate::report::{Problem, Report};

const VERIFYING: &str = "Verifying";
const UNKNOWN: &str = "Unknown";
const OUTLASTED: &str = "a reboot did not end this: ";

/// Some checks pass until a second probe has found what they look at.
const HOLD_AFTER_RESTART: Duration = Duration::from_secs(30);
/// The kubelet has started its pods by then.
const HOLD_AFTER_REBOOT: Duration = Duration::from_secs(120);
/// A reboot empties the log, and the fault shows only once its driver is loaded or its device is used.
const HOLD_FOR_A_LOG: Duration = Duration::from_secs(900);
/// Some faults come back only under load, and a node gets none until its condition is healthy.
const REMEMBERED_FOR: Duration = Duration::from_secs(6 * 3600);

pub struct Round<'a> {
    pub config: &'a Config,
    pub report: &'a Report,
    pub on_node: &'a BTreeMap<String, Condition>,
    pub boot: &'a str,
    /// By the API server's clock.
    pub now: Moment,
    /// How soon time alone may change what was decided.
    pub due_in: Cell<Duration>,
}

/// By type.
#[derive(Default)]
pub struct Tracker(BTreeMap<String, Timer>);

struct Timer {
    first_look: Tick,
    /// Since when a fault that it covers has lasted, if there is one.
    faulty_since: Option<Tick>,
    has_seen_fault: bool,
}

impl Tracker {
    /// For while the Node cannot be read.
    pub fn stop_where_healthy(&mut self, rules: &[ConditionRule], report: &Report) {
        for rule in rules.iter().filter(|rule| causes(rule, report, &[]).is_empty()) {
            self.0.entry(rule.name.clone()).and_modify(|timer| timer.faulty_since = None);
        }
    }

    /// What has to be written for the Node to say what is true now.
    pub fn changes(&mut self, round: &Round<'_>) -> Vec<(String, Option<Condition>)> {
        let (rules, now) = (round.config.conditions(), round.now);
        let is_configured = |kind: &String| rules.iter().any(|rule| rule.name == *kind);
        self.0.retain(|kind, _| is_configured(kind));
        let mut changes: Vec<_> =
            round.on_node.keys().filter(|kind| !is_configured(kind)).map(|kind| (kind.clone(), None)).collect();
        let outlasted: Vec<&Problem> = rules.iter().flat_map(|rule| round.outlasted(rule)).collect();
        for rule in &rules {
            let causes = causes(rule, round.report, &outlasted);
            let new = Timer { first_look: now.tick, faulty_since: None, has_seen_fault: false };
            let timer = self.0.entry(rule.name.clone()).or_insert(new);
            timer.faulty_since = causes.first().map(|_| timer.faulty_since.unwrap_or(now.tick));
            timer.has_seen_fault |= !causes.is_empty();
            let wanted =
                if rule.passed.is_empty() { round.wanted(rule, timer, &causes, &outlasted) } else { round.gate(rule) };
            if round.on_node.get(&rule.name).is_none_or(|present| gist(present) != gist(&wanted)) {
                changes.push((rule.name.clone(), Some(wanted)));
            }
        }
        changes
    }
}

/// A new wording alone is not worth a write.
fn gist(condition: &Condition) -> (&str, &str, bool, Option<Memory>) {
    let Condition { status, reason, message, .. } = condition;
    (status, reason, message.contains(OUTLASTED), Memory::in_message(message))
}

/// Those that have outlasted a reboot come first.
fn causes<'a>(rule: &ConditionRule, report: &'a Report, outlasted: &[&Problem]) -> Vec<&'a Problem> {
    let counts = |it: &&Problem| it.counts_for(rule) || (outlasted.contains(it) && it.escalates_to(rule));
    let mut causes: Vec<_> = report.problems.iter().filter(|_| report.maintenance.is_none()).filter(counts).collect();
    causes.sort_by_key(|cause| !outlasted.contains(cause));
    causes
}

impl<'a> Round<'a> {
    fn has_lasted(&self, age: Duration, hold: Duration) -> bool {
        if age < hold {
            self.due_in.update(|due_in| due_in.min(hold - age));
        }
        age >= hold
    }

    fn memory(&self, rule: &ConditionRule) -> Option<Memory> {
        let present = self.on_node.get(&rule.name)?;
        let memory = Memory::in_message(&present.message).or_else(|| self.memory_of_older_release(rule, present))?;
        let is_old = |date| between(date, self.now.wall).is_some_and(|age| self.has_lasted(age, REMEMBERED_FOR));
        let is_forgotten = match memory.phase {
            Phase::Cleared => is_old(memory.date),
            Phase::Raised | Phase::Returned => present.reason == DAEMON_STOPPED && present.heartbeat.is_none_or(is_old),
        };
        Some(memory).filter(|_| !is_forgotten)
    }

    /// Up to 0.2, a raised condition named only its first check, and was dated by the host's clock.
    fn memory_of_older_release(&self, rule: &ConditionRule, present: &Condition) -> Option<Memory> {
        let is_raised =
            present.status == rule.status(false) && ![CHECKS_PASSED, MAINTENANCE].contains(&&*present.reason);
        let date = present.since.filter(|_| is_raised)?;
        let booted = Moment { wall: self.report.time, ..self.now }.wall_at(Tick::default());
        let check = present.message.strip_prefix(OWN_MESSAGE)?.split([':', ' ']).next()?;
        let boot = if date > booted { self.boot } else { "earlier" };
        Some(Memory { phase: Phase::Raised, date, boot: boot.to_owned(), checks: [check.to_owned()].into() })
    }

    /// The faults that raised it before a reboot, and are there again.
    fn outlasted(&self, rule: &ConditionRule) -> Vec<&'a Problem> {
        let Some(memory) = self.memory(rule).filter(|memory| memory.boot != self.boot) else { return Vec::new() };
        self.report.problems.iter().filter(|it| it.counts_for(rule) && memory.checks.contains(&it.check)).collect()
    }

    /// Whether it is too early to say that the fault has ended.
    fn is_unverified(&self, rule: &ConditionRule, timer: &Timer, memory: &Memory) -> bool {
        let is_open = |check: &String| {
            let Some(entry) = self.report.entry(check) else { return false };
            let names_it = |name: &str| name.split('/').next() == Some(check);
            let is_silenced = entry.silenced.is_some()
                || self.report.silences.iter().any(|silence| silence.covers.as_deref().is_some_and(names_it));
            let is_lost = |it: Reason| Reason::OF_UNKNOWN.contains(&it) && Importance::CanFail.holds_stage(it.name());
            let is_unseen =
                entry.status == Status::Blocked || entry.reason.as_deref().and_then(Reason::named).is_some_and(is_lost);
            let hold = match memory.boot == self.boot {
                true if timer.has_seen_fault => Duration::ZERO,
                true => HOLD_AFTER_RESTART,
                false => rule.after.max(if self.reads_a_log(check) { HOLD_FOR_A_LOG } else { HOLD_AFTER_REBOOT }),
            };
            !is_silenced && (is_unseen || !self.has_lasted(self.now.tick.since(timer.first_look), hold))
        };
        memory.phase != Phase::Cleared && self.report.maintenance.is_none() && memory.checks.iter().any(is_open)
    }

    fn reads_a_log(&self, check: &str) -> bool {
        let mut own = self.config.custom_checks().iter();
        check.starts_with("kernel.") || own.any(|it| it.id() == check && matches!(it.subject, CustomSubject::Log(_)))
    }

    /// Whether the Node still says what `memory` has raised. A daemon that was stopped has written Unknown over it.
    fn shows_raised(&self, rule: &ConditionRule, memory: &Memory) -> bool {
        memory.phase == Phase::Raised && self.on_node.get(&rule.name).is_some_and(|it| it.status == rule.status(false))
    }

    fn wanted(&self, rule: &ConditionRule, timer: &Timer, causes: &[&Problem], outlasted: &[&Problem]) -> Condition {
        let memory = self.memory(rule);
        let is_unverified = memory.as_ref().is_some_and(|memory| self.is_unverified(rule, timer, memory));
        let Some(&cause) = causes.first() else { return self.without_fault(rule, memory, is_unverified) };
        let has_outlasted = outlasted.contains(&cause);
        let was_tried = has_outlasted && cause.remedy.after_reboot().is_some() && rule.names_remedy(cause.remedy);
        let goes_on = |memory: &Memory| {
            self.shows_raised(rule, memory) || (memory.phase == Phase::Raised && memory.checks.contains(&cause.check))
        };
        let is_due = timer.faulty_since.is_some_and(|since| self.has_lasted(self.now.tick.since(since), rule.after));
        let (checks, today) = (causes.iter().map(|cause| cause.check.clone()), self.now.whole_second());
        let is_back = |memory: &Memory| causes.iter().any(|cause| memory.checks.contains(&cause.check));
        let this_boot = |date, checks| Memory { phase: Phase::Raised, date, boot: self.boot.to_owned(), checks };
        let memory = match memory {
            Some(it) if goes_on(&it) && it.boot == self.boot => {
                this_boot(it.date, it.checks.into_iter().chain(checks).collect())
            }
            Some(it) if goes_on(&it) && (is_unverified || is_back(&it)) => it,
            Some(it) if goes_on(&it) => this_boot(it.date, checks.collect()),
            // To raise it anew would ask for the same repair again, and it is not healthy either.
            Some(it) if was_tried && is_back(&it) => it.entering(Phase::Returned, today),
            Some(it) if is_due && it.boot != self.boot && is_back(&it) => it.entering(Phase::Raised, today),
            _ if is_due => this_boot(today, checks.collect()),
            memory => return self.without_fault(rule, memory, is_unverified),
        };
        let (status, since) =
            if memory.phase == Phase::Raised { (rule.status(false), Some(memory.date)) } else { (UNKNOWN, None) };
        let words = format!("{}{}: {}", if has_outlasted { OUTLASTED } else { "" }, cause.check, cause.summary);
        self.condition(rule, [status, cause.reason.name(), &words], Some(memory), since)
    }

    /// A check that is blocked, skipped or silenced has not passed.
    fn gate(&self, rule: &ConditionRule) -> Condition {
        let status = |id: &String| self.report.entry(id).map_or(Status::Unknown, |entry| entry.status);
        let is_broken = |id: &&String| matches!(status(id), Status::Fail | Status::Blocked);
        let is_open = |id: &&String| !matches!(status(id), Status::Pass | Status::Warn);
        let broken = rule.passed.iter().find(is_broken);
        let Some(id) = broken.or(rule.passed.iter().find(is_open)) else {
            let words = format!("passed: {}", rule.passed.join(", "));
            return self.condition(rule, ["True", NAMED_CHECKS_PASSED, &words], None, None);
        };
        let entry = self.report.entry(id);
        let reason = entry.and_then(|it| it.reason.as_deref()).unwrap_or("NotPassed");
        let words = format!("{id}: {}", entry.map_or("it has not been probed", |it| &it.summary));
        self.condition(rule, [if broken.is_some() { "False" } else { UNKNOWN }, reason, &words], None, None)
    }

    fn without_fault(&self, rule: &ConditionRule, memory: Option<Memory>, is_unverified: bool) -> Condition {
        if let Some(memory) = memory.clone().filter(|_| is_unverified) {
            let checks = list(&memory.checks.iter().collect::<Vec<_>>());
            let words = format!("it is not yet known whether the fault of {checks} has ended");
            let status = if self.shows_raised(rule, &memory) { rule.status(false) } else { UNKNOWN };
            return self.condition(rule, [status, VERIFYING, &words], Some(memory), None);
        }
        let [reason, words] = match self.report.maintenance {
            Some(_) => [MAINTENANCE, "the node is in maintenance"],
            None => [CHECKS_PASSED, "no fault that this covers has lasted"],
        };
        let memory = memory.map(|memory| memory.entering(Phase::Cleared, self.now.whole_second()));
        self.condition(rule, [rule.status(true), reason, words], memory, None)
    }

    fn condition(
        &self,
        rule: &ConditionRule,
        [status, reason, words]: [&str; 3],
        memory: Option<Memory>,
        since: Option<Timestamp>,
    ) -> Condition {
        let (today, unchanged) =
            (Some(self.now.whole_second()), self.on_node.get(&rule.name).filter(|it| it.status == status));
        Condition {
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message(words, memory),
            heartbeat: today,
            since: since.or(unchanged.and_then(|it| it.since)).or(today),
        }
    }
}

pub fn message(words: &str, memory: Option<Memory>) -> String {
    format!("{OWN_MESSAGE}{}{}", Redacted::line(words), memory.map(|it| it.to_string()).unwrap_or_default())
}
