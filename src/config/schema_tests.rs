//! The chart's schema has the config's keys. `UPDATE_SNAPSHOTS=1` writes them there anew.

use serde_json::{Value, json};

use super::{ValueType, conditions, custom, keys};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/chart/values.schema.json");

fn schema_of(kind: ValueType) -> Value {
    use ValueType::*;
    match kind {
        Switch => json!({"type": "boolean"}),
        Number(least, most) => json!({"type": "integer", "minimum": least, "maximum": most}),
        OneOf(words) => json!({"enum": words}),
        AnyOf(words) => json!({"type": "array", "items": {"enum": words}}),
        Counts => json!({"type": "object", "additionalProperties": {"type": "integer", "minimum": 1}}),
        Timeout | Interval | Delay | Until => json!({"type": ["string", "integer"]}),
        Name | Path | Unit | Url | Label | AnyUnit | Line | ConditionType | Log | Regex => json!({"type": "string"}),
        Urls | Addresses | PodPatterns | Patterns | Command | Devices | Registries | Names | Paths | CheckNames => {
            json!({"type": "array", "items": {"type": "string"}})
        }
    }
}

fn table() -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": {}})
}

#[test]
fn the_charts_schema_and_version_are_the_programs() {
    let mut config = table();
    for (name, kind) in keys::ALL {
        let (of, key) = name.split_once('.').unwrap();
        let of = config["properties"].as_object_mut().unwrap().entry(of).or_insert_with(table);
        of["properties"][key] = schema_of(*kind);
    }
    for (name, fields) in [(custom::TABLE, custom::FIELDS), (conditions::TABLE, conditions::FIELDS)] {
        let mut entry = table();
        fields.iter().for_each(|(field, kind)| entry["properties"][field] = schema_of(*kind));
        entry["required"] = json!([fields[0].0]);
        config["properties"][name] = json!({"type": "array", "items": entry});
    }
    // `--set config.checks.host.swap=off` makes a table of the id's first part.
    let severity = schema_of(keys::SEVERITY);
    let nested = json!({"type": "object", "additionalProperties": severity});
    config["properties"]["checks"] = json!({"type": "object", "additionalProperties": {"anyOf": [severity, nested]}});

    let mut schema: Value = serde_json::from_slice(&std::fs::read(FILE).unwrap()).unwrap();
    let stored = std::mem::replace(&mut schema["properties"]["config"], config.clone());
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        return std::fs::write(FILE, format!("{schema:#}\n")).unwrap();
    }
    assert_eq!(stored, config);
    let versions = format!("version: {0}\nappVersion: {0}\n", env!("CARGO_PKG_VERSION"));
    assert!(include_str!("../../packaging/chart/Chart.yaml").contains(&versions));
}
