//! The operator's own checks. Each `[[check]]` is kept as keys `check.NAME.FIELD`, like any other setting.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keys::Kind;
use super::{Config, Setting, Severity, Value};
use crate::base::Stage;
use crate::base::clock::parse_duration;
use crate::base::text::shell_word;

pub const TABLE: &str = "check";
pub const ID_PREFIX: &str = "custom.";
pub const COUNT_LIMIT: usize = 64;
/// Two timeouts of this length still fit into the wait for fresh facts.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);
/// As node-problem-detector gives its plugins.
const USUAL_TIMEOUT: Duration = Duration::from_secs(5);
const USUAL_UNTIL: Duration = Duration::from_secs(600);
const REGEX_LIMIT: usize = 1000;

pub const KERNEL_LOG: &str = "kernel";
pub const SUBJECTS: [&str; 5] = ["unit", "url", "file", "command", "log"];
pub const OF_LOG: [&str; 4] = ["pattern", "until", "end-pattern", "count"];
pub const FIELDS: &[(&str, Kind)] = &[
    ("name", Kind::Label),
    ("unit", Kind::AnyUnit),
    ("url", Kind::Url),
    ("file", Kind::Path),
    ("command", Kind::Command),
    ("log", Kind::Log),
    ("pattern", Kind::Regex),
    ("until", Kind::Until),
    ("end-pattern", Kind::Regex),
    ("count", Kind::Number(1, 100)),
    ("ca", Kind::Path),
    ("stage", Kind::OneOf(&["host", "runtime", "kubelet", "control-plane", "node"])),
    ("severity", Kind::OneOf(&["fail", "warn", "off"])),
    ("timeout", Kind::Timeout),
    ("fix", Kind::Line),
];

#[derive(Clone, Debug, PartialEq)]
pub struct CustomCheck {
    pub name: String,
    pub subject: CustomSubject,
    pub stage: Stage,
    pub severity: Severity,
    pub timeout: Duration,
    pub fix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CustomSubject {
    Unit(String),
    Url { url: String, ca: Option<String> },
    File(String),
    Command(Vec<String>),
    Log(LogRule),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRule {
    /// `KERNEL_LOG`, or a unit.
    pub log: String,
    pub pattern: String,
    pub end_pattern: Option<String>,
    /// How long a match counts. `None` is until the next reboot.
    pub until: Option<Duration>,
    /// How many matches it takes.
    pub count: usize,
}

pub fn compile(pattern: &str) -> Option<regex_lite::Regex> {
    (pattern.len() <= REGEX_LIMIT)
        .then(|| regex_lite::RegexBuilder::new(pattern).size_limit(64 << 10).build().ok())
        .flatten()
}

impl CustomCheck {
    pub fn id(&self) -> String {
        format!("{ID_PREFIX}{}", self.name)
    }
}

fn split(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix(TABLE)?.strip_prefix('.')?.split_once('.')
}

impl Config {
    /// The fields of one check, which a later file replaces as a whole.
    pub fn set_custom(&mut self, name: &str, fields: Vec<(&str, Setting)>) {
        self.settings.retain(|key, _| split(key).is_none_or(|(of, _)| of != name));
        self.settings.extend(fields.into_iter().map(|(field, setting)| (format!("{TABLE}.{name}.{field}"), setting)));
        self.parse_custom_checks();
    }

    pub fn custom_fields<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'static str, &'a Setting)> {
        FIELDS
            .iter()
            .filter_map(move |(field, _)| Some((*field, self.settings.get(&format!("{TABLE}.{name}.{field}"))?)))
    }

    pub fn custom_checks(&self) -> &[CustomCheck] {
        &self.custom
    }

    pub(super) fn parse_custom_checks(&mut self) {
        let names = self.settings.keys().filter_map(|key| split(key)).filter(|(_, field)| *field == "name");
        self.custom = names.filter_map(|(name, _)| self.custom_check(name)).collect();
    }

    fn custom_check(&self, name: &str) -> Option<CustomCheck> {
        let fields: Vec<_> = self.custom_fields(name).collect();
        let text = |wanted: &str| match fields.iter().find(|(field, _)| *field == wanted).map(|(_, it)| &it.value) {
            Some(Value::Text(text)) => Some(text.clone()),
            _ => None,
        };
        let subject = fields.iter().find_map(|(field, setting)| match (*field, setting.value.clone()) {
            ("unit", Value::Text(unit)) => Some(CustomSubject::Unit(unit)),
            ("url", Value::Text(url)) => Some(CustomSubject::Url { url, ca: text("ca") }),
            ("file", Value::Text(file)) => Some(CustomSubject::File(file)),
            ("command", Value::List(argv)) => Some(CustomSubject::Command(argv)),
            ("log", Value::Text(log)) => Some(CustomSubject::Log(LogRule {
                log,
                pattern: text("pattern")?,
                end_pattern: text("end-pattern"),
                until: text("until").map_or(Some(USUAL_UNTIL), |until| parse_duration(&until).ok()),
                count: self.number(&format!("{TABLE}.{name}.count")).map_or(1, |count| count.clamp(1, 100) as usize),
            })),
            _ => None,
        })?;
        // A line says that something happened, and not that pods cannot run. Others may get text into a log, too.
        let usual_severity = if matches!(subject, CustomSubject::Log(_)) { "warn" } else { "fail" };
        Some(CustomCheck {
            name: crate::base::text::one_line(name),
            subject,
            stage: text("stage").and_then(|stage| Stage::named(&stage).ok()).unwrap_or(Stage::Node),
            severity: Severity::named(&text("severity").unwrap_or(usual_severity.to_owned())),
            timeout: text("timeout").and_then(|timeout| parse_duration(&timeout).ok()).unwrap_or(USUAL_TIMEOUT),
            fix: text("fix"),
        })
    }

    /// For output. A command's arguments and a URL's query may be secrets that no rule would recognise.
    pub fn without_secrets(mut self) -> Config {
        for (key, setting) in &mut self.settings {
            match (split(key), &mut setting.value) {
                (Some((_, "command")), Value::List(argv)) => {
                    argv.iter_mut().skip(1).for_each(|word| *word = "[redacted]".into())
                }
                (Some((_, "url")), Value::Text(url)) => *url = without_query(url).to_owned(),

                _ => {}
            }
        }
        self.settings.into()
    }

    /// For a config that came in a recording, which may be somebody else's.
    pub fn with_quoted_fixes(mut self) -> Config {
        for (key, setting) in &mut self.settings {
            if let (Some((_, "fix")), Value::Text(fix)) = (split(key), &mut setting.value) {
                *fix = format!("The recorded config advises {}", shell_word(fix));
            }
        }
        self.settings.into()
    }
}

pub fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}
