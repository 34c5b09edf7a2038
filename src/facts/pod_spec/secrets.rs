//! Reads from a pod's spec which of its variables and files come from Secrets. It holds names, and never a value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::items;

/// Runtimes say these before the quoted command that they cannot run.
const BEFORE_COMMAND: [&str; 2] = ["exec: ", "executable file "];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretSources {
    /// By container, for those that have any.
    pub variables: BTreeMap<String, Names>,
    /// By projected volume.
    pub files: BTreeMap<String, Names>,
    /// Those that are taken whole beside a whole Secret.
    pub config_maps: BTreeSet<String>,
    /// A variable from a Secret may be part of the program's name.
    pub is_in_command: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    secret: Vec<String>,
    /// Of the Secrets that are taken whole, whose keys the spec does not tell.
    prefixes: Vec<String>,
    /// Those that have such a prefix, and come from elsewhere.
    other: Vec<String>,
}

impl Names {
    pub fn is_named(&self, name: &str) -> bool {
        self.secret.iter().any(|secret| secret == name)
    }

    pub fn may_be_secret(&self, name: &str) -> bool {
        let is_taken_whole = self.prefixes.iter().any(|prefix| name.starts_with(prefix));
        self.is_named(name) || (is_taken_whole && !self.other.iter().any(|other| other == name))
    }

    pub fn is_empty(&self) -> bool {
        self.secret.is_empty() && self.prefixes.is_empty()
    }

    fn new(secret: Vec<&Value>, prefixes: Vec<&str>, other: Vec<&Value>) -> Names {
        let texts = |names: Vec<&Value>| names.into_iter().filter_map(Value::as_str).map(String::from).collect();
        let other = if prefixes.is_empty() { Vec::new() } else { texts(other) };
        Names { secret: texts(secret), prefixes: prefixes.into_iter().map(String::from).collect(), other }
    }

    fn of_container(container: &Value) -> Names {
        let names = |is_secret: bool| {
            let all = items(&container["env"]).iter();
            all.filter(|it| it["valueFrom"]["secretKeyRef"].is_object() == is_secret).map(|it| &it["name"]).collect()
        };
        let whole = items(&container["envFrom"]).iter().filter(|source| source["secretRef"].is_object());
        Names::new(names(true), whole.map(|it| it["prefix"].as_str().unwrap_or_default()).collect(), names(false))
    }

    fn of_projection(sources: &[Value]) -> Names {
        let paths =
            |kind: &'static str| sources.iter().flat_map(move |it| items(&it[kind]["items"])).map(|it| &it["path"]);
        let fields = |kind: &'static str, field: &'static str| sources.iter().map(move |it| &it[kind][field]);
        let keys = fields("podCertificate", "keyPath").chain(fields("podCertificate", "credentialBundlePath"));
        let whole = sources.iter().filter(|it| is_whole(&it["secret"]));
        Names::new(
            paths("secret").chain(fields("serviceAccountToken", "path")).chain(keys).collect(),
            whole.map(|_| "").collect(),
            paths("configMap").chain(paths("downwardAPI")).collect(),
        )
    }
}

impl SecretSources {
    pub fn of(spec: &Value) -> SecretSources {
        let name = |it: &Value| it["name"].as_str().unwrap_or_default().to_owned();
        let containers =
            || ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|it| items(&spec[it]));
        let with_secrets =
            || containers().map(|it| (it, Names::of_container(it))).filter(|(_, names)| !names.is_empty());
        let projected = items(&spec["volumes"]).iter().filter(|volume| volume["projected"].is_object());
        let program = |it: &Value| items(&it["command"]).iter().chain(items(&it["args"])).next().map(Value::to_string);
        let imports = containers().map(|it| beside_secret(items(&it["envFrom"]), "secretRef", "configMapRef"));
        let projections =
            projected.clone().map(|it| beside_secret(items(&it["projected"]["sources"]), "secret", "configMap"));
        SecretSources {
            config_maps: imports.chain(projections).flatten().map(name).collect(),
            variables: with_secrets().map(|(it, names)| (name(it), names)).collect(),
            files: projected.map(|it| (name(it), Names::of_projection(items(&it["projected"]["sources"])))).collect(),
            is_in_command: with_secrets().any(|(it, _)| program(it).is_some_and(|program| program.contains("$("))),
        }
    }
}

fn is_whole(source: &Value) -> bool {
    source.is_object() && items(&source["items"]).is_empty()
}

fn beside_secret<'a>(sources: &'a [Value], secret: &str, config_map: &str) -> Vec<&'a Value> {
    let has_secret = sources.iter().any(|source| is_whole(&source[secret]));
    sources.iter().map(|source| &source[config_map]).filter(|it| has_secret && is_whole(it)).collect()
}

/// A runtime's error without the command that it quotes, for a pod that has a Secret in that.
pub fn without_command(error: &str) -> String {
    let Some((before, rest)) =
        BEFORE_COMMAND.iter().find_map(|lead| Some(error.split_at(error.find(lead)? + lead.len())))
    else {
        return error.to_owned();
    };
    // Go repeats the command before the last colon, and crun ends it with a backtick.
    let after = if before.ends_with(": ") {
        rest.trim_end_matches(": unknown").rfind(": ")
    } else {
        rest.rfind('`').map(|at| at + 1)
    };
    let quote = if before.ends_with(": ") { '"' } else { '`' };
    format!("{before}{quote}[redacted]{quote}{}", after.map_or("", |at| &rest[at..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_loses_its_command_and_keeps_its_cause() {
        for (error, left) in [
            (
                r#"start: exec: "/db -pplum": stat /db -pplum: no such file: unknown"#,
                r#"start: exec: "[redacted]": no such file: unknown"#,
            ),
            ("executable file `db -pplum` not found in $PATH", "executable file `[redacted]` not found in $PATH"),
            ("no space left on device", "no space left on device"),
        ] {
            assert_eq!(without_command(error), left);
        }
    }
}
