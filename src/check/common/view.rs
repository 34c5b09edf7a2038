//! What a check is given, and its only way to the facts.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use crate::base::clock::Tick;
use crate::check::{Clock, History, Symptom, Unknown};
use crate::config::Config;
use crate::config::custom::CustomCheck;
use crate::facts::cgroup::Level;
use crate::facts::cluster::{Node, Pod};
use crate::facts::custom::Outcome;
use crate::facts::kubelet::{CGROUP_DRIVER, Driver, Settings};
use crate::facts::layout::{DirKind, Layout};
use crate::facts::starts::Canary;
use crate::facts::unit::{ExitMessage, Systemd, Unit};
use crate::facts::{ErrorKind, Fact, Facts, ProbeError, Slot, SlotSet, USUAL_AGE, slots};

/// The percentage of time in which some task waits for a CPU, from which on any program may answer late.
const OVERLOADED: f32 = 80.0;
const OVERLOADED_PATIENCE: Duration = Duration::from_secs(30);

/// A crash loop stays failed until a run has lasted this long.
pub const STABLE_AFTER: Duration = Duration::from_secs(60);

/// A component that gives up on its host has done so by then.
pub const LAST_START_CHECK: Duration = Duration::from_secs(15);

/// A kubelet that can reach the API server has reported, and has listed and begun its pods, by then.
pub const KUBELET_START: Duration = Duration::from_secs(30);

/// How much of the host counts. A gate narrows it to what could stop its unit.
#[derive(Clone, Copy)]
pub struct Focus {
    /// `None` for all.
    pub directories: Option<&'static [DirKind]>,
    /// `None` for all that pods need.
    pub controllers: Option<&'static [&'static str]>,
    /// Whether units' exit messages count.
    pub logs: bool,
}

impl Focus {
    pub const ALL: Focus = Focus { directories: None, controllers: None, logs: true };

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
    pub clock: &'a Clock,
    reads: Cell<SlotSet>,
    /// As in `Report`, like the next.
    pub awaits: Cell<SlotSet>,
    pub unconfirmed: Cell<SlotSet>,
    pub symptoms: RefCell<BTreeSet<Symptom>>,
    /// The check that is being judged warned or failed in the round before.
    pub was_troubled: Cell<bool>,
    kubelet_settings: OnceCell<Settings>,
}

