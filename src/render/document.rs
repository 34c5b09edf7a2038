//! What a command prints or stores. Each way to make one passes the rules for secrets.

use serde::Serialize;
use serde_json::Value;

use super::{Answer, ErrorCode};
use crate::base::{Redacted, json_of};
use crate::report::{Pods, Verdict};

pub struct Document(String);

impl Document {
    pub fn text(text: &str) -> Document {
        Document(Redacted::lines(text).iter().flat_map(|line| [line, "\n"]).collect())
    }

    pub fn checklist(verdict: &Verdict) -> Document {
        Document(super::checklist(verdict))
    }

    pub fn summary(verdict: &Verdict) -> Document {
        Document(super::summary(verdict))
    }

    pub fn brief(verdict: &Verdict) -> Document {
        Document(super::brief(verdict))
    }

    pub fn report(verdict: &Verdict) -> Document {
        Document(super::json(&Answer::of(verdict)))
    }

    /// `only` is the pod that was asked about.
    pub fn pods(list: &Pods, only: Option<&str>, as_json: bool) -> Document {
        Document(if as_json { super::json(list) } else { super::pods::pods(list, only) })
    }

    /// One line.
    pub fn event(event: Option<&'static str>, verdict: &Verdict) -> Document {
        let mut answer = Answer::of(verdict);
        answer.event = event;
        Document(serde_json::to_string(&answer).unwrap_or_default() + "\n")
    }

    /// One line, for one of several files.
    pub fn report_line(file: &str, verdict: &Verdict) -> Document {
        #[derive(Serialize)]
        struct Line<'a> {
            file: Redacted,
            #[serde(flatten)]
            report: Answer<'a>,
        }
        let line = Line { file: Redacted::whole(file), report: Answer::of(verdict) };
        Document(serde_json::to_string(&line).unwrap_or_default() + "\n")
    }

    /// The JSON of many files is printed piece by piece: this, `next_report` for each, and `end_of_reports`.
    pub fn start_of_reports() -> Document {
        Document("{\n  \"schema\": 1,\n  \"reports\": [".to_owned())
    }

    pub fn next_report(file: &str, verdict: &Verdict, is_first: bool) -> Document {
        #[derive(Serialize)]
        struct Item<'a> {
            file: Redacted,
            report: Answer<'a>,
        }
        let item = super::json(&Item { file: Redacted::whole(file), report: Answer::of(verdict) });
        let indented = item.lines().flat_map(|line| ["\n    ", line]);
        Document((!is_first).then_some(",").into_iter().chain(indented).collect())
    }

    /// `fields` is an object with those that follow the reports.
    pub fn end_of_reports(fields: &Value) -> Document {
        Document(Document::json(fields).0.replacen('{', "\n  ],", 1))
    }

    /// One line.
    pub fn error(code: ErrorCode, message: &str) -> Document {
        Document(format!("{}\n", super::error(code, message)))
    }

    pub fn json(value: &impl Serialize) -> Document {
        let mut whole = json_of(value);
        redact(&mut whole);
        Document(super::json(&whole))
    }

    pub fn json_line(mut whole: Value) -> Document {
        redact(&mut whole);
        Document(format!("{whole}\n"))
    }

    pub fn without_colour(self) -> Document {
        Document(anstream::adapter::strip_str(&self.0).to_string())
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

fn redact(value: &mut Value) {
    match value {
        Value::String(text) => *text = Redacted::keeping_controls(text),
        Value::Array(items) => items.iter_mut().for_each(redact),
        Value::Object(fields) => fields.values_mut().for_each(redact),
        _ => {}
    }
}
