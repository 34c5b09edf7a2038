//! A recording may be somebody else's, so its text is only ever a quoted word of a fix, and never a flag.

use std::collections::BTreeSet;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use super::World;
use crate::report::{Entry, Recording, Report};

pub fn recording_of(world: &World) -> Value {
    let rounds = json!([{"now": world.now, "facts": world.facts}]);
    json!({"format": 2, "checks": crate::check::ids(), "config": world.config, "state": world.state, "rounds": rounds})
}

fn entries(whole: &Value) -> Vec<Entry> {
    Recording::deserialize(whole).map(|recording| recording.replay().checks).unwrap_or_default()
}

fn fixes(whole: &Value) -> String {
    entries(whole).iter().map(|entry| entry.fix.join("\n") + "\n").collect()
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
    let commands: Vec<_> = entries(whole).into_iter().flat_map(|entry| entry.commands).collect();
    let begins_a_word = |text: &&str| !text.is_empty() && commands.iter().any(|it| it.contains(&format!(" {text}")));
    for text in texts(&whole["rounds"]).into_iter().filter(begins_a_word) {
        let forged = whole.to_string().replace(&json!(text).to_string(), &json!(format!("--evil{text}")).to_string());
        for command in entries(&serde_json::from_str(&forged).unwrap()).iter().flat_map(|entry| &entry.commands) {
            assert!(!shlex::split(command).unwrap().iter().any(|word| word.starts_with("--evil")), "{command}");
        }
    }
}

#[track_caller]
pub fn commands_parse(report: &Report) {
    for command in report.checks.iter().flat_map(|entry| &entry.commands) {
        let parsed = Command::new("sh").args(["-n", "-c", command]).status().unwrap();
        assert!(parsed.success() && !command.starts_with(char::is_uppercase), "{command}");
    }
    // A sentence that ends in a command would not be pasted.
    for entry in report.checks.iter().filter(|entry| !entry.id.starts_with("custom.")) {
        for line in entry.fix.iter().filter(|line| !entry.commands.contains(line)) {
            let holds = |program: &&str| line.starts_with(program) || line.contains(&format!(": {program}"));
            let programs = [
                "systemctl",
                "journalctl",
                "sysctl",
                "kubectl",
                "crictl",
                "etcdctl",
                "tail ",
                "mv ",
                "echo ",
                "mount ",
                "sudo ",
            ];
            assert_eq!(programs.iter().copied().find(holds), None, "{line}");
        }
    }
}

#[test]
fn a_pod_or_path_with_a_command_in_its_name_stays_one_argument() {
    const NAME: &str = "a b;$(x)";
    let mut world = World::healthy();
    (world.pods()[0].name, world.pods()[0].ready) = (NAME.into(), false);
    let usage = super::value(&mut world.facts.storage)[0].usage.as_mut().unwrap();
    (usage.read_only, usage.mount_point) = (true, NAME.into());
    let report = world.report();
    let commands = report.checks.iter().flat_map(|entry| &entry.commands).filter(|command| command.contains("$(x)"));
    let arguments =
        |command| Command::new("sh").args(["-c", &format!("printf '%s\\n' {command}")]).output().unwrap().stdout;
    let last: Vec<String> =
        commands.map(|command| String::from_utf8(arguments(command)).unwrap().lines().last().unwrap().into()).collect();
    assert_eq!(last, [NAME; 2]);
}
