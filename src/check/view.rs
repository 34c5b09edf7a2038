//! What a check is given, and how long each kind of fact may be trusted.

use std::time::Duration;

use super::History;
use crate::base::clock::Moment;
use crate::base::text::shell_word;
use crate::config::Config;
use crate::facts::cluster::{Node, Pod};
use crate::facts::kubelet::{Field, POD_LOGS_DIR, Settings};
use crate::facts::layout::Layout;
use crate::facts::unit::{Systemd, Unit};
use crate::facts::{ErrorKind, Fact, Facts, ProbeError};

/// Room for the longest pause of a probe, and both tries of a slow run.
const SHELF_LIFE: Duration = Duration::from_secs(45);
/// Long enough for the bus to restart or systemd to re-execute.
const UNIT_LIFE: Duration = Duration::from_secs(60);
const API_LIFE: Duration = Duration::from_secs(150);
const WATCH_LIFE: Duration = Duration::from_secs(150);

pub struct View<'a> {
    pub facts: &'a Facts,
    pub layout: &'a Layout,
    pub config: &'a Config,
    pub history: &'a History,
    pub now: Moment,
}

impl<'a> View<'a> {
    pub fn new(
        facts: &'a Facts,
        config: &'a Config,
        history: &'a History,
        now: Moment,
    ) -> Result<View<'a>, ProbeError> {
        // A hung disk keeps the layout from being read again, and must still be named.
        let hangs = facts
            .storage
            .known()
            .into_iter()
            .flatten()
            .any(|it| it.usage.as_ref().is_err_and(ProbeError::needs_repeating));
        let layout = facts
            .layout
            .current(now.tick, SHELF_LIFE)
            .or_else(|error| facts.layout.known().filter(|_| hangs).ok_or(error))?;
        Ok(View { facts, layout, config, history, now })
    }

    pub fn current<T>(&self, fact: &'a Fact<T>) -> Result<&'a T, ProbeError> {
        fact.current(self.now.tick, SHELF_LIFE)
    }

    /// The last units seen outlive a lost bus, so that losing and regaining it changes no verdict.
    pub fn systemd(&self) -> Result<&'a Systemd, ProbeError> {
        let recent = self.facts.systemd.last.as_ref().filter(|seen| self.now.tick.since(seen.at) <= UNIT_LIFE);
        recent.map_or_else(|| self.facts.systemd.current(self.now.tick, UNIT_LIFE), |seen| Ok(&seen.value))
    }

    pub fn kubelet_unit(&self) -> Option<&'a Unit> {
        self.facts.unit(&self.layout.kubelet.unit).filter(|unit| unit.exists())
    }

    /// True where there is no unit to tell.
    pub fn kubelet_is_older_than(&self, age: Duration) -> bool {
        self.kubelet_unit().is_none_or(|unit| self.now.tick.since(unit.started) >= age)
    }

    /// What this run of the kubelet has served at `/configz`.
    pub fn configz(&self) -> Option<&'a Settings> {
        let seen = self.facts.configz.last.as_ref()?;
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
        self.current(&self.facts.healthz).is_ok()
    }

    /// It is past the point at which it gives up on a host that it does not like.
    pub fn kubelet_got_going(&self) -> bool {
        match self.kubelet_unit() {
            Some(unit) => {
                let is_stable = self.now.tick.since(unit.started) >= super::unit::STABLE_AFTER;
                let has_answered = self.facts.healthz.last.as_ref().is_some_and(|seen| seen.at > unit.started);
                unit.is_active()
                    && (is_stable || (has_answered && unit.restarts == 0) || self.kubelet_outlasted_a_start())
            }
            None => self.kubelet_answers(),
        }
    }

    /// A kubelet opens its health port a moment before the last of its own checks.
    fn kubelet_outlasted_a_start(&self) -> bool {
        const LAST_CHECK: Duration = Duration::from_secs(15);
        self.kubelet_answers()
            && self.kubelet_unit().is_some_and(|unit| self.now.tick.since(unit.started) >= LAST_CHECK)
    }

    /// The Node, if there is one, while the API server answers.
    pub fn node(&self) -> Result<Option<&'a Node>, ProbeError> {
        match &self.layout.api {
            Some(Ok(_)) => match self.facts.api.current(self.now.tick, API_LIFE) {
                // A server that sheds new requests still feeds the watch, and must not turn a whole fleet red.
                Err(error)
                    if error.kind != ErrorKind::Throttled
                        || self.facts.nodes.current(self.now.tick, WATCH_LIFE).is_err() =>
                {
                    Err(error)
                }
                _ => Ok(self.facts.node()),
            },
            Some(Err(error)) => Err(error.clone()),
            None => Err(ProbeError::new(ErrorKind::Unimplemented, "this host has no Node")),
        }
    }

    pub fn pods(&self) -> Result<&'a Vec<Pod>, ProbeError> {
        self.node().and_then(|_| self.facts.pods.current(self.now.tick, WATCH_LIFE))
    }

    /// A command that needs neither a container's id nor a runtime that answers. `pod` is `namespace/name`.
    pub fn read_container_log(&self, pod: &str, container: &str) -> String {
        let directory = self.kubelet_settings().text(&POD_LOGS_DIR).unwrap_or_default();
        format!(
            "tail -n 30 {}*/{}/*.log",
            shell_word(&format!("{directory}/{}_", pod.replace('/', "_"))),
            shell_word(container)
        )
    }

    pub fn read_kubelet_log(&self) -> String {
        let kubelet = &self.layout.kubelet;
        kubelet
            .log_file
            .as_ref()
            .map_or_else(|| read_journal(&kubelet.unit), |file| format!("tail -n 50 {}", shell_word(file)))
    }

    /// Where the operator changes the kubelet's settings.
    pub fn kubelet_settings_place(&self) -> &'a str {
        let layout = self.layout;
        layout
            .advice
            .kubelet_settings
            .as_deref()
            .or(layout.kubelet.config_file.as_deref())
            .unwrap_or("the kubelet's configuration")
    }

    /// What the operator calls a kubelet setting there.
    pub fn kubelet_setting(&self, field: &Field) -> String {
        if self.layout.advice.takes_flags { format!("--{}", field.flag) } else { field.name.to_owned() }
    }

    pub fn kubectl(&self) -> &'a str {
        self.layout.advice.kubectl.as_deref().unwrap_or("kubectl")
    }

    pub fn crictl(&self) -> String {
        format!(
            "{} --runtime-endpoint {}",
            self.layout.advice.crictl.as_deref().unwrap_or("crictl"),
            shell_word(&format!("unix://{}", self.layout.runtime.socket))
        )
    }
}

pub fn restart(unit: &str) -> String {
    format!("systemctl restart {}", shell_word(unit))
}

pub fn read_journal(unit: &str) -> String {
    format!("journalctl -u {} -n 50 --no-pager", shell_word(unit))
}
