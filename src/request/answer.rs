//! An answer, and how it fits into an annotation.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::console::Exit;
use crate::report::{Pods, Report};

/// All annotations of a Node together may have 256 KiB.
const ANNOTATION_LIMIT: usize = 16 << 10;
/// Of a bundle, and of an answer as JSON.
pub const FILE_LIMIT: u64 = 32 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    format: u32,
    pub exit: Exit,
    /// For stderr.
    pub messages: String,
    pub body: Body,
    /// What the annotation lacks, and the file has.
    pub left_out: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Body {
    Nothing,
    Report(Box<Report>),
    /// A wait that has run out of time, with its last report if it has one.
    TimedOut(Option<Box<Report>>),
    Pods(Pods),
    Text(String),
    /// It is in the file.
    Bundle,
}

impl Answer {
    pub fn new(exit: Exit, body: Body) -> Answer {
        Answer { format: FORMAT, exit, messages: String::new(), body, left_out: None }
    }

    pub fn saying(self, messages: String) -> Answer {
        Answer { messages, ..self }
    }

    pub fn refusal(exit: Exit, why: &str) -> Answer {
        Answer::new(exit, Body::Nothing).saying(format!("nodeready: {why}"))
    }

    /// What whoever may read Nodes may see, and whether that is less than the whole.
    pub fn annotation(&self) -> (String, bool) {
        let plain = |report: &Report| Box::new(report.clone().without_quotes());
        let body = match &self.body {
            Body::Report(report) => Body::Report(plain(report)),
            Body::TimedOut(report) => Body::TimedOut(report.as_deref().map(plain)),
            Body::Pods(pods) => Body::Pods(pods.clone().without_quotes()),
            other => other.clone(),
        };
        let left_out = (body != self.body).then(|| "other programs' log lines".to_owned());
        let mut shown = Answer { body, left_out, messages: self.messages.clone(), ..*self };
        loop {
            let text = shown.packed();
            if text.len() <= ANNOTATION_LIMIT {
                return (text, shown.left_out.is_some());
            }
            shown = shown.shortened();
        }
    }

    /// Lines lose their older half. All else has no half that would be of use.
    fn shortened(self) -> Answer {
        let newer = match &self.body {
            Body::Text(text) if !text.starts_with('{') => {
                text[text.ceil_char_boundary(text.len() / 2)..].split_once('\n')
            }
            _ => None,
        };
        match newer {
            Some((_, lines)) => {
                Answer { body: Body::Text(lines.to_owned()), left_out: Some("the older lines".to_owned()), ..self }
            }
            None => Answer {
                left_out: Some("all of it, which is too large for the Node".to_owned()),
                ..Answer::new(Exit::CannotTell, Body::Nothing)
            },
        }
    }

    fn packed(&self) -> String {
        // Neither can fail in memory.
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        let _ = packer.write_all(&serde_json::to_vec(self).unwrap_or_default());
        BASE64_STANDARD.encode(packer.finish().unwrap_or_default())
    }

    pub fn from_annotation(text: &str) -> Option<Answer> {
        let (packed, mut json) = (BASE64_STANDARD.decode(text).ok()?, Vec::new());
        GzDecoder::new(&packed[..]).take(FILE_LIMIT).read_to_end(&mut json).ok()?;
        Answer::from_file(&json)
    }

    pub fn from_file(json: &[u8]) -> Option<Answer> {
        let answer: Answer = serde_json::from_slice(json).ok()?;
        let is_safe = match &answer.body {
            Body::Report(report) | Body::TimedOut(Some(report)) => report.is_safe_to_show(),
            _ => true,
        };
        (answer.format == FORMAT && is_safe).then_some(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through_node(body: Body) -> Answer {
        let (text, is_less) = Answer::new(Exit::Ready, body).annotation();
        let answer = Answer::from_annotation(&text).unwrap();
        assert!(text.len() <= ANNOTATION_LIMIT && is_less == answer.left_out.is_some());
        answer
    }

    #[test]
    fn a_long_history_keeps_its_newest_lines_and_long_json_is_not_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let lines: String = (0..9000).map(|_| format!("{:x}\n", random.u128(..))).collect();
        let answer = through_node(Body::Text(lines.clone()));
        assert!(matches!(&answer.body, Body::Text(end) if end.len() > 8000 && lines.ends_with(&format!("\n{end}"))));
        assert_eq!(answer.left_out.as_deref(), Some("the older lines"));
        let answer = through_node(Body::Text(format!("{{\n{lines}}}")));
        assert!(answer.body == Body::Nothing && answer.exit == Exit::CannotTell);
        assert!(through_node(Body::Text("a\n".into())) == Answer::new(Exit::Ready, Body::Text("a\n".into())));
    }
}
