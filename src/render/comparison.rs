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

/// The files that have one cause in common, or that have none.
#[derive(Serialize)]
pub struct Group<'a> {
    verdict: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    files: Vec<&'a str>,
    #[serde(skip)]
    members: Vec<(&'a Verdict, Option<&'a Entry>)>,
}

/// The largest cause comes first. A file with two causes is in two groups.
pub fn groups(files: &[(String, Verdict)]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group<'_>> = Vec::new();
    for (file, verdict) in files {
        let causes = verdict.obstacles();
        for cause in causes.iter().copied().map(Some).chain(causes.is_empty().then_some(None)) {
            let (state, check, reason) =
                (state_words(verdict), cause.map(|it| it.id.as_str()), cause.and_then(|it| it.reason.as_deref()));
            let index = groups
                .iter()
                .position(|it| (&it.verdict, it.check, it.reason) == (&state, check, reason))
                .unwrap_or_else(|| {
                    groups.push(Group { verdict: state, check, reason, files: Vec::new(), members: Vec::new() });
                    groups.len() - 1
                });
            groups[index].files.push(file);
            groups[index].members.push((verdict, cause));
        }
    }
    groups.sort_by_key(|group| (group.check.is_none(), std::cmp::Reverse(group.files.len())));
    groups
}

pub fn grouped(files: &[(String, Verdict)]) -> String {
    let block = |group: &Group<'_>| {
        let cause =
            group.check.map(|check| format!(": {check} ({})", group.reason.unwrap_or_default())).unwrap_or_default();
        let mut out = format!("{}{cause}: {} of {} files\n", group.verdict, group.files.len(), files.len());
        for (file, (verdict, cause)) in group.files.iter().zip(&group.members) {
            let summary = cause.map(|cause| format!(": {}", cause.summary)).unwrap_or_default();
            out += &format!("  {file} ({}){summary}\n", verdict.report.node);
        }
        if let (Some(file), Some((_, Some(cause)))) = (group.files.first(), group.members.first()) {
            out += &format!("  The fix for {file}:\n");
            out.extend(cause.fix.iter().map(|line| format!("    {line}\n")));
        }
        out
    };
    groups(files).iter().map(block).collect::<Vec<_>>().join("\n")
}
