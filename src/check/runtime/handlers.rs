//! The runtime handlers that a pod, the hardware or the config asks for.

use super::programs::broken;
use crate::base::Stage;
use crate::base::text::shell_word;
use crate::check::advice::restart;
use crate::check::{Check, Finding, Findings, Importance, Parts, Reason, Status, View, applies};
use crate::config::keys;
use crate::facts::devices::HandlerProgram;
use crate::facts::needs::Need;
use crate::facts::slots;

pub const HANDLERS: Check = Check {
    id: "runtime.handlers",
    title: "The runtime handlers that this node needs can run",
    why: "A pod with a RuntimeClass is stuck if its handler's program is gone. A handler counts if a pod here uses it or waits for it, and nvidia does on a host with such cards. Spare ones do not.",
    stage: Stage::Node,
    importance: Importance::IfNeeded(keys::NEEDS_RUNTIME_HANDLERS.name),
    applies: applies::runs_pods,
    breaks: Parts::NONE,
    reasons: &[Reason::HandlerBroken],
    judge: handlers,
};

fn handlers(view: &View<'_>) -> Findings {
    let needed = view.config.list(&keys::NEEDS_RUNTIME_HANDLERS);
    let mut findings = Vec::new();
    if !needed.is_empty() {
        let running =
            view.recent(&slots::RUNTIME, "the runtime's handlers").map_err(|it| it.suspects(Parts::RUNTIME))?;
        let Some(known) = &running.handlers else {
            return Finding::nothing_to_probe("the runtime does not tell its handlers").into();
        };
        findings.extend(needed.iter().filter(|name| !known.contains_key(*name)).map(|name| undefined(view, name)));
    }
    let Some(programs) =
        view.if_probed(&slots::HANDLERS, "the programs of the runtime's handlers", !needed.is_empty())?
    else {
        return Finding::skip("nothing here needs another handler than the default one").into();
    };
    findings.extend(
        programs.iter().filter_map(|it| Some(view.lacking(Need::RuntimeHandler(it.handler.clone()), judge(view, it)?))),
    );
    findings
        .extend(programs.iter().find_map(|it| not_loaded(view, &it.handler).filter(|_| !needed.contains(&it.handler))));
    findings.push(Finding::pass("the programs of the handlers in use start"));
    Ok(findings)
}

fn undefined(view: &View<'_>, name: &str) -> Finding {
    let finding = Finding::warn(Reason::HandlerBroken, format!("the runtime has no handler {name}"))
        .fix(format!("Add the handler {} to {}", shell_word(name), view.runtime_settings_place()))
        .run(restart(&view.layout.runtime.unit));
    view.lacking(Need::RuntimeHandler(name.to_owned()), finding)
}

fn not_loaded(view: &View<'_>, name: &str) -> Option<Finding> {
    view.last(&slots::RUNTIME)?.handlers.as_ref().filter(|loaded| !loaded.contains_key(name))?;
    let finding = Finding::warn(
        Reason::HandlerBroken,
        format!("the runtime has started without the handler {name}, which its config has"),
    );
    Some(
        finding
            .fix_with("Once its program works, restart the runtime", restart(&view.layout.runtime.unit))
            .lacking(Need::RuntimeHandler(name.to_owned())),
    )
}

fn judge(view: &View<'_>, HandlerProgram { handler, program, trial }: &HandlerProgram) -> Option<Finding> {
    let harm = format!("pods with the runtime handler {handler} cannot start");
    Some(match trial {
        Some(trial) => Finding { status: Status::Warn, reason: Some(Reason::HandlerBroken), ..broken(trial, &harm)? },
        None => {
            Finding::warn(Reason::HandlerBroken, format!("{harm}, since {} is missing or not executable", program.name))
                .evidence_from(
                    (!program.searched.is_empty()).then(|| format!("searched {}", program.searched.join(":"))),
                )
                .fix(format!(
                    "Install {}, or correct its path in {}",
                    shell_word(&program.name),
                    view.runtime_settings_place()
                ))
        }
    })
}
