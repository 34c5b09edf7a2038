//! Each directory of `src` imports only those before it.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

const ORDER: &[&str] = &[
    "base",
    "config",
    "facts",
    "check",
    "report",
    "render",
    "fleet",
    "console",
    "request",
    "plugin",
    "host",
    "store",
    "net",
    "discover",
    "probe",
    "monitor",
    "canary",
    "publish",
    "http",
    "controller",
    "daemon",
    "cli",
    "fuzz",
];
/// Those before it do no I/O.
const FIRST_WITH_IO: &str = "console";
/// A probe never judges, so it has no use for a verdict or its words.
const CLOSED_TO_PROBES: &[&str] = &["report", "render"];

fn rank(directory: &str) -> Option<usize> {
    ORDER.iter().position(|name| *name == directory)
}

/// The first name of each path in `tree`, which is what follows `crate::`.
fn first_names(tree: &str) -> Vec<&str> {
    let Some(inside) = tree.strip_prefix('{') else {
        return vec![tree.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '*').next().unwrap()];
    };
    let (mut names, mut depth) = (first_names(inside.trim_start()), 0);
    for (index, c) in inside.char_indices() {
        match c {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => names.extend(first_names(inside[index + 1..].trim_start())),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// `file` is below `src`. A re-export is an import too, so none can hide another.
fn wrong_imports(file: &str, source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(code, "");
    let own = rank(file.split('/').next().unwrap()).unwrap_or_else(|| panic!("{file} is in no known directory"));
    let depth = file.trim_end_matches("/mod.rs").split('/').count();
    let to_root = Regex::new(&format!(r"\bcrate::|(?:\bsuper::\{{?){{{}}}super::", depth - 1)).unwrap();
    let names = to_root.find_iter(&code).flat_map(|found| first_names(&code[found.end()..]));
    let is_closed = |name: &str| file.starts_with("probe/") && CLOSED_TO_PROBES.contains(&name);
    let is_wrong = |name: &&str| rank(name).is_none_or(|it| it > own) || is_closed(name);
    let mut wrong: Vec<String> = names.filter(is_wrong).map(String::from).collect();
    if Some(own) < rank(FIRST_WITH_IO) {
        let io = Regex::new(r"\b(std::(fs|process|env|thread)|tokio|TcpStream|UnixStream|procfs|zbus)\b").unwrap();
        wrong.extend(io.find_iter(&code).map(|found| found.as_str().to_owned()));
    }
    wrong
}

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[test]
fn no_import_points_the_wrong_way() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for path in files_below(&src) {
        let (file, source) =
            (path.strip_prefix(&src).unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        if !file.contains('/') {
            assert!(["lib.rs", "main.rs"].contains(&file) && !source.contains("use "), "{file}");
        } else if !file.ends_with("tests.rs") && !file.contains("/tests/") {
            assert_eq!(wrong_imports(file, &source), [""; 0], "src/{file}");
        }
    }
}

#[test]
fn each_way_to_write_a_wrong_import_is_found() {
    for (file, source, wrong) in [
        ("check/a.rs", "use crate::probe::Probe;", &["probe"][..]),
        ("check/a.rs", "pub use crate::{base::{a, b}, report,\n    facts::Fact,\n};", &["report"]),
        ("check/a.rs", "fn f() { crate::cli::run() }", &["cli"]),
        ("check/a.rs", "use crate::*;", &["*"]),
        ("check/mod.rs", "use super::render;", &["render"]),
        ("check/a.rs", "use super::{super::render, View};", &["render"]),
        ("check/host/a.rs", "use super::super::super::host::HostFs;", &["host"]),
        ("check/a.rs", "std::fs::read(path)", &["std::fs"]),
        ("probe/a.rs", "use crate::{facts, render, report};", &["render", "report"]),
        ("check/host/a.rs", "use super::super::host::size;\nuse crate::facts::Fact;", &[]),
    ] {
        assert_eq!(wrong_imports(file, source), wrong, "{source}");
    }
}

#[test]
fn only_the_rule_of_trust_starts_a_program_connects_or_reads_a_process() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let unguarded =
        Regex::new(r#"Command::new\(|UnixStream::connect\(|from_shared\(|(?:"|\}/)(environ|cmdline)""#).unwrap();
    let mut found = Vec::new();
    for path in files_below(&src) {
        let (file, source) =
            (path.strip_prefix(&src).unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        if !file.contains("tests") && !file.starts_with("fuzz/") && !file.starts_with("host/trust/") {
            found.extend(unguarded.find_iter(code).map(|it| format!("{file} {}", it.as_str())));
        }
    }
    // The plugin runs its own user's kubectl.
    assert_eq!(found, ["plugin/kubectl.rs Command::new("]);
}
