//! Whether the runtime's programs really run.

use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::move_aside;
use crate::check::{Check, Finding, Findings, FixStep, Importance, Parts, Reason, View, applies};
use crate::facts::programs::{Role, Trial, TrialOutcome};
use crate::facts::slots;

pub const PROGRAMS: Check = Check {
    id: "runtime.programs",
    title: "The runtime's shim and runc or crun can run",
    why: "The runtime answers, and the Node stays Ready, with a runc that cannot load. Each program is asked for its version.",
    stage: Stage::Runtime,
    importance: Importance::CanFail,
    applies: applies::runs_pods,
    breaks: Parts::SPAWNING,
    reasons: &[Reason::ProgramBroken, Reason::AppArmorBroken],
    judge: programs,
};

fn programs(view: &View<'_>) -> Findings {
    let programs =
        view.value(&slots::PROGRAMS, "the runtime's programs").map_err(|it| it.suspects(Parts::FILESYSTEM))?;
    let own = || programs.trials.iter().filter(|trial| trial.role != Role::CniPlugin);
    let parser = programs.lacks_apparmor_parser.then(|| {
        Finding::warn(
            Reason::AppArmorBroken,
            "AppArmor is on and apparmor_parser is missing, so the runtime cannot load its profile",
        )
        .fix("Install the apparmor package again")
    });
    let all_well = match own().next() {
        Some(_) => Finding::pass("the runtime's programs start").evidence_from(own().filter_map(unverified)),
        None => Finding::skip("the runtime does not report which programs it calls"),
    };
    Ok(own().filter_map(|trial| broken(trial, "no container can start")).chain(parser).chain([all_well]).collect())
}

pub fn unverified(trial: &Trial) -> Option<String> {
    let TrialOutcome::Unverified(why) = &trial.outcome else { return None };
    Some(format!("{} is unverified: {why}", trial.path))
}

/// `harm` says what follows from it.
pub fn broken(trial: &Trial, harm: &str) -> Option<Finding> {
    let (path, word) = (&trial.path, shell_word(&trial.path));
    let fail = |what: &str| Finding::fail(Reason::ProgramBroken, format!("{harm}, since {path} {what}"));
    match &trial.outcome {
        TrialOutcome::CannotExecute(why) => Some(
            fail(&format!("cannot be executed: {why}"))
                .fix(format!("Install {word} again, built for this host, on a filesystem without noexec")),
        ),
        TrialOutcome::CannotLoad(words) => Some(
            fail("cannot load a shared library")
                .quoting([words])
                .fix_with("Install the library that this lists as not found", format!("ldd {word}"))
                .fix(FixStep::destructive(
                    "Or, if a packaged version comes later in PATH, move this one aside",
                    "without one, no container starts",
                    move_aside(&word, &shell_word(&format!("{path}.broken"))),
                )),
        ),
        TrialOutcome::Runs(_) | TrialOutcome::Unverified(_) => None,
    }
}
