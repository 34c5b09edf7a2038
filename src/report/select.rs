//! Answers one caller's question from a report: which stage or check, less what, and how strictly.

use super::{Entry, Report};
use crate::base::text::{fits, is_foreign_id, nearest, one_line};
use crate::base::{Redacted, Stage};
use crate::check::{self, CHECKS, Importance, Scope, Status};
use crate::config::custom::ID_PREFIX;

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Stage(Stage),
    Check(String),
}

impl Default for Target {
    fn default() -> Target {
        Target::Stage(Stage::Node)
    }
}

impl Target {
    /// The error lists every valid name.
    pub fn named(name: &str) -> Result<Target, String> {
        let stage = Stage::named(name).ok().map(Target::Stage);
        let check = || check_named(name).ok().map(Target::Check);
        stage.or_else(check).ok_or_else(|| no_such_target(name, CHECKS.iter().map(|check| check.id)))
    }

    pub fn name(&self) -> &str {
        match self {
            Target::Stage(stage) => stage.name(),
            Target::Check(id) => id,
        }
    }

    /// Only a report can tell whether one of the operator's checks exists.
    pub fn verify(&self, report: &Report) -> Result<(), String> {
        match self {
            Target::Check(id) if report.entry(id).is_none() => {
                Err(no_such_target(id, report.checks.iter().map(|entry| entry.id.as_str())))
            }
            _ => Ok(()),
        }
    }
}

fn no_such_target<'a>(name: &str, checks: impl Iterator<Item = &'a str>) -> String {
    let (stages, checks) = (Stage::ALL.map(Stage::name).join(" "), checks.collect::<Vec<_>>().join(" "));
    format!("no stage or check is called `{}`\nstages: {stages}\nchecks: {checks}", one_line(name))
}

fn no_such_check<'a>(name: &str, checks: impl Iterator<Item = &'a str>) -> String {
    format!("no check is called `{}`; the nearest is `{}`", one_line(name), nearest(name, checks).unwrap_or_default())
}

pub fn check_named(name: &str) -> Result<String, String> {
    if check::by_id(name).is_some() || name.starts_with(ID_PREFIX) {
        return Ok(one_line(name));
    }
    Err(no_such_check(name, CHECKS.iter().map(|check| check.id)))
}

/// What a strict question takes: a check, a pattern of checks, or `all`.
pub fn strict_named(name: &str) -> Result<String, String> {
    match name {
        ALL => Ok(name.to_owned()),
        _ if !is_pattern(name) => check_named(name),
        _ if name.starts_with(ID_PREFIX) || CHECKS.iter().any(|check| covers(name, check.id)) => Ok(one_line(name)),
        _ => Err(no_match(name)),
    }
}

const ALL: &str = "all";

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?', '['])
}

fn covers(pattern: &str, id: &str) -> bool {
    pattern == ALL || (is_pattern(pattern) && fits(pattern, id))
}

fn no_match(pattern: &str) -> String {
    format!("no check fits the pattern `{}`; nodeready explain lists them", one_line(pattern))
}

/// One script may serve two releases, so it may leave out a check that only the other has.
pub fn excludable(name: &str) -> Result<String, String> {
    check_named(name).or_else(|why| if is_foreign_id(name, &check::ids()) { Ok(name.to_owned()) } else { Err(why) })
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub target: Target,
    pub exclude: Vec<String>,
    /// Leaves out cluster causes and all that they block.
    pub host_only: bool,
    /// Checks whose warning fails.
    pub strict: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    NotReady,
    CannotTell,
    /// Nothing that was asked about applies to this host, which is not ready either.
    Inapplicable,
}

#[derive(Clone)]
pub struct Verdict {
    pub state: Readiness,
    pub selection: Selection,
    /// `ready`, `causes` and `stages` answer the selection. Every check is still listed.
    pub report: Report,
}

impl Selection {
    /// An excluded check need not exist, so that one question suits hosts with different configs.
    pub fn verify(&self, report: &Report) -> Result<(), String> {
        self.target.verify(report)?;
        let ids = || report.checks.iter().map(|entry| entry.id.as_str());
        match self.strict.iter().find(|name| !ids().any(|id| id == *name || covers(name, id))) {
            Some(pattern) if is_pattern(pattern) => Err(no_match(pattern)),
            Some(id) => Err(no_such_check(id, ids())),
            None => Ok(()),
        }
    }

    pub fn apply(&self, report: &Report) -> Verdict {
        self.answer(report.clone())
    }

