//! The operator's own checks. Each `[[check]]` is kept as keys `check.NAME.FIELD`, like any other setting.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::value::{KERNEL_LOG, compile};
use super::{Config, Severity, Value, ValueType, split};
use crate::base::clock::parse_duration;
use crate::base::text::shell_word;
use crate::base::{Remedy, Stage};

pub const TABLE: &str = "check";
pub const ID_PREFIX: &str = "custom.";
pub const COUNT_LIMIT: usize = 64;
/// As node-problem-detector gives its plugins.
const USUAL_TIMEOUT: Duration = Duration::from_secs(5);
/// Two timeouts of this length still fit into the wait for fresh facts.
const QUICK: Duration = Duration::from_secs(10);
const USUAL_INTERVAL: Duration = Duration::from_secs(10);
const USUAL_UNTIL: Duration = Duration::from_secs(600);

pub const SUBJECTS: [&str; 5] = ["unit", "url", "file", "command", "log"];
pub const OF_LOG: [&str; 4] = ["pattern", "until", "end-pattern", "count"];
pub const FIELDS: &[(&str, ValueType)] = &[
    ("name", ValueType::Label),
    ("unit", ValueType::AnyUnit),
    ("url", ValueType::Url),
    ("file", ValueType::Path),
    ("command", ValueType::Command),
    ("log", ValueType::Log),
    ("pattern", ValueType::Regex),
    ("until", ValueType::Until),
    ("end-pattern", ValueType::Regex),
    ("count", ValueType::Number(1, 100)),
    ("ca", ValueType::Path),
    ("stage", ValueType::OneOf(&Stage::NAMES)),
    ("severity", ValueType::OneOf(&["fail", "warn", "off"])),
    ("timeout", ValueType::Timeout),
    ("interval", ValueType::Interval),
    ("devices", ValueType::Devices),
    ("remedy", ValueType::OneOf(&Remedy::NAMES)),
    ("fix", ValueType::Line),
];

#[derive(Clone, Debug, PartialEq)]
pub struct CustomCheck {
    pub name: String,
    pub subject: CustomSubject,
    pub stage: Stage,
    pub severity: Severity,
    pub timeout: Duration,
    pub interval: Duration,
    /// All that its command may open. A name may be a pattern.
    pub devices: Vec<String>,
    pub remedy: Option<Remedy>,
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

impl CustomCheck {
    pub fn id(&self) -> String {
        format!("{ID_PREFIX}{}", self.name)
    }

    /// It runs only at its interval, and a caller who wants fresh facts gets its last result.
    pub fn is_slow(&self) -> bool {
        self.timeout > QUICK || self.interval > USUAL_INTERVAL
    }

    /// How much longer than usual it may take from one result to the next. A failing command runs twice, and a timeout is repeated.
    pub fn further_time(&self) -> Duration {
        if self.is_slow() { self.interval + 4 * self.timeout } else { Duration::ZERO }
    }
}

impl Config {
    pub fn custom_checks(&self) -> &[CustomCheck] {
        &self.custom
    }

    pub(super) fn parse_custom_checks(&mut self) {
        self.custom = self.entries(TABLE, "name").filter_map(|name| self.custom_check(name)).collect();
    }

    fn custom_check(&self, name: &str) -> Option<CustomCheck> {
        let value = |field| self.field(TABLE, name, field).map(|setting| &setting.value);
        let text = |field| value(field)?.text().map(String::from);
        let subject = SUBJECTS.into_iter().find_map(|field| match field {
            "unit" => text(field).map(CustomSubject::Unit),
            "url" => text(field).map(|url| CustomSubject::Url { url, ca: text("ca") }),
            "file" => text(field).map(CustomSubject::File),
            "command" => Some(CustomSubject::Command(value(field)?.list()?.to_vec())),
            _ => Some(CustomSubject::Log(LogRule {
                log: text(field)?,
                pattern: text("pattern")?,
                end_pattern: text("end-pattern"),
                until: text("until").map_or(Some(USUAL_UNTIL), |until| parse_duration(&until).ok()),
                count: value("count").and_then(Value::number).map_or(1, |count| count.clamp(1, 100) as usize),
            })),
        })?;
        // A line says that something happened, and not that pods cannot run. Others may get text into a log, too.
        let usual_severity = if matches!(subject, CustomSubject::Log(_)) { Severity::Warn } else { Severity::On };
        Some(CustomCheck {
            name: crate::base::text::one_line(name),
            subject,
            stage: text("stage").and_then(|stage| Stage::named(&stage).ok()).unwrap_or(Stage::Node),
            severity: text("severity").map_or(usual_severity, |word| match Severity::named(&word) {
                Severity::Fail => Severity::On,
                other => other,
            }),
            interval: text("interval").and_then(|it| parse_duration(&it).ok()).unwrap_or(USUAL_INTERVAL),
            devices: value("devices").and_then(Value::list).unwrap_or_default().to_vec(),
            remedy: text("remedy").and_then(|name| Remedy::named(&name)),
            timeout: text("timeout").and_then(|timeout| parse_duration(&timeout).ok()).unwrap_or(USUAL_TIMEOUT),
            fix: text("fix"),
        })
    }

    /// For output. A command's arguments and a URL's query may be secrets that no rule would recognise.
    pub fn without_secrets(mut self) -> Config {
        for (key, setting) in &mut self.settings {
            match (split(TABLE, key), &mut setting.value) {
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
            if let (Some((_, "fix")), Value::Text(fix)) = (split(TABLE, key), &mut setting.value) {
                *fix = format!("The recorded config advises {}", shell_word(fix));
            }
        }
        self.settings.into()
    }
}

pub fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}
