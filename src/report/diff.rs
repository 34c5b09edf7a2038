//! What differs between two recordings.

use std::collections::BTreeSet;

use serde::Serialize;

use super::settings::{MTU, Settings};
use super::{Entry, Recording, Report};
use crate::base::Redacted;
use crate::check::Status;

/// Each side is `None` where that recording has no such value.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub name: Redacted,
    pub good: Option<Redacted>,
    pub bad: Option<Redacted>,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    pub verdicts: Vec<Difference>,
    pub versions: Vec<Difference>,
    pub settings: Vec<Difference>,
}

fn difference(name: &str, [good, bad]: [Option<&str>; 2]) -> Option<Difference> {
    (good != bad).then(|| Difference {
        name: Redacted::line(name),
        good: good.map(Redacted::line),
        bad: bad.map(Redacted::line),
    })
}

impl Diff {
    pub fn between(recordings: [&Recording; 2]) -> Diff {
        let [good, bad] = recordings.map(Recording::replay);
        let versions = good.system.versions().into_iter().zip(bad.system.versions());
        let [ours, theirs] = recordings.map(Recording::settings);
        let groups = ours
            .iter()
            .zip(&theirs)
            .filter_map(|((name, good), (_, bad))| Some(in_group(name, [good.as_ref()?, bad.as_ref()?])));
        Diff {
            verdicts: verdicts(&good, &bad),
            // A program that does not answer tells no version, which is not another one.
            versions: versions
                .filter_map(|((name, good), (_, bad))| difference(name, [Some(good?), Some(bad?)]))
                .collect(),
            settings: groups.flatten().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.verdicts.is_empty() && self.versions.is_empty() && self.settings.is_empty()
    }
}

fn verdicts(good: &Report, bad: &Report) -> Vec<Difference> {
    let verdict = |entry: &Entry| match (&entry.blocked_by, entry.status) {
        (Some(cause), _) => format!("blocked by {cause}"),
        (_, status @ (Status::Pass | Status::Skipped)) => status.name().to_owned(),
        (_, status) => format!("{} ({}) {}", status.name(), entry.reason.as_deref().unwrap_or_default(), entry.summary),
    };
    let is_silenced = |entry: &Entry| entry.silenced.is_some() && entry.status > Status::Pass;
    let words = |entry: &Entry| format!("{}{}", if is_silenced(entry) { "silenced: " } else { "" }, verdict(entry));
    let are_alike = |good: &Entry, bad: &Entry| good.has_verdict_of(bad) && is_silenced(good) == is_silenced(bad);
    let ids = good
        .checks
        .iter()
        .chain(bad.checks.iter().filter(|entry| good.entry(&entry.id).is_none()))
        .map(|entry| &entry.id);
    let of_check = |id: &String| match [good, bad].map(|report| report.entry(id)) {
        [Some(good), Some(bad)] if are_alike(good, bad) || good.status.max(bad.status) <= Status::Pass => None,
        entries => difference(id, entries.map(|entry| entry.map(words)).each_ref().map(Option::as_deref)),
    };
    ids.filter_map(of_check).collect()
}

fn in_group(group: &str, [good, bad]: [&Settings; 2]) -> Vec<Difference> {
    let names: BTreeSet<&String> = good.keys().chain(bad.keys()).collect();
    let of_setting = |name: &String| {
        let shown = match [good, bad].map(|side| side.get(name)) {
            [Some(good), Some(bad)] if good.is_like(bad, group, name) => return None,
            [Some(good), Some(bad)] => match (&good.text, &bad.text) {
                (Some(good), Some(bad)) if good != bad => [Some(good.as_str()), Some(bad)],
                _ => [Some("set"), Some("set to another value")],
            },
            _ if group == MTU => return None,
            values => values.map(|value| value.map(|it| it.text.as_deref().unwrap_or("set"))),
        };
        difference(&format!("{group} {name}"), shown)
    };
    names.into_iter().filter_map(of_setting).collect()
}