    pub(super) fn answer(&self, mut report: Report) -> Verdict {
        for entry in report.checks.iter_mut().filter(|entry| entry.status == Status::Warn && self.is_strict(entry)) {
            entry.status = Status::Fail;
        }
        let foreign = self.exclude.iter().filter(|id| report.entry(id).is_none() && !id.starts_with(ID_PREFIX));
        let notices: Vec<Redacted> =
            foreign.map(|id| Redacted::line(format!("this version has no check {id} to exclude"))).collect();
        report.notices.retain(|notice| !notices.contains(notice));
        report.notices.extend(notices);
        let is_ready =
            |stage| Selection { target: Target::Stage(stage), ..self.clone() }.state(&report) == Readiness::Ready;
        report.stages = Stage::ALL.into_iter().map(|stage| (stage, is_ready(stage))).collect();
        let state = self.state(&report);
        let blamed: Vec<&String> = (report.checks.iter())
            .filter_map(|entry| {
                let cause = if entry.status == Status::Fail { Some(&entry.id) } else { entry.blocked_by.as_ref() };
                cause.filter(|_| self.counts(entry))
            })
            .collect();
        report.causes = report.checks.iter().map(|entry| &entry.id).filter(|id| blamed.contains(id)).cloned().collect();
        report.ready = state == Readiness::Ready;
        Verdict { state, selection: self.clone(), report }
    }

    fn is_strict_by_name(&self, entry: &Entry) -> bool {
        self.strict.contains(&entry.id) && !entry.has_own_silence()
    }

    /// A pattern brings in no check that the rest of the question leaves out.
    fn is_strict(&self, entry: &Entry) -> bool {
        self.is_strict_by_name(entry) || (self.strict.iter().any(|it| covers(it, &entry.id)) && self.counts(entry))
    }

    pub fn is_named(&self, entry: &Entry) -> bool {
        self.is_strict_by_name(entry) || matches!(&self.target, Target::Check(id) if entry.id == *id)
    }

    fn is_in_target(&self, entry: &Entry) -> bool {
        match &self.target {
            Target::Check(id) => entry.id == *id,
            // A newer daemon may know checks that this program does not.
            Target::Stage(stage) => {
                stage.holds(check::by_id(&entry.id).map(|check| check.stage).or(entry.stage).unwrap_or(Stage::Node))
            }
        }
    }

    pub fn asks_about(&self, entry: &Entry) -> bool {
        self.is_strict(entry) || self.is_in_target(entry)
    }

    /// A check that was named counts whatever else is left out.
    pub fn counts(&self, entry: &Entry) -> bool {
        let is_elsewhere = self.host_only && entry.scope == Scope::Cluster;
        self.is_named(entry)
            || (self.is_in_target(entry)
                && !self.exclude.contains(&entry.id)
                && !is_elsewhere
                && !entry.has_own_silence())
    }

    /// Whether the entry, by being `unknown`, keeps the answer from being yes.
    pub fn leaves_open(&self, entry: &Entry) -> bool {
        let holds = || {
            let importance = check::by_id(&entry.id).map_or(Importance::Essential, |check| check.importance);
            let is_raised = importance != Importance::Essential && (entry.required || self.is_strict(entry));
            let importance = if is_raised { Importance::CanFail } else { importance };
            self.is_named(entry) || importance.holds_stage(entry.reason.as_deref().unwrap_or_default())
        };
        entry.status == Status::Unknown && holds() && self.counts(entry)
    }

    /// Whether it is not ready only because of what silenced faults break.
    pub fn is_only_silenced(&self, report: &Report) -> bool {
        let mut without = self.clone();
        without.exclude.extend(report.checks.iter().filter(|it| it.silenced.is_some()).map(|it| it.id.clone()));
        self.state(report) == Readiness::NotReady && without.state(report) == Readiness::Ready
    }

    pub fn state(&self, report: &Report) -> Readiness {
        let entries = || report.checks.iter();
        let fails = |entry: &Entry| match entry.status {
            Status::Warn => self.is_strict(entry),
            status => matches!(status, Status::Fail | Status::Blocked),
        };
        if entries().any(|entry| fails(entry) && self.counts(entry)) {
            Readiness::NotReady
        } else if entries().any(|entry| self.leaves_open(entry)) {
            Readiness::CannotTell
        } else if entries().all(|entry| entry.status == Status::Skipped || !self.is_in_target(entry)) {
            Readiness::Inapplicable
        } else {
            Readiness::Ready
        }
    }
}

impl Readiness {
    pub fn name(self) -> &'static str {
        match self {
            Readiness::Ready => "ready",
            Readiness::NotReady => "not ready",
            Readiness::CannotTell => "cannot tell",
            Readiness::Inapplicable => "does not apply",
        }
    }
}

impl Verdict {
    /// The first obstacle that is not expected to end by itself.
    pub fn lasting(&self) -> Option<&Entry> {
        self.obstacles().into_iter().find(|entry| !entry.transient)
    }

    /// What keeps the answer from being yes: the causes, or else the checks that could not probe.
    pub fn obstacles(&self) -> Vec<&Entry> {
        let causes = self.report.causes.iter().filter_map(|id| self.report.entry(id));
        match self.state {
            Readiness::CannotTell => {
                self.report.checks.iter().filter(|entry| self.selection.leaves_open(entry)).collect()
            }
            _ => causes.collect(),
        }
    }
}
