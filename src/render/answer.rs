//! The JSON that programs get: a verdict, an error, or the catalogue of checks.

use serde::Serialize;
use serde_json::{Value, json};

use super::headline;
use crate::base::{Redacted, Stage};
use crate::check::{CHECKS, Check, Reason, custom};
use crate::config::custom::CustomCheck;
use crate::report::{Readiness, Report, Verdict};

#[derive(Serialize)]
pub struct Answer<'a> {
    /// For `wait --output jsonl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<&'static str>,
    verdict: &'static str,
    message: String,
    /// It is not ready, and each obstacle is expected to end by itself.
    all_transient: bool,
    question: Question<'a>,
    #[serde(flatten)]
    report: &'a Report,
}

#[derive(Serialize)]
struct Question<'a> {
    stage: &'a str,
    scope: &'static str,
    exclude: &'a [String],
    strict: &'a [String],
}

impl Answer<'_> {
    pub fn of(verdict: &Verdict) -> Answer<'_> {
        let asked = &verdict.selection;
        let scope = if asked.host_only { "host" } else { "cluster" };
        Answer {
            event: None,
            verdict: verdict.state.name(),
            message: headline(verdict),
            all_transient: matches!(verdict.state, Readiness::NotReady | Readiness::CannotTell)
                && verdict.lasting().is_none(),
            question: Question { stage: asked.target.name(), scope, exclude: &asked.exclude, strict: &asked.strict },
            report: &verdict.report,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    /// A wrong flag, key or value.
    BadRequest,
    /// No such route, stage or check.
    NotFound,
    MethodNotAllowed,
    Forbidden,
    Stopping,
    BadConfig,
    BadFile,
    NoDaemon,
    CannotProbe,
    CanaryRefused,
}

pub fn error(code: ErrorCode, message: &str) -> Value {
    json!({"schema": 1, "error": {"code": code, "message": Redacted::whole(message)}})
}

/// `name` narrows it to one check or reason, with what belongs to that.
pub fn catalogue(own_checks: &[CustomCheck], name: Option<&str>) -> Value {
    let is_named = |reason: &Reason| name.is_some_and(|name| reason.name().eq_ignore_ascii_case(name));
    let checks: Vec<&Check> =
        CHECKS.iter().filter(|it| name.is_none_or(|name| it.id == name) || it.reasons.iter().any(is_named)).collect();
    let is_wanted = |reason: &&Reason| {
        name.is_none() || is_named(reason) || checks.iter().any(|it| Some(it.id) == name && it.reasons.contains(reason))
    };
    let names = |reasons: &[Reason]| reasons.iter().map(|reason| reason.name()).collect::<Vec<_>>();
    let built_in = checks.iter().map(|it| {
        json!({"id": it.id, "title": it.title, "why": it.why, "stage": it.stage, "kind": it.importance.name(), "reasons": names(it.reasons)})
    });
    let own = own_checks.iter().map(|it| {
        json!({"id": it.id(), "title": "A check of the operator's", "why": "", "stage": it.stage, "kind": "custom", "reasons": names(custom::REASONS)})
    });
    let stage = |stage: Stage| json!({"name": stage, "includes": Stage::ALL.into_iter().filter(|it| stage.holds(*it)).collect::<Vec<_>>()});
    let reason =
        |it: &Reason| json!({"name": it.name(), "meaning": it.meaning(), "fix": it.fix(), "remedy": it.remedy()});
    json!({
        "schema": 1,
        "version": env!("CARGO_PKG_VERSION"),
        "stages": Stage::ALL.map(stage),
        "checks": built_in.chain(own).collect::<Vec<_>>(),
        "reasons": Reason::ALL.iter().filter(is_wanted).map(reason).collect::<Vec<_>>(),
    })
}
