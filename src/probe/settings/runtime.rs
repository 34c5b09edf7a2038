//! The runtime's mirrors and its CNI config.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text::{bounded, join, one_line};
use crate::facts::settings::{Values, is_public};
use crate::facts::{Facts, ProbeError, if_present};
use crate::host::HostFs;
use crate::probe::network::cni;
use crate::probe::pulls::routes::{HOSTS_FILE, hosts_in, registries_of_cri_o};

const VALUE_LIMIT: usize = 256;
/// A longer text in a CNI config is a key or a certificate.
const WORD_LIMIT: usize = 80;

/// Where the runtime has them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Mirrors {
    OfCriO,
    /// Each after its registry.
    Directories(Vec<(String, String)>),
}

impl Mirrors {
    pub fn of(facts: &Facts) -> Option<Mirrors> {
        if facts.runtime.known()?.is_cri_o() {
            return Some(Mirrors::OfCriO);
        }
        Some(Mirrors::Directories(
            facts.mirrors.known()?.iter().map(|it| (it.registry.clone(), it.path.clone())).collect(),
        ))
    }

    pub fn read(&self, fs: &HostFs) -> Result<Values, ProbeError> {
        let Mirrors::Directories(directories) = self else { return of_cri_o(fs) };
        let mut values = Values::new();
        for (registry, directory) in directories {
            let text = match if_present(hosts_in(fs, &join(directory, HOSTS_FILE))) {
                Ok(Some((mirrors, own))) => {
                    let urls = mirrors.into_iter().chain(own.into_server()).map(|it| it.url.to_string());
                    Vec::from_iter(urls).join(" ")
                }
                Ok(None) => continue,
                Err(_) => format!("a {HOSTS_FILE} that cannot be used"),
            };
            values.entry(registry.clone()).or_insert(bounded(&text));
        }
        Ok(values)
    }
}

fn of_cri_o(fs: &HostFs) -> Result<Values, ProbeError> {
    let text = |table: &toml::Value, key: &str| table.get(key)?.as_str().filter(|it| !it.is_empty()).map(one_line);
    let servers = |entry: toml::Value| {
        let tables = entry.get("mirror").and_then(toml::Value::as_array).into_iter().flatten().chain([&entry]);
        let places = Vec::from_iter(tables.filter_map(|it| text(it, "location")));
        Some((text(&entry, "prefix").or(text(&entry, "location"))?, bounded(&places.join(" "))))
    };
    let entries = registries_of_cri_o(fs)?.into_iter().flat_map(|(_, entries)| entries);
    Ok(entries.filter_map(servers).take(VALUE_LIMIT).collect())
}

pub fn cni(fs: &HostFs, file: &str, node: &str) -> Result<Values, ProbeError> {
    let ((config, mut plugins), mut values, mut kinds) = (cni::parse(fs, file)?, Values::new(), Vec::new());
    add_fields(&mut values, "name", &config["name"], node);
    for plugin in &mut plugins {
        let kind = one_line(plugin["type"].take().as_str().unwrap_or_default());
        add_fields(&mut values, &kind, plugin, node);
        kinds.push(kind);
    }
    values.insert("plugins".to_owned(), bounded(&kinds.join(" ")));
    Ok(values)
}

/// Each node has its own name and addresses.
fn add_fields(values: &mut Values, path: &str, value: &Value, node: &str) {
    let text = match value {
        _ if values.len() >= VALUE_LIMIT => return,
        Value::Null => return,
        Value::Object(fields) => {
            return fields.iter().for_each(|(name, it)| add_fields(values, &format!("{path}.{name}"), it, node));
        }
        Value::Array(items) => {
            return items
                .iter()
                .enumerate()
                .for_each(|(index, it)| add_fields(values, &format!("{path}.{index}"), it, node));
        }
        Value::String(text) if text == node || text.parse::<IpNet>().is_ok() || text.parse::<IpAddr>().is_ok() => {
            return;
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    values.insert(
        one_line(path),
        if text.len() <= WORD_LIMIT && is_public(path, &text) { text } else { "set".to_owned() },
    );
}
