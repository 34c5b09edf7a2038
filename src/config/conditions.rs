//! The further conditions that the operator has published. Each `[[condition]]` is kept as keys `condition.TYPE.FIELD`.

use std::time::Duration;

use super::keys::Kind;
use super::{Config, Setting, Value};
use crate::base::Remedy;
use crate::base::clock::parse_duration;

pub const TABLE: &str = "condition";
pub const COUNT_LIMIT: usize = 16;
const USUAL_DELAY: Duration = Duration::from_secs(300);
/// Others write these.
const TAKEN: [&str; 6] =
    ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "NodeReadyChecks"];

pub const FIELDS: &[(&str, Kind)] = &[
    ("type", Kind::ConditionType),
    ("healthy", Kind::OneOf(&["True", "False"])),
    ("after", Kind::Delay),
    ("remedies", Kind::AnyOf(&Remedy::NAMES)),
    ("checks", Kind::CheckNames),
    ("warnings", Kind::Switch),
    ("cluster", Kind::Switch),
    ("unknown", Kind::Switch),
];

#[derive(Clone, Debug, PartialEq)]
pub struct ConditionRule {
    pub name: String,
    /// Its status on a healthy node.
    pub is_true_when_healthy: bool,
    pub after: Duration,
    pub remedies: Vec<String>,
    /// Each is `CHECK` or `CHECK/REASON`.
    pub checks: Vec<String>,
    /// Where it is not set, that depends on the warning.
    pub covers_warnings: Option<bool>,
    pub covers_cluster: bool,
    pub covers_unknown: bool,
}

impl ConditionRule {
    pub fn names_remedy(&self, remedy: Remedy) -> bool {
        self.remedies.iter().any(|name| name == remedy.name())
    }

    pub fn status(&self, is_healthy: bool) -> &'static str {
        if is_healthy == self.is_true_when_healthy { "True" } else { "False" }
    }
}

pub(super) fn is_own_type(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 128
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
        && !TAKEN.contains(&name)
}

/// A type may hold dots.
fn split(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix(TABLE)?.strip_prefix('.')?.rsplit_once('.')
}

impl Config {
    /// A later file replaces one as a whole.
    pub(super) fn set_condition(&mut self, name: &str, fields: Vec<(&str, Setting)>) {
        self.settings.retain(|key, _| split(key).is_none_or(|(of, _)| of != name));
        self.settings.extend(fields.into_iter().map(|(field, setting)| (format!("{TABLE}.{name}.{field}"), setting)));
    }

    pub fn condition_field(&self, name: &str, field: &str) -> Option<&Setting> {
        self.settings.get(&format!("{TABLE}.{name}.{field}"))
    }

    pub fn conditions(&self) -> Vec<ConditionRule> {
        let names = self.settings.keys().filter_map(|key| split(key)).filter(|(_, field)| *field == "type");
        names.map(|(name, _)| self.condition(name)).collect()
    }

    fn condition(&self, name: &str) -> ConditionRule {
        let value = |field| self.condition_field(name, field).map(|setting| setting.value.clone());
        let list = |field| if let Some(Value::List(items)) = value(field) { items } else { Vec::new() };
        let is_on = |field| value(field) == Some(Value::Switch(true));
        ConditionRule {
            name: name.to_owned(),
            is_true_when_healthy: value("healthy") == Some(Value::Text("True".to_owned())),
            after: if let Some(Value::Text(text)) = value("after") {
                parse_duration(&text).unwrap_or(USUAL_DELAY)
            } else {
                USUAL_DELAY
            },
            remedies: list("remedies"),
            checks: list("checks"),
            covers_warnings: value("warnings").map(|_| is_on("warnings")),
            covers_cluster: is_on("cluster"),
            covers_unknown: is_on("unknown"),
        }
    }
}
