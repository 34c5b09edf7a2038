//! nodeready's own configuration: validated values, each with where it came from.

pub mod conditions;
pub mod custom;
mod flaw;
pub mod keys;
mod parse;
mod pattern;
#[cfg(test)]
mod schema_tests;
mod tables;
mod value;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub use flaw::Flaw;
pub use keys::Key;
#[cfg(any(test, fuzzing))]
pub use parse::merge;
pub use parse::merge_sound_part;
pub use pattern::{PATTERN_LIMIT, Pattern};
pub use value::{UNIT_KINDS, Value, ValueType};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub value: Value,
    pub origin: String,
}

/// Holds only what the operator set. A key that is absent is detected or has a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, Setting>", into = "BTreeMap<String, Setting>")]
pub struct Config {
    settings: BTreeMap<String, Setting>,
    /// What the `check.*` settings add up to.
    custom: Vec<custom::CustomCheck>,
    /// By key.
    patterns: BTreeMap<&'static str, Vec<Pattern>>,
    /// What was left out. Only a command that goes on after errors has any.
    pub flaws: Vec<Flaw>,
}

impl From<BTreeMap<String, Setting>> for Config {
    fn from(settings: BTreeMap<String, Setting>) -> Config {
        let mut config = Config { settings, ..Config::default() };
        keys::ALL.iter().for_each(|(name, _)| config.compile_patterns(name));
        config.parse_custom_checks();
        config
    }
}

impl From<Config> for BTreeMap<String, Setting> {
    fn from(config: Config) -> BTreeMap<String, Setting> {
        config.settings
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    On,
    /// A warning fails too.
    Fail,
    Warn,
    Off,
}

impl Severity {
    fn named(word: &str) -> Severity {
        match word {
            "fail" => Severity::Fail,
            "warn" => Severity::Warn,
            "off" => Severity::Off,
            _ => Severity::On,
        }
    }
}

impl Config {
    pub fn set(&mut self, name: &str, value: Value, origin: impl Into<String>) {
        self.settings.insert(name.to_owned(), Setting { value, origin: origin.into() });
        self.compile_patterns(name);
    }

    fn compile_patterns(&mut self, name: &str) {
        let texts = self.value(name).and_then(Value::list);
        if let Some((&(name, kind), texts)) = keys::ALL.iter().find(|(known, _)| *known == name).zip(texts) {
            let patterns = texts.iter().take(PATTERN_LIMIT).filter_map(|text| kind.pattern(text));
            self.patterns.insert(name, patterns.collect());
        }
    }

    pub fn patterns(&self, key: &Key<Vec<String>>) -> &[Pattern] {
        self.patterns.get(key.name).map_or(&[], Vec::as_slice)
    }

    /// The same for two configs that give the same verdicts, wherever their daemons listen.
    pub fn digest(&self) -> String {
        let mut hasher = DefaultHasher::new();
        let settings = self.clone().without_secrets().settings.into_iter();
        settings
            .filter(|(name, _)| flaw::bears_on_verdicts(name))
            .for_each(|(name, setting)| (name, setting.value.to_string()).hash(&mut hasher));
        format!("{:016x}", hasher.finish())
    }

    /// Nothing was left out that a verdict may depend on.
    pub fn is_whole(&self) -> bool {
        !self.flaws.iter().any(|flaw| flaw.may_change_verdict)
    }

    pub fn settings(&self) -> &BTreeMap<String, Setting> {
        &self.settings
    }

    pub fn get<T>(&self, key: &Key<T>) -> Option<&Setting> {
        self.settings.get(key.name)
    }

    fn value(&self, name: &str) -> Option<&Value> {
        self.settings.get(name).map(|setting| &setting.value)
    }

    pub fn text(&self, key: &Key) -> Option<&str> {
        self.value(key.name)?.text()
    }

    pub fn list(&self, key: &Key<Vec<String>>) -> &[String] {
        self.value(key.name).and_then(Value::list).unwrap_or_default()
    }

    /// An entry of `[[check]]` or `[[condition]]`, which a later file replaces as a whole.
    fn set_entry(&mut self, table: &str, name: &str, fields: Vec<(&str, Setting)>) {
        self.settings.retain(|key, _| split(table, key).is_none_or(|(of, _)| of != name));
        self.settings.extend(fields.into_iter().map(|(field, setting)| (format!("{table}.{name}.{field}"), setting)));
        self.parse_custom_checks();
    }

    /// The names of the entries that have this field.
    fn entries(&self, table: &str, field: &str) -> impl Iterator<Item = &str> {
        self.settings.keys().filter_map(move |key| split(table, key).filter(|it| it.1 == field)).map(|(name, _)| name)
    }

