//! The values of a config, and which of them each type accepts.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::de::DeValue;

use super::pattern::{self, PATTERN_LIMIT, Pattern};
use crate::base::clock::parse_duration;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);
const INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(86_400);
/// Each thing that a node needs is probed on its own.
const NEEDS_LIMIT: usize = 16;
const REGEX_LIMIT: usize = 1000;
pub const KERNEL_LOG: &str = "kernel";
/// Others write these conditions.
const TAKEN: [&str; 6] =
    ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "NodeReadyChecks"];
pub const UNIT_KINDS: [&str; 11] =
    ["service", "socket", "target", "timer", "mount", "automount", "swap", "path", "slice", "scope", "device"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Switch(bool),
    Number(u64),
    Text(String),
    List(Vec<String>),
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub fn number(&self) -> Option<u64> {
        if let Value::Number(number) = self { Some(*number) } else { None }
    }

    pub fn list(&self) -> Option<&[String]> {
        if let Value::List(items) = self { Some(items) } else { None }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let toml = toml::Value::try_from(self).map_err(|_| std::fmt::Error)?;
        write!(out, "{toml}")
    }
}

#[derive(Clone, Copy)]
pub enum ValueType {
    Switch,
    Name,
    Path,
    Unit,
    Url,
    OneOf(&'static [&'static str]),
    Urls,
    Addresses,
    PodPatterns,
    Patterns,
    Label,
    AnyUnit,
    Command,
    Timeout,
    Interval,
    Devices,
    Registries,
    Names,
    Paths,
    /// A table of names and numbers, which is kept as a list of `NAME=NUMBER`.
    Counts,
    Line,
    ConditionType,
    Delay,
    /// A list of some of these.
    AnyOf(&'static [&'static str]),
    CheckNames,
    Log,
    Regex,
    Until,
    /// From the first to the second.
    Number(u64, u64),
}

pub fn compile(pattern: &str) -> Option<regex_lite::Regex> {
    (pattern.len() <= REGEX_LIMIT)
        .then(|| regex_lite::RegexBuilder::new(pattern).size_limit(64 << 10).build().ok())
        .flatten()
}

/// The name is that of an extended resource, which has a domain.
pub(super) fn name_and_count(item: &str) -> Option<(&str, u64)> {
    let (name, count) = item.split_once('=')?;
    let (domain, rest) = name.split_once('/')?;
    let count = count.parse().ok().filter(|count| *count > 0)?;
    [domain, rest].iter().all(|part| ValueType::Name.accepts_word(part)).then_some((name, count))
}

impl ValueType {
    pub(super) fn may_be_empty(self) -> bool {
        self.is_of_needs() || matches!(self, ValueType::PodPatterns | ValueType::Patterns)
    }

    fn is_of_needs(self) -> bool {
        matches!(self, ValueType::Registries | ValueType::Names | ValueType::Paths | ValueType::Counts)
    }

    pub fn wants(self) -> String {
        match self {
            ValueType::Switch => "true or false".into(),
            ValueType::Name => "a name".into(),
            ValueType::Label => "up to 63 small letters, digits and dashes".into(),
            ValueType::AnyUnit => "a unit name with its ending, such as \"data.mount\"".into(),
            ValueType::Command => {
                "a list such as [\"/usr/local/bin/probe\", \"--quick\"], with an absolute path first; no shell reads it"
                    .into()
            }
            ValueType::Timeout => format!("a duration such as \"5s\", of at most {} s", LONGEST_TIMEOUT.as_secs()),
            ValueType::Interval => "a duration such as \"5m\", from a second to a day".into(),
            ValueType::Devices => "a list of paths below /dev, such as [\"/dev/nvme0\", \"/dev/nvidia*\"]".into(),
            ValueType::Registries => format!(
                "a list of up to {NEEDS_LIMIT} registries as an image names them, with no scheme or path, such as [\"registry.example.com:5000\"]"
            ),
            ValueType::Names => format!("a list of up to {NEEDS_LIMIT} names"),
            ValueType::Paths => format!("a list of up to {NEEDS_LIMIT} absolute paths"),
            ValueType::Counts => {
                format!(
                    "a table of up to {NEEDS_LIMIT} resources with their counts, such as {{ \"nvidia.com/gpu\" = 8 }}"
                )
            }
            ValueType::Line => "one line of text".into(),
            ValueType::ConditionType => {
                "a name such as \"NeedsReboot\", and not that of one of the kubelet's conditions or NodeReadyChecks"
                    .into()
            }
            ValueType::Delay => "a duration such as \"10m\"".into(),
            ValueType::AnyOf(words) => format!("a list of some of \"{}\"", words.join("\", \"")),
            ValueType::CheckNames => "a list of CHECK or CHECK/REASON, such as [\"kernel.oops\"]".into(),
            ValueType::Log => "\"kernel\", or a unit name such as \"containerd.service\"".into(),
            ValueType::Regex => {
                "a regular expression that does not match every line, with no look-around and no back-reference".into()
            }
            ValueType::Until => "\"reboot\", or a time with no new match such as \"10m\"".into(),
            ValueType::Number(least, most) => format!("a whole number from {least} to {most}"),
            ValueType::Path => "an absolute path".into(),
            ValueType::Unit => "a unit name ending in .service".into(),
            ValueType::Url => "an http:// or https:// URL without a password".into(),
            ValueType::OneOf(words) => format!("one of \"{}\"", words.join("\", \"")),
            ValueType::Urls => "a list of http:// or https:// URLs without passwords".into(),
            ValueType::Addresses => "a list of addresses such as [\"127.0.0.1:9440\"]".into(),
            ValueType::PodPatterns => format!(
                "a list of up to {PATTERN_LIMIT} patterns of namespace/name, such as [\"kube-system/cilium-*\"]"
            ),
            ValueType::Patterns => {
                format!("a list of up to {PATTERN_LIMIT} patterns of KEY[=VALUE][:EFFECT], such as [\"example.com/*\"]")
            }
        }
    }

