//! Reads the config file and its `conf.d`, strictly: every error names its file and line.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::keys::{self, Kind};
use super::{Config, Value};
use crate::check::CHECKS;
use crate::host::read_regular_file;
use crate::installation::Installation;
use crate::text::{nearest, one_line};

const SIZE_LIMIT: u64 = 1 << 20;

/// Loads `file`, or the default one if it exists, and then `conf.d/*.toml` beside it.
pub fn load(file: Option<&Path>) -> Result<Config, String> {
    let usual = Installation::detect().config_file;
    let main = file.unwrap_or(&usual);
    let mut config = Config::default();
    for path in [main.to_owned()].into_iter().chain(drop_ins(main)?) {
        match read_regular_file(&path, SIZE_LIMIT) {
            Ok(bytes) => {
                let name = path.display().to_string();
                let text = String::from_utf8(bytes).map_err(|_| format!("{name}: not UTF-8 text; save it as UTF-8"))?;
                merge(&mut config, &name, &text)?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound && file.is_none() && path == main => {}
            Err(error) => return Err(format!("{}: {error}", path.display())),
        }
    }
    Ok(config)
}

fn drop_ins(main: &Path) -> Result<Vec<PathBuf>, String> {
    let folder = main.with_file_name("conf.d");
    let entries = match std::fs::read_dir(&folder) {
        Ok(entries) => entries,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        Err(error) => return Err(format!("{}: {error}", folder.display())),
    };
    // Editors leave hidden lock files such as `.#site.toml`.
    let wanted = |name: &str| name.ends_with(".toml") && !name.starts_with('.');
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .filter(|entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    files.sort();
    Ok(files)
}

fn merge(config: &mut Config, file: &str, text: &str) -> Result<(), String> {
    let place =
        |offset: usize| format!("{file}:{}", text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1);
    let table = DeTable::parse(text).map_err(|error| {
        format!("{}: {}", place(error.span().map_or(0, |span| span.start)), one_line(error.message()))
    })?;
    let mut leaves = Vec::new();
    flatten("", table.get_ref(), &mut leaves);
    leaves.sort_by_key(|(_, offset, _)| *offset);

    let mut known: Vec<(String, Kind)> = keys::ALL.iter().map(|key| (key.name.to_owned(), key.kind)).collect();
    known.extend(CHECKS.iter().map(|check| (format!("checks.{}", check.id), keys::SEVERITY)));
    for (name, offset, raw) in leaves {
        let place = place(offset);
        if raw.is_table() && known.iter().any(|(key, _)| key.starts_with(&format!("{name}."))) {
            continue;
        }
        let Some((_, kind)) = known.iter().find(|(key, _)| *key == name) else {
            let names = || known.iter().map(|(key, _)| key.as_str());
            let misplaced = names().find(|key| key.ends_with(&format!(".{name}")));
            let right = misplaced.or_else(|| nearest(&name, names())).unwrap_or_default();
            return Err(format!("{place}: unknown key `{}`; the nearest is `{right}`", one_line(&name)));
        };
        match convert(raw).filter(|value| kind.accepts(value)) {
            Some(value) => config.set(&name, value, place),
            None => return Err(format!("{place}: `{name}` must be {}", kind.wants())),
        }
    }
    Ok(())
}

/// Lists each value, and each empty table, under its dotted name.
fn flatten<'a>(prefix: &str, table: &'a DeTable<'a>, leaves: &mut Vec<(String, usize, &'a DeValue<'a>)>) {
    for (key, value) in table {
        let name = format!("{prefix}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => flatten(&format!("{name}."), inner, leaves),
            leaf => leaves.push((name, key.span().start, leaf)),
        }
    }
}

fn convert(raw: &DeValue<'_>) -> Option<Value> {
    match raw {
        DeValue::Boolean(switch) => Some(Value::Switch(*switch)),
        DeValue::String(text) => Some(Value::Text(text.to_string())),
        DeValue::Array(items) => {
            items.iter().map(|item| item.get_ref().as_str().map(String::from)).collect::<Option<_>>().map(Value::List)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Severity;

    fn parse(text: &str) -> Result<Config, String> {
        let mut config = Config::default();
        merge(&mut config, "c.toml", text).map(|()| config)
    }

    #[test]
    fn errors_name_the_line_and_the_cure() {
        for (text, error) in [
            ("[runtime]\nsockt = \"/a\"", "c.toml:2: unknown key `runtime.sockt`; the nearest is `runtime.socket`"),
            ("listen = []", "c.toml:1: unknown key `listen`; the nearest is `http.listen`"),
            (
                "[checks]\n\n\"node.taint\" = \"off\"",
                "c.toml:3: unknown key `checks.node.taint`; the nearest is `checks.node.taints`",
            ),
            ("checks.node.taints = false", "c.toml:1: `checks.node.taints` must be one of \"on\", \"warn\", \"off\""),
            ("runtime.socket = \"run/x\"", "c.toml:1: `runtime.socket` must be an absolute path"),
            (
                "kubelet.url = \"https://a:b@c\"",
                "c.toml:1: `kubelet.url` must be an http:// or https:// URL without a password",
            ),
        ] {
            assert_eq!(parse(text).unwrap_err(), error);
        }
        assert!(parse("\n[http\n").unwrap_err().starts_with("c.toml:2: "));
    }

    #[test]
    fn files_from_other_editors_read_the_same() {
        for text in
            ["[checks]\n\"node.taints\" = \"warn\"\n[pods]", "\u{feff}# note\r\n[checks]\r\n\tnode.taints = 'warn'\r\n"]
        {
            assert_eq!(parse(text).unwrap().severity("node.taints"), Severity::Warn);
        }
    }
}
