//! Tells a crash loop from a deliberate restart, from a container's last two runs.

use std::time::Duration;

use crate::base::clock::between;
use crate::base::text::{file_name, mentions, shell_word};
use crate::check::view::STABLE_AFTER;
use crate::check::{Finding, Parts, Reason, View, exit_words};
use crate::facts::cluster::Pod;
use crate::facts::runtime::{Run, RunState, Sandbox};
use crate::facts::slots;

/// The kubelet forgets its back-off after a run this long, so a shorter one is part of a loop.
const BACK_OFF_RESET: Duration = Duration::from_secs(600);
/// After one crash, the kubelet's first back-off shows whether another follows.
const SINGLE_CRASH_HOLD: Duration = Duration::from_secs(10);
const START_ERROR: i32 = 128;
const ROUTINE_WAITS: &[&str] = &["", "ContainerCreating", "PodInitializing", "CrashLoopBackOff"];
const ETCD_WORDS: &[&str] = &["etcd", ":2379", "storage", "context deadline exceeded"];
const API_WORDS: &[&str] = &[
    "apiserver",
    "api server",
    "api-server",
    "leaderelection",
    "leader election",
    "connection refused",
    "i/o timeout",
    "context deadline exceeded",
    "etcdserver",
    "/api/v1",
    ":6443",
];

/// One container, as CRI and the API server tell it between them.
pub struct Container<'a> {
    name: &'a str,
    finishes: bool,
    waiting: Option<&'a (String, String)>,
    /// Oldest first.
    runs: Vec<&'a Run>,
}

