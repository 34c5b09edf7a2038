//! What a check is given, and its only way to the facts.

use std::cell::Cell;
use std::time::Duration;

use super::{History, Unknown};
use crate::base::clock::{Moment, Tick};
use crate::config::Config;
use crate::facts::cluster::{Node, Pod};
use crate::facts::custom::Outcome;
use crate::facts::kubelet::Settings;
use crate::facts::layout::{DirKind, Layout};
use crate::facts::starts::Canary;
use crate::facts::unit::{ExitMessage, Systemd, Unit};
use crate::facts::{ErrorKind, Fact, Facts, ProbeError, Slot, SlotSet, USUAL_AGE, slots};

/// A crash loop stays failed until a run has lasted this long.
pub const STABLE_AFTER: Duration = Duration::from_secs(60);

/// A component that gives up on its host has done so by then.
pub const LAST_START_CHECK: Duration = Duration::from_secs(15);

/// How much of the host counts. A gate narrows it to what could stop its unit.
#[derive(Clone, Copy)]
pub struct Focus {
    /// `None` for all.
    pub directories: Option<&'static [DirKind]>,
    /// `None` for all that pods need.
    pub controllers: Option<&'static [&'static str]>,
    /// Whether units' exit messages count.
    pub logs: bool,
    /// Whether the known causes of stuck pods count. Tests turn them off, to show that the outcome is enough.
    pub causes: bool,
}

impl Focus {
    pub const ALL: Focus =
        Focus { directories: None, controllers: None, logs: true, causes: !cfg!(feature = "outcome-only") };

    pub fn has_directory(self, kind: DirKind) -> bool {
        self.directories.is_none_or(|kinds| kinds.contains(&kind))
    }

    pub fn has_controller(self, name: &str) -> bool {
        self.controllers.is_none_or(|names| names.contains(&name))
    }
}

pub struct View<'a> {
    facts: &'a Facts,
    pub layout: &'a Layout,
    pub config: &'a Config,
    pub history: &'a History,
    pub focus: Focus,
    pub now: Moment,
    reads: Cell<SlotSet>,
}

