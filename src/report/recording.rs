//! A saved `check`: the config and each round of facts, from which the same report follows anywhere.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::settings::{Settings, settings};
use super::{Entry, Evaluator, Known, Pods, Report, Selection, State, link, migrate};
use crate::base::clock::Moment;
use crate::base::text::list;
use crate::base::{Redacted, Stage};
use crate::check::{CHECKS, Clock, Finding, ReportedReason, Status};
use crate::config::custom::COUNT_LIMIT;
use crate::config::{Config, PATTERN_LIMIT, Severity, Value};
use crate::facts::Facts;

const FORMAT: u32 = 2;
/// The id under which a report shows the errors of the config.
const OWN_CONFIG: &str = "nodeready.config";
const SIZE_LIMIT: usize = 16 << 20;
/// Three bytes of JSON can become hundreds in memory, so these are counted first.
const OBJECT_LIMIT: usize = 40_000;
const VALUE_LIMIT: usize = 1_000_000;
const ROUND_LIMIT: usize = 16;
/// Each of these is compared with every other, or with every pod.
const MANIFEST_LIMIT: usize = 500;
const LINE_LIMIT: usize = 50_000;
const NEWER_LIMIT: usize = 100;
const SETTING_LIMIT: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Recording {
    format: u32,
    /// The checks for which facts were gathered.
    checks: Vec<String>,
    pub config: Config,
    /// The errors for which a part of the config was left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    config_errors: Vec<Redacted>,
    /// What was known before the first round.
    #[serde(default, skip_serializing_if = "State::is_empty")]
    pub state: State,
    pub rounds: Vec<Round>,
    /// By check id, what a running daemon knew of when each verdict began.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    onsets: BTreeMap<String, Onset>,
}

#[derive(Serialize, Deserialize)]
struct Onset {
    status: Status,
    reason: Option<ReportedReason>,
    since: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    pub now: Moment,
    pub facts: Facts,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// The fields that tell a recording of any format from nodeready's other JSON.
#[derive(Deserialize)]
struct Outline {
    format: Option<IgnoredAny>,
    rounds: Option<IgnoredAny>,
    schema: Option<IgnoredAny>,
}

impl Recording {
    pub fn new(config: Config) -> Recording {
        let errors = config.flaws.iter().filter(|flaw| flaw.may_change_verdict);
        Recording {
            format: FORMAT,
            checks: CHECKS.iter().map(|check| check.id.to_owned()).collect(),
            config_errors: errors.map(|flaw| Redacted::line(&flaw.message)).take(NEWER_LIMIT).collect(),
            config: config.without_secrets(),
            state: State::default(),
            rounds: Vec::new(),
            onsets: BTreeMap::new(),
        }
    }

    /// Of one of the daemon's rounds.
    pub fn of_round(config: &Config, state: State, round: Round, report: Report) -> Recording {
        let mut recording = Recording { state, rounds: vec![round], ..Recording::new(config.clone()) };
        recording.take_onsets(report);
        recording
    }

    pub fn take_onsets(&mut self, of_daemon: Report) {
        let known = of_daemon.checks.into_iter().filter(|entry| entry.since_known);
        self.onsets =
            known.map(|Entry { id, status, reason, since, .. }| (id, Onset { status, reason, since })).collect();
    }

    /// The report after the last round.
    pub fn replay(&self) -> Report {
        let evaluator = Evaluator { only: Some(&self.checks), ..Evaluator::new(&self.config) };
        let start = (self.state.clone(), Report::default());
        let (_, mut report) =
            self.rounds.iter().fold(start, |(state, _), round| evaluator.advance(state, &round.facts, round.now));
        for entry in &mut report.checks {
            if let Some(onset) =
                self.onsets.get(&entry.id).filter(|it| (it.status, &it.reason) == (entry.status, &entry.reason))
            {
                (entry.since, entry.since_known) = (onset.since, true);
            }
        }
        report.mark_transient(&Clock::at(self.rounds.last().map(|round| round.now).unwrap_or_default()));
        self.with_config_errors(self.with_newer_checks(report))
    }

    pub(super) fn settings(&self) -> Vec<(&'static str, Option<Settings>)> {
        self.rounds.last().map(|round| settings(&round.facts, &self.config)).unwrap_or_default()
    }

    pub fn pods(&self, only: Option<&str>) -> Result<Pods, String> {
        let (report, Round { now, facts }) = (&self.replay(), self.rounds.last().ok_or("nothing was probed")?);
        Pods::of(Known { facts, config: &self.config, starts: self.state.starts(), report, now: *now }, only)
    }

    /// Judges by `config`, and not by the one that was recorded.
    pub fn replace_config(&mut self, config: Config) {
        (self.config, self.config_errors) = (config, Vec::new());
    }

