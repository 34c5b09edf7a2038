//! Several recordings at once: what differs between two, and many grouped by cause.

use serde::Serialize;

use super::state_words;
use crate::report::{Diff, Difference, Entry, Verdict};

pub fn diff(diff: &Diff) -> String {
    let lines = |Difference { name, good, bad }: &Difference| {
        let [good, bad] = [good, bad].map(|value| value.as_deref().unwrap_or("not set"));
        format!("  {name}\n    - {good}\n    + {bad}\n")
    };
    let sections = [("Verdicts", &diff.verdicts), ("Versions", &diff.versions), ("Settings", &diff.settings)];
    let shown = sections.into_iter().filter(|(_, differences)| !differences.is_empty());
    shown
        .map(|(title, differences)| format!("{title}\n{}", differences.iter().map(lines).collect::<String>()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Many files' verdicts by cause. It keeps no report, so that a fleet's fit in little memory.
#[derive(Default)]
pub struct Groups {
    groups: Vec<Group>,
    file_count: usize,
}

/// The files that have one cause in common, or that have none.
#[derive(Serialize)]
pub struct Group {
    verdict: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    files: Vec<String>,
    /// One for each file.
    #[serde(skip)]
    lines: String,
    /// That of the first file.
    #[serde(skip)]
    fix: String,
}

impl Groups {
    /// A file with two causes is in two groups.
    pub fn add(&mut self, file: &str, verdict: &Verdict) {
        self.file_count += 1;
        let causes = verdict.obstacles();
        for cause in causes.iter().copied().map(Some).chain(causes.is_empty().then_some(None)) {
            let (state, check) = (state_words(verdict), cause.map(|it| it.id.clone()));
            let reason = cause.and_then(|it| it.reason.as_deref().map(String::from));
            let known =
                self.groups.iter().position(|it| (&it.verdict, &it.check, &it.reason) == (&state, &check, &reason));
            let index = known.unwrap_or_else(|| {
                let fix = cause.map(|cause| fix_for(file, cause)).unwrap_or_default();
                self.groups.push(Group { verdict: state, check, reason, files: Vec::new(), lines: String::new(), fix });
                self.groups.len() - 1
            });
            let summary = cause.map(|cause| format!(": {}", cause.summary)).unwrap_or_default();
            self.groups[index].files.push(file.to_owned());
            self.groups[index].lines += &format!("  {file} ({}){summary}\n", verdict.report.node);
        }
    }

    pub fn largest_first(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.iter().collect();
        groups.sort_by_key(|group| (group.check.is_none(), std::cmp::Reverse(group.files.len())));
        groups
    }

    pub fn text(&self) -> String {
        let block = |Group { verdict, check, reason, files, lines, fix }: &Group| {
            let cause = check.as_ref().map(|check| format!(": {check} ({})", reason.as_deref().unwrap_or_default()));
            format!(
                "{verdict}{}: {} of {} files\n{lines}{fix}",
                cause.unwrap_or_default(),
                files.len(),
                self.file_count
            )
        };
        self.largest_first().into_iter().map(block).collect::<Vec<_>>().join("\n")
    }
}

fn fix_for(file: &str, cause: &Entry) -> String {
    format!("  The fix for {file}:\n{}", cause.fix.iter().map(|line| format!("    {line}\n")).collect::<String>())
}