    pub fn field(&self, table: &str, name: &str, field: &str) -> Option<&Setting> {
        self.settings.get(&format!("{table}.{name}.{field}"))
    }

    pub fn matches(&self, key: &Key<Vec<String>>, name: &str) -> bool {
        self.patterns(key).iter().any(|pattern| pattern.matches(name))
    }

    pub fn severity(&self, check: &str) -> Severity {
        self.value(&["checks.", check].concat()).and_then(Value::text).map_or(Severity::On, Severity::named)
    }

    /// A check that is off has no reasons. Otherwise a reason's own setting comes first.
    pub fn severity_of_reason(&self, check: &str, reason: &str) -> Severity {
        let name = format!("{check}/{reason}");
        self.severity(if self.settings.contains_key(&format!("checks.{name}")) { &name } else { check })
    }

    /// Whether the check, or one of its reasons, is set to fail.
    pub fn raises(&self, check: &str) -> bool {
        self.settings.iter().any(|(key, setting)| {
            setting.value.text() == Some("fail")
                && key.strip_prefix("checks.").is_some_and(|name| name.split('/').next() == Some(check))
        })
    }

    /// Whether the list with this key names anything.
    pub fn has_items(&self, key: &str) -> bool {
        self.value(key).and_then(Value::list).is_some_and(|items| !items.is_empty())
    }

    pub fn needed_devices(&self) -> impl Iterator<Item = (&str, u64)> {
        self.list(&keys::NEEDS_DEVICES).iter().filter_map(|item| value::name_and_count(item))
    }

    pub fn threshold(&self, key: &Key<u64>) -> u64 {
        self.value(key.name).and_then(Value::number).or_else(|| usual_threshold(key.name)).unwrap_or_default()
    }

    pub fn state_directory(&self) -> &str {
        self.text(&keys::STATE_DIRECTORY).unwrap_or(DEFAULT_STATE_DIRECTORY)
    }

    /// A notice for each, since one config may serve two releases.
    pub fn checks_of_other_releases<'a>(&'a self, ids: &'a [&str]) -> impl Iterator<Item = String> + 'a {
        self.settings.iter().filter_map(|(key, setting)| {
            let id = key.strip_prefix("checks.").filter(|id| !ids.contains(id) && !id.contains('/'))?;
            Some(format!("{}: this version has no check {id}, so the setting is ignored", setting.origin))
        })
    }

    pub fn listen(&self) -> Vec<SocketAddr> {
        match self.list(&keys::HTTP_LISTEN) {
            [] => DEFAULT_LISTEN.iter().filter_map(|address| address.parse().ok()).collect(),
            set => set.iter().filter_map(|address| address.parse().ok()).collect(),
        }
    }

    pub fn control_socket(&self) -> &str {
        self.text(&keys::HTTP_CONTROL_SOCKET).unwrap_or(DEFAULT_CONTROL_SOCKET)
    }

    pub fn is_on(&self, key: &Key<bool>) -> bool {
        self.value(key.name).map_or(keys::ON_BY_DEFAULT.contains(&key.name), |value| *value == Value::Switch(true))
    }

    /// The value of a key that is neither set nor detected, if it has one.
    pub fn default_of(name: &str, kind: ValueType) -> Option<Value> {
        match kind {
            ValueType::Addresses => Some(Value::List(DEFAULT_LISTEN.map(String::from).into())),
            ValueType::Switch => Some(Value::Switch(keys::ON_BY_DEFAULT.contains(&name))),
            _ if kind.may_be_empty() => Some(Value::List(Vec::new())),
            ValueType::Number(..) => usual_threshold(name).map(Value::Number),
            _ if name == keys::STATE_DIRECTORY.name => Some(Value::Text(DEFAULT_STATE_DIRECTORY.into())),
            _ if name == keys::HTTP_CONTROL_SOCKET.name => Some(Value::Text(DEFAULT_CONTROL_SOCKET.into())),
            _ => None,
        }
    }
}

/// The name and the field in `TABLE.NAME.FIELD`. A name may hold dots.
fn split<'a>(table: &str, key: &'a str) -> Option<(&'a str, &'a str)> {
    key.strip_prefix(table)?.strip_prefix('.')?.rsplit_once('.')
}

fn usual_threshold(name: &str) -> Option<u64> {
    keys::THRESHOLDS.iter().find(|(key, _)| *key == name).map(|(_, level)| *level)
}

const DEFAULT_STATE_DIRECTORY: &str = "/var/lib/nodeready";
const DEFAULT_LISTEN: [&str; 2] = ["127.0.0.1:9440", "[::1]:9440"];
const DEFAULT_CONTROL_SOCKET: &str = "/run/nodeready/control.sock";
