//! Replays what nodeready saw on the lab's real node, and holds it to each scenario's expectations.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use regex_lite::Regex;

use crate::fake::Directory;
use crate::program::{Report, run};

const HEALTHY: &str = "tests/recordings/healthy.json";

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn words(report: &Report, id: &str) -> String {
    let check = report.check(id);
    let lists = ["evidence", "quotes", "fix"].into_iter().flat_map(|field| check[field].as_array().unwrap());
    [&check["summary"]].into_iter().chain(lists).map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn replay(name: &str) {
    let scenario = read(&format!("tests/lab/scenarios/{name}"));
    let fields: HashMap<&str, &str> = scenario
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key, value.trim_matches('\'')))
        .collect();
    let field = |key| fields.get(key).copied().unwrap_or_default();
    if field("recorded") == "no" {
        return;
    }
    let file = format!("tests/recordings/{name}.json");
    let outcome = run(&["check", "--from", &file, "--output", "json"]);
    let (report, is_broken) = (outcome.report(), field("verdict") == "not-ready");
    assert_eq!(outcome.code, i32::from(is_broken), "{name}: {}", report.troubles());

    let statuses: &[&str] = if is_broken { &["fail"] } else { &["warn", "unknown"] };
    let blamed = report.checks().iter().filter(|check| statuses.iter().any(|status| check["status"] == *status));
    let blamed: BTreeSet<&str> =
        blamed.map(|check| check["id"].as_str().unwrap()).filter(|id| !field("may_warn").contains(id)).collect();
    let groups: Vec<BTreeSet<&str>> =
        field("cause").split_whitespace().map(|group| group.split('|').collect()).collect();
    let is_exact = groups.iter().all(|group| !group.is_disjoint(&blamed))
        && blamed.iter().all(|id| groups.iter().any(|group| group.contains(id)));
    assert!(is_exact, "{name}: blames {blamed:?}, and not {groups:?}");
    let said = blamed.iter().map(|id| words(&report, id)).collect::<Vec<_>>().join(" ");
    assert!(Regex::new(field("names")).unwrap().is_match(&said), "{name} says: {said}");
    assert!(field("never").is_empty() || !Regex::new(field("never")).unwrap().is_match(&outcome.out), "{name}");

    let brief = run(&["check", "--from", &file, "--output", "brief"]).out;
    assert!(brief.lines().count() == 1 && brief.trim_end().len() <= 80, "{name}: {brief}");
}

#[test]
fn each_scenario_has_a_recording_that_gives_its_verdict() {
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lab/scenarios")).unwrap();
    let names: Vec<String> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    assert!(names.contains(&"healthy".to_owned()));
    names.iter().for_each(|name| replay(name));
}

#[test]
fn the_readme_shows_real_output() {
    let shown = run(&["check", "--from", "tests/recordings/kubelet-removed-flag.json", "--output", "summary"]).out;
    let (cause, _checks) = shown.split_once("\n\n").unwrap();
    assert!(read("README.md").contains(cause), "README.md should show:\n{cause}");
}

#[test]
fn a_damaged_recording_is_one_error() {
    let (host, whole) = (Directory::bare(), read(HEALTHY));
    let file = host.path("/recording.json");
    for (text, error) in [
        (&whole[..whole.len() / 2], "damaged"),
        ("", "it is empty"),
        ("{\"schema\": 1}", "a command's JSON output"),
        ("{\"format\": 99}", "format 99"),
        ("{\"format\": 1, \"checks\": [], \"config\": {}, \"rounds\": []}", "no round"),
    ] {
        host.write("/recording.json", text);
        run(&["check", "--from", file.to_str().unwrap()]).is_one_error(error);
    }
    run(&["check", "--from", "tests"]).is_one_error("tests: ");
    host.write("/recording.json", &format!("\u{feff}{}", whole.replace('\n', "\r\n")));
    assert_eq!(run(&["check", "--from", file.to_str().unwrap()]).code, 0);
}