impl<'a> View<'a> {
    pub fn new(
        facts: &'a Facts,
        config: &'a Config,
        history: &'a History,
        focus: Focus,
        clock: &'a Clock,
    ) -> Result<View<'a>, ProbeError> {
        // A hung disk keeps the layout from being read again, and must still be named.
        let mut filesystems = facts.storage.known().into_iter().flatten();
        let hangs = filesystems.any(|it| it.usage.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout));
        let layout = facts.layout.current(clock.reading().tick, slots::LAYOUT.max_age);
        let layout = layout.or_else(|error| facts.layout.known().filter(|_| hangs).ok_or(error))?;
        let (reads, awaits, unconfirmed, symptoms, was_troubled, kubelet_settings) = Default::default();
        Ok(View {
            facts,
            layout,
            config,
            history,
            focus,
            clock,
            reads,
            awaits,
            unconfirmed,
            symptoms,
            was_troubled,
            kubelet_settings,
        })
    }

    /// The facts that were read since the last call. A caller who wants a fresh answer waits only for those.
    pub fn take_reads(&self) -> SlotSet {
        self.reads.take().and(slots::LAYOUT.set)
    }

    /// Says that this check sees a fault that does not count yet.
    pub fn note_unconfirmed(&self) {
        self.unconfirmed.set(self.unconfirmed.get().and(self.reads.get()));
    }

    fn await_run(&self, slots: SlotSet) {
        self.awaits.set(self.awaits.get().and(slots));
    }

    /// The one way to the facts. `slots` are those that the caller reads.
    fn reading(&self, slots: SlotSet) -> &'a Facts {
        self.reads.set(self.reads.get().and(slots));
        self.facts
    }

    /// The monitor sees to it that a round follows when a fact grows stale.
    fn now(&self) -> Tick {
        self.clock.reading().tick
    }

    fn fact<T>(&self, slot: &Slot<T>) -> &'a Fact<T> {
        (slot.get)(self.reading(slot.set))
    }

    /// As `answer`, for one of the operator's own checks.
    pub fn outcome_of(&self, name: &str, subject: &str) -> Result<Result<&'a Outcome, ProbeError>, Unknown> {
        let further = self.config.custom_checks().iter().find(|it| it.name == name).map(CustomCheck::further_time);
        let max_age = USUAL_AGE + further.unwrap_or_default();
        let outcome = self.facts.custom_checks.get(name).map(|fact| fact.current(self.now(), max_age));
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

    /// For a probe that runs only when there is something to look at. Where the config needs that, it is as `recent`.
    pub fn if_probed<T>(&self, slot: &Slot<T>, subject: &str, is_needed: bool) -> Result<Option<&'a T>, Unknown> {
        match self.read(slot) {
            Err(error) if !is_needed && matches!(error.kind, ErrorKind::Pending | ErrorKind::NotRecorded) => Ok(None),
            _ => self.recent(slot, subject).map(Some),
        }
    }

    /// For a second source, without which the verdict is no better.
    pub fn if_current<T>(&self, slot: &Slot<T>) -> Option<&'a T> {
        self.read(slot).ok()
    }

    /// Of any age, so only to explain.
    pub fn last<T>(&self, slot: &Slot<T>) -> Option<&'a T> {
        self.fact(slot).known()
    }

    /// Whether the last value was seen late enough. If not, the next run may be.
    pub fn was_seen<T>(&self, slot: &Slot<T>, is_late_enough: impl Fn(Tick) -> bool) -> bool {
        let was_seen = self.fact(slot).last.as_ref().is_some_and(|seen| is_late_enough(seen.at));
        if !was_seen {
            self.await_run(slot.set);
        }
        was_seen
    }

    /// The pods' cgroups at an earlier scan.
    pub fn earlier_pod_cgroups(&self) -> Option<&'a [Level]> {
        if self.last(&slots::CGROUPS).is_some_and(|cgroups| !self.history.has_only_seen(cgroups)) {
            self.await_run(slots::CGROUPS.set);
        }
        self.history.earlier_pod_cgroups.as_deref()
    }

    pub fn last_error<T: 'a>(&self, slot: &Slot<T>) -> Option<&'a ProbeError> {
        self.fact(slot).error.as_ref()
    }

    /// How many runs in a row have failed.
    pub fn failures<T>(&self, slot: &Slot<T>) -> u32 {
        self.fact(slot).failures
    }

    fn read<T>(&self, slot: &Slot<T>) -> Result<&'a T, ProbeError> {
        let fact = self.fact(slot);
        let is_late = fact.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Timeout);
        // A load that comes after the failure does not end it.
        match fact.last.as_ref().filter(|_| is_late && !self.was_troubled.get() && self.is_overloaded()) {
            Some(seen) if !self.clock.has_lasted(seen.at, OVERLOADED_PATIENCE) => Ok(&seen.value),
            _ => fact.current(self.now(), slot.max_age),
        }
    }

    fn is_overloaded(&self) -> bool {
        self.last(&slots::RESOURCES).and_then(|it| it.cpu_stalled).is_some_and(|share| share >= OVERLOADED)
    }

    /// The last value outlives any error, up to its maximum age.
    fn read_through_errors<T>(&self, slot: &Slot<T>) -> Result<&'a T, ProbeError> {
        match &self.fact(slot).last {
            Some(seen) if self.now().since(seen.at) <= slot.max_age => Ok(&seen.value),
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
        self.reading(slots::SYSTEMD.set).unit(name)
    }

    pub fn last_node(&self) -> Option<&'a Node> {
        let sources = slots::API.set.and(slots::NODES.set);
        // Where only one of them has a Node, the newer counts.
        if self
            .last(&slots::API)
            .zip(self.last(&slots::NODES))
            .is_some_and(|(asked, watched)| asked.is_none() != watched.is_empty())
        {
            self.await_run(sources);
        }
        self.reading(sources).node()
    }

    pub fn canary(&self) -> Option<&'a Canary> {
        self.facts.canary.as_ref()
    }

    /// Those that the chart's canary pulls from.
    pub fn canary_registries(&self) -> impl Iterator<Item = &'a String> {
        self.facts.canary_pod().into_iter().flat_map(|pod| &pod.registries)
    }

    /// Why nobody starts one unasked.
    pub fn canary_obstacle(&self) -> Option<String> {
        match () {
            () if !self.config.is_on(&crate::config::keys::CANARY_AUTOMATIC) => {
                Some("canary.automatic is off".to_owned())
            }
            () if !self.facts.has_root_daemon => Some("no daemon runs as root".to_owned()),
            () if self.history.starts.has_canary_pod(self.clock) => None,
            () => self.reading(slots::STARTS.set.and(slots::PODS.set)).room_for_canary().err(),
        }
    }

    pub fn hang_limit(&self) -> Duration {
        self.reading(slots::RESOURCES.set.and(slots::STARTS.set)).hang_limit()
    }

    pub fn host_has_proxy(&self) -> bool {
        self.reading(slots::PODS.set.and(slots::SERVICES.set)).host_has_proxy()
    }

    pub fn sandbox_image(&self) -> Option<&'a str> {
        self.reading(slots::RUNTIME.set).sandbox_image()
    }

    pub fn exit_message(&self, unit: &str) -> Option<&'a ExitMessage> {
        self.last(&slots::JOURNAL).filter(|_| self.focus.logs)?.get(unit)
    }

    pub fn kubelet_unit(&self) -> Option<&'a Unit> {
        self.last_unit(&self.layout.kubelet.unit).filter(|unit| unit.exists())
    }

    /// True where there is no unit to tell.
    pub fn kubelet_is_older_than(&self, age: Duration) -> bool {
        self.kubelet_unit().is_none_or(|unit| self.clock.has_lasted(unit.started, age))
    }

    /// What this run of the kubelet has served at `/configz`.
    pub fn configz(&self) -> Option<&'a Settings> {
        let settings = self.last(&slots::CONFIGZ)?;
        let of_this_run = match self.kubelet_unit() {
            Some(unit) => unit.is_active() && self.was_seen(&slots::CONFIGZ, |at| at >= unit.started),
            None => self.last_error(&slots::CONFIGZ).is_none(),
        };
        of_this_run.then_some(settings)
    }

    pub fn kubelet_settings(&self) -> &Settings {
        let (kubelet, none, served) = (&self.layout.kubelet, Settings::default(), self.configz());
        self.kubelet_settings
            .get_or_init(|| kubelet.settings().overlaid(served.unwrap_or(&none)).overlaid(&kubelet.overrides))
    }

    pub fn kubelet_driver(&self) -> Option<Driver> {
        Driver::parse(&self.kubelet_settings().text(&CGROUP_DRIVER)?)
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
                let has_answered = || self.was_seen(&slots::HEALTHZ, |at| at > unit.started);
                unit.is_active()
                    && (self.kubelet_is_older_than(STABLE_AFTER) || (unit.restarts == 0 && has_answered())
// A kubelet opens its health port a moment before the last of its own checks.
|| (self.kubelet_answers() && self.kubelet_is_older_than(LAST_START_CHECK)))
            }
            None => self.kubelet_answers(),
        }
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
                _ => Ok(self.last_node()),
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
