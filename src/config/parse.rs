//! Parses a config file, strictly: every error names its file and line.

use toml::de::{DeTable, DeValue};

use super::keys::Kind;
use super::tables::{merge_checks, merge_conditions};
use super::{Config, Value, conditions, custom, keys};
use crate::base::text::{is_foreign_id, line_number, nearest, one_line};

/// Longer than any key, and short enough to copy for each value below it.
const NAME_LIMIT: usize = 128;

/// `names` are the checks' ids, and each of those with `/` and one of its reasons.
pub fn merge(config: &mut Config, file: &str, text: &str, names: &[&str]) -> Result<(), String> {
    let check_ids: &[&str] = &names.iter().copied().filter(|name| !name.contains('/')).collect::<Vec<_>>();
    let place = |offset: usize| format!("{file}:{}", line_number(text, offset));
    let table = DeTable::parse(text).map_err(|error| {
        format!("{}: {}", place(error.span().map_or(0, |span| span.start)), one_line(error.message()))
    })?;
    let mut leaves = Vec::new();
    flatten("", table.get_ref(), &mut leaves);
    leaves.sort_by_key(|(_, offset, _)| *offset);

    let mut known: Vec<(String, Kind)> = keys::ALL.iter().map(|&(name, kind)| (name.to_owned(), kind)).collect();
    known.extend(names.iter().map(|id| (format!("checks.{id}"), keys::SEVERITY)));
    for (name, offset, raw) in leaves {
        if name == custom::TABLE || name.starts_with("check.") && !names_a_check(&name, check_ids) {
            merge_checks(config, raw, offset, &place)?;
            continue;
        }
        if name.split('.').next() == Some(conditions::TABLE) {
            merge_conditions(config, raw, offset, &place, names)?;
            continue;
        }
        let place = place(offset);
        if raw.is_table() && known.iter().any(|(key, _)| key.starts_with(&format!("{name}."))) {
            continue;
        }
        if name.starts_with("checks.custom.") {
            return Err(format!(
                "{place}: `{}` is a check of your own; set `severity` in its [[check]]",
                one_line(&name)
            ));
        }
        let is_of_other_release = name.strip_prefix("checks.").is_some_and(|id| is_foreign_id(id, check_ids));
        let kind = known
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, kind)| *kind)
            .or(is_of_other_release.then_some(keys::SEVERITY));
        let Some(kind) = kind else {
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
fn names_a_check(key: &str, check_ids: &[&str]) -> bool {
    check_ids.iter().any(|id| key.ends_with(id))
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

pub(super) fn convert(raw: &DeValue<'_>) -> Option<Value> {
    match raw {
        DeValue::Boolean(switch) => Some(Value::Switch(*switch)),
        DeValue::Integer(number) => u64::from_str_radix(number.as_str(), number.radix()).ok().map(Value::Number),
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
        merge(&mut config, "c.toml", text, &["host.swap", "node.taints"]).map(|()| config)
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
                "c.toml:1: the check `a` must have exactly one of unit, url, file, command and log",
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
