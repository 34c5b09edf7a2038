//! One round: every check on the facts, and the report that follows.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::{Entry, Problem, Report, Selection, Silenced, State, System, link};
use crate::base::Redacted;
use crate::base::clock::{Moment, whole_second};
use crate::check::{
    CAUSES_OF_STUCK_PODS, CHECKS, Check, Clock, Finding, Focus, Importance, Measure, Reason, Scope, Status, Unknown,
    View, custom, defaults,
};
use crate::config::custom::CustomCheck;
use crate::config::{Config, Severity};
use crate::facts::{ErrorKind, Facts, ProbeError, SlotSet, slots};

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
        let stored = facts.silences.known().into_iter().flatten();
        let running: Vec<_> =
            stored.filter(|it| !clock.has_reached(it.until) && !clock.has_reached(it.ends)).cloned().collect();
        let in_force = Silenced::in_force(&running, now);
        let (silences, maintenance): (Vec<Silenced>, Vec<Silenced>) =
            in_force.into_iter().partition(|it| it.covers.is_some());
        let take_reads = || view.as_ref().map_or(slots::LAYOUT.set, View::take_reads);
        let judge = |check: &Check| {
            let mut findings = self.run(check, &view);
            if !feedback.troubled.contains(&check.id) {
                findings.retain(|finding| finding.measure != Some(Measure::Clearing));
            }
            state.measures.steady(check.id, &mut findings, &clock);
            findings.iter_mut().for_each(|finding| Silenced::mark(&silences, check.id, finding));
            (findings, take_reads())
        };
        let (findings, mut reads): (Vec<Vec<Finding>>, Vec<SlotSet>) = CHECKS.iter().map(judge).unzip();
        let is_provisional = |(findings, _): &(&Vec<Finding>, _)| findings.iter().any(|finding| finding.provisional);
        let unconfirmed =
            findings.iter().zip(&reads).filter(is_provisional).fold(SlotSet::NONE, |all, (_, it)| all.and(*it));
        // One that is dated in the future is taken from then on.
        findings
            .iter()
            .flatten()
            .filter_map(|it| it.onset)
            .for_each(|onset| _ = clock.has_reached(whole_second(onset)));
        let start_failure = findings.iter().flatten().find_map(|finding| finding.start_failure.clone());
        let (mut checks, mut problems) = link::link(findings, &silences, now.whole_second());
        for check in self.config.custom_checks() {
            let (id, mut finding) = (check.id(), run_custom(check, &view));
            Silenced::mark(&silences, &id, &mut finding);
            reads.push(take_reads());
            problems.extend(Problem::of(&id, &finding));
            checks.push(Entry { stage: Some(check.stage), ..link::entry(&id, finding, now.whole_second()) });
        }
        for entry in checks.iter_mut().filter(|entry| entry.status != Status::Skipped) {
            let own = Silenced::of(&silences, &entry.id, entry.reason.as_deref()).cloned();
            entry.silenced = own.or(entry.silenced.take());
        }
        let unread = facts
            .silences
            .error
            .iter()
            .filter(|error| error.kind == ErrorKind::Invalid)
            .map(|error| error.detail.clone());
        let awaits = view.as_ref().map_or(SlotSet::NONE, View::awaits);
        if let Some(failure) = start_failure {
            state.history.starts.failure = Some(*failure);
        }
        state.carry_over(&mut checks);
        if state.feedback() != feedback {
            clock.recheck_in(AFTER_NEW_VERDICT);
        }
        let layout = facts.layout.known();
        let mut report = Report {
            schema: SCHEMA,
            time: now.whole_second(),
            system: System::of(facts, now),
            node: layout.map(|layout| Redacted::line(&layout.node)).unwrap_or_default(),
            layout: Redacted::line(layout.map_or("unknown", |layout| &layout.distribution)),
            role: layout.map_or("unknown", |layout| layout.role.name()).to_owned(),
            notices: self
                .config
                .checks_of_other_releases(&crate::check::ids())
                .chain(unread)
                .map(Redacted::line)
                .collect(),
            silences,
            maintenance: maintenance.into_iter().next(),
            checks,
            problems,
            provisional: unconfirmed != SlotSet::NONE,
            unconfirmed,
            reads,
            awaits,
            ..Report::default()
        };
        report.mark_transient(&clock);
        report.recheck_at = clock.recheck_at();
        (state, Selection::default().apply(&report).report)
    }

    fn run(&self, check: &Check, view: &Result<View<'_>, ProbeError>) -> Vec<Finding> {
        if self.only.is_some_and(|recorded| !recorded.iter().any(|id| id == check.id)) {
            return vec![Finding::skip("the recording is older than this check")];
        }
        let severity = self.config.severity(check.id);
        let findings = match view {
            _ if severity == Severity::Off => vec![Finding::skip("turned off in nodeready's config")],
            _ if !self.focus.causes && CAUSES_OF_STUCK_PODS.contains(&check.id) => {
                vec![Finding::skip("turned off in this build")]
            }
            Err(error) => return vec![Finding::unavailable("this host's layout", error)],
            Ok(view) if !(check.applies)(view.layout) => {
                vec![Finding::skip(format!("does not apply to this {} host", view.layout.role.name()))]
            }
            Ok(view) => guarded(|| (check.judge)(view))
                .flatten()
                .unwrap_or_else(|unknown| vec![unknown.finding()])
                .into_iter()
                .map(|finding| defaults::doubt(view, finding))
                .map(|finding| Finding {
                    is_being_fixed: finding.reason.is_some_and(|it| view.is_being_fixed(it)),
                    ..finding
                })
                .collect(),
        };
        debug_assert!(
            findings
                .iter()
                .filter_map(|it| it.reason)
                .all(|it| check.reasons.contains(&it) || Reason::OF_UNKNOWN.contains(&it)),
            "{} gives a reason that its row lacks: {findings:?}",
            check.id
        );
        debug_assert!(
            !matches!(check.importance, Importance::OnlyWarns | Importance::Advises)
                || findings.iter().all(|it| it.status != Status::Fail)
        );
        debug_assert!(
            findings
                .iter()
                .all(|it| it.scope == Scope::Cluster || it.reason.is_none_or(|it| !Reason::OF_CLUSTER.contains(&it))),
            "{findings:?}"
        );
        let configured = |finding: Finding| match finding
            .reason
            .map_or(Severity::On, |it| self.config.severity_of_reason(check.id, it.name()))
        {
            Severity::On => finding,
            Severity::Warn => finding.lowered(),
            Severity::Off => Finding::skip("what it finds is turned off in nodeready's config"),
        };
        findings.into_iter().map(configured).collect()
    }
}

fn run_custom(check: &CustomCheck, view: &Result<View<'_>, ProbeError>) -> Finding {
    let finding = match view {
        _ if check.severity == Severity::Off => Finding::skip("turned off in nodeready's config"),
        Ok(view) => guarded(|| custom::judge(view, check)).unwrap_or_else(Unknown::finding),
        Err(error) => Finding::unavailable("this host's layout", error),
    };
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
        let [finding] = &Evaluator::new(&world.config).run(&check, &view)[..] else { panic!() };
        assert_eq!((finding.status, &*finding.summary), (Status::Unknown, "nodeready could not probe this"));
    }
}
