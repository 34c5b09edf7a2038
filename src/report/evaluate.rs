//! One round: every check on the facts, and the report that follows.
//!
//! A finding passes five steps: `unless_by_default`, `configured`, `confirm`, `symptoms` and `link`, which makes an entry of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::{Entry, Problem, Report, Selection, Silenced, State, System, link, symptoms};
use crate::base::clock::{Moment, whole_second};
use crate::check::{
    CHECKS, Check, Clock, Finding, Focus, Reason, START, Scope, Status, Unknown, View, custom, defaults, redacted,
    start_failure,
};
use crate::config::custom::CustomCheck;
use crate::config::{Config, Severity};
use crate::facts::{ErrorKind, Facts, ProbeError, slots};

const SCHEMA: u32 = 1;
/// Some checks go by the last verdict, so a new one may change what they say.
const AFTER_NEW_VERDICT: Duration = Duration::from_secs(1);

pub struct Evaluator<'a> {
    pub config: &'a Config,
    pub focus: Focus,
    /// For a recording: the checks that it gathered facts for.
    pub only: Option<&'a [String]>,
}

impl<'a> Evaluator<'a> {
    pub fn new(config: &'a Config) -> Evaluator<'a> {
        Evaluator { config, focus: Focus::ALL, only: None }
    }

    pub fn advance(&self, mut state: State, facts: &Facts, now: Moment) -> (State, Report) {
        let clock = Clock::at(now);
        state.move_to(now);
        state.history.observe(facts, &clock);
        let feedback = state.feedback();
        let view = View::new(facts, self.config, &state.history, self.focus, &clock);
        let mut report = self.without_checks(facts, &clock);
        let take_reads = || view.as_ref().map_or(slots::LAYOUT.set, View::take_reads);

        let mut findings = Vec::new();
        for check in CHECKS {
            findings.push(match self.view_for(check, &view) {
                Ok(view) => {
                    view.was_troubled.set(feedback.troubled.contains(&check.id));
                    let judged = judge(check, view).into_iter();
                    let configured =
                        judged.map(|it| self.configured(check, defaults::unless_by_default(view, it))).collect();
                    state.trends.confirm(view, check.id, configured)
                }
                Err(instead) => vec![*instead],
            });
            report.reads.push(take_reads());
        }
        let with_symptom = symptoms::apply(&mut findings);
        // An onset that is dated in the future is taken from then on.
        findings.iter().flatten().filter_map(|it| it.onset).for_each(|at| _ = clock.has_reached(whole_second(at)));
        for (check, finding) in
            CHECKS.iter().zip(&findings).flat_map(|(check, all)| all.iter().map(move |it| (check, it)))
        {
            report
                .lacks
                .extend(finding.lack.clone().map(|need| (need, link::entry(check.id, finding.clone(), report.time))));
        }
        (report.checks, report.problems) = link::link(findings, &report.silences, report.time);
        for (entry, check) in report.checks.iter_mut().zip(CHECKS) {
            entry.required = check.is_required(self.config);
        }
        for check in self.config.custom_checks() {
            let (id, finding) = (check.id(), run_custom(check, &view));
            report.reads.push(take_reads());
            report.problems.extend(Problem::of(&id, &finding, &report.silences));
            report.checks.push(Entry { stage: Some(check.stage), ..link::entry(&id, finding, report.time) });
        }
        for entry in report.checks.iter_mut().filter(|entry| entry.status != Status::Skipped) {
            let own = Silenced::of(&report.silences, &entry.id, entry.reason.as_deref()).cloned();
            entry.silenced = own.or(entry.silenced.take());
        }

        if let Ok(view) = &view {
            for entry in &mut report.checks[..CHECKS.len()] {
                entry.is_being_fixed = entry.known_reason().is_some_and(|it| view.is_being_fixed(it));
            }
            let is_troubled = report.entry(START.id).is_some_and(|it| it.status > Status::Pass);
            let failure = is_troubled.then(|| guarded(|| start_failure(view)).ok()?).flatten();
            (report.awaits, report.unconfirmed) = (view.awaits.get(), view.unconfirmed.get());
            state.verdicts.carry_over(&mut report.checks);
            report.canary = symptoms::canary_need(view, &report, &with_symptom);
            report.has_first_canary = view.awaits_first_pass() && view.has_proven_start();
            state.history.starts.failure = failure.or(state.history.starts.failure.take());
        } else {
            state.verdicts.carry_over(&mut report.checks);
        }
        if state.feedback() != feedback {
            clock.recheck_in(AFTER_NEW_VERDICT);
        }
        report.mark_transient(&clock);
        report.recheck_at = clock.recheck_at();
        (state, Selection::default().answer(report).report)
    }

    fn without_checks(&self, facts: &Facts, clock: &Clock) -> Report {
        let (now, layout, ids) = (clock.reading(), facts.layout.known(), crate::check::ids());
        let stored = facts.silences.known().into_iter().flatten();
        let running = stored.filter(|it| !clock.has_reached(it.until) && !clock.has_reached(it.ends));
        let in_force = Silenced::in_force(&Vec::from_iter(running.cloned()), now).into_iter();
        let (silences, maintenance): (Vec<_>, Vec<_>) = in_force.partition(|it| it.covers.is_some());
        let unread = facts.silences.error.iter().filter(|it| it.kind == ErrorKind::Invalid).map(|it| it.detail.clone());
        Report {
            schema: SCHEMA,
            time: now.whole_second(),
            system: System::of(facts, now),
            node: layout.map(|layout| redacted(&layout.node)).unwrap_or_default(),
            layout: redacted(layout.map_or("unknown", |layout| &layout.distribution)),
            role: layout.map_or("unknown", |layout| layout.role.name()).to_owned(),
            notices: self.config.checks_of_other_releases(&ids).chain(unread).map(redacted).collect(),
            silences,
            maintenance: maintenance.into_iter().next(),
            ..Report::default()
        }
    }

    /// The error is what the check says in place of running.
    fn view_for<'v, 'f>(
        &self,
        check: &Check,
        view: &'v Result<View<'f>, ProbeError>,
    ) -> Result<&'v View<'f>, Box<Finding>> {
        Err(Box::new(match view {
            _ if self.only.is_some_and(|recorded| !recorded.iter().any(|id| id == check.id)) => {
                Finding::skip("the recording is older than this check")
            }
            _ if self.config.severity(check.id) == Severity::Off => Finding::skip("turned off in nodeready's config"),
            Err(error) => Finding::unavailable("this host's layout", error),
            Ok(view) if (check.applies)(view.layout) => return Ok(view),
            Ok(view) => Finding::skip(format!("does not apply to this {} host", view.layout.role.name())),
        }))
    }

    fn configured(&self, check: &Check, finding: Finding) -> Finding {
        match finding.reason.map_or(Severity::On, |it| self.config.severity_of_reason(check.id, it.name())) {
            Severity::On => finding,
            Severity::Fail => finding.raised(),
            Severity::Warn => finding.lowered(),
            Severity::Off => Finding::skip("what it finds is turned off in nodeready's config"),
        }
    }
}

fn judge(check: &Check, view: &View<'_>) -> Vec<Finding> {
    let findings = guarded(|| (check.judge)(view)).flatten().unwrap_or_else(|unknown| vec![unknown.finding()]);
    let only_warns = check.importance.only_warns();
    for (finding, reason) in findings.iter().filter_map(|it| Some((it, it.reason?))) {
        debug_assert!(check.reasons.contains(&reason) || Reason::OF_UNKNOWN.contains(&reason), "{finding:?}");
        debug_assert!(!only_warns || finding.status != Status::Fail, "{finding:?}");
        debug_assert!(finding.scope == Scope::Cluster || !Reason::OF_CLUSTER.contains(&reason), "{finding:?}");
    }
    findings
}

fn run_custom(check: &CustomCheck, view: &Result<View<'_>, ProbeError>) -> Finding {
    let finding = match view {
        _ if check.severity == Severity::Off => Finding::skip("turned off in nodeready's config"),
        Ok(view) => guarded(|| custom::judge(view, check)).unwrap_or_else(Unknown::finding),
        Err(error) => Finding::unavailable("this host's layout", error),
    };
    let finding = Finding { own_remedy: check.remedy, ..finding };
    if check.severity == Severity::Warn { finding.lowered() } else { finding }
}

/// A check that panics costs only itself, for this round.
fn guarded<T>(judge: impl FnOnce() -> T) -> Result<T, Unknown> {
    let panicked = |_| Unknown::new("this", &ProbeError::internal("the check panicked, which is a bug in nodeready"));
    catch_unwind(AssertUnwindSafe(judge)).map_err(panicked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_that_panics_is_unknown_and_names_nodeready() {
        let (world, history) = (crate::check::tests::World::healthy(), Default::default());
        let clock = Clock::at(world.now);
        let view = View::new(&world.facts, &world.config, &history, Focus::ALL, &clock);
        let check = Check { judge: |_| panic!("on purpose"), ..CHECKS[0] };
        let [finding] = &judge(&check, &view.unwrap())[..] else { panic!() };
        assert_eq!((finding.status, &*finding.summary), (Status::Unknown, "nodeready could not probe this"));
    }
}
