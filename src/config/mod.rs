//! nodeready's own configuration: validated values, each with where it came from.

pub mod custom;
pub mod keys;
mod parse;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub use keys::{Key, Value};
pub use parse::merge;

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
}

impl From<BTreeMap<String, Setting>> for Config {
    fn from(settings: BTreeMap<String, Setting>) -> Config {
        let mut config = Config { settings, custom: Vec::new() };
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
    Warn,
    Off,
}

impl Severity {
    fn named(word: &str) -> Severity {
        match word {
            "warn" => Severity::Warn,
            "off" => Severity::Off,
            _ => Severity::On,
        }
    }
}

impl Config {
    pub fn set(&mut self, name: &str, value: Value, origin: impl Into<String>) {
        self.settings.insert(name.to_owned(), Setting { value, origin: origin.into() });
    }

    pub fn settings(&self) -> &BTreeMap<String, Setting> {
        &self.settings
    }

    pub fn get<T>(&self, key: &Key<T>) -> Option<&Setting> {
        self.settings.get(key.name)
    }

    pub fn text(&self, key: &Key) -> Option<&str> {
        match &self.get(key)?.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn list(&self, key: &Key<Vec<String>>) -> &[String] {
        match self.get(key).map(|setting| &setting.value) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub fn matches(&self, key: &Key<Vec<String>>, name: &str) -> bool {
        self.list(key).iter().any(|pattern| crate::base::text::fits(pattern, name))
    }

    pub fn severity(&self, check: &str) -> Severity {
        match self.settings.get(&format!("checks.{check}")).map(|setting| &setting.value) {
            Some(Value::Text(word)) => Severity::named(word),
            _ => Severity::On,
        }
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
        self.get(key).is_some_and(|setting| setting.value == Value::Switch(true))
    }

    /// The value of a key that is neither set nor detected, if it has one.
    pub fn default_of(name: &str, kind: keys::Kind) -> Option<Value> {
        match kind {
            keys::Kind::Addresses => Some(Value::List(DEFAULT_LISTEN.map(String::from).into())),
            keys::Kind::Switch => Some(Value::Switch(false)),
            keys::Kind::PodPatterns | keys::Kind::Patterns => Some(Value::List(Vec::new())),
            _ if name == keys::HTTP_CONTROL_SOCKET.name => Some(Value::Text(DEFAULT_CONTROL_SOCKET.into())),
            _ => None,
        }
    }
}

const DEFAULT_LISTEN: [&str; 2] = ["127.0.0.1:9440", "[::1]:9440"];
const DEFAULT_CONTROL_SOCKET: &str = "/run/nodeready/control.sock";
