//! One step of a fix: a sentence, a command, or a sentence that introduces a command.

/// A command that was cut short could do something else, so a step is whole or absent.
const LINE_LIMIT: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    text: Option<String>,
    /// It can be pasted into a shell as it is.
    command: Option<String>,
}

impl Step {
    pub fn run(command: impl Into<String>) -> Step {
        Step { text: None, command: Some(command.into()) }
    }

    pub fn with(text: impl AsRef<str>, command: impl Into<String>) -> Step {
        Step { text: Some(format!("{}:", text.as_ref())), command: Some(command.into()) }
    }

    /// Each line, and whether it is a command.
    pub fn lines(&self) -> Vec<(&str, bool)> {
        let lines = [(&self.text, false), (&self.command, true)];
        let lines: Vec<_> =
            lines.into_iter().filter_map(|(line, is_command)| Some((line.as_ref()?.trim(), is_command))).collect();
        if lines.iter().any(|(line, _)| line.len() > LINE_LIMIT) {
            return vec![("This step is too long to show. See nodeready explain", false)];
        }
        lines
    }
}

impl<S: AsRef<str>> From<S> for Step {
    fn from(text: S) -> Step {
        Step { text: Some(text.as_ref().to_owned()), command: None }
    }
}
