//! The state of one systemd unit, in the same words for every unit.

use std::time::Duration;

use crate::base::clock::Tick;
use crate::base::text::shell_word;
use crate::check::advice::{read_journal, restart};
use crate::check::view::{LAST_START_CHECK, STABLE_AFTER};
use crate::check::{Finding, Parts, Reason, Status, View, exit_words, joined};
use crate::facts::layout::{Component, EtcdMode, Layout};
use crate::facts::unit::Unit;
use crate::facts::{ErrorKind, slots};

/// A unit in a restart loop is through an open gate sooner.
const GATE_PASSAGE: Duration = Duration::from_secs(10);
/// The runs of one loop differ by less than this factor.
const OUTLASTS: u32 = 4;

const EXIT_EXEC: i32 = 203;

pub const REASONS: &[Reason] = &joined::<9>(&[DOWN, &[Reason::NotEnabled]]);
/// Those of a unit that does not run.
pub const DOWN: &[Reason] = &[
    Reason::UnitMissing,
    Reason::UnitInvalid,
    Reason::Masked,
    Reason::Stopped,
    Reason::Starting,
    Reason::Failed,
    Reason::RestartLoop,
    Reason::StartLimit,
];

pub fn judge(view: &View<'_>, name: &str) -> Finding {
    match view.systemd().map(|systemd| systemd.units.get(name)) {
        Ok(Some(unit)) if unit.is_active() && !is_looping(view, name, unit) => running(view, name, unit),
        Ok(Some(unit)) if unit.is_active() && may_be_fixed(view, name, unit) => {
            down(view, name, unit).evidence(state(name, unit)).lowered()
        }
        Ok(Some(unit)) => {
            // systemd dates only the last turn of a restart loop.
            let is_dated = unit.changed != Tick::default()
                && !unit.is_active()
                && (unit.restarts == 0 || unit.active_state != "activating");
            down(view, name, unit).evidence(state(name, unit)).since(is_dated.then(|| view.clock.date_of(unit.changed)))
        }
        Ok(None) => Finding::unknown(format!("systemd was not asked about {name}")),
        Err(error) if error.kind == ErrorKind::Unimplemented => {
            Finding::skip(format!("systemd does not run here, so there is no {name} to check"))
        }
        Err(error) => Finding::unavailable(&format!("{name} over D-Bus"), &error).suspects(Parts::INIT),
    }
}

/// The part that each component's unit is, in the order in which their checks claim a unit that several share.
fn parts_in(layout: &Layout, name: &str) -> impl Iterator<Item = Parts> {
    let of = |component: &Option<Component>| component.as_ref().is_some_and(|it| it.unit.as_deref() == Some(name));
    let parts = [
        (Parts::KUBELET_UNIT, layout.role.runs_pods() && layout.kubelet.unit == name),
        (Parts::RUNTIME_UNIT, layout.role.runs_pods() && layout.runtime.unit == name),
        (Parts::ETCD_UNIT, layout.etcd.mode == EtcdMode::Unit && layout.etcd.unit == name),
        (Parts::APISERVER, of(&layout.apiserver)),
        (Parts::CONTROLLER_MANAGER, of(&layout.controller_manager)),
        (Parts::SCHEDULER, of(&layout.scheduler)),
    ];
    parts.into_iter().filter(|(_, is_inside)| *is_inside).map(|(part, _)| part)
}

/// The part whose check speaks for the unit.
pub fn owner(view: &View<'_>, name: &str) -> Option<Parts> {
    parts_in(view.layout, name).next()
}

/// One unit that is down is one cause, however many components it holds.
pub fn judged_elsewhere(view: &View<'_>, name: &str, part: Parts, component: &str) -> Option<Finding> {
    owner(view, name).filter(|owner| *owner != part).map(|_| Finding::skip(format!("{component} runs inside {name}")))
}