#[derive(Clone, Copy)]
enum Trouble<'a> {
    Crashed(&'a Run),
    Refused(&'a str, &'a str),
    Stopped(Option<&'a Run>),
}

impl<'a> Container<'a> {
    pub fn new(name: &'a str, finishes: bool, pod: Option<&'a Pod>, sandbox: Option<&'a Sandbox>) -> Container<'a> {
        let status = pod.and_then(|pod| pod.containers.iter().find(|container| container.name == name));
        let mut runs: Vec<&Run> =
            sandbox.iter().flat_map(|sandbox| &sandbox.runs).filter(|run| run.container == name).collect();
        // Either source may lag, so of two accounts of one run the one that is further along counts.
        for told in status.iter().flat_map(|status| &status.runs) {
            match runs.iter().position(|run| run.id == told.id) {
                Some(index) if told.state > runs[index].state => runs[index] = told,
                None if runs.iter().all(|run| told.started > run.started && told.attempt > run.attempt) => {
                    runs.push(told)
                }
                None if runs.len() == 1 && told.attempt < runs[0].attempt => runs.insert(0, told),
                _ => {}
            }
        }
        Container { name, finishes, waiting: status.and_then(|status| status.waiting.as_ref()), runs }
    }

    /// As the API server alone tells them.
    pub fn all_of(pod: &'a Pod) -> impl Iterator<Item = Container<'a>> {
        pod.containers.iter().map(|it| Container::new(&it.name, it.finishes, Some(pod), None))
    }

    /// It has not run for long enough to show that it will stay up.
    pub fn has_just_started(&self, view: &View<'_>) -> bool {
        let running = self.runs.last().filter(|run| run.state == RunState::Running && !self.finishes);
        running.and_then(|run| run.started).is_some_and(|started| view.clock.is_recent(started, SINGLE_CRASH_HOLD))
    }

    pub fn is_troubled(&self, view: &View<'_>) -> bool {
        self.trouble(view).is_some()
    }

    fn trouble(&self, view: &View<'_>) -> Option<Trouble<'a>> {
        let mut newest_first = self.runs.iter().rev().copied();
        let last = newest_first.next();
        let previous = newest_first.next().filter(|run| run.state == RunState::Exited);
        let refusal = self.waiting.filter(|(reason, _)| !ROUTINE_WAITS.contains(&reason.as_str()));
        match (last.map(|run| (run, run.state)), refusal) {
            (Some((run, RunState::Running)), _) => {
                let previous = previous.filter(|previous| !hold(previous).is_zero())?;
                let started = run.started.filter(|started| view.clock.has_reached(*started))?;
                // It is known to have run only until the runtime was last asked.
                let has_held = match view.if_current(&slots::SANDBOXES) {
                    Some(_) => view.was_seen(&slots::SANDBOXES, |at| {
                        between(started, view.clock.date_of(at)) >= Some(hold(previous))
                    }),
                    None => view.clock.has_lasted(started, hold(previous)),
                };
                (!has_held).then_some(Trouble::Crashed(previous))
            }
            (Some((run, RunState::Exited)), _) if self.finishes && run.exit_code == 0 => None,
            (_, Some((reason, message))) => Some(Trouble::Refused(reason, message)),
            (Some((run, RunState::Exited)), _) if hold(run).is_zero() => Some(Trouble::Stopped(Some(run))),
            (Some((run, RunState::Exited)), _) => Some(Trouble::Crashed(run)),
            _ => Some(
                previous.filter(|previous| !hold(previous).is_zero()).map_or(Trouble::Stopped(None), Trouble::Crashed),
            ),
        }
    }

    /// What is wrong with it, if anything. `pod` is `namespace/name`, and `manifest` a static pod's file.
    pub fn judge(&self, view: &View<'_>, pod: &str, manifest: Option<&str>) -> Option<Finding> {
        let subject = format!("container {} of pod {pod}", self.name);
        let kubelet_log = view.search_kubelet_log(file_name(pod));
        let finding = match self.trouble(view)? {
            Trouble::Crashed(run) => self.crashed(view, run, &subject, pod, manifest),
            Trouble::Refused(reason, message) => {
                Finding::fail(Reason::CannotStart, format!("{subject} cannot start ({reason})"))
                    .quoting([message])
                    .fix_with("Fix the error that the kubelet logs", &kubelet_log)
                    .suspects(if reason.contains("Image") {
                        Parts::RUNTIME.and(Parts::PULLS)
                    } else {
                        Parts::CONTAINERS.and(Parts::API)
                    })
            }
            Trouble::Stopped(run) => Finding::fail(Reason::NotRunning, format!("{subject} is not running"))
                .evidence_from(run.map(ending))
                .since(run.and_then(|run| run.finished))
                .fix_with("If it does not start soon, see why", &kubelet_log)
                .suspects(Parts::CONTAINERS)
                .suspects_if(manifest.is_some(), Parts::STATIC_PODS.and(Parts::KUBELET_IDENTITY)),
        };
        Some(finding)
    }

    fn crashed(&self, view: &View<'_>, run: &Run, subject: &str, pod: &str, manifest: Option<&str>) -> Finding {
        let crictl = view.crictl();
        let finding = match (run.last_lines.iter().find_map(|line| unknown_flag(line)), manifest) {
            (Some(flag), Some(manifest)) => {
                Finding::fail(Reason::UnknownFlag, format!("{subject} exits because it has no flag --{flag}"))
                    .fix(format!("Correct or remove --{flag} in {manifest}", manifest = shell_word(manifest)))
            }
            _ if run.reason == "OOMKilled" => {
                Finding::fail(Reason::CrashLoop, format!("{subject} is killed for lack of memory"))
                    .fix("Raise its memory limit, or free memory on the node")
            }
            _ => Finding::fail(Reason::CrashLoop, format!("{subject} keeps crashing"))
                .fix_with("Fix the error that ends its log", view.read_container_log(pod, self.name))
                .fix_with("List its runs", format!("{crictl} ps -a --name {}", shell_word(self.name))),
        };
        let log = run.last_lines.concat();

        // A container that was killed, or never got to run, did not fail by itself.
        let is_victim = was_killed(run) || run.exit_code == START_ERROR;
        let has_own_fault = finding.reason == Some(Reason::UnknownFlag);
        let is_silent = log.is_empty() && run.log_error.is_none();
        let may_blame = |words| !has_own_fault && (is_victim || is_silent || mentions(&log, words));
        finding
            .evidence(ending(run))
            // The runs before the last two are gone, and with them the start of a longer loop.
            .since(self.runs.first().filter(|first| first.attempt == 0).and_then(|first| first.finished))
            .evidence_from(run.log_error.iter().map(|error| format!("its log was not read: {}", error.detail)))
            .quoting(&run.last_lines)
            .suspects_if(is_victim, Parts::CONTAINERS)
            .suspects_if(!has_own_fault, exit_words::suspects(&log))
            .suspects_if(run.reason == "OOMKilled", Parts::MEMORY)
            .suspects_if(may_blame(ETCD_WORDS), Parts::ETCD)
            .suspects_if(may_blame(API_WORDS), Parts::API)
    }
}

fn ending(run: &Run) -> String {
    let reason = if run.reason.is_empty() { String::new() } else { format!(" ({})", run.reason) };
    format!("container {} exited with status {}{reason}; restarts before that: {}", run.id, run.exit_code, run.attempt)
}

/// Ended by a stop signal, a reboot or the end of its sandbox.
fn was_killed(run: &Run) -> bool {
    let by_signal = matches!(run.exit_code, 0 | 137 | 143) && run.reason != "OOMKilled";
    run.torn_down || by_signal || run.was_ended_by_reboot()
}

/// How long the run after `ended` must last before the container counts as well.
fn hold(ended: &Run) -> Duration {
    let lasted = ended.started.and_then(|started| between(started, ended.finished?)).unwrap_or_default();
    let repeated = ended.attempt > 0;
    match was_killed(ended) {
        // A failing liveness probe, or a program that returns at once, loops with no error status.
        true if repeated && lasted < STABLE_AFTER && !ended.torn_down => STABLE_AFTER,
        true => Duration::ZERO,
        false if lasted < STABLE_AFTER || (repeated && lasted < BACK_OFF_RESET) => STABLE_AFTER,
        false => SINGLE_CRASH_HOLD,
    }
}

/// The flag that a Go program's exit message rejects, without its dashes.
pub fn unknown_flag(line: &str) -> Option<&str> {
    let (_, rest) =
        line.split_once("unknown flag: -").or_else(|| line.split_once("flag provided but not defined: -"))?;
    let name = rest.trim_start_matches('-').split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next();
    name.filter(|name| !name.is_empty())
}