    /// `None` for a value that this type does not accept.
    pub(super) fn parse(self, raw: &DeValue<'_>) -> Option<Value> {
        let value = match raw {
            DeValue::Boolean(switch) => Value::Switch(*switch),
            DeValue::Integer(number) => Value::Number(u64::from_str_radix(number.as_str(), number.radix()).ok()?),
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|it| it.get_ref().as_str().map(String::from)).collect::<Option<_>>()?)
            }
            DeValue::Table(counts) if matches!(self, ValueType::Counts) => {
                let item = |name: &str, count: &DeValue<'_>| Some(format!("{name}={}", count.as_integer()?.as_str()));
                Value::List(
                    counts.iter().map(|(name, count)| item(name.get_ref(), count.get_ref())).collect::<Option<_>>()?,
                )
            }
            _ => return None,
        };
        self.accepts(&value).then_some(value)
    }

    pub(super) fn pattern(self, text: &str) -> Option<Pattern> {
        match self {
            ValueType::PodPatterns => Pattern::parse(text, pattern::of_pod),
            ValueType::Patterns => Pattern::parse(text, pattern::of_taint),
            _ => None,
        }
    }

    fn accepts(self, value: &Value) -> bool {
        let is_list = self.may_be_empty()
            || matches!(
                self,
                ValueType::Urls
                    | ValueType::Addresses
                    | ValueType::AnyOf(_)
                    | ValueType::CheckNames
                    | ValueType::Devices
            );
        let limit = if self.is_of_needs() { NEEDS_LIMIT } else { PATTERN_LIMIT };
        match value {
            Value::Switch(_) => matches!(self, ValueType::Switch),
            Value::Number(number) => matches!(self, ValueType::Number(least, most) if (least..=most).contains(number)),
            Value::List(argv) if matches!(self, ValueType::Command) => {
                argv.first().is_some_and(|program| ValueType::Path.accepts_word(program))
                    && !argv.concat().contains('\0')
            }
            Value::Text(text) => !is_list && self.accepts_word(text),
            Value::List(items) if items.is_empty() => self.may_be_empty(),
            Value::List(items) => is_list && items.len() <= limit && items.iter().all(|item| self.accepts_word(item)),
        }
    }

    pub fn accepts_word(self, word: &str) -> bool {
        let is_name = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:\\".contains(c));
        match self {
            ValueType::Switch | ValueType::Command | ValueType::Number(..) => false,
            ValueType::Log => word == KERNEL_LOG || ValueType::AnyUnit.accepts_word(word),
            ValueType::Regex => compile(word).is_some_and(|pattern| !pattern.is_match("")),
            ValueType::Until => word == "reboot" || parse_duration(word).is_ok_and(|it| !it.is_zero()),
            ValueType::Label => {
                (1..64).contains(&word.len())
                    && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
            }
            ValueType::AnyUnit => {
                is_name
                    && !word.contains("@.")
                    && word.rsplit_once('.').is_some_and(|(_, kind)| UNIT_KINDS.contains(&kind))
            }
            ValueType::Timeout => parse_duration(word).is_ok_and(|it| !it.is_zero() && it <= LONGEST_TIMEOUT),
            ValueType::Line | ValueType::CheckNames => !word.trim().is_empty() && !word.contains(char::is_control),
            ValueType::Interval => parse_duration(word).is_ok_and(|it| INTERVALS.contains(&it)),
            ValueType::Devices => {
                word.starts_with("/dev/") && !word.contains(|c: char| c.is_whitespace() || c.is_control())
            }
            ValueType::Registries => {
                !word.contains(['/', '@']) && crate::base::Url::parse(&format!("https://{word}")).is_some()
            }
            ValueType::Counts => name_and_count(word).is_some(),
            ValueType::Name | ValueType::Names => is_name,
            ValueType::Path | ValueType::Paths => word.starts_with('/') && !word.contains(char::is_control),
            ValueType::Unit => is_name && word.ends_with(".service"),
            ValueType::Url | ValueType::Urls => crate::base::Url::parse(word).is_some() && !word.contains('@'),
            ValueType::OneOf(words) | ValueType::AnyOf(words) => words.contains(&word),
            ValueType::ConditionType => {
                word.starts_with(|c: char| c.is_ascii_alphabetic())
                    && word.len() <= 128
                    && word.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
                    && !TAKEN.contains(&word)
            }
            ValueType::Delay => parse_duration(word).is_ok(),
            ValueType::Addresses => word.parse::<SocketAddr>().is_ok(),
            ValueType::PodPatterns | ValueType::Patterns => self.pattern(word).is_some(),
        }
    }
}
