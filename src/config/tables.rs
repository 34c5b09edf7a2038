//! Parses the tables of which a config may have many: `[[check]]` and `[[condition]]`.

use toml::Spanned;
use toml::de::DeValue;

use super::{Config, Flaw, Setting, Value, ValueType, conditions, custom};
use crate::base::text::{list, nearest, one_line};

type Fields = [(&'static str, Setting)];

pub struct Table {
    name: &'static str,
    /// The first one names an entry.
    fields: &'static [(&'static str, ValueType)],
    limit: usize,
    /// Is given an entry's name and fields, and the names of all checks and their reasons.
    verify: fn(&str, &Fields, &[&str]) -> Result<(), String>,
}

pub const CHECKS: Table =
    Table { name: custom::TABLE, fields: custom::FIELDS, limit: custom::COUNT_LIMIT, verify: verify_check };
pub const CONDITIONS: Table = Table {
    name: conditions::TABLE,
    fields: conditions::FIELDS,
    limit: conditions::COUNT_LIMIT,
    verify: verify_condition,
};

/// An error costs only its own entry.
pub fn merge_entries(
    config: &mut Config,
    table: &Table,
    raw: &DeValue<'_>,
    offset: usize,
    place: &dyn Fn(usize) -> String,
    check_names: &[&str],
) -> Vec<Flaw> {
    let (what, (name_field, _), mut names) = (table.name, table.fields[0], Vec::new());
    let wrong = |offset: usize, why: String| Flaw::of_value(format!("{}: {why}", place(offset)), what);
    let misshapen = || wrong(offset, format!("each {what} of your own begins with the line [[{what}]]"));
    let Some(items) = raw.as_array() else { return vec![misshapen()] };
    let merge_entry = |item: &Spanned<DeValue<'_>>| {
        let mut fields = Vec::new();
        for (key, value) in item.get_ref().as_table().ok_or_else(misshapen)? {
            let (at, key) = (key.span().start, key.get_ref().as_ref());
            let Some(&(field, kind)) = table.fields.iter().find(|(field, _)| *field == key) else {
                let right = nearest(key, table.fields.iter().map(|(field, _)| *field)).unwrap_or_default();
                let flaw = wrong(at, format!("unknown key `{}` in a {what}; the nearest is `{right}`", one_line(key)));
                // A dotted key belongs above the tables, and was appended to the file.
                let flaw = if value.get_ref().is_table() { Flaw::of_unknown_key(flaw.message, key) } else { flaw };
                return Err(Flaw { may_change_verdict: flaw.may_change_verdict || what == custom::TABLE, ..flaw });
            };
            let value = kind.parse(value.get_ref());
            let value = value.ok_or_else(|| wrong(at, format!("`{field}` must be {}", kind.wants())))?;
            fields.push((field, Setting { value, origin: place(at) }));
        }
        let wrong = |why: String| wrong(item.span().start, why);
        let name = field(&fields, name_field).and_then(Value::text).map(String::from);
        let name = name.ok_or_else(|| wrong(format!("this {what} has no `{name_field}`")))?;
        (table.verify)(&name, &fields, check_names).map_err(wrong)?;
        if names.contains(&name) {
            return Err(wrong(format!("this file has another {what} called `{name}`")));
        }
        config.set_entry(what, &name, fields);
        names.push(name);
        if config.entries(what, name_field).count() > table.limit {
            return Err(wrong(format!("there are more than {} {what}s", table.limit)));
        }
        Ok(())
    };
    items.iter().take(custom::COUNT_LIMIT + 1).map(merge_entry).filter_map(Result::err).collect()
}

fn field<'a>(fields: &'a Fields, wanted: &str) -> Option<&'a Value> {
    fields.iter().find(|(field, _)| *field == wanted).map(|(_, setting)| &setting.value)
}

fn verify_check(name: &str, fields: &Fields, _: &[&str]) -> Result<(), String> {
    let has = |wanted: &&str| field(fields, wanted).is_some();
    let why = match custom::OF_LOG.into_iter().find(has) {
        _ if custom::SUBJECTS.into_iter().filter(has).count() != 1 => {
            format!("must have exactly one of {}", list(&custom::SUBJECTS))
        }
        _ if has(&"ca") && !has(&"url") => "has a `ca` but no `url`".to_owned(),
        _ if has(&"devices") && !has(&"command") => "has `devices` but no `command`".to_owned(),
        _ if has(&"interval") && (has(&"unit") || has(&"log")) => {
            "has an `interval`, but a unit or a log is followed all the time".to_owned()
        }
        _ if has(&"log") && !has(&"pattern") => "has a `log` but no `pattern`".to_owned(),
        Some(field) if !has(&"log") => format!("has `{field}` but no `log`"),
        _ => return Ok(()),
    };
    Err(format!("the check `{name}` {why}"))
}

fn verify_condition(name: &str, fields: &Fields, check_names: &[&str]) -> Result<(), String> {
    let passed = field(fields, "passed");
    let checks = passed.or(field(fields, "checks")).and_then(Value::list).unwrap_or_default();
    if checks.is_empty() && field(fields, "remedies").is_none() {
        return Err(format!("the condition `{name}` must have `remedies` or `checks`, or else `passed`"));
    }
    if passed.is_some() && (fields.len() > 2 || checks.iter().any(|it| it.contains('/'))) {
        return Err(format!("the condition `{name}` has `passed`, which takes only checks' ids and no other key"));
    }
    let unknown = checks.iter().find(|it| !check_names.contains(&it.as_str()) && !it.starts_with(custom::ID_PREFIX));
    unknown.map_or(Ok(()), |wrong| {
        let right = nearest(wrong, check_names.iter().copied()).unwrap_or_default();
        Err(format!("no check or reason is called `{}`; the nearest is `{right}`", one_line(wrong)))
    })
}
