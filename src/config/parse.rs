//! Parses a config file. Every error names its file and line, and costs only its own key or table.

use std::collections::BTreeSet;

use toml::de::{DeTable, DeValue};

use super::tables::{CHECKS, CONDITIONS, merge_entries};
use super::{Config, Flaw, ValueType, conditions, custom, keys};
use crate::base::text::{is_foreign_id, line_number, nearest, one_line};

/// Longer than any key, and short enough to copy for each value below it.
const NAME_LIMIT: usize = 128;

/// A file with more errors is no config.
const FLAW_LIMIT: usize = 20;

/// Gives the first error.
#[cfg(any(test, fuzzing))]
pub fn merge(config: &mut Config, file: &str, text: &str, names: &[&str]) -> Result<(), String> {
    merge_sound_part(config, file, text, names).into_iter().next().map_or(Ok(()), |flaw| Err(flaw.message))
}

/// `names` are the checks' ids, and each of those with `/` and one of its reasons.
pub fn merge_sound_part(config: &mut Config, file: &str, text: &str, names: &[&str]) -> Vec<Flaw> {
    let check_ids: &[&str] = &names.iter().copied().filter(|name| !name.contains('/')).collect::<Vec<_>>();
    let place = |offset: usize| format!("{file}:{}", line_number(text, offset));
    let (table, errors) = DeTable::parse_recoverable(text);
    let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
    // The later ones mostly follow from the first.
    let syntax_error = errors.first().map(|error| format!("{}: {}", place(start(error)), one_line(error.message())));
    if errors.len() > FLAW_LIMIT {
        return syntax_error.map(Flaw::of_file).into_iter().collect();
    }
    // The parser skips what follows an error, which is mostly of one line.
    let corrected = errors.first().map(|error| without_line(text, start(error)));
    let (table, errors) = match corrected.as_deref().map(DeTable::parse) {
        Some(Ok(table)) => (table, &errors[..1]),
        _ => (table, &errors[..]),
    };
    let mut leaves = Vec::new();
    flatten("", table.get_ref(), &mut leaves);
    leaves.sort_by_key(|(_, offset, _)| *offset);

    let mut flaws = Vec::new();
    if let Some(message) = syntax_error {
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_at = |offset: usize| line_ends.partition_point(|end| *end < offset);
        let broken: Vec<usize> = errors.iter().map(|error| line_at(start(error))).collect();
        leaves.retain(|(_, offset, _)| !broken.contains(&line_at(*offset)));
        let read: BTreeSet<usize> = leaves.iter().map(|(_, offset, _)| line_at(*offset)).collect();
        let lost = text.lines().enumerate().filter(|(index, _)| !read.contains(index)).map(|(_, line)| line);
        flaws.push(Flaw::of_syntax(message, &lost.collect::<Vec<_>>()));
    }

    let mut known: Vec<(String, ValueType)> = keys::ALL.iter().map(|&(name, kind)| (name.to_owned(), kind)).collect();
    known.extend(names.iter().map(|id| (format!("checks.{id}"), keys::SEVERITY)));
    for (name, offset, raw) in leaves {
        if flaws.len() >= FLAW_LIMIT {
            flaws.push(Flaw::of_file(format!("{}: the rest was not read, after so many errors", place(offset))));
            break;
        }
        if name == custom::TABLE || name.starts_with("check.") && !names_a_check(&name, check_ids) {
            flaws.extend(merge_entries(config, &CHECKS, raw, offset, &place, names));
        } else if name.split('.').next() == Some(conditions::TABLE) {
            flaws.extend(merge_entries(config, &CONDITIONS, raw, offset, &place, names));
        } else if !(raw.is_table() && known.iter().any(|(key, _)| key.starts_with(&format!("{name}.")))) {
            flaws.extend(merge_key(config, &name, raw, place(offset), &known, check_ids).err());
        }
    }
    flaws
}

/// With spaces for the line at `offset`. A table's header stays, since its keys would fall to the table before it.
fn without_line(text: &str, offset: usize) -> String {
    let wrong = line_number(text, offset) - 1;
    let kept = |(index, line): (usize, &str)| {
        if index == wrong && !line.trim_start().starts_with('[') { " ".repeat(line.len()) } else { line.to_owned() }
    };
    text.split('\n').enumerate().map(kept).collect::<Vec<_>>().join("\n")
}

