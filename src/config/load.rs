//! Reads the config file and its `conf.d`, strictly: every error names its file and line.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::keys::{self, Kind};
use super::{Config, Setting, Value, custom};
use crate::check::CHECKS;
use crate::host::{HostFs, read_regular_file, writable_by_others};
use crate::installation::Installation;
use crate::text::{line_number, list, nearest, one_line, shell_word};

const SIZE_LIMIT: u64 = 1 << 20;
const FILE_LIMIT: usize = 256;
/// Longer than any key, and short enough to copy for each value below it.
const NAME_LIMIT: usize = 128;

/// Loads `file`, or the default one if it exists, and then `conf.d/*.toml` beside it.
pub fn load(file: Option<&Path>) -> Result<Config, String> {
    let usual = Installation::detect().config_file;
    let main = file.unwrap_or(&usual);
    let mut config = Config::default();
    for path in [main.to_owned()].into_iter().chain(drop_ins(main)?) {
        match read_regular_file(&path, SIZE_LIMIT) {
            Ok(bytes) => {
                let name = shown(&path);
                refuse_if_writable(&path)?;
                let text = String::from_utf8(bytes).map_err(|_| format!("{name}: not UTF-8 text; save it as UTF-8"))?;
                merge(&mut config, &name, &text)?;
            }
            Err(error)
                if error.kind() == ErrorKind::NotFound && file.is_none() && path == main && !main.is_symlink() => {}
            Err(error) => return Err(format!("{}: {error}", shown(&path))),
        }
    }
    Ok(config)
}

/// A config can name commands, which run as root.
fn refuse_if_writable(file: &Path) -> Result<(), String> {
    let absolute = std::path::absolute(file).unwrap_or(file.to_owned());
    let Some((path, flaw, cure)) = writable_by_others(&HostFs::new(Some("/")), &absolute.to_string_lossy()) else {
        return Ok(());
    };
    Err(format!(
        "{}: refused, since {} {flaw}. Fix: {cure} {}",
        shown(file),
        shown(&path),
        shell_word(&path.to_string_lossy())
    ))
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy())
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
    if files.len() > FILE_LIMIT {
        return Err(format!("{}: holds more than {FILE_LIMIT} files", shown(&folder)));
    }
    files.sort();
    Ok(files)
}

pub fn merge(config: &mut Config, file: &str, text: &str) -> Result<(), String> {
    let place = |offset: usize| format!("{file}:{}", line_number(text, offset));
    let table = DeTable::parse(text).map_err(|error| {
        format!("{}: {}", place(error.span().map_or(0, |span| span.start)), one_line(error.message()))
    })?;
    let mut leaves = Vec::new();
    flatten("", table.get_ref(), &mut leaves);
    leaves.sort_by_key(|(_, offset, _)| *offset);

    let mut known: Vec<(String, Kind)> = keys::ALL.iter().map(|key| (key.name.to_owned(), key.kind)).collect();
    known.extend(CHECKS.iter().map(|check| (format!("checks.{}", check.id), keys::SEVERITY)));
    for (name, offset, raw) in leaves {
        if name == custom::TABLE || name.starts_with("check.") && !names_a_check(&name) {
            merge_custom(config, raw, offset, &place)?;
            continue;
        }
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

/// As `[check]` does where `[checks]` was meant.
fn names_a_check(key: &str) -> bool {
    CHECKS.iter().any(|check| key.ends_with(check.id))
}

fn merge_custom(
    config: &mut Config,
    raw: &DeValue<'_>,
    offset: usize,
    place: &dyn Fn(usize) -> String,
) -> Result<(), String> {
    let misshapen = || format!("{}: each check of your own begins with the line [[check]]", place(offset));
    let mut names = Vec::new();
    for item in raw.as_array().ok_or_else(misshapen)? {
        let (here, mut fields) = (place(item.span().start), Vec::new());
        for (key, value) in item.get_ref().as_table().ok_or_else(misshapen)? {
            let (origin, key) = (place(key.span().start), key.get_ref().as_ref());
            let Some(&(field, kind)) = custom::FIELDS.iter().find(|(field, _)| *field == key) else {
                let right = nearest(key, custom::FIELDS.iter().map(|(field, _)| *field)).unwrap_or_default();
                return Err(format!("{origin}: unknown key `{}` in a check; the nearest is `{right}`", one_line(key)));
            };
            let value = convert(value.get_ref()).filter(|value| kind.accepts(value));
            let value = value.ok_or_else(|| format!("{origin}: `{field}` must be {}", kind.wants()))?;
            fields.push((field, Setting { value, origin }));
        }
        let value_of = |wanted: &str| fields.iter().find(|(field, _)| *field == wanted).map(|(_, it)| it.value.clone());
        let Some(Value::Text(name)) = value_of("name") else { return Err(format!("{here}: this check has no `name`")) };
        if custom::SUBJECTS.into_iter().filter_map(value_of).count() != 1 {
            return Err(format!("{here}: the check `{name}` must have exactly one of {}", list(&custom::SUBJECTS)));
        }
        if value_of("ca").is_some() && value_of("url").is_none() {
            return Err(format!("{here}: the check `{name}` has a `ca` but no `url`"));
        }
        if names.contains(&name) {
            return Err(format!("{here}: this file has another check called `{name}`"));
        }
        config.set_custom(&name, fields);
        names.push(name);
        if config.custom_checks().len() > custom::COUNT_LIMIT {
            return Err(format!("{here}: there are more than {} checks", custom::COUNT_LIMIT));
        }
    }
    Ok(())
}

/// Lists each value, and each empty table, under its dotted name.
fn flatten<'a>(prefix: &str, table: &'a DeTable<'a>, leaves: &mut Vec<(String, usize, &'a DeValue<'a>)>) {
    for (key, value) in table {
        let name = format!("{prefix}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() && name.len() <= NAME_LIMIT => {
                flatten(&format!("{name}."), inner, leaves)
            }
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
            (
                "[[check]]\nname = 'a'\ncomand = []",
                "c.toml:3: unknown key `comand` in a check; the nearest is `command`",
            ),
            ("[check]\nname = 'a'", "c.toml:2: each check of your own begins with the line [[check]]"),
            (
                "[check]\n'node.taints' = 'off'",
                "c.toml:2: unknown key `check.node.taints`; the nearest is `checks.node.taints`",
            ),
            ("\n[[check]]\nfile = '/a'", "c.toml:2: this check has no `name`"),
            (
                "[[check]]\nname = 'a'\nfile = '/a'\nunit = 'a.mount'",
                "c.toml:1: the check `a` must have exactly one of unit, url, file and command",
            ),
            (
                "check = [{name = 'a', file = '/a'}, {name = 'a', file = '/b'}]",
                "c.toml:1: this file has another check called `a`",
            ),
            ("[[check]]\ntimeout = '1m'", "c.toml:2: `timeout` must be a duration such as \"5s\", of at most 10 s"),
            ("listen = []", "c.toml:1: unknown key `listen`; the nearest is `http.listen`"),
            (
                "[checks]\n\n\"node.taint\" = \"off\"",
                "c.toml:3: unknown key `checks.node.taint`; the nearest is `checks.node.taints`",
            ),
            (
                "kubelet.url = 'https://a:80800'",
                "c.toml:1: `kubelet.url` must be an http:// or https:// URL without a password",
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
        for command in ["'/bin/true; reboot'", "['true']", "[]"] {
            assert!(parse(&format!("[[check]]\ncommand = {command}")).unwrap_err().ends_with("no shell reads it"));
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
