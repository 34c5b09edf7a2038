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
pub struct Config(pub BTreeMap<String, Setting>);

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
        self.0.insert(name.to_owned(), Setting { value, origin: origin.into() });
    }

    pub fn get(&self, key: &Key) -> Option<&Setting> {
        self.0.get(key.name)
    }

    pub fn text(&self, key: &Key) -> Option<&str> {
        match &self.get(key)?.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn list(&self, key: &Key) -> &[String] {
        match self.get(key).map(|setting| &setting.value) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub fn matches(&self, key: &Key, name: &str) -> bool {
        self.list(key).iter().any(|pattern| crate::base::text::fits(pattern, name))
    }

    pub fn severity(&self, check: &str) -> Severity {
        match self.0.get(&format!("checks.{check}")).map(|setting| &setting.value) {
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

    pub fn is_on(&self, key: &Key) -> bool {
        self.get(key).is_some_and(|setting| setting.value == Value::Switch(true))
    }

    /// The value of a key that is neither set nor detected, if it has one.
    pub fn default_of(key: &Key) -> Option<Value> {
        match key.kind {
            keys::Kind::Addresses => Some(Value::List(DEFAULT_LISTEN.map(String::from).into())),
            keys::Kind::Switch => Some(Value::Switch(false)),
            keys::Kind::PodPatterns | keys::Kind::Patterns => Some(Value::List(Vec::new())),
            _ if key.name == keys::HTTP_CONTROL_SOCKET.name => Some(Value::Text(DEFAULT_CONTROL_SOCKET.into())),
            _ => None,
        }
    }
}

const DEFAULT_LISTEN: [&str; 2] = ["127.0.0.1:9440", "[::1]:9440"];
const DEFAULT_CONTROL_SOCKET: &str = "/run/nodeready/control.sock";
