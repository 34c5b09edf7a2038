//! The options of k3s and RKE2: `config.yaml`, its drop-ins, the environment and the command line.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::discover::command::{Expanded, Flags, means_on};
use crate::discover::discovery::Discovery;
use crate::host::HostFs;

const SHORT_FLAGS: [(&str, &str); 3] = [("-c", "--config"), ("-d", "--data-dir"), ("-s", "--server")];
const VARIABLES: [(&str, &str); 4] = [
    ("URL", "server"),
    ("DATA_DIR", "data-dir"),
    ("NODE_NAME", "node-name"),
    ("DATASTORE_ENDPOINT", "datastore-endpoint"),
];

pub struct Options {
    pub file: String,
    /// A key that takes one value has it last.
    values: BTreeMap<String, Vec<String>>,
}

impl Options {
    pub fn read(discovery: &Discovery<'_>, program: &str, command: &Expanded) -> Options {
        let variable = |name: &str| command.environment.get(&format!("{}_{name}", program.to_uppercase())).cloned();
        let long = |word: &String| {
            let (flag, _) = word.split_once('=').unwrap_or((word, ""));
            let short = SHORT_FLAGS.iter().find(|(short, _)| *short == flag);
            short.map_or(word.clone(), |(short, long)| word.replacen(short, long, 1))
        };
        let given = Flags::pairs(&command.argv.iter().map(long).collect::<Vec<_>>());
        let named = given.iter().rfind(|(name, _)| name == "config").map(|(_, file)| file.clone());
        let file = variable("CONFIG_FILE").or(named).unwrap_or(format!("/etc/rancher/{program}/config.yaml"));

        let from_environment =
            VARIABLES.iter().filter_map(|(name, key)| Some(((*key).to_owned(), vec![variable(name)?])));
        let mut values: BTreeMap<String, Vec<String>> = from_environment.collect();
        let is_yaml = |path: &String| [".yaml", ".yml"].iter().any(|ending| path.to_lowercase().ends_with(ending));
        let drop_ins = discovery.optional(&format!("{file}.d"), HostFs::list).into_iter().filter(is_yaml);
        for path in [file.clone()].into_iter().chain(drop_ins) {
            let Value::Object(entries) = discovery.optional(&path, HostFs::yaml_or_null) else { continue };
            for (key, value) in entries.into_iter().filter(|(_, value)| !value.is_null()) {
                let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
                let texts = items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), String::from));
                match key.strip_suffix('+') {
                    Some(key) => values.entry(key.to_owned()).or_default().extend(texts),
                    None => drop(values.insert(key, texts.collect())),
                }
            }
        }
        for (key, value) in given {
            values.entry(key).or_default().push(value);
        }
        Options { file, values }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.last().map(String::as_str).filter(|text| !text.is_empty())
    }

    /// Of a list, whether it is written as one or with commas.
    pub fn first(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.first()?.split(',').next()
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.values.get(key).and_then(|values| values.last()).is_some_and(|value| means_on(value))
    }

    /// `built_in`, with the flags of a key such as `kubelet-arg` on top.
    pub fn flags(&self, key: &str, mut built_in: Flags) -> Flags {
        for argument in self.values.get(key).into_iter().flatten() {
            let (name, value) = argument.split_once('=').unwrap_or((argument, "true"));
            let name = name.trim_start_matches('-');
            let earlier = built_in.owned(name.trim_end_matches(['+', '-']));
            let value = match earlier {
                Some(earlier) if name.ends_with('+') => format!("{earlier},{value}"),
                Some(earlier) if name.ends_with('-') => format!("{value},{earlier}"),
                _ => value.to_owned(),
            };
            built_in.set(name.trim_end_matches(['+', '-']), value);
        }
        built_in
    }
}