/// A unit's failure explains that of all the components in it, and is explained by none of them.
pub fn with_contents(view: &View<'_>, name: &str, finding: Finding) -> Finding {
    let inside = parts_in(view.layout, name).fold(Parts::NONE, Parts::and);
    let services = [(Parts::RUNTIME_UNIT, Parts::CRI), (Parts::ETCD_UNIT, Parts::ETCD_HEALTH)];
    let own =
        services.into_iter().filter(|(unit, _)| inside.overlaps(*unit)).fold(inside, |all, (_, part)| all.and(part));
    let awaits_etcd =
        inside.overlaps(Parts::APISERVER) && (tells_of_death(&finding) || finding.reason == Some(Reason::Starting));
    let finding = finding.suspects_if(awaits_etcd, Parts::ETCD);
    let suspects = finding.suspects.without(own);
    Finding { suspects, ..finding.breaks(inside) }
}

/// Whether the finding tells of a process that ended by itself. A loop that only warns may be over, and its last error fixed.
pub fn tells_of_death(finding: &Finding) -> bool {
    finding.status == Status::Fail
        && matches!(finding.reason, Some(Reason::Failed | Reason::RestartLoop | Reason::StartLimit))
}

fn is_looping(view: &View<'_>, name: &str, unit: &Unit) -> bool {
    // systemd counts only its own restarts. Before 257 a deliberate one keeps the count.
    let is_deliberate = view.history.units.get(name).is_some_and(|past| past.is_deliberate);
    let recent = unit.restarts > 0 && !is_deliberate && !view.clock.has_lasted(unit.started, STABLE_AFTER);
    let previous_run = view.history.units.get(name).and_then(|past| past.previous_run);
    recent && previous_run.map_or(unit.restarts > 1, |lasted| lasted < STABLE_AFTER)
}

/// A run that answers, and has far outlasted the one before, may be the end of the loop.
fn may_be_fixed(view: &View<'_>, name: &str, unit: &Unit) -> bool {
    let answers = match owner(view, name) {
        Some(Parts::KUBELET_UNIT) => view.kubelet_answers(),
        Some(Parts::RUNTIME_UNIT) => view.if_current(&slots::RUNTIME).is_some(),
        Some(Parts::ETCD_UNIT) => {
            view.if_current(&slots::ETCD).is_some_and(|members| members.iter().any(|it| it.health.is_ok()))
        }
        _ => false,
    };
    let previous_run = view.history.units.get(name).and_then(|past| past.previous_run);
    let proof = previous_run.map_or(LAST_START_CHECK, |lasted| LAST_START_CHECK.max(lasted.saturating_mul(OUTLASTS)));
    answers && view.clock.has_lasted(unit.started, proof)
}

fn is_masked(unit: &Unit) -> bool {
    unit.load_state == "masked" || unit.file_state.starts_with("masked")
}

fn misses_boot(view: &View<'_>, unit: &Unit) -> bool {
    unit.file_state == "disabled" && !unit.pulled_in && !view.advice().starts_units_itself
}

fn unmask(name: &str, unit: &Unit) -> String {
    let flag = if unit.file_state == "masked-runtime" { " --runtime" } else { "" };
    format!("systemctl unmask{flag} {}", shell_word(name))
}

fn running(view: &View<'_>, name: &str, unit: &Unit) -> Finding {
    if is_masked(unit) {
        Finding::warn(Reason::Masked, format!("{name} runs but is masked, so it cannot start again"))
            .run(unmask(name, unit))
    } else if unit.load_state == "not-found" {
        Finding::warn(Reason::UnitMissing, format!("{name} runs but its unit file is gone, so it cannot start again"))
            .fix(format!("Install the package that provides {name} again", name = shell_word(name)))
    } else if misses_boot(view, unit) {
        Finding::warn(Reason::NotEnabled, format!("{name} runs but is not enabled, so it will not start at boot"))
            .run(format!("systemctl enable {}", shell_word(name)))
    } else {
        Finding::pass(format!("{name} is running"))
            .since((unit.started != Tick::default()).then(|| view.clock.date_of(unit.started)))
    }
}

