//! The only way from a command to a terminal. It takes only what has passed the rules for secrets.

use std::io::{self, ErrorKind, IsTerminal, Write};

use super::Output;
use crate::render::{Document, ErrorCode};
use crate::report::Verdict;

/// Where a command's messages go.
#[derive(Clone, Copy)]
pub enum Channel {
    Stdout,
    Stderr,
}

impl Channel {
    /// A reader that has gone, such as `head`, does not change the exit status.
    pub fn write(self, document: &Document) -> Result<(), String> {
        let write = |out: &mut dyn Write| out.write_all(document.as_bytes()).and_then(|()| out.flush());
        let outcome = match self {
            Channel::Stdout => write(&mut anstream::stdout()),
            Channel::Stderr => write(&mut anstream::stderr()),
        };
        let error = outcome.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
        error.map_or(Ok(()), |error| Err(format!("cannot write the output: {error}")))
    }

    fn is_terminal(self) -> bool {
        match self {
            Channel::Stdout => io::stdout().is_terminal(),
            Channel::Stderr => io::stderr().is_terminal(),
        }
    }

    pub fn show(self, verdict: &Verdict, output: Option<Output>) -> Result<(), String> {
        verdict.report.notices.iter().for_each(|notice| complain(notice));
        let usual = if self.is_terminal() { Output::Summary } else { Output::Text };
        self.write(&match output.unwrap_or(usual) {
            Output::Summary => Document::summary(verdict),
            Output::Text => Document::checklist(verdict),
            Output::Json => Document::report(verdict),
            Output::Jsonl => Document::event(None, verdict),
            Output::Brief => Document::brief(verdict),
        })
    }
}

pub fn print(text: &str) -> Result<(), String> {
    Channel::Stdout.write(&Document::text(text))
}

pub fn complain(why: &str) {
    let _ = Channel::Stderr.write(&Document::text(&format!("nodeready: {why}")));
}

/// Ends a command that has no answer. A caller who asked for JSON gets JSON too.
pub fn refuse(code: ErrorCode, why: &str) {
    complain(why);
    error_as_json(code, why);
}

pub fn error_as_json(code: ErrorCode, why: &str) {
    // The words themselves tell, since the error may be that they cannot be parsed.
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let joined = words
        .iter()
        .filter_map(|word| word.strip_prefix("--output=").or(word.strip_prefix("-o=")).or(word.strip_prefix("-o")));
    let apart =
        words.windows(2).filter(|pair| ["--output", "-o"].contains(&pair[0].as_str())).map(|pair| pair[1].as_str());
    if joined.chain(apart).any(|format| ["json", "jsonl"].contains(&format)) {
        let _ = Channel::Stdout.write(&Document::error(code, why));
    }
}
