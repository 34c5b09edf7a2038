//! A recording may be somebody else's, so its text is only ever a quoted word of a fix.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::World;
use crate::report::Recording;

pub fn recording_of(world: &World) -> Value {
    let rounds = json!([{"now": world.now, "facts": world.facts}]);
    json!({"format": 2, "checks": crate::check::ids(), "config": world.config, "state": world.state, "rounds": rounds})
}

fn fixes(whole: &Value) -> String {
    let checks = Recording::deserialize(whole).map(|recording| recording.replay().checks).unwrap_or_default();
    checks.iter().map(|entry| entry.fix.join("\n") + "\n").collect()
}

fn texts(value: &Value) -> BTreeSet<&str> {
    match value {
        Value::String(text) => [text.as_str()].into(),
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => BTreeSet::new(),
    }
}

#[track_caller]
pub fn stays_quoted_in_fixes(whole: &Value) {
    let usual = fixes(whole);
    for text in texts(&whole["rounds"]).into_iter().filter(|text| !text.is_empty() && usual.contains(text)) {
        let forged = whole.to_string().replace(&json!(text).to_string(), &json!(format!("{text}';evil")).to_string());
        let said = fixes(&serde_json::from_str(&forged).unwrap()).replace(r"'\'';evil", "");
        assert_eq!(said.lines().find(|step| step.contains("evil")), None);
    }
}

#[test]
fn no_text_of_a_real_recording_becomes_a_command() {
    for file in crate::fuzz::tests::recordings() {
        stays_quoted_in_fixes(&serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap());
    }
}