    /// What was left out may have asked for more, so the node cannot be called ready.
    fn with_config_errors(&self, report: Report) -> Report {
        if self.config_errors.is_empty() {
            return report;
        }
        let finding = Finding::unknown("nodeready's config has an error, so a part of it was left out")
            .evidence_from(self.config_errors.iter().take(NEWER_LIMIT))
            .fix("Correct the config");
        with_unknown(report, &[OWN_CONFIG.to_owned()], &finding)
    }

    /// Any of them may have failed, so the node cannot be called ready.
    fn with_newer_checks(&self, mut report: Report) -> Report {
        let is_newer = |id: &&String| {
            report.entry(id).is_none() && matches!(self.config.severity(id), Severity::On | Severity::Fail)
        };
        let newer: Vec<String> =
            self.checks.iter().filter(is_newer).take(NEWER_LIMIT).map(|id| Redacted::line(id).to_string()).collect();
        if newer.is_empty() {
            return report;
        }
        let finding = Finding::unknown("the recording has this check, and this version of nodeready does not")
            .fix("Check the recording with a newer nodeready, or leave this check out with --exclude");
        report
            .notices
            .push(Redacted::line(format!("the recording has checks that this version lacks: {}", list(&newer))));
        with_unknown(report, &newer, &finding)
    }

    /// It may be of a newer format.
    pub fn is_one(bytes: &[u8]) -> bool {
        matches!(serde_json::from_slice(bytes), Ok(Outline { format: Some(_), rounds: Some(_), .. }))
    }

    pub fn parse(bytes: &[u8]) -> Result<Recording, String> {
        // PowerShell saves what a command prints as UTF-16, with a byte order mark.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let bytes = text.as_bytes();
        let damaged = |error: serde_json::Error| format!("not a recording, or a damaged one: {error}");
        let Header { format } =
            serde_json::from_slice(bytes).map_err(|error| other_content(&text).unwrap_or_else(|| damaged(error)))?;
        if !(1..=FORMAT).contains(&format) {
            return Err(format!(
                "this recording has format {format}, and this nodeready reads up to format {FORMAT}; use a newer one"
            ));
        }
        let count = |mark: u8| bytes.iter().filter(|&&byte| byte == mark).count();
        at_most(OBJECT_LIMIT, "objects", count(b'{'))?;
        at_most(VALUE_LIMIT, "values", count(b','))?;
        at_most(SIZE_LIMIT, "bytes", bytes.len())?;
        let mut recording: Recording = serde_json::from_slice(bytes).map_err(damaged)?;
        if format == 1 {
            migrate::from_format_1(bytes, &mut recording).map_err(damaged)?;
        }
        for setting in recording.config.settings().values() {
            if let Value::List(items) = &setting.value {
                at_most(PATTERN_LIMIT, "entries in a setting", items.len())?;
            }
        }
        at_most(COUNT_LIMIT, "checks of the operator's", recording.config.custom_checks().len())?;
        for facts in recording.rounds.iter().map(|round| &round.facts) {
            let runs = facts.sandboxes.known().into_iter().flatten().flat_map(|sandbox| &sandbox.runs);
            at_most(LINE_LIMIT, "lines of logs", runs.map(|run| run.last_lines.len()).sum())?;
        }
        at_most(ROUND_LIMIT, "rounds", recording.rounds.len())?;
        at_most(SETTING_LIMIT, "settings", recording.config.settings().len())?;
        for layout in recording.rounds.iter().filter_map(|round| round.facts.layout.known()) {
            at_most(MANIFEST_LIMIT, "manifests", layout.manifests.len())?;
        }
        if recording.rounds.is_empty() {
            Err("this recording holds no round of facts".to_owned())
        } else {
            Ok(recording)
        }
    }
}

/// Says what it is, for what is often taken for a recording.
fn other_content(text: &str) -> Option<String> {
    let first = serde_json::Deserializer::from_str(text).into_iter::<Outline>().next();
    let what = match first {
        None => "it is empty",
        Some(Ok(Outline { schema: Some(_), .. })) => "it is a command's JSON output, which holds no facts",
        _ if !text.trim_start().starts_with('{') => "it does not begin as JSON in UTF-8 does",
        _ => return None,
    };
    Some(format!("not a recording: {what}. Make one with `nodeready check --record FILE`, or `nodeready inspect`"))
}

fn with_unknown(mut report: Report, ids: &[String], finding: &Finding) -> Report {
    let time = report.time;
    report.checks.extend(ids.iter().map(|id| Entry {
        stage: Some(Stage::Host),
        transient: false,
        ..link::entry(id, finding.clone(), time)
    }));
    Selection::default().answer(report).report
}

fn at_most(limit: usize, what: &str, count: usize) -> Result<(), String> {
    if count > limit { Err(format!("this recording holds more than {limit} {what}")) } else { Ok(()) }
}