fn down(view: &View<'_>, name: &str, unit: &Unit) -> Finding {
    let word = shell_word(name);
    let start = format!("systemctl start {word}");
    let died = |reason, what: &str| {
        Finding::fail(reason, format!("{name} {what}"))
            .quoting(view.exit_message(name).map(|words| &words.line))
            .suspects(view.exit_message(name).map_or(Parts::NONE, |words| exit_words::suspects(&words.line)))
            .fix_with("Fix the error that ends its log", read_journal(name))
    };
    // systemd has failed to read an environment file or to run the program.
    if !unit.is_active() && unit.has_died() && (unit.result == "resources" || unit.exit_status == EXIT_EXEC) {
        let (lack, suspects) = match unit.exit_status {
            EXIT_EXEC => ("its program is missing or not executable", Parts::NONE),
            _ => ("systemd lacks a file or resource that it names", Parts::RESOURCES),
        };
        let show = format!("systemctl cat {word}");
        return Finding::fail(Reason::UnitInvalid, format!("{name} cannot start, since {lack}"))
            .fix_with("Restore the files in the unit's ExecStart= and EnvironmentFile=", show)
            .run(restart(name))
            .suspects(suspects);
    }
    if unit.gated
        && unit.sub_state == "start-pre"
        && (unit.restarts == 0 || view.clock.has_lasted(unit.changed, GATE_PASSAGE))
    {
        return Finding::fail(Reason::Starting, format!("{name} waits at its gate"))
            .fix_with("Fix what it waits for", format!("systemctl status {word}"))
            .suspects(Parts::GATED);
    }
    if unit.is_active() || (unit.restarts > 0 && (unit.awaits_restart() || unit.active_state == "activating")) {
        return died(Reason::RestartLoop, "keeps exiting and being restarted");
    }
    match (unit.load_state.as_str(), unit.active_state.as_str()) {
        _ if is_masked(unit) => {
            Finding::fail(Reason::Masked, format!("{name} is masked")).run(unmask(name, unit)).run(start)
        }
        ("not-found", _) => Finding::fail(Reason::UnitMissing, format!("there is no unit {name}")).fix(format!(
            "Install the package that provides {name}, or name the right unit in nodeready's config",
            name = shell_word(name)
        )),
        ("bad-setting" | "error", _) => Finding::fail(Reason::UnitInvalid, format!("systemd cannot load {name}"))
            .fix_with("Fix the errors in its unit file", format!("systemd-analyze verify {word}"))
            .run(format!("systemctl daemon-reload && {start}")),
        _ if unit.awaits_restart() => died(Reason::Failed, "has exited and waits to be restarted"),
        // systemd keeps an earlier result when the limit ends a loop, so the count has to tell.
        (_, "failed") if unit.result == "start-limit-hit" || unit.restarts > 1 => {
            died(Reason::StartLimit, "exited so often that systemd has stopped restarting it")
                .run(format!("systemctl reset-failed {word} && {start}"))
        }
        (_, "failed") => died(Reason::Failed, "has failed").run(restart(name)),
        (_, "activating") => Finding::fail(Reason::Starting, format!("{name} is still starting"))
            .fix_with("If this lasts, see what it waits for", read_journal(name)),
        _ if view.advice().start.is_some() => {
            Finding::fail(Reason::Stopped, format!("{name} is stopped")).run(view.advice().start.unwrap_or_default())
        }
        _ if unit.condition_failed => {
            Finding::fail(Reason::Stopped, format!("{name} did not start, since a condition of the unit is not met"))
                .fix_with("See which condition is not met", format!("systemctl status {word}"))
                .run(start)
        }
        _ if misses_boot(view, unit) => Finding::fail(Reason::Stopped, format!("{name} is stopped and not enabled"))
            .run(format!("systemctl enable --now {word}")),
        _ => Finding::fail(Reason::Stopped, format!("{name} is stopped")).run(start),
    }
}

fn state(name: &str, unit: &Unit) -> String {
    const CLD_EXITED: i32 = 1;
    let mut line = format!("{name}: {}, {} ({})", unit.load_state, unit.active_state, unit.sub_state);
    match (unit.exit_kind, unit.exit_status) {
        (_, 0) => {}
        (CLD_EXITED, status) => line += &format!(", exit status {status}"),
        (_, signal) => line += &format!(", killed by signal {signal}"),
    }
    if !matches!(unit.result.as_str(), "" | "success") {
        line += &format!(", result {}", unit.result);
    }
    if unit.restarts > 0 {
        line += &format!(", restarts: {}", unit.restarts);
    }
    line
}