impl<'a> View<'a> {
    pub fn new(
        facts: &'a Facts,
        config: &'a Config,
        history: &'a History,
        focus: Focus,
        now: Moment,
    ) -> Result<View<'a>, ProbeError> {
        // A hung disk keeps the layout from being read again, and must still be named.
        let mut filesystems = facts.storage.known().into_iter().flatten();
        let hangs = filesystems.any(|it| it.usage.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout));
        let layout = facts.layout.current(now.tick, slots::LAYOUT.max_age);
        let layout = layout.or_else(|error| facts.layout.known().filter(|_| hangs).ok_or(error))?;
        Ok(View { facts, layout, config, history, focus, now, reads: Cell::default() })
    }

    /// The facts that were read since the last call. A caller who wants a fresh answer waits only for those.
    pub fn take_reads(&self) -> SlotSet {
        self.reads.take()
    }

    fn fact<T>(&self, slot: &Slot<T>) -> &'a Fact<T> {
        self.reads.set(self.reads.get().and(slot.set));
        (slot.get)(self.facts)
    }

    /// As `answer`, for one of the operator's own checks.
    pub fn outcome_of(&self, name: &str, subject: &str) -> Result<Result<&'a Outcome, ProbeError>, Unknown> {
        let outcome = self.facts.custom_checks.get(name).map(|fact| fact.current(self.now.tick, USUAL_AGE));
        Unknown::if_ours(subject, outcome.unwrap_or_else(|| Err(ProbeError::new(ErrorKind::Pending, ""))))
    }

    /// For a check that cannot do without the value: any error is `unknown`. `subject` says what was probed.
    pub fn value<T>(&self, slot: &Slot<T>, subject: &str) -> Result<&'a T, Unknown> {
        self.read(slot).map_err(|error| Unknown::new(subject, &error))
    }

    /// For a check of a peer. The inner error is the peer's doing, and so is evidence.
    pub fn answer<T>(&self, slot: &Slot<T>, subject: &str) -> Result<Result<&'a T, ProbeError>, Unknown> {
        Unknown::if_ours(subject, self.read(slot))
    }

    /// For a second source, without which the verdict is no better.
    pub fn if_current<T>(&self, slot: &Slot<T>) -> Option<&'a T> {
        self.read(slot).ok()
    }

    /// Of any age, so only to explain.
    pub fn last<T>(&self, slot: &Slot<T>) -> Option<&'a T> {
        self.fact(slot).known()
    }

    pub fn last_seen<T>(&self, slot: &Slot<T>) -> Option<Tick> {
        self.fact(slot).last.as_ref().map(|seen| seen.at)
    }

    pub fn last_error<T: 'a>(&self, slot: &Slot<T>) -> Option<&'a ProbeError> {
        self.fact(slot).error.as_ref()
    }

    /// How many runs in a row have failed.
    pub fn failures<T>(&self, slot: &Slot<T>) -> u32 {
        self.fact(slot).failures
    }

    fn read<T>(&self, slot: &Slot<T>) -> Result<&'a T, ProbeError> {
        self.fact(slot).current(self.now.tick, slot.max_age)
    }

    /// The last value outlives any error, up to its maximum age.
    fn read_through_errors<T>(&self, slot: &Slot<T>) -> Result<&'a T, ProbeError> {
        match &self.fact(slot).last {
            Some(seen) if self.now.tick.since(seen.at) <= slot.max_age => Ok(&seen.value),
            _ => self.read(slot),
        }
    }

    /// As `value`, for a probe that asks much of a peer that may be busy: its last value outlives a timeout.
    pub fn recent<T>(&self, slot: &Slot<T>, subject: &str) -> Result<&'a T, Unknown> {
        let is_late = self.last_error(slot).is_some_and(ProbeError::needs_repeating);
        if is_late { self.read_through_errors(slot) } else { self.read(slot) }
            .map_err(|error| Unknown::new(subject, &error))
    }

    /// The units outlive a lost bus, so that losing and regaining it changes no verdict.
    pub fn systemd(&self) -> Result<&'a Systemd, ProbeError> {
        self.read_through_errors(&slots::SYSTEMD)
    }

    pub fn last_unit(&self, name: &str) -> Option<&'a Unit> {
        self.facts.unit(name)
    }

    pub fn last_node(&self) -> Option<&'a Node> {
        self.facts.node()
    }

    pub fn canary(&self) -> Option<&'a Canary> {
        self.facts.canary.as_ref()
    }

    pub fn host_has_proxy(&self) -> bool {
        self.facts.host_has_proxy()
    }

    pub fn sandbox_image(&self) -> Option<&'a str> {
        self.facts.sandbox_image()
    }

    pub fn exit_message(&self, unit: &str) -> Option<&'a ExitMessage> {
        self.last(&slots::JOURNAL).filter(|_| self.focus.logs)?.get(unit)
    }

    pub fn kubelet_unit(&self) -> Option<&'a Unit> {
        self.last_unit(&self.layout.kubelet.unit).filter(|unit| unit.exists())
    }

    /// True where there is no unit to tell.
    pub fn kubelet_is_older_than(&self, age: Duration) -> bool {
        self.kubelet_unit().is_none_or(|unit| self.now.tick.since(unit.started) >= age)
    }

    /// What this run of the kubelet has served at `/configz`.
    pub fn configz(&self) -> Option<&'a Settings> {
        let seen = self.fact(&slots::CONFIGZ).last.as_ref()?;
        let of_this_run = match self.kubelet_unit() {
            Some(unit) => unit.is_active() && seen.at >= unit.started,
            None => self.facts.configz.error.is_none(),
        };
        of_this_run.then_some(&seen.value)
    }

    pub fn kubelet_settings(&self) -> Settings {
        let (kubelet, none) = (&self.layout.kubelet, Settings::default());
        kubelet.settings().overlaid(self.configz().unwrap_or(&none)).overlaid(&kubelet.overrides)
    }

    /// Why `kubelet_settings` holds mere defaults, if it does.
    pub fn unread_kubelet_config(&self) -> Option<&'a ProbeError> {
        let kubelet = &self.layout.kubelet;
        let config = kubelet.running.as_ref().map_or(&kubelet.on_disk, |running| &running.config);
        config.problem.as_ref().filter(|_| self.configz().is_none())
    }

    /// Until then, whatever depends on the kubelet's configuration is a guess.
    pub fn kubelet_is_configured(&self) -> bool {
        let kubelet = &self.layout.kubelet;
        (kubelet.joined || kubelet.running.is_some()) && self.unread_kubelet_config().is_none()
    }

    pub fn kubelet_answers(&self) -> bool {
        self.if_current(&slots::HEALTHZ).is_some()
    }

    /// It is past the point at which it gives up on a host that it does not like.
    pub fn kubelet_got_going(&self) -> bool {
        match self.kubelet_unit() {
            Some(unit) => {
                let is_stable = self.now.tick.since(unit.started) >= STABLE_AFTER;
                let has_answered = self.fact(&slots::HEALTHZ).last.as_ref().is_some_and(|seen| seen.at > unit.started);
                unit.is_active()
                    && (is_stable || (has_answered && unit.restarts == 0) || self.kubelet_outlasted_a_start())
            }
            None => self.kubelet_answers(),
        }
    }

    /// A kubelet opens its health port a moment before the last of its own checks.
    fn kubelet_outlasted_a_start(&self) -> bool {
        self.kubelet_answers()
            && self.kubelet_unit().is_some_and(|unit| self.now.tick.since(unit.started) >= LAST_START_CHECK)
    }

    /// The Node, if there is one, while the API server answers.
    pub fn node(&self) -> Result<Option<&'a Node>, ProbeError> {
        self.fact(&slots::NODES);
        match &self.layout.api {
            Some(Ok(_)) => match self.read(&slots::API) {
                // A server that sheds new requests still feeds the watch, and must not turn a whole fleet red.
                Err(error)
                    if error.kind != ErrorKind::Throttled || self.read_through_errors(&slots::NODES).is_err() =>
                {
                    Err(error)
                }
                _ => Ok(self.facts.node()),
            },
            Some(Err(error)) => Err(error.clone()),
            None => Err(ProbeError::new(ErrorKind::Unimplemented, "this host has no Node")),
        }
    }

    /// While the API server answers, the last list keeps its verdict for its maximum age.
    pub fn pods(&self) -> Result<&'a Vec<Pod>, ProbeError> {
        self.node().and_then(|_| self.read_through_errors(&slots::PODS))
    }
}