fn merge_key(
    config: &mut Config,
    name: &str,
    raw: &DeValue<'_>,
    place: String,
    known: &[(String, ValueType)],
    check_ids: &[&str],
) -> Result<(), Flaw> {
    if name.starts_with("checks.custom.") {
        let why = format!("{place}: `{}` is a check of your own; set `severity` in its [[check]]", one_line(name));
        return Err(Flaw::of_value(why, name));
    }
    let is_of_other_release = name.strip_prefix("checks.").is_some_and(|id| is_foreign_id(id, check_ids));
    let kind = known.iter().find(|(key, _)| key == name).map(|(_, kind)| *kind);
    let Some(kind) = kind.or(is_of_other_release.then_some(keys::SEVERITY)) else {
        let names = || known.iter().map(|(key, _)| key.as_str());
        let misplaced = names().find(|key| key.ends_with(&format!(".{name}")));
        let right = misplaced.or_else(|| nearest(name, names())).unwrap_or_default();
        let why = format!("{place}: unknown key `{}`; the nearest is `{right}`", one_line(name));
        return Err(Flaw::of_unknown_key(why, name));
    };
    let value =
        kind.parse(raw).ok_or_else(|| Flaw::of_value(format!("{place}: `{name}` must be {}", kind.wants()), name))?;
    config.set(name, value, place);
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
            DeValue::Table(inner)
                if !inner.is_empty() && name.len() <= NAME_LIMIT && name != keys::NEEDS_DEVICES.name =>
            {
                flatten(&format!("{name}."), inner, leaves)
            }
            leaf => leaves.push((name, key.span().start, leaf)),
        }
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
            ("[[check]]\ntimeout = '6m'", "c.toml:2: `timeout` must be a duration such as \"5s\", of at most 300 s"),
            ("listen = []", "c.toml:1: unknown key `listen`; the nearest is `http.listen`"),
            (
                "[checks]\n\n\"node.taint\" = \"off\"",
                "c.toml:3: unknown key `checks.node.taint`; the nearest is `checks.node.taints`",
            ),
            (
                "kubelet.url = 'https://a:80800'",
                "c.toml:1: `kubelet.url` must be an http:// or https:// URL without a password",
            ),
            (
                "checks.node.taints = false",
                "c.toml:1: `checks.node.taints` must be one of \"on\", \"fail\", \"warn\", \"off\"",
            ),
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
    fn an_error_costs_its_own_line_and_doubts_only_the_places_that_it_may_have_meant() {
        for (wrong, is_whole, in_doubt) in [
            ("pods.requir = []", false, ""),
            ("checks.host.swap = 'of'", false, ""),
            ("pods.require = [a]", false, ""),
            ("node.name = 'a", false, ""),
            ("what is this", false, ""),
            ("publish.node-conditon = true", true, ""),
            ("condition = [{typ = 'A'}]", true, ""),
            ("check = [{name = 'a', fil = '/a'}]", false, ""),
            ("state.dir = '/s'", false, "state.directory"),
            ("directory = '/s'", false, "state.directory"),
            ("state.directory = 's'", false, "state.directory"),
            ("state.directory = '/s", false, "state.directory"),
            ("state.directory: /s", false, "state.directory"),
            ("http.socket = '/s'", true, "http.control-socket"),
        ] {
            let mut config = Config::default();
            let text = format!("host.root = '/r'\n# state.directory = '/old'\n{wrong}\nruntime.socket = '/c'\n");
            config.flaws = merge_sound_part(&mut config, "c.toml", &text, &["host.swap"]);
            assert!(config.flaws[0].message.starts_with("c.toml:3: "), "{wrong}");
            assert_eq!(config.settings().keys().collect::<Vec<_>>(), ["host.root", "runtime.socket"], "{wrong}");
            let places: Vec<&str> = config.flaws.iter().flat_map(|flaw| flaw.places_in_doubt.clone()).collect();
            assert_eq!((config.is_whole(), places.concat().as_str()), (is_whole, in_doubt), "{wrong}");
        }
    }

    #[test]
    fn a_place_that_a_syntax_error_or_a_wrong_table_has_swallowed_is_in_doubt() {
        for wrong in ["node.name = \"\"\"a", "[pods]", "[[check]]\nname = 'a'\nfile = '/a'"] {
            let text = format!("{wrong}\nstate.directory = '/s'\n");
            let flaws = merge_sound_part(&mut Config::default(), "c.toml", &text, &[]);
            assert_eq!(flaws[0].places_in_doubt, ["state.directory"], "{wrong}");
        }
    }

    #[test]
    fn a_wrong_table_costs_no_other() {
        let mut config = Config::default();
        let text = "[[check]]\nname = 'a'\nfil = '/a'\n[[check]]\nname = 'b'\nfile = '/b'\n";
        assert_eq!(merge_sound_part(&mut config, "c.toml", text, &[]).len(), 1);
        assert_eq!(config.custom_checks().iter().map(|check| check.id()).collect::<Vec<_>>(), ["custom.b"]);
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
