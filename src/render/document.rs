//! What a command prints or stores. Each way to make one passes the rules for secrets.

use serde_json::Value;

use super::{Answer, ErrorCode};
use crate::base::Redacted;
use crate::report::Verdict;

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

    /// One line.
    pub fn event(event: Option<&'static str>, verdict: &Verdict) -> Document {
        let mut answer = Answer::of(verdict);
        answer.event = event;
        Document(serde_json::to_string(&answer).unwrap_or_default() + "\n")
    }

    /// One line.
    pub fn error(code: ErrorCode, message: &str) -> Document {
        Document(format!("{}\n", super::error(code, message)))
    }

    pub fn json(value: &impl serde::Serialize) -> Document {
        let mut whole = serde_json::to_value(value).unwrap_or_default();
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
