//! A saved `check`: the config and each round of facts, from which the same report follows anywhere.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Evaluator, Report, Selection, State, link, migrate};
use crate::base::clock::Moment;
use crate::base::text::list;
use crate::base::{Redacted, Stage};
use crate::check::{CHECKS, Finding, Status};
use crate::config::custom::COUNT_LIMIT;
use crate::config::{Config, PATTERN_LIMIT, Severity, Value};
use crate::facts::Facts;

const FORMAT: u32 = 2;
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
    reason: Option<String>,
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

impl Recording {
    pub fn new(config: Config) -> Recording {
        Recording {
            format: FORMAT,
            checks: CHECKS.iter().map(|check| check.id.to_owned()).collect(),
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
        report.mark_transient();
        self.with_newer_checks(report)
    }

    /// Any of them may have failed, so the node cannot be called ready.
    fn with_newer_checks(&self, mut report: Report) -> Report {
        let is_newer = |id: &&String| report.entry(id).is_none() && self.config.severity(id) == Severity::On;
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
        let time = report.time;
        report.checks.extend(newer.iter().map(|id| Entry {
            stage: Some(Stage::Host),
            transient: false,
            ..link::entry(id, finding.clone(), time)
        }));
        Selection::default().apply(&report).report
    }

    pub fn parse(bytes: &[u8]) -> Result<Recording, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| format!("not a recording, or a damaged one: {error}");
        let Header { format } = serde_json::from_slice(bytes).map_err(damaged)?;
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

fn at_most(limit: usize, what: &str, count: usize) -> Result<(), String> {
    if count > limit { Err(format!("this recording holds more than {limit} {what}")) } else { Ok(()) }
}
