//! The further conditions that the operator has published. Each `[[condition]]` is kept as keys `condition.TYPE.FIELD`.

use std::time::Duration;

use super::{Config, Value, ValueType};
use crate::base::Remedy;
use crate::base::clock::parse_duration;

pub const TABLE: &str = "condition";
pub const COUNT_LIMIT: usize = 16;
const USUAL_DELAY: Duration = Duration::from_secs(300);

pub const FIELDS: &[(&str, ValueType)] = &[
    ("type", ValueType::ConditionType),
    ("healthy", ValueType::OneOf(&["True", "False"])),
    ("after", ValueType::Delay),
    ("remedies", ValueType::AnyOf(&Remedy::NAMES)),
    ("checks", ValueType::CheckNames),
    ("warnings", ValueType::Switch),
    ("cluster", ValueType::Switch),
    ("unknown", ValueType::Switch),
    ("passed", ValueType::CheckNames),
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
    /// With any, it is a gate, which is True only while they all pass.
    pub passed: Vec<String>,
}

impl ConditionRule {
    pub fn names_remedy(&self, remedy: Remedy) -> bool {
        self.remedies.iter().any(|name| name == remedy.name())
    }

    pub fn status(&self, is_healthy: bool) -> &'static str {
        if is_healthy == self.is_true_when_healthy { "True" } else { "False" }
    }
}

impl Config {
    pub fn conditions(&self) -> Vec<ConditionRule> {
        self.entries(TABLE, "type").map(|name| self.condition(name)).collect()
    }

    fn condition(&self, name: &str) -> ConditionRule {
        let value = |field| self.field(TABLE, name, field).map(|setting| &setting.value);
        let list = |field| value(field).and_then(Value::list).unwrap_or_default().to_vec();
        let is_on = |field| value(field) == Some(&Value::Switch(true));
        ConditionRule {
            name: name.to_owned(),
            is_true_when_healthy: value("healthy").and_then(Value::text) == Some("True") || value("passed").is_some(),
            after: value("after").and_then(|it| parse_duration(it.text()?).ok()).unwrap_or(USUAL_DELAY),
            remedies: list("remedies"),
            checks: list("checks"),
            covers_warnings: value("warnings").map(|_| is_on("warnings")),
            covers_cluster: is_on("cluster"),
            covers_unknown: is_on("unknown"),
            passed: list("passed"),
        }
    }
}
