//! One step of a fix: a sentence, a command, or a sentence that introduces a command.

use serde::{Deserialize, Serialize};

use crate::base::Redacted;
use crate::check::redact::redacted_whole;

/// A command that was cut short could do something else, so a step is whole or absent.
const LINE_LIMIT: usize = 4096;
const TOO_LONG: &str = "This step is too long to show. See nodeready explain";
const NAME_IS_FLAG: &str =
    "Do this step by hand: a name in its command begins with a dash, and would be read as a flag";

/// A sentence that begins with "Or" makes it an alternative to the steps before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FixStep {
    text: Option<String>,
    /// It can be pasted into a shell as it is.
    command: Option<String>,
    is_destructive: bool,
    is_for_other_host: bool,
}

/// A step as a report has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShownStep {
    pub text: Option<Redacted>,
    pub command: Option<Redacted>,
    pub alternative: bool,
    pub destructive: bool,
    pub other_host: bool,
}

impl FixStep {
    pub fn run(command: impl Into<String>) -> FixStep {
        FixStep { command: Some(command.into()), ..FixStep::default() }
    }

    pub fn with(text: impl AsRef<str>, command: impl Into<String>) -> FixStep {
        FixStep { text: Some(format!("{}:", text.as_ref())), ..FixStep::run(command) }
    }

    /// For a command that removes, moves or stops something, or lifts a protection. `harm` says what that costs.
    pub fn destructive(text: impl AsRef<str>, harm: &str, command: impl Into<String>) -> FixStep {
        FixStep { is_destructive: true, ..FixStep::with(format!("{} (caution: {harm})", text.as_ref()), command) }
    }

    /// Its sentence has to say which host.
    pub fn on_other_host(text: impl AsRef<str>, command: impl Into<String>) -> FixStep {
        FixStep { is_for_other_host: true, ..FixStep::with(text, command) }
    }

    /// Each line, and whether it is a command.
    pub fn lines(&self) -> Vec<(&str, bool)> {
        let command = self.command.as_deref().map(|command| match has_name_like_a_flag(command) {
            true => (NAME_IS_FLAG, false),
            false => (command.trim(), true),
        });
        let lines: Vec<_> = self.text.iter().map(|text| (text.trim(), false)).chain(command).collect();
        if lines.iter().any(|(line, _)| line.len() > LINE_LIMIT) { vec![(TOO_LONG, false)] } else { lines }
    }

    pub fn shown(&self) -> ShownStep {
        let lines = self.lines();
        let joined = |is_command: bool| {
            let lines: Vec<&str> = lines.iter().filter(|line| line.1 == is_command).map(|line| line.0).collect();
            (!lines.is_empty()).then(|| redacted_whole(&lines.join(" ")))
        };
        ShownStep {
            text: joined(false),
            command: joined(true),
            alternative: self.text.as_deref().is_some_and(|text| text.split([' ', ',']).next() == Some("Or")),
            destructive: self.is_destructive,
            other_host: self.is_for_other_host,
        }
    }
}

/// `shell_word` quotes a name that begins with a dash, and no flag of our own is quoted.
fn has_name_like_a_flag(command: &str) -> bool {
    command.contains(" '-")
}

impl<S: AsRef<str>> From<S> for FixStep {
    fn from(text: S) -> FixStep {
        FixStep { text: Some(text.as_ref().to_owned()), ..FixStep::default() }
    }
}
